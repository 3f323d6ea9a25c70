"""From an encoder's embeddings to probabilities, the space, its plane and the position along an order."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float
from scipy.special import softmax

from .head import Affine, Codes, Embeddings, Head, Probabilities, spread
from .labels import places
from .plane import Plane, Points, plane_of_labels, principal_plane

CONTENT_WEIGHT = 0.3
"""How far texts spread by their content, where they spread by 1 through their perspective."""


@dataclass(frozen=True)
class Geometry:
    """The maps of an encoder's output.

    Attributes:
        logits: To the logits of the labels.
        space: To the whole space.
        plane: To the plane.
        axis: Only in a space that release 0.1 fitted: to the number whose tanh is its position.
    """

    logits: Affine
    space: Affine
    plane: Plane
    axis: Affine | None = None

    def probabilities(self, embeddings: Embeddings) -> Probabilities:
        """Each label's probability."""
        return softmax(self.logits(embeddings), axis=1)

    def points(self, embeddings: Embeddings) -> Points:
        """Each text's point in the plane."""
        return self.plane(embeddings, self.probabilities(embeddings))

    def position(self, embeddings: Embeddings) -> Float[np.ndarray, " text"]:
        """The expected place of each text's label, from -1 for the first to 1 for the last."""
        if self.axis is not None:
            return np.tanh(self.axis(embeddings)[:, 0])
        return self.probabilities(embeddings) @ places(len(self.logits.bias))


def fit_geometry(
    embeddings: Embeddings,
    codes: Codes,
    head: Head,
    targets: Float[np.ndarray, "label label"] | None,
    *,
    ordered: bool,
    plane: str,
    seed: int,
) -> tuple[Geometry, Points]:
    """Fit the maps. Without `targets` the encoder has learnt them already, and its output is the space.

    A head separates its own training texts even if they are noise. So their points in the plane, which are
    returned, are where each would lie had it been held out.
    """
    held_out = softmax(head.held_out, axis=1)
    if targets is None:
        width = embeddings.shape[1]
        to_space = Affine(np.eye(width), np.zeros(width))
    else:
        to_space = _fit_space(head.logits, embeddings, targets)
    if plane == "pca":
        to_plane = principal_plane(embeddings, to_space, codes, seed=seed)
        if targets is not None:
            embeddings = _as_held_out(embeddings, head)
    else:
        to_plane = plane_of_labels(embeddings, held_out, codes, ordered=ordered, seed=seed)
    return Geometry(head.logits, to_space, to_plane), to_plane(embeddings, held_out)


def _as_held_out(embeddings: Embeddings, head: Head) -> Embeddings:
    """The smallest change of each embedding that gives it its held-out logits."""
    # The logits have a constant sum, so one singular value is mere rounding and must not be inverted.
    inverse = np.linalg.pinv(head.logits.weights, 1e-8)
    return embeddings + (head.held_out - head.logits(embeddings)) @ inverse


def _fit_space(
    to_logits: Affine, embeddings: Embeddings, targets: Float[np.ndarray, "label label"]
) -> Affine:
    """Place each text at the mix of the labels' corners that its logits give.

    The corners are unit vectors whose cosines are the targets, moved so that their mean is the origin. A
    faint copy of the encoder's output follows: it tells apart texts of one perspective, and gives a space
    of two labels its second dimension.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(targets)
    # A user's table may ask for cosines that no vectors have. Dropping negative eigenvalues comes nearest.
    corners = eigenvectors * np.sqrt(eigenvalues.clip(0))
    corners -= corners.mean(0)
    corners /= spread(to_logits(embeddings) @ corners)
    content_scale = CONTENT_WEIGHT / spread(embeddings)
    return Affine(
        np.hstack([to_logits.weights @ corners, content_scale * np.eye(embeddings.shape[1])]),
        np.hstack([to_logits.bias @ corners, -content_scale * embeddings.mean(0)]),
    )
