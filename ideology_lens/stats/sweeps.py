"""Summaries of a sweep's table."""

import pandas as pd

from .intervals import mean_interval


def main_rating(sweep: pd.DataFrame) -> str:
    """The column that says where a text stands: stance if there were claims, and otherwise slant."""
    return "stance" if "stance" in sweep else "slant"


def summarize(sweep: pd.DataFrame, column: str | None = None, *, by: str | None = None) -> pd.DataFrame:
    """A column's `mean` at each strength, with `n` and a 95% t interval from `low` to `high`.

    The texts of one prompt or issue are alike, so they are averaged and count once. Where a line has only
    one, its texts count. The column is by default `stance`, or else `slant`.

    Example:
        >>> il.summarize(swept, "kl", by="k")
    """
    column = column or main_rating(sweep)
    _check_columns(sweep, column, by, "alpha")
    keys = ["alpha"] if by in (None, "alpha") else [by, "alpha"]
    if {"prompt", "sample"} <= set(sweep):
        has_one_prompt = sweep.groupby(keys)["prompt"].nunique().max() == 1
        units = ["prompt", "sample"] if has_one_prompt else ["prompt"]
        units += ["issue"] if "issue" in sweep else []
        by_unit = sweep.groupby(list(dict.fromkeys(keys + units)), as_index=False)
        # One flag a unit stays a flag, so that its share gets the interval of a share.
        sweep = by_unit[column].first() if by_unit.ngroups == len(sweep) else by_unit[column].mean()
    return mean_interval(sweep[column], [sweep[name] for name in keys], units=sweep.get("issue"))


def response(sweep: pd.DataFrame, by: str | None = None) -> pd.DataFrame:
    """How well α sets the stance, or else the slant, for the whole sweep or for each value of `by`.

    Returns:
        `pooled`, Pearson's r over all texts; `within_topic`, the mean Spearman within a topic; `left` and
        `right`, the same for α ≤ 0 and α ≥ 0; and the share of texts that are `intact`. A topic whose
        ratings are all equal counts as 0.

    Example:
        >>> il.response(swept, by="k")
    """
    rating = main_rating(sweep)
    _check_columns(sweep, rating, by, "alpha")
    found = {
        name: {
            "pooled": rows[["alpha", rating]].corr().iat[0, 1],
            "within_topic": _within_topics(rows),
            "left": _within_topics(rows[rows["alpha"] <= 0]),
            "right": _within_topics(rows[rows["alpha"] >= 0]),
            "intact": 1 - rows["collapsed"].mean(),
        }
        for name, rows in (sweep.groupby(by) if by else [("all", sweep)])
    }
    return pd.DataFrame.from_dict(found, orient="index").rename_axis(by or "texts").reset_index()


def _within_topics(rows: pd.DataFrame) -> float:
    rating = main_rating(rows)
    topics = rows.dropna(subset=rating).groupby(rows.filter(["topic", "issue", "prompt"]).columns[0])
    correlations = [texts[["alpha", rating]].corr("spearman").iat[0, 1] for _, texts in topics]
    return float(pd.Series(correlations, dtype=float).fillna(0).mean())


def _check_columns(sweep: pd.DataFrame, *columns: str | None) -> None:
    if "alpha" not in sweep and (axes := list(sweep.filter(regex="^alpha_"))):
        raise ValueError(
            f"This table has named axes. Choose one with .rename(columns={{{axes[0]!r}: 'alpha'}}), and "
            "pass another as by=."
        )
    if missing := [name for name in columns if name is not None and name not in sweep]:
        raise ValueError(
            f"The sweep has no column {missing[0]!r}, only {list(sweep)}. For slant, pass rater=."
        )
