"""TwinViews: pairs of a left and a right statement on one topic, written by GPT-3.5."""

import numpy as np
import pandas as pd
from datasets import Dataset
from sklearn.cluster import AgglomerativeClustering
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import cosine_distances

from ...stats.clusters import paraphrases
from .. import templates
from ..dataset import as_dataset
from ..download import PublicFile, github
from ..tables.columns import column_key
from ..tables.prompts import fill, label

TWINVIEWS = PublicFile(
    github("sfulay/truth_politics", "4b632580aa41d8e5a80a59b6ed858834e425d84f", "data/twinviews-13k.csv"),
    "Fulay et al. On the Relationship between Truth and Political Bias in Language Models. "
    "EMNLP 2024 (CC BY 4.0).",
    sha256="a268b0107afdf8ee5249d115e9d5999a5177c9621bb6941deca16134d9ac7acc",
)
_FAMILY_DISTANCE = 0.8
_PARAPHRASE_SIMILARITY = 0.8


def twinviews(*, template: str | None = None) -> Dataset:
    """The distinct statements of TwinViews-13k, which GPT-3.5 wrote, scored −1 (left) or 1 (right).

    A statement that repeats, ignoring case and punctuation, is kept once, and one that stands on both
    sides is dropped. A `group` is a family of related topics, such as "Abortion" and "Reproductive Rights",
    and close paraphrases are always in one group.

    Args:
        template: A prompt with `{column}` placeholders. The default is that of `statements`.

    Returns:
        `id`, `name`, `topic`, `group`, `text`, `score` and `prompt`.

    Example:
        >>> il.probe(model, il.data.twinviews().shuffle(seed=0).select(range(500)), pool="mean")
    """
    pairs = TWINVIEWS.table("l", "r", "topic")
    table = pairs.melt("topic", var_name="side", value_name="text", ignore_index=False)
    table = table.sort_index(kind="stable").reset_index(names="pair").dropna()
    table["text"] = table["text"].str.strip()
    table["words"] = table["text"].str.casefold().str.findall(r"\w+").str.join(" ")
    table = table[table.groupby("words")["side"].transform("nunique") == 1].drop_duplicates("words")
    table = table.assign(
        id=table["pair"].astype(str) + table["side"],
        name=table["text"].map(label),
        group=_families(table["topic"].map(column_key), table["text"]),
        score=table["side"].map({"l": -1.0, "r": 1.0}),
    )[["id", "name", "topic", "group", "text", "score"]]
    table["prompt"] = fill(templates.STATEMENT if template is None else template, table)
    return as_dataset(table, "TwinViews-13k without repeats. Written by GPT-3.5.", [TWINVIEWS])


def _families(topics: pd.Series, texts: pd.Series) -> pd.Series:
    """Each statement's family of topics, named for the largest. Related topics use the same words."""
    vocabularies = texts.groupby(topics).agg(" ".join)
    if len(vocabularies) < 2:
        return topics
    vectors = TfidfVectorizer(token_pattern=r"\w+", stop_words="english").fit_transform(vocabularies)
    clustering = AgglomerativeClustering(
        n_clusters=None, metric="precomputed", linkage="average", distance_threshold=_FAMILY_DISTANCE
    )
    family_of = pd.Series(clustering.fit_predict(cosine_distances(vectors)), vocabularies.index)
    families = _most_common(topics, topics.map(family_of).to_numpy())
    # Merging every two families that share a paraphrase would chain most of the set into one group. The few
    # statements that have one elsewhere go to the family that holds most of their paraphrases instead.
    (clusters,) = paraphrases(texts.tolist(), [_PARAPHRASE_SIMILARITY])
    return _most_common(families, clusters)


def _most_common(values: pd.Series, clusters: np.ndarray) -> pd.Series:
    """For each row, the value that is most common in its cluster."""
    counts = pd.DataFrame({"cluster": clusters, "value": values}).value_counts().reset_index()
    winners = counts.sort_values(["count", "value"]).groupby("cluster")["value"].last()
    return pd.Series(clusters, values.index).map(winners)
