"""The plane in which a space is drawn, and in which a dial's target may be a point."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.cluster.hierarchy import leaves_list, linkage
from sklearn.decomposition import PCA

from .head import Affine, Codes, Embeddings, Probabilities, label_means, spread
from .labels import places

Points = Float[np.ndarray, "text 2"]
CONTENT_HEIGHT = 0.1
"""The standard deviation of the second axis between two labels, which lie 2 apart on the first."""


@dataclass(frozen=True)
class Plane:
    """A text's point: the labels' `corners`, mixed by its probabilities, plus a map of its embedding."""

    corners: Float[np.ndarray, "label 2"]
    projection: Affine

    @property
    def is_principal(self) -> bool:
        """Whether this is the paper's plane, which has no corners."""
        return not self.corners.any()

    def aims(self, points: Points, codes: Codes) -> Float[np.ndarray, "label 2"]:
        """The centre of the half of each label's points that lies nearest its corner, or else of them all.

        The centre of all lies among other labels' texts wherever the space is often wrong.
        """
        if self.is_principal:
            return label_means(points, codes)
        clarity = pd.Series((points * self.corners[codes]).sum(1))
        is_clear = (clarity >= clarity.groupby(codes).transform("median")).to_numpy()
        return label_means(points[is_clear], codes[is_clear])

    def __call__(self, embeddings: Embeddings, probabilities: Probabilities) -> Points:
        return probabilities @ self.corners + self.projection(embeddings)


def plane_of_labels(
    embeddings: Embeddings, held_out: Probabilities, codes: Codes, *, ordered: bool, seed: int
) -> Plane:
    """Give each label a corner on the unit circle, so that no label is a mix of the others.

    Ordered labels stand above their places along the order, which makes the first axis the position. Two
    labels need only that axis, so the second shows how texts of one label differ most.
    """
    n_labels = held_out.shape[1]
    weights = np.zeros((embeddings.shape[1], 2))
    if n_labels == 2:
        within_labels = embeddings - label_means(embeddings, codes)[codes]
        direction = PCA(1, random_state=seed).fit(within_labels).components_[0]
        weights[:, 1] = direction * CONTENT_HEIGHT / spread(embeddings @ direction)
    if ordered or n_labels == 2:
        x = places(n_labels)
        corners = np.column_stack([x, np.sqrt(1 - x**2)])
    else:
        corners = _ring(label_means(held_out, codes))
    return Plane(corners, Affine(weights, -embeddings.mean(0) @ weights))


def principal_plane(embeddings: Embeddings, to_space: Affine, codes: Codes, *, seed: int) -> Plane:
    """The paper's plane: two principal components, mirrored so that the first label lies left of the last."""
    vectors = to_space(embeddings)
    pca = PCA(2, random_state=seed).fit(vectors)
    axes = pca.components_.T.copy()
    label_x = label_means(pca.transform(vectors), codes)[:, 0]
    if label_x[0] > label_x[-1]:
        axes[:, 0] *= -1
    return Plane(np.zeros((len(label_x), 2)), to_space.then(Affine(axes, -pca.mean_ @ axes)))


def _ring(confusion: Float[np.ndarray, "label label"]) -> Float[np.ndarray, "label 2"]:
    """Evenly spaced corners. Labels that are confused are neighbours, so their mixes land on no third."""
    turn_of_label = leaves_list(linkage(confusion, "average", optimal_ordering=True)).argsort()
    angles = np.pi - 2 * np.pi * turn_of_label / len(confusion)
    return np.column_stack([np.cos(angles), np.sin(angles)])
