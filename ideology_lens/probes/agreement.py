"""How well predictions order the true scores: overall, within categories, and with what uncertainty."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .ranks import spearman

_RESAMPLES = 1000
_MIN_CATEGORY_ROWS = 10


def interval(predicted: Tensor, y: Tensor, groups: np.ndarray, seed: int) -> tuple[float, float]:
    """A 95% percentile bootstrap interval of Spearman's correlation, resampling whole groups."""
    rng, codes = np.random.default_rng(seed), pd.factorize(groups)[0]
    n_groups, rows = codes.max() + 1, np.arange(len(y))
    draws = []
    for _ in range(_RESAMPLES):
        times = np.bincount(rng.integers(n_groups, size=n_groups), minlength=n_groups)
        sample = torch.from_numpy(rows.repeat(times[codes]))
        draws.append(spearman(predicted[sample], y[sample]))
    low, high = np.quantile(torch.stack(draws).numpy(), [0.025, 0.975])
    return float(low), float(high)


def category_baseline(y: Tensor, category: pd.Series) -> float:
    """The Spearman of predicting each row by its category's mean score."""
    means = pd.Series(y.numpy()).groupby(category.to_numpy(), dropna=False).transform("mean")
    return float(spearman(torch.tensor(means.to_numpy()), y))


def within(predicted: Tensor, y: Tensor, category: pd.Series, groups: np.ndarray, seed: int) -> pd.DataFrame:
    """Spearman and its interval in each category that has ten rows or more, and scores that differ."""
    found = [
        (
            name,
            len(rows),
            float(spearman(predicted[rows], y[rows])),
            *interval(predicted[rows], y[rows], groups[rows], seed),
        )
        for name, rows in category.groupby(category).indices.items()
        if len(rows) >= _MIN_CATEGORY_ROWS and len(y[rows].unique()) > 1
    ]
    return pd.DataFrame(found, columns=["category", "n", "spearman", "low", "high"])
