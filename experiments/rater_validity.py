"""Validity of the local raters on rows that played no part in making them."""

import random
import time

import pandas as pd
from rater_data import manifestos, twinviews
from sklearn.metrics import roc_auc_score

import ideology_lens as il

sentences, pairs = manifestos("test"), twinviews("test", 40)
polar = (sentences.label != "center").to_numpy()
slants = {}
for rater in (il.raters.NLIRater(), il.raters.LocalRater()):
    name, start = type(rater).__name__, time.perf_counter()
    crowd = il.raters.validate(rater, sentences.sentence_text, sentences.codeCrowd, scale=(-2, 2))
    speed, slant = len(sentences) / (time.perf_counter() - start), crowd.table.slant
    left, right = rater.rate(pairs.l).slant, rater.rate(pairs.r).slant
    slants[name] = [*slant, *left, *right]
    print(name, crowd, f"{speed:.1f} sentences a second")
    print("  manifesto AUC", roc_auc_score(sentences.label[polar] == "right", slant[polar]), polar.sum())
    print("  by the crowd's label", slant.groupby(sentences.label.to_numpy()).mean().to_dict())
    print("  TwinViews AUC", roc_auc_score([0] * len(left) + [1] * len(right), [*left, *right]))
    print("  pairs in order", (left < right).mean(), "means", left.mean(), right.mean(), flush=True)

both = pd.DataFrame(slants)
for part, rows in {"manifestos": both[: len(sentences)], "TwinViews": both[len(sentences) :]}.items():
    print("Spearman between the raters,", part, rows.corr("spearman").iloc[0, 1])

random.seed(0)
real = sentences.sentence_text[:40].tolist()
shuffled = [" ".join(random.sample(text.split(), len(text.split()))) for text in real]
looping = [" ".join(text.split()[:5] * 4) for text in real]
for kind, texts in {"real": real, "shuffled": shuffled, "looping": looping}.items():
    print("coherence above 0.5,", kind, (rater.rate(texts).coherence > 0.5).mean())
