"""`il.track`: a dated collection of texts, period by period."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..core.arguments import as_texts, check_choice
from ..core.result import Result, described
from ..stats.intervals import mean_interval
from .estimator import PerspectiveSpace, Texts

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

PERIODS = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}


@dataclass(frozen=True, eq=False, repr=False)
class Track(Result):
    """A dated collection, period by period.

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
        from ..plots.space import plot_track

        return plot_track(self.periods)


def track(space: PerspectiveSpace, texts: Texts, dates: Iterable[Any], *, period: str = "month") -> Track:
    """Measure a dated collection, and average it within periods.

    Args:
        space: A fitted space on the collection's topic.
        texts: The collection.
        dates: Each text's date: a date object, a year, or an ISO 8601 string. Zoned times are read in UTC.
        period: `"day"`, `"week"`, `"month"`, `"quarter"` or `"year"`.

    Example:
        >>> il.track(space, speeches["text"], speeches["date"], period="year").plot()
    """
    texts = as_texts(texts)
    check_choice("period", period, PERIODS)
    parsed = _as_dates(dates, len(texts))
    table = space.measure(texts).assign(date=parsed, period=parsed.to_period(PERIODS[period]).start_time)
    by_period = table.groupby("period")
    periods = by_period.agg(count=("text", "size"), off_topic=("off_topic", "mean"))
    if "position" in table:
        means = mean_interval(table["position"], [table["period"]]).set_index("period")
        periods = periods.assign(
            position=means["mean"],
            standard_error=by_period["position"].sem(),
            low=means["low"],
            high=means["high"],
        )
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
