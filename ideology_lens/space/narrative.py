"""`il.narratives`: the clusters in an unlabelled collection of texts."""

import textwrap
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score

from ..core.arguments import as_texts, check_count
from ..core.result import Result, described
from .estimator import PerspectiveSpace, Texts

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

MAX_NARRATIVES_TRIED = 8
MAX_SILHOUETTE_TEXTS = 5_000


@dataclass(frozen=True, eq=False, repr=False)
class Narratives(Result):
    """Clusters in a collection, numbered from the largest.

    Attributes:
        summary: A row for each narrative: its `size`, `share`, commonest `label` and `typical` texts.
        texts: The rows of `PerspectiveSpace.measure`, with each text's `narrative` and its `distance` from
            that narrative's centre.
    """

    summary: pd.DataFrame
    texts: pd.DataFrame

    @property
    def table(self) -> pd.DataFrame:
        """`summary`, with the `narrative` as a column."""
        return self.summary.reset_index()

    def lines(self) -> list[tuple[str, str]]:
        """How many texts and narratives there are."""
        return [("Texts", str(len(self.texts))), ("Narratives", str(len(self.summary)))]

    def plot(self) -> "Figure":
        """The texts in the space's plane, coloured by narrative."""
        from ..plots.space import plot_narratives

        return plot_narratives(self.texts)

    def _shown_table(self) -> pd.DataFrame:
        most_typical = [textwrap.shorten(texts[0], 120, placeholder="…") for texts in self.summary["typical"]]
        return self.table.assign(typical=most_typical)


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

    Example:
        >>> il.narratives(space, speeches["text"], n=4).summary["typical"]
    """
    texts = as_texts(texts)
    check_count("examples", examples)
    if n is not None:
        check_count("n", n, minimum=2)
    n_distinct = len(set(texts))
    fewest = n or 2
    if n_distinct <= fewest:
        raise ValueError(
            f"{n_distinct} different texts are too few for {fewest} narratives. Give more texts."
        )
    table, embeddings = space._measure(texts)

    def silhouette(fit: KMeans) -> float:
        return silhouette_score(embeddings, fit.labels_, sample_size=MAX_SILHOUETTE_TEXTS, random_state=seed)

    most = n or min(MAX_NARRATIVES_TRIED, n_distinct - 1)
    fits = (KMeans(count, n_init=10, random_state=seed).fit(embeddings) for count in range(fewest, most + 1))
    clusters = max(fits, key=silhouette)
    largest_first = np.argsort(-np.bincount(clusters.labels_), kind="stable")
    rank_of_cluster = largest_first.argsort()
    table["narrative"] = rank_of_cluster[clusters.labels_]
    table["distance"] = clusters.transform(embeddings).min(1)

    nearest_first = table.sort_values("distance", kind="stable")
    summary = nearest_first.groupby("narrative").agg(
        size=("text", "size"),
        share=("text", lambda members: len(members) / len(texts)),
        label=("label", lambda labels: labels.mode().iloc[0]),
        typical=("text", lambda members: list(members.unique()[:examples])),
    )
    return Narratives(summary, described(table, space.about, f"measuring {len(texts):,} texts"))
