"""`il.track`: a dated collection of texts, period by period."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ...core.arguments import as_texts, check_choice
from ...core.result import Result, described
from ...data.tables.columns import need_column
from ...space.estimator import PerspectiveSpace
from ...stats.group_means import group_means
from .corpus import as_table, columns_of, numbered
from .result import Scaling
from .run import scale

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

PERIODS = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}


@dataclass(frozen=True, eq=False, repr=False)
class Track(Result):
    """A dated collection in a space, period by period.

    Attributes:
        periods: A row for each period that has texts, indexed by its first day: their `count`, the share
            `off_topic`, `share_<label>` for each label and, in an ordered space, the mean `position`, its
            `standard_error`, and its 95% t interval from `low` to `high`. Texts count as independent.
        texts: The rows of `PerspectiveSpace.measure`, with each text's `date` and `period`.
    """

    periods: pd.DataFrame
    texts: pd.DataFrame

    @property
    def table(self) -> pd.DataFrame:
        """`periods`, with the `period` as a column."""
        return self.periods.reset_index()

    def lines(self) -> list[tuple[str, str]]:
        """How many texts and periods there are."""
        return [("Texts", str(len(self.texts))), ("Periods", str(len(self.periods)))]

    def plot(self) -> "Figure":
        """The mean position with its interval, and the share of each label, over time."""
        from ...plots.space import plot_track

        return plot_track(self.periods)


def track(
    space: Any, texts: Any = None, dates: Any = "date", *, period: str = "month", **options: Any
) -> Scaling | Track:
    """`il.scale` by date: the texts are grouped by `period`, and by any columns in `by`.

    Args:
        space: A fitted space, for its labels' shares too. Otherwise leave it out, and give the texts first.
        texts: The collection, as for `il.scale`.
        dates: The column of dates, or each text's date: a date object, a year, or an ISO 8601 string. Zoned
            times are read in UTC.
        period: `"day"`, `"week"`, `"month"`, `"quarter"` or `"year"`.
        **options: Those of `il.scale`. To use them with a space, pass it as `scorer=`.

    Returns:
        A `Scaling` whose groups have the first day of their `period` or, after a space, a `Track`.

    Example:
        >>> il.track("speeches.dta", text="speech", dates="date", by="party", period="year").plot()
        >>> il.track(space, speeches["text"], speeches["date"], period="year").plot()
    """
    check_choice("period", period, PERIODS)
    if isinstance(space, PerspectiveSpace):
        if options:
            raise ValueError(f"{', '.join(options)} goes with il.track(texts, scorer=space). Call it so.")
        return _track_labels(space, as_texts(texts), dates, period)
    dates = dates if texts is None else texts  # without a space, each argument comes one place earlier
    table, text = as_table(space, options.pop("text", "text"))
    by = columns_of(table, options.pop("by", None), "by")
    if "period" in by:
        raise ValueError("The result has a column 'period' of its own. Rename yours.")
    if isinstance(dates, str):
        dates = table[need_column(table, dates, "Pass dates= with the column of dates.")]
    periods = _as_dates(dates, len(table)).to_period(PERIODS[period]).start_time
    return scale(table.assign(period=periods), text=text, by=[*by, "period"], **options)


def _track_labels(space: PerspectiveSpace, texts: list[str], dates: Iterable[Any], period: str) -> Track:
    parsed = _as_dates(dates, len(texts))
    table = space.measure(texts).assign(date=parsed, period=parsed.to_period(PERIODS[period]).start_time)
    periods = table.groupby("period").agg(count=("text", "size"), off_topic=("off_topic", "mean"))
    if "position" in table:
        means = group_means(table["position"].to_numpy(), numbered(table, ["period"]), np.arange(len(table)))
        periods = periods.join(means.set_axis(periods.index))
    shares = pd.crosstab(table["period"], table["label"], normalize="index")
    shares = shares.reindex(columns=space.centers_.index, fill_value=0.0)
    periods = periods.join(shares.add_prefix("share_"))
    return Track(described(periods, space.about, f"measuring {len(texts):,} texts by {period}"), table)


def _as_dates(dates: Iterable[Any], n_texts: int) -> pd.DatetimeIndex:
    listed = dates if pd.api.types.is_list_like(dates) else [dates]
    # As a string, a year is not taken for nanoseconds. In a column of floats it ends in ".0".
    written = [str(date).removesuffix(".0") for date in listed]
    if len(written) != n_texts:
        raise ValueError(f"There are {n_texts} texts but {len(written)} dates. Give one date for each text.")
    parsed = pd.to_datetime(written, format="ISO8601", utc=True, errors="coerce")
    if parsed.hasnans:
        row = parsed.isna().argmax()
        raise ValueError(
            f"The date in row {row} is {written[row]!r:.60}. Write it like 2024-11-05, or drop it."
        )
    return parsed.tz_localize(None)
