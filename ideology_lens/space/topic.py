"""Tell whether a text is about what the training texts are about."""

import numpy as np
from jaxtyping import Bool, Float
from sklearn.neighbors import NearestNeighbors

FALSE_ALARMS = 0.02
MAX_REFERENCE_TEXTS = 5_000


def is_far(
    x: Float[np.ndarray, "text d"], training: Float[np.ndarray, "train d"], texts: list[str]
) -> Bool[np.ndarray, " text"]:
    """Whether each row is further from the training `texts` than 98% of them are from their nearest other."""
    distinct = list({text: row for row, text in enumerate(texts)}.values())
    reference = training[distinct[:: -(-len(distinct) // MAX_REFERENCE_TEXTS)]]
    neighbours = NearestNeighbors(n_neighbors=1, metric="cosine").fit(reference)
    limit = np.quantile(neighbours.kneighbors()[0], 1 - FALSE_ALARMS)
    return neighbours.kneighbors(x)[0][:, 0] > limit
