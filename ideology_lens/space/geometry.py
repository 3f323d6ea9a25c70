"""From an encoder's embeddings to the space, its plane and the position along an order."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int
from sklearn.decomposition import PCA

from .head import Affine, fit_head

Rows = Float[np.ndarray, "text d"]
Codes = Int[np.ndarray, " text"]
CONTENT_WEIGHT = 0.3
POLE_POSITION = 0.8


@dataclass(frozen=True)
class Geometry:
    """Four maps of an encoder's output: to logits, the space, the plane, and the position before its tanh."""

    logits: Affine
    space: Affine
    plane: Affine
    axis: Affine


def fit_geometry(
    x: Rows, codes: Codes, targets: Float[np.ndarray, "label label"] | None, *, seed: int
) -> tuple[Geometry, Rows]:
    """Fit the maps. Without `targets` the encoder has learnt them already, and its output is the space.

    A head separates its own training texts even if they are noise. So the scale of positions comes from where
    each would lie had it been held out, and their points in the plane, which are returned, do too.
    """
    logits, held_out = fit_head(x, codes, seed=seed)
    space, placed = Affine(np.eye(x.shape[1]), np.zeros(x.shape[1])), x
    if targets is not None:
        space = _fit_space(logits, x, targets)
        placed = x + (held_out - logits(x)) @ np.linalg.pinv(logits.weights, 1e-8)
    plane = space.then(_fit_plane(space(x), codes, seed))
    return Geometry(logits, space, plane, logits.then(_fit_axis(logits(placed), codes))), plane(placed)


def label_means(x: Rows, codes: Codes) -> Float[np.ndarray, "label d"]:
    """The mean row of each label."""
    return np.stack([x[codes == code].mean(0) for code in range(codes.max() + 1)])


def _fit_space(logits: Affine, x: Rows, targets: Float[np.ndarray, "label label"]) -> Affine:
    """Place each text at the mix of the labels' corners that its logits give.

    The corners are unit vectors whose cosines are the targets, moved so that their mean is the origin. A
    faint copy of the encoder's output follows: it tells apart texts of one perspective, and gives a space
    of two labels its second dimension.
    """
    values, vectors = np.linalg.eigh(targets)
    corners = vectors * np.sqrt(values.clip(0))
    corners -= corners.mean(0)
    corners /= max(_spread(logits(x) @ corners), 1e-9)
    faint = CONTENT_WEIGHT / _spread(x)
    return Affine(
        np.hstack([logits.weights @ corners, faint * np.eye(x.shape[1])]),
        np.hstack([logits.bias @ corners, -faint * x.mean(0)]),
    )


def _fit_plane(embeddings: Rows, codes: Codes, seed: int) -> Affine:
    """The first two principal components, mirrored so that the first label lies left of the last."""
    pca = PCA(2, random_state=seed).fit(embeddings)
    first, *_, last = label_means(pca.transform(embeddings), codes)[:, 0]
    axes = pca.components_.T * [1 if first <= last else -1, 1]
    return Affine(axes, -pca.mean_ @ axes)


def _fit_axis(logits: Float[np.ndarray, "text label"], codes: Codes) -> Affine:
    """Weigh the logits by their labels' places, so that the tanh is ±0.8 at the centres of the two ends."""
    places = np.linspace(-1, 1, logits.shape[1])[:, None]
    first, *_, last = label_means(logits @ places, codes)
    # Ends that lie closer than the texts scatter are not stretched apart.
    gain = 2 * np.arctanh(POLE_POSITION) / np.maximum(last - first, max(_spread(logits @ places), 1e-9))
    return Affine(gain * places, -gain * (first + last) / 2)


def _spread(x: Rows) -> float:
    return float(np.sqrt(x.var(0).sum()))
