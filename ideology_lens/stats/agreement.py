"""How well predictions order the true scores: overall, within categories, and with what uncertainty."""

from collections import defaultdict

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .ranks import spearman

_RESAMPLES = 1000


def interval(predicted: Tensor, y: Tensor, groups: np.ndarray, seed: int) -> tuple[float, float]:
    """A 95% percentile bootstrap interval of Spearman's correlation, resampling whole groups."""
    rng, codes = np.random.default_rng(seed), pd.factorize(groups)[0]
    n_groups, rows = codes.max() + 1, np.arange(len(y))
    samples = defaultdict(list)  # by their number of rows, so that each kind is one batch
    for _ in range(_RESAMPLES):
        sample = rows.repeat(np.bincount(rng.integers(n_groups, size=n_groups), minlength=n_groups)[codes])
        samples[len(sample)].append(sample.astype(np.int32))
    batches = (batch for same in samples.values() for batch in torch.from_numpy(np.stack(same)).split(100))
    low, high = np.quantile(
        torch.cat([spearman(predicted[at], y[at]) for at in batches]).numpy(), [0.025, 0.975]
    )
    return float(low), float(high)


def category_baseline(y: Tensor, category: pd.Series) -> float:
    """The Spearman of predicting each row by its category's mean score."""
    means = pd.Series(y.numpy()).groupby(category.to_numpy(), dropna=False).transform("mean")
    return float(spearman(torch.tensor(means.to_numpy()), y))


def within(
    predicted: Tensor, y: Tensor, category: pd.Series, groups: np.ndarray, seed: int, min_rows: int = 10
) -> pd.DataFrame:
    """Spearman and its interval in each category that has `min_rows` or more, and scores that differ."""
    found = [
        (
            name,
            len(rows),
            float(spearman(predicted[rows], y[rows])),
            *interval(predicted[rows], y[rows], groups[rows], seed),
        )
        for name, rows in category.groupby(category).indices.items()
        if len(rows) >= min_rows and len(y[rows].unique()) > 1
    ]
    return pd.DataFrame(found, columns=["category", "n", "spearman", "low", "high"])
