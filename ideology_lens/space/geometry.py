"""From an encoder's embeddings to the space, its plane and the position along an order."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int
from sklearn.decomposition import PCA

from .head import Affine, fit_head

Embeddings = Float[np.ndarray, "text d"]
Codes = Int[np.ndarray, " text"]
"""The place of each text's label among the labels."""

CONTENT_WEIGHT = 0.3
"""How far texts spread by their content, where they spread by 1 through their perspective."""
POLE_POSITION = 0.8
"""Where the centres of the two end labels lie. The rest, up to 1, is left for more extreme texts."""


@dataclass(frozen=True)
class Geometry:
    """Four maps of an encoder's output: to logits, the space, the plane, and the position before its tanh."""

    logits: Affine
    space: Affine
    plane: Affine
    axis: Affine


def fit_geometry(
    embeddings: Embeddings, codes: Codes, targets: Float[np.ndarray, "label label"] | None, *, seed: int
) -> tuple[Geometry, Float[np.ndarray, "text 2"]]:
    """Fit the maps. Without `targets` the encoder has learnt them already, and its output is the space.

    A head separates its own training texts even if they are noise. So the scale of positions comes from where
    each would lie had it been held out, and their points in the plane, which are returned, do too.
    """
    to_logits, held_out_logits = fit_head(embeddings, codes, seed=seed)
    if targets is None:
        width = embeddings.shape[1]
        to_space = Affine(np.eye(width), np.zeros(width))
        as_held_out = embeddings
    else:
        to_space = _fit_space(to_logits, embeddings, targets)
        # The smallest change of each embedding that gives it its held-out logits. The logits have a constant
        # sum, so one singular value is mere rounding and must not be inverted.
        inverse = np.linalg.pinv(to_logits.weights, 1e-8)
        as_held_out = embeddings + (held_out_logits - to_logits(embeddings)) @ inverse
    to_plane = to_space.then(_fit_plane(to_space(embeddings), codes, seed))
    to_axis = to_logits.then(_fit_axis(to_logits(as_held_out), codes))
    return Geometry(to_logits, to_space, to_plane, to_axis), to_plane(as_held_out)


def label_means(rows: Embeddings, codes: Codes) -> Float[np.ndarray, "label d"]:
    """The mean row of each label."""
    return np.stack([rows[codes == code].mean(0) for code in range(codes.max() + 1)])


def spread(rows: Embeddings) -> float:
    """The rows' root mean square distance from their mean. It is never 0, so it can be divided by."""
    return max(float(np.sqrt(rows.var(0).sum())), 1e-9)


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


def _fit_plane(embeddings: Embeddings, codes: Codes, seed: int) -> Affine:
    """The first two principal components, mirrored so that the first label lies left of the last."""
    pca = PCA(2, random_state=seed).fit(embeddings)
    axes = pca.components_.T.copy()
    label_x = label_means(pca.transform(embeddings), codes)[:, 0]
    if label_x[0] > label_x[-1]:
        axes[:, 0] *= -1
    return Affine(axes, -pca.mean_ @ axes)


def _fit_axis(logits: Float[np.ndarray, "text label"], codes: Codes) -> Affine:
    """Weigh the logits by their labels' places, so that the tanh is ±0.8 at the centres of the two ends."""
    places = np.linspace(-1, 1, logits.shape[1])[:, None]
    unscaled = logits @ places
    low, *_, high = label_means(unscaled, codes)
    # Ends that lie closer than the texts scatter are not stretched apart.
    gap = np.maximum(high - low, spread(unscaled))
    gain = 2 * np.arctanh(POLE_POSITION) / gap
    return Affine(gain * places, -gain * (low + high) / 2)
