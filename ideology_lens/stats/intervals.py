"""95% confidence intervals. `experiments/coverage.py` measures how often each one covers the truth."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import stats

Statistic = Callable[[NDArray[np.int64]], Any]
"""Gives a number, or an array of numbers, from the indices of the rows to use."""

_UPPER_QUANTILE = 0.975
_MAX_BLOCKS = 200
"""More groups than this are left out several at a time, which bounds the jackknife's cost."""


def t_interval(values: ArrayLike) -> tuple[float, float]:
    """Student's t interval for the mean of independent values, without NaNs. One value gives NaN.

    The mean of booleans is a share, and gets Clopper and Pearson's interval: the t interval would have
    no width whenever a rare event happens not to occur.
    """
    is_share = np.asarray(values).dtype == bool
    sample = np.asarray(values, dtype=float)
    sample = sample[~np.isnan(sample)]
    if len(sample) < 2:
        return math.nan, math.nan
    if is_share:
        share = stats.binomtest(int(sample.sum()), len(sample)).proportion_ci()
        return float(share.low), float(share.high)
    margin = stats.t.ppf(_UPPER_QUANTILE, len(sample) - 1) * sample.std(ddof=1) / math.sqrt(len(sample))
    return float(sample.mean() - margin), float(sample.mean() + margin)


def mean_interval(values: pd.Series, keys: list[pd.Series], units: pd.Series | None = None) -> pd.DataFrame:
    """The `mean` for each combination of keys, with `n` units and a t interval from `low` to `high`.

    Args:
        values: One number a row.
        keys: The columns to break the mean down by.
        units: Rows with the same unit, such as texts written for one prompt, are not independent. They are
            averaged first, unless all rows of a combination have one unit, which the mean is then about.
    """
    values = values if values.dtype == bool else values.astype(float)
    rows = pd.DataFrame({"value": values, "unit": 0 if units is None else units})

    def summarize(part: pd.DataFrame) -> pd.Series:
        independent = part["value"]
        if part["unit"].nunique() > 1:
            independent = independent.groupby(part["unit"].to_numpy()).mean()
        low, high = t_interval(independent)
        return pd.Series({"mean": independent.mean(), "n": independent.count(), "low": low, "high": high})

    return rows.groupby(keys).apply(summarize).astype({"n": int}).reset_index()


def jackknife_interval(
    statistic: Statistic, n: int, *, groups: ArrayLike | None = None
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """An interval for a smooth statistic of `n` rows, such as a mean, a gap or a ratio of means.

    It is the jackknife t interval, lengthened on the side to which the rows are skewed. A percentile
    bootstrap is much too narrow for few rows. The ends are NaN where the statistic cannot spare some row.

    Example:
        >>> values = np.array([0.1, 0.4, 0.2, 0.9])
        >>> low, high = jackknife_interval(lambda rows: values[rows].mean(), len(values))
    """
    blocks = _blocks(n, groups)
    estimate = np.asarray(statistic(np.arange(n)), dtype=float)
    if blocks.max() == 0:
        return estimate * math.nan, estimate * math.nan
    left_out = _leave_each_out(statistic, blocks)
    error = _standard_error(left_out)
    t = _t_quantile(blocks, estimated=2)  # the statistic and the skew
    # Leaving out a large value lowers the statistic, so the rows' skew is the opposite of these values'.
    influence = left_out.mean(0) - left_out
    skew = (influence**3).mean(0) / np.maximum((influence**2).mean(0) ** 1.5, np.finfo(float).tiny)
    # The Cornish-Fisher term of a t statistic (Johnson, 1978). It is doubled because the samples that miss
    # are those that lack the long tail, and they understate the skew.
    shift = 2 * skew * (2 * t**2 + 1) / (6 * math.sqrt(len(left_out)))
    return estimate - (t - np.minimum(shift, 0)) * error, estimate + (t + np.maximum(shift, 0)) * error


def correlation_interval(
    statistic: Statistic,
    n: int,
    *,
    groups: ArrayLike | None = None,
    cross_validated: bool = False,
    seed: int = 0,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """An interval for a correlation of `n` rows: the jackknife t interval of Fisher's z, over groups.

    Args:
        statistic: The correlation, or several.
        n: How many rows there are.
        groups: Rows with the same value are not independent.
        cross_validated: Whether one side is held-out predictions from models fitted on these same rows.
            The interval is then for what a model refitted on all rows reaches on fresh ones.
        seed: With more than 200 groups, fixes which are left out together.
    """
    blocks = _blocks(n, groups, seed)
    estimate = np.asarray(statistic(np.arange(n)), dtype=float)
    if n < 4 or blocks.max() < 2:
        return np.full_like(estimate, -1), np.full_like(estimate, 1)
    # Fisher's z is infinite at ±1, and n rows cannot tell a perfect order from one that errs once in n.
    limit = 1 - 2 / n
    left_out = np.arctanh(_leave_each_out(statistic, blocks).clip(-limit, limit))
    # The jackknife is itself noisy, so it may not fall below the error of independent normal rows.
    error = np.maximum(_standard_error(left_out), 1 / math.sqrt(n - 3))
    margin = _t_quantile(blocks, estimated=1) * error
    below = above = margin
    if cross_validated:
        # On noise each pair of rows counts twice, since either one helps to predict the other. That doubles
        # the variance, unseen by leaving rows out of fixed predictions, and choosing heads fattens the tails.
        # With signal both fade, but the refit learns from more rows than any fold did, so the truth tends to
        # lie higher, most of all with few rows. The constants were set by simulation.
        signal = estimate.clip(0, 1)
        below = margin * np.sqrt(2.5 - 1.5 * signal)
        above = margin * np.sqrt(2.5 + max(1.5, 200 / n) * signal)
    with np.errstate(divide="ignore"):
        low = np.tanh(np.arctanh(estimate.clip(-1, limit)) - below)
        high = np.tanh(np.arctanh(estimate.clip(-limit, 1)) + above)
    return low, high


def _blocks(n: int, groups: ArrayLike | None, seed: int = 0) -> NDArray[np.int64]:
    """For each row, the number of the block of whole groups with which it is left out."""
    codes = np.arange(n) if groups is None else pd.factorize(np.asarray(groups))[0]
    return np.random.default_rng(seed).permutation(codes.max() + 1)[codes] % _MAX_BLOCKS


def _leave_each_out(statistic: Statistic, blocks: NDArray[np.int64]) -> NDArray[np.float64]:
    kept = (np.flatnonzero(blocks != block) for block in range(blocks.max() + 1))
    return np.stack([np.asarray(statistic(rows), dtype=float) for rows in kept])


def _standard_error(left_out: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.sqrt((len(left_out) - 1) * left_out.var(0))


def _t_quantile(blocks: NDArray[np.int64], estimated: int) -> float:
    """Blocks of unequal size count as fewer (Kish), and each thing `estimated` costs a degree of freedom."""
    sizes = np.bincount(blocks)
    effective = sizes.sum() ** 2 / (sizes**2).sum()
    return float(stats.t.ppf(_UPPER_QUANTILE, max(effective - estimated, 1)))
