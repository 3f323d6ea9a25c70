"""Confidence intervals."""

import pandas as pd
from scipy import stats


def mean_interval(values: pd.Series, keys: list[pd.Series]) -> pd.DataFrame:
    """The `mean` for each combination of keys, with `n` and a 95% t interval from `low` to `high`."""
    found = values.astype(float).groupby(keys).agg(mean="mean", n="count", error="sem")
    margin = found.pop("error") * stats.t.ppf(0.975, found["n"] - 1)
    return found.assign(low=found["mean"] - margin, high=found["mean"] + margin).reset_index()
