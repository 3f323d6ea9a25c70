"""Fit the head that ships with LocalRater. rater_texts.csv is model-written and model-labelled."""

from pathlib import Path

import pandas as pd
import torch
from rater_data import twinviews
from sklearn.linear_model import Ridge

from ideology_lens.core import files
from ideology_lens.raters.builtin.local import HEAD
from ideology_lens.raters.entailment import Entailment

MODEL, LAYERS = "MoritzLaurer/deberta-v3-large-zeroshot-v2.0", 21
HYPOTHESES = [
    "The author favors equality, welfare or regulation.",
    "The author favors tradition, security or free markets.",
]
CREDIT = "Fitted on model-written texts, among them TwinViews-13k (Fulay et al., EMNLP 2024, CC BY 4.0)."

written, pairs = pd.read_csv(Path(__file__).with_name("rater_texts.csv")), twinviews("train", 100)
texts = [*written.text, *pairs.l, *pairs.r]
lean = [*(written.slant - 4), *[-2] * len(pairs), *[2] * len(pairs)]

entailment = Entailment(MODEL, HYPOTHESES, layers=LAYERS)
states = entailment.average(entailment.states, texts)
x = states[:, 1] - states[:, 0]
ridge = Ridge(alpha=0.3 * x[: len(written)].var(axis=0).sum()).fit(x, lean)

head = {"weight": torch.tensor(ridge.coef_).float(), "bias": torch.tensor(ridge.intercept_).float()}
files.save(
    HEAD, "rater", head, {"model": MODEL, "layers": LAYERS, "hypotheses": HYPOTHESES, "credit": CREDIT}
)
