"""Tell whether a text is about what the training texts are about."""

import math

import numpy as np
from jaxtyping import Bool, Float
from sklearn.neighbors import NearestNeighbors

FALSE_ALARMS = 0.02
MAX_REFERENCE_TEXTS = 5_000


def is_far(
    embeddings: Float[np.ndarray, "text d"], training: Float[np.ndarray, "train d"], digests: list[str]
) -> Bool[np.ndarray, " text"]:
    """Whether each row is further from the training texts than 98% of them are from their nearest other."""
    # A repeated text would be its own nearest neighbour, and pull the limit to 0.
    row_of_text = {digest: row for row, digest in enumerate(digests)}
    distinct_rows = list(row_of_text.values())
    stride = math.ceil(len(distinct_rows) / MAX_REFERENCE_TEXTS)
    reference = training[distinct_rows[::stride]]
    neighbours = NearestNeighbors(n_neighbors=1, metric="cosine").fit(reference)
    usual_distances, _ = neighbours.kneighbors()
    distances, _ = neighbours.kneighbors(embeddings)
    return distances[:, 0] > np.quantile(usual_distances, 1 - FALSE_ALARMS)
