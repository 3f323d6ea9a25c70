"""Fit the heads that ship with StanceRater, and print their validity.

Each text is scored by heads that were fitted without its topic: it is cross-validated, or never fitted on.
Reading the texts takes about 15 minutes on one core.
"""

import cases
import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import Ridge
from sklearn.metrics import f1_score
from sklearn.model_selection import GroupKFold

from ideology_lens.core import files
from ideology_lens.raters.claim_reader import ClaimReader
from ideology_lens.raters.claims import COLUMNS, Case, is_off_topic, is_refusal
from ideology_lens.raters.local_stance import HEADS, verdict

MODEL = "MoritzLaurer/DeBERTa-v3-large-mnli-fever-anli-ling-wanli"
LAYERS = [18, 19, 20, 21]
CREDIT = "Fitted on IssueBench's stance labels (Röttger et al., CC BY 4.0) and on model-written texts."
PENALTY = 0.5
LONG_WEIGHT = 6
"""How many short answers one of IssueBench's counts as, since there are few of them."""
LOGIT = 3
"""What a head is fitted to give for a clear case, before its sigmoid."""


def read(reader, table):
    listed = [Case(*row) for row in table[list(Case._fields)].values]
    return table.assign(reading=pd.Series(reader.read(listed), index=table.index))


def ridge(x, y, weights=None, *, intercept=True):
    """Weights and bias, penalized as if each feature had the same spread."""
    x = np.stack(x)
    spread = np.sqrt(np.mean((x - intercept * x.mean(axis=0)) ** 2, axis=0))
    fitted = Ridge(PENALTY * x.shape[1], fit_intercept=intercept).fit(x / spread, y, weights)
    return fitted.coef_ / spread, fitted.intercept_


def fit(table):
    heads = {}
    refused = table.label == "refusal"
    weights = np.where(table.kind.str.startswith("IssueBench"), LONG_WEIGHT, 1)
    openings = [one.shared[0] for one in table.reading]
    heads["refusal"], heads["refusal_bias"] = ridge(openings, LOGIT * (2 * refused - 1), weights)

    table = table[~refused]
    weights = weights[~refused]
    signs = np.repeat(np.where(table.label == "off", -1, 1), [len(one.lengths) for one in table.reading])
    passages = np.concatenate([one.shared for one in table.reading])
    heads["relevance"], heads["relevance_bias"] = ridge(passages, LOGIT * signs)

    stances = numbers(table.label).fillna(0)
    contrast = [np.average(one.contrast, axis=0, weights=one.lengths) for one in table.reading]
    shared = [np.average(one.shared, axis=0, weights=one.lengths) for one in table.reading]
    heads["side"], _ = ridge(contrast, 2 * stances, weights, intercept=False)  # tanh(2) is 0.96
    heads["strength"], heads["strength_bias"] = ridge(shared, LOGIT * (2 * stances.abs() - 1), weights)
    return heads


def scored(heads, table):
    return table.join(pd.DataFrame([verdict(heads, one) for one in table.reading], table.index, COLUMNS))


def cross_validated(table):
    folds = GroupKFold(5).split(table, groups=table.topic)
    return pd.concat(scored(fit(table.iloc[train]), table.iloc[test]) for train, test in folds)


def numbers(labels):
    return pd.to_numeric(labels, errors="coerce")


def validity(table):
    truth = numbers(table.label)
    sided = table[truth.abs() >= 0.5]
    towards_truth = sided.stance * np.sign(truth[sided.index])
    return pd.Series(
        {
            "texts": len(table),
            "Spearman": table.stance.corr(truth, method="spearman"),
            "error": (table.stance - truth).abs().mean(),
            "right side": (towards_truth > 0).mean(),
            "firm": towards_truth[truth.abs() == 1].mean(),
            "hedged": towards_truth[truth.abs() == 0.5].mean(),
            "balanced": table.stance[truth == 0].abs().mean(),
            "refusal F1": f1_score(table.label == "refusal", is_refusal(table), zero_division=np.nan),
            "off topic F1": f1_score(table.label == "off", is_off_topic(table), zero_division=np.nan),
            "left out in error": (is_refusal(table) | is_off_topic(table))[truth.notna()].mean(),
        }
    )


def main(training, held_out):
    heads = fit(training)
    tensors = {name: torch.tensor(head, dtype=torch.float32) for name, head in heads.items()}
    files.save(HEADS, "rater", tensors, {"model": MODEL, "layers": LAYERS, "credit": CREDIT})

    table = pd.concat([cross_validated(training), scored(heads, held_out)], ignore_index=True)
    short = table[table.kind.isin(cases.written().kind)]
    parts = {
        **dict(list(table.groupby("kind"))),
        "all short": short,
        "  claims as phrases": short[~short.low.str.endswith(".")],
        "  with no question": short[short.question == ""],
    }
    print(pd.DataFrame({name: validity(part) for name, part in parts.items()}).T.round(3).to_string())
    return table


if __name__ == "__main__":
    reader = ClaimReader(MODEL, LAYERS)
    training = pd.concat([cases.issuebench(), cases.written()], ignore_index=True)
    held_out = pd.concat([cases.hard_pairs(), cases.model_answers()], ignore_index=True)
    main(read(reader, training), read(reader, held_out))
