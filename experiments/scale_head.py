"""Fit the head of the built-in left-right scorer, on none of the test rows of `scale_data.py`.

It is a weighted mean of three ridge regressions and the rater. The cheap encoder gets far more rows.
"""

from dataclasses import asdict

import numpy as np
import pandas as pd
import scale_data
import torch
from sklearn.linear_model import Ridge

import ideology_lens as il
from ideology_lens.core import files
from ideology_lens.studies.scaling import left_right

# From cross-validation on the training rows. They sum to more than 1, since each part is shrunken.
SHARES = {"sentences": 0.26, "framed": 0.23, "encoder": 0.33, "rater": 0.45}
CREDIT = (
    "Fitted on crowd ratings collected by Benoit, Conway, Lauderdale, Laver and Mikhaylov (APSR 2016), on "
    "model-labelled sentences of State of the Union addresses, and on model-written, model-labelled texts."
)


def encoder_rows():
    british = scale_data.manifestos("train")
    british = pd.concat([british.query("turn < 36"), british]).drop_duplicates("text")[:3300]
    written = pd.concat([scale_data.statements(), scale_data.answers()])
    american = scale_data.addresses()
    return pd.concat([british.assign(weight=1), american.assign(weight=2), written.assign(weight=0.5)])


def on_heads(outputs, rows, kinds, layers):
    """Each kind is read in its own way, so each is centred. The bias is that of the first."""
    xs = [left_right.summed(outputs[kind][:, layers]).double().numpy() for kind in kinds]
    ys = [rows[kind].score.to_numpy() for kind in kinds]
    ridge = Ridge(alpha=0.7 * xs[0].var(axis=0).sum(), fit_intercept=False)
    ridge.fit(np.concatenate([x - x.mean(axis=0) for x in xs]), np.concatenate([y - y.mean() for y in ys]))
    return ridge.coef_, -xs[0].mean(axis=0) @ ridge.coef_


def fit(outputs, rows, layers, embed):
    many = encoder_rows()
    ridge = Ridge(alpha=1.2).fit(embed(list(many.text)), many.score, many.weight)
    people = rows["sentences"]
    parts = {
        "sentences": on_heads(outputs, rows, ["sentences", "statements", "answers"], layers),
        "framed": on_heads(outputs, rows, ["framed"], layers),
        "encoder": (ridge.coef_, -embed(list(people.text)).mean(axis=0) @ ridge.coef_),
        "rater": (np.ones(1), -people.score.mean()),
    }
    weight = np.concatenate([SHARES[name] * coef for name, (coef, _) in parts.items()])
    bias = people.score.mean() + sum(SHARES[name] * bias for name, (_, bias) in parts.items())
    head = {"weight": torch.tensor(weight).float(), "bias": torch.tensor(bias).float()}
    head["seen"] = torch.tensor(left_right.digests(many.text))
    info = {"source": asdict(il.load_probes().source_), "credit": CREDIT}
    files.save(left_right.HEAD, "scorer", head, info)


if __name__ == "__main__":
    model, rows = il.load_model(dtype="int8"), scale_data.training_rows()
    layers = list(left_right.layers_of(model))
    fit(scale_data.head_outputs(model, rows), rows, layers, left_right.default_encoder().embed)
