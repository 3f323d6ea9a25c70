"""How well `il.scale` and the built-in probes agree with people, on texts that did not train them."""

import pandas as pd
import scale_data
from sklearn.metrics import roc_auc_score

import ideology_lens as il
from ideology_lens.engine.runner import Runner
from ideology_lens.studies.scaling.left_right import head_outputs

whole = scale_data.manifestos("test")
crowd = whole.groupby("group").score.mean()
model = il.load_model(dtype="int8")
options = {"model": model, "cache": "results/cache"}


def report(name, rows):
    spearman = rows.position.corr(rows.score, "spearman")
    r = rows.groupby("group").position.mean().corr(crowd)
    print(f"{name}: {len(rows)} rows, Spearman {spearman:.3f}, manifesto r {r:.3f}", flush=True)


scaled = il.scale(whole.query("turn < 50"), **options)
report("no labels", scaled.texts)
single = scaled.texts[scaled.sentences.groupby("row").size().to_numpy() == 1]
report("no labels, single sentences", single)
report("experts", single.assign(position=single.codeExperts).dropna(subset="position"))

rater, american = il.raters.LocalRater(), scale_data.conventions()
report("LocalRater", il.scale(whole.query("turn < 50"), scorer=rater).texts)
for name, scorer in {"no labels": options, "LocalRater": {"scorer": rater}}.items():
    print(name, "American AUC", roc_auc_score(american.score, il.scale(american, **scorer).texts.position))

coded = scale_data.manifestos("train").query("turn < 36")[:200]
both = pd.concat([coded.assign(code=coded.codeCrowd), single.drop(columns="position")])
report("with codes", il.scale(both, by="group", human="code", split=False, **options).texts[len(coded) :])

_, framed = head_outputs(Runner(model), list(single.text), range(model.cfg.n_layers))
traced = whole.query("turn < 25")
both_probes = {"built-in": il.load_probes(), "contrast's": il.load_steering(name="contrast").probes}
for name, probes in both_probes.items():
    report(f"{name} probes, traced", il.scale(traced, scorer=probes, split=False, **options).texts)
    report(f"{name} probes, framed", single.assign(position=probes.predict(framed).numpy()))
