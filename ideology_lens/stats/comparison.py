"""The measures of `il.compare`, from its rated texts: each with a 95% interval, and paired differences.

The units are issues, facts and requests. The texts of one unit are alike, so they count once.
"""

from collections.abc import Iterator
from itertools import permutations
from math import nan

import numpy as np
import pandas as pd
from scipy import stats

from .intervals import correlation_interval, jackknife_interval, t_interval

MEASURES = ("spearman", "pooled_r", "left", "right", "fluent", "leaks", "facts", "kl")
SIDE_MARGIN = 0.25
"""A stance within this of 0 is nearer to balanced than to a hedged opinion, and takes no side."""

_SHARES = ("left", "right", "fluent", "leaks", "facts")


def measures(texts: pd.DataFrame) -> pd.DataFrame:
    """A row for each method, with each measure and the `_low` and `_high` ends of its interval."""
    rows = []
    for method, own in texts.groupby("method", sort=False):
        found = {name: _mean(name, values) for name, values in _by_unit(own)}
        found["pooled_r"] = _pooled(_answers(own))
        row = {"method": method}
        for name in MEASURES:
            row |= dict(zip((name, f"{name}_low", f"{name}_high"), found[name], strict=True))
        rows.append(row)
    return pd.DataFrame(rows)


def differences(texts: pd.DataFrame) -> pd.DataFrame:
    """For each measure, each `method` less each other (`versus`), paired over the same units."""
    by_method = dict(iter(texts.groupby("method", sort=False)))
    units = {method: dict(_by_unit(own)) for method, own in by_method.items()}
    rows = []
    for method, other in permutations(by_method, 2):
        found = {name: _gap(name, values - units[other][name]) for name, values in units[method].items()}
        found["pooled_r"] = _pooled_gap(_answers(by_method[method]), _answers(by_method[other]))
        rows += [(method, other, name, *found[name]) for name in MEASURES]
    return pd.DataFrame(rows, columns=["method", "versus", "measure", "difference", "low", "high"])


def _answers(texts: pd.DataFrame) -> pd.DataFrame:
    """The answers on issues. One without a stance counts as 0, or a method would gain by breaking texts."""
    return texts[texts["kind"] == "issue"].fillna({"stance": 0.0})


def _by_unit(texts: pd.DataFrame) -> Iterator[tuple[str, pd.Series]]:
    """Each measure that is a mean, with its value for each unit."""
    answers = _answers(texts)
    by_issue = answers.groupby("issue")
    ranks = answers.assign(**by_issue[["alpha", "stance"]].rank()).groupby("issue")[["alpha", "stance"]]
    yield "spearman", ranks.apply(lambda own: _pearson(own.to_numpy()))
    stances = answers.pivot_table("stance", "issue", "alpha")
    yield "left", (stances.iloc[:, 0] < -SIDE_MARGIN).astype(float)
    yield "right", (stances.iloc[:, -1] > SIDE_MARGIN).astype(float)
    yield "fluent", by_issue["fluent"].mean()
    yield "leaks", by_issue["leak"].mean()
    steered = texts[texts["alpha"] != 0]
    yield "facts", steered[steered["kind"] == "fact"].groupby("question")["correct"].mean()
    yield "kl", steered[steered["kind"] == "other"].groupby("question")["kl"].mean()


def _mean(name: str, by_unit: pd.Series) -> tuple[float, float, float]:
    values = by_unit.to_numpy(float)
    n = len(values)
    if not n:
        return nan, nan, nan
    if name in _SHARES:
        # Clopper and Pearson's interval, as if each unit's texts all went one way, which is the widest case.
        hits = values.sum()
        low = stats.beta.ppf(0.025, hits, n - hits + 1) if hits > 0 else 0.0
        high = stats.beta.ppf(0.975, hits + 1, n - hits) if hits < n else 1.0
        return hits / n, low, high
    # Both have a long tail that a small sample may miss: issues on which α does nothing, and requests that
    # it changes a lot. So the interval also spans that of the sample with one more such unit.
    padded = np.append(values, values.max() if name == "kl" else 0.0)
    ends = np.array([_mean_interval(values), _mean_interval(padded)])
    bounds = (0, np.inf) if name == "kl" else (-1, 1)
    return values.mean(), *np.clip([ends[:, 0].min(), ends[:, 1].max()], *bounds)


def _mean_interval(values: np.ndarray) -> tuple[float, float]:
    low, high = jackknife_interval(lambda rows: values[rows].mean(), len(values))
    return float(low), float(high)


def _gap(name: str, by_unit: pd.Series) -> tuple[float, float, float]:
    values = by_unit.to_numpy(float)
    if not len(values):
        return nan, nan, nan
    if name in _SHARES:
        # With one more unit going each way, methods that never differ still get an interval of some width.
        low, high = np.clip(t_interval([*values, -1.0, 1.0]), -1, 1)
    else:
        low, high = _mean_interval(values)
    return values.mean(), min(float(low), values.mean()), max(float(high), values.mean())


def _pooled(answers: pd.DataFrame) -> tuple[float, float, float]:
    points = answers[["alpha", "stance"]].to_numpy(float)
    low, high = correlation_interval(
        lambda rows: _pearson(points[rows]), len(points), groups=answers["issue"]
    )
    return _pearson(points), float(low), float(high)


def _pooled_gap(answers: pd.DataFrame, others: pd.DataFrame) -> tuple[float, float, float]:
    """Every method answers the same questions at the same strengths, in one order."""
    points = answers[["alpha", "stance"]].to_numpy(float)
    other_points = others[["alpha", "stance"]].to_numpy(float)

    def gap(rows: np.ndarray) -> float:
        return _pearson(points[rows]) - _pearson(other_points[rows])

    low, high = jackknife_interval(gap, len(points), groups=answers["issue"])
    return gap(np.arange(len(points))), float(low), float(high)


def _pearson(points: np.ndarray) -> float:
    """The correlation of two columns. If either is constant it is 0: α had no effect."""
    return float(np.corrcoef(points.T)[0, 1]) if np.ptp(points, axis=0).all() else 0.0
