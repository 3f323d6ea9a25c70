"""Two uses of a space: find the narratives in a collection, and follow a collection through time."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score

from ..core.arguments import as_texts, check_choice, check_count
from .estimator import PerspectiveSpace, Texts

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

MAX_NARRATIVES_TRIED = 8
MAX_SILHOUETTE_TEXTS = 5_000
PERIODS = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}


@dataclass(frozen=True, eq=False)
class Narratives:
    """Clusters in a collection, numbered from the largest. It shows itself in a notebook.

    Attributes:
        summary: A row for each narrative: its `size`, `share`, commonest `label` and `typical` texts.
        texts: The rows of `PerspectiveSpace.measure`, with each text's `narrative` and its `distance` from
            that narrative's centre.
    """

    summary: pd.DataFrame
    texts: pd.DataFrame

    def __repr__(self) -> str:
        return self.summary.to_string()

    def _repr_html_(self) -> str:
        return self.summary.explode("typical").to_html()


@dataclass(frozen=True, eq=False)
class Track:
    """A dated collection, period by period. It shows itself in a notebook.

    Attributes:
        periods: A row for each period that has texts, indexed by its first day: their `count`, the share
            `off_topic`, `share_<label>` for each label and, in an ordered space, the mean `position` and
            its `standard_error`.
        texts: The rows of `PerspectiveSpace.measure`, with each text's `date` and `period`.
    """

    periods: pd.DataFrame
    texts: pd.DataFrame

    def plot(self) -> "Figure":
        """The mean position and the share of each label over time."""
        from ..plots.space import plot_track

        return plot_track(self.periods)

    def __repr__(self) -> str:
        return self.periods.to_string()

    def _repr_html_(self) -> str:
        return self.periods.round(3).to_html()


def narratives(
    space: PerspectiveSpace, texts: Texts, *, n: int | None = None, examples: int = 3, seed: int = 0
) -> Narratives:
    """Cluster unlabelled texts in a space by k-means, and give each cluster's most typical texts.

    Args:
        space: A fitted space on the collection's topic.
        texts: The collection.
        n: How many narratives to find. By default the number from 2 to 8 with the best silhouette.
        examples: How many typical texts to give for each.
        seed: Fixes the clustering.
    """
    texts = as_texts(texts)
    check_count("examples", examples)
    if n is not None:
        check_count("n", n, minimum=2)
    distinct = len(set(texts))
    if distinct <= (n or 2):
        raise ValueError(f"{distinct} different texts are too few for {n or 2} narratives. Give more texts.")
    table, embeddings = space._measure(texts)

    sizes = [n] if n else range(2, min(MAX_NARRATIVES_TRIED + 1, distinct))
    clusters = max(
        (KMeans(size, n_init=10, random_state=seed).fit(embeddings) for size in sizes),
        key=lambda fit: silhouette_score(
            embeddings, fit.labels_, sample_size=MAX_SILHOUETTE_TEXTS, random_state=seed
        ),
    )
    table["narrative"] = np.argsort(-np.bincount(clusters.labels_), kind="stable").argsort()[clusters.labels_]
    table["distance"] = clusters.transform(embeddings).min(1)
    summary = (
        table.sort_values("distance", kind="stable")
        .groupby("narrative")
        .agg(
            size=("text", "size"),
            share=("text", lambda members: len(members) / len(texts)),
            label=("label", lambda labels: labels.mode().iloc[0]),
            typical=("text", lambda members: list(members.unique()[:examples])),
        )
    )
    return Narratives(summary, table)


def track(space: PerspectiveSpace, texts: Texts, dates: Iterable[Any], *, period: str = "month") -> Track:
    """Measure a dated collection, and average it within periods.

    Args:
        space: A fitted space on the collection's topic.
        texts: The collection.
        dates: Each text's date: a date object, a year, or an ISO 8601 string. Zoned times are read in UTC.
        period: `"day"`, `"week"`, `"month"`, `"quarter"` or `"year"`.
    """
    texts = as_texts(texts)
    check_choice("period", period, PERIODS)
    when = _as_dates(dates, len(texts))
    table = space.measure(texts).assign(date=when, period=when.to_period(PERIODS[period]).start_time)
    groups = table.groupby("period")
    periods = groups.agg(count=("text", "size"), off_topic=("off_topic", "mean"))
    if "position" in table:
        periods = periods.join(groups["position"].agg(position="mean", standard_error="sem"))
    shares = pd.crosstab(table["period"], table["label"], normalize="index")
    shares = shares.reindex(columns=space.centers_.index, fill_value=0.0)
    return Track(periods.join(shares.add_prefix("share_")), table)


def _as_dates(dates: Iterable[Any], n_texts: int) -> pd.DatetimeIndex:
    written = (
        [str(date).removesuffix(".0") for date in dates] if pd.api.types.is_list_like(dates) else [str(dates)]
    )
    if len(written) != n_texts:
        raise ValueError(f"There are {n_texts} texts but {len(written)} dates. Give one date for each text.")
    parsed = pd.to_datetime(written, format="ISO8601", utc=True, errors="coerce")
    if parsed.hasnans:
        row = parsed.isna().argmax()
        raise ValueError(
            f"The date in row {row} is {written[row]!r:.60}. Write it like 2024-11-05, or drop it."
        )
    return parsed.tz_localize(None)
