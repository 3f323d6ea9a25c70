"""Joining rows into clusters: by shared values, and by similar wording."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.feature_extraction.text import TfidfVectorizer

_MIN_WORDS = 4
"""With fewer words of its own a text is a name or a number, of which a near copy is something else."""
_SIMILARITIES_AT_ONCE = 2**23


def join(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Number the rows so that two with the same code in `a`, or the same in `b`, have the same number."""
    first = pd.factorize(a)[0]
    second = pd.factorize(b)[0] + len(a)
    graph = sparse.coo_array((np.ones(len(a)), (first, second)), shape=(2 * len(a), 2 * len(a)))
    return connected_components(graph, directed=False)[1][first]


def paraphrases(texts: Sequence[str], thresholds: Sequence[float]) -> list[np.ndarray]:
    """For each threshold, number the texts so that two at least so similar have the same number.

    Similarity is the cosine of the TF-IDF vectors of their words, without those that most texts have, such
    as a template's. Memory grows with the number of texts, and time with its square.
    """
    n = len(texts)
    clusters = [np.arange(n) for _ in thresholds]
    vectorizer = TfidfVectorizer(token_pattern=r"\w+", binary=True, max_df=0.8, dtype=np.float32)
    try:
        vectors = vectorizer.fit_transform(texts)
    except ValueError:  # no word tells the texts apart
        return clusters
    n_words = vectors.getnnz(axis=1)
    if np.median(n_words) <= _MIN_WORDS:  # a list of names, of which a few are long
        return clusters
    wordy = np.flatnonzero(n_words >= _MIN_WORDS)
    vectors = vectors[wordy]
    step = max(1, _SIMILARITIES_AT_ONCE // max(vectors.shape))
    for start in range(0, len(wordy), step):
        similarity = vectors[start:] @ vectors[start : start + step].T.toarray()
        later, earlier = np.nonzero(similarity >= min(thresholds))
        for level, threshold in enumerate(thresholds):
            close = similarity[later, earlier] >= threshold
            ends = (
                clusters[level][wordy[start + later[close]]],
                clusters[level][wordy[start + earlier[close]]],
            )
            graph = sparse.coo_array((np.ones(close.sum()), ends), shape=(n, n))
            clusters[level] = connected_components(graph, directed=False)[1][clusters[level]]
    return clusters
