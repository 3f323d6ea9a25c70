"""Group means of scores with 95% intervals, as they are or corrected by people's codes for some rows.

The correction is prediction-powered inference (Angelopoulos et al., https://arxiv.org/abs/2311.01453).
`experiments/scale_coverage.py` measures how often each interval covers the truth.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy import stats

Values = Float[np.ndarray, " row"]
Codes = Int[np.ndarray, " row"]

_PRIOR_DEGREES = 4
"""How many degrees of freedom a group's error variance borrows from the other groups."""
_MIN_CODED_GROUPS = 5
"""With fewer, nothing says how wrong the scores of a group without codes may be."""


class Mean(NamedTuple):
    """A weighted mean of rows that come in independent clusters.

    Attributes:
        value: The mean.
        clusters: The clusters' numbers, in order.
        deviations: What each adds to the mean's error.
        size: How many clusters of equal weight would give as much information (Kish).
    """

    value: float
    clusters: Int[np.ndarray, " cluster"]
    deviations: Float[np.ndarray, " cluster"]
    size: float

    @property
    def variance(self) -> float:
        """The mean's variance, or 0 for a single cluster."""
        return float((self.deviations**2).sum())

    def estimate(self) -> dict[str, float]:
        """The `position`, its `standard_error`, and its t interval, which one cluster does not have."""
        variance = self.variance if len(self.clusters) > 1 else math.nan
        return _estimate(self.value, variance, self.size - 1)


def clustered_mean(values: Values, clusters: Codes, weights: Values | None = None) -> Mean:
    """The mean, with Bell and McCaffrey's variance. If each row is a cluster, that is the usual `s² / n`."""
    weights = np.full(len(values), 1 / len(values)) if weights is None else weights / weights.sum()
    mean = float(weights @ values)
    numbers, cluster = np.unique(clusters, return_inverse=True)
    shares = np.bincount(cluster, weights)
    sums = np.bincount(cluster, weights * (values - mean))
    deviations = sums / np.sqrt(1 - shares) if len(numbers) > 1 else np.zeros(1)
    return Mean(mean, numbers, deviations, float(1 / (shares**2).sum()))


def group_means(scores: Values, groups: Codes, units: Codes) -> pd.DataFrame:
    """Each group's mean `position`, with its `standard_error` and an interval from `low` to `high`.

    Rows with the same unit are not independent, unless it is their group's only one.
    """
    members = _members(groups, units)
    estimates = {
        group: clustered_mean(scores[rows], clusters).estimate()
        for group, (rows, clusters) in members.items()
    }
    return pd.DataFrame.from_dict(estimates, orient="index")


def corrected_means(scores: Values, codes: Values, groups: Codes, units: Codes) -> pd.DataFrame:
    """As `group_means`, for the mean code that each group would have if people had coded all of it.

    That is the group's mean score plus the mean error of its coded rows. A group with no codes keeps its
    mean score, and its interval allows for an error as large as those of the other groups.

    Args:
        scores: Predictions of the codes, each from a model that did not see its row's code.
        codes: People's codes for a random sample of each group, and NaN for the other rows.
        groups: Each row's group.
        units: Each row's unit.
    """
    errors = codes - scores
    means = {}
    corrections = {}
    for group, (rows, clusters) in _members(groups, units).items():
        means[group] = clustered_mean(scores[rows], clusters)
        if (is_coded := ~np.isnan(errors[rows])).any():
            corrections[group] = clustered_mean(errors[rows][is_coded], clusters[is_coded])

    variances = _moderated(corrections, float(np.nanvar(errors, ddof=1)))
    estimates = {}
    for group, mean in means.items():
        if group in corrections:
            correction = corrections[group]
            variance, degrees = variances[group]
            shared = np.searchsorted(mean.clusters, correction.clusters)
            # A few rows can show a negative covariance by chance, which would shrink the interval.
            covariance = max(0.0, mean.deviations[shared] @ correction.deviations)
            estimates[group] = _with_error(mean, correction.value, variance + 2 * covariance, degrees)
    # The corrections' sampling error stays in their mean square: taking it out costs coverage.
    squares = np.mean([correction.value**2 for correction in corrections.values()])
    between = float(max(squares, np.mean([variance for variance, _ in variances.values()])))
    between = between if len(corrections) >= _MIN_CODED_GROUPS else math.nan
    within = np.nanvar(errors)
    for group in means.keys() - corrections.keys():
        variance = between + within / means[group].size
        estimates[group] = _with_error(means[group], 0, variance, len(corrections))
    return pd.DataFrame.from_dict(estimates, orient="index").sort_index()


def _members(groups: Codes, units: Codes) -> dict[int, tuple[Codes, Codes]]:
    """Each group's rows, and their clusters."""
    by_group = pd.Series(groups).groupby(groups).indices
    return {group: (rows, units[rows] if np.ptp(units[rows]) else rows) for group, rows in by_group.items()}


def _moderated(corrections: dict[int, Mean], overall: float) -> dict[int, tuple[float, float]]:
    """Each correction's variance, drawn toward that of the other groups, with its degrees of freedom.

    A group with three codes cannot estimate its own variance, and they may all be equal. This is Smyth's
    moderated t. The variance of all errors, `overall`, counts as one more degree, so that one always exists.
    """
    degrees = {group: mean.size - 1 for group, mean in corrections.items()}
    squares = {group: degrees[group] * mean.variance * mean.size for group, mean in corrections.items()}
    all_degrees = 1 + sum(degrees.values())
    all_squares = overall + sum(squares.values())
    moderated = {}
    for group, mean in corrections.items():
        others = all_degrees - degrees[group]
        borrowed = min(_PRIOR_DEGREES, others)
        prior = (all_squares - squares[group]) / others
        total = degrees[group] + borrowed
        moderated[group] = ((squares[group] + borrowed * prior) / total / mean.size, total)
    return moderated


def _with_error(mean: Mean, error: float, variance: float, degrees: float) -> dict[str, float]:
    """The sum of a mean and its error, with Satterthwaite's degrees of freedom."""
    total = mean.variance + variance
    spread = mean.variance**2 / max(mean.size - 1, 1) + variance**2 / degrees
    return _estimate(mean.value + error, total, total**2 / spread if spread else degrees)


def _estimate(value: float, variance: float, degrees: float) -> dict[str, float]:
    error = math.sqrt(variance)
    margin = error * stats.t.ppf(0.975, max(degrees, 1))
    return {"position": value, "low": value - margin, "high": value + margin, "standard_error": error}
