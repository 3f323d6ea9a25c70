"""The linear head that scores an embedding against each label, and its calibration."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.class_weight import compute_sample_weight

Embeddings = Float[np.ndarray, "text d"]
Codes = Int[np.ndarray, " text"]
"""The place of each text's label among the labels."""
Rows = Int[np.ndarray, " row"]
Scores = Float[np.ndarray, "text label"]
Probabilities = Float[np.ndarray, "text label"]

N_FOLDS = 10
PENALTIES = np.geomspace(0.03, 10, 11)
SHARPNESS_RANGE = (0.1, 30.0)
"""The bounds of the factor from predicted indicators to logits."""


@dataclass(frozen=True)
class Affine:
    """The map from `x` to `x @ weights + bias`."""

    weights: Float[np.ndarray, "d out"]
    bias: Float[np.ndarray, " out"]

    def __call__(self, x: Float[np.ndarray, "text d"]) -> Float[np.ndarray, "text out"]:
        return x @ self.weights + self.bias

    def then(self, other: "Affine") -> "Affine":
        """This map followed by `other`."""
        return Affine(self.weights @ other.weights, other(self.bias))


@dataclass(frozen=True)
class Head:
    """The map from embeddings to `logits`, and each training text's logits when it was `held_out`."""

    logits: Affine
    held_out: Scores

    def scaled(self, factor: float) -> "Head":
        """This head with all its logits multiplied."""
        return Head(Affine(factor * self.logits.weights, factor * self.logits.bias), factor * self.held_out)


def fit_head(embeddings: Embeddings, codes: Codes, *, seed: int) -> Head:
    """Ridge regression on label indicators, in which every label weighs the same.

    The penalty is chosen by leaving one text out.
    """
    scale = feature_scale(embeddings)
    features = embeddings / scale
    indicators = np.eye(codes.max() + 1)[codes]
    weights = compute_sample_weight("balanced", codes)
    ridge = RidgeCV(PENALTIES).fit(features, indicators, sample_weight=weights)

    folds = held_out_folds(embeddings, codes, seed=seed)
    held_out = cross_val_predict(
        Ridge(ridge.alpha_), features, indicators, cv=folds, params={"sample_weight": weights}
    )
    return Head(Affine((ridge.coef_ / scale).T, ridge.intercept_), held_out)


def feature_scale(embeddings: Embeddings) -> Float[np.ndarray, " d"]:
    """What each dimension is divided by before a head is fitted."""
    deviations = embeddings.std(0)
    if deviations.max() < 1e-6:
        raise ValueError("The encoder reads all these texts alike. Give texts that differ.")
    # The added share keeps a dimension that barely varies from being blown up into noise. The root brings
    # rows to about unit length, so that one range of penalties suits encoders of every width.
    return (deviations + 0.2 * deviations.mean()) * np.sqrt(embeddings.shape[1])


def held_out_folds(embeddings: Embeddings, codes: Codes, *, seed: int) -> list[tuple[Rows, Rows]]:
    """The rows to train on and to hold out in each fold. Copies and twins of a text are held out with it.

    Twins are each other's nearest text. One that is left in training gives the label away if it is a
    paraphrase, and the opposite label if it is the other side's version of the same sentence.
    """
    # Groups and labels are numbered as they come, so that neither rounding nor a reversed order moves a fold.
    groups = pd.factorize(pd.Series([row.tobytes() for row in embeddings]))[0]
    distinct = embeddings[np.unique(groups, return_index=True)[1]]
    rarest = np.bincount(codes).min()
    if min(rarest, len(distinct)) >= N_FOLDS:  # or a pair could be most of its label
        nearest = NearestNeighbors(n_neighbors=1).fit(distinct).kneighbors(return_distance=False)[:, 0]
        own = np.arange(len(distinct))
        groups = np.where(nearest[nearest] == own, np.minimum(own, nearest), own)[groups]
    splitter = StratifiedGroupKFold(min(N_FOLDS, rarest, len(set(groups))), shuffle=True, random_state=seed)
    folds = splitter.split(embeddings, pd.factorize(codes)[0], groups)
    return [(train, test) for train, test in folds if len(test)]


def calibrated(head: Head, codes: Codes, rows: Rows | slice = slice(None)) -> Head:
    """Scale the logits so that their softmax fits these held-out rows' labels (Guo et al., 2017).

    Each label weighs as much as it does among all rows.
    """
    kept = codes[rows]
    weights = np.bincount(codes)[kept] / np.bincount(kept)[kept]
    sharpness, _ = fit_sharpness(head.held_out[rows], kept, weights)
    return head.scaled(sharpness)


def fit_sharpness(
    scores: Scores, codes: Codes, weights: Float[np.ndarray, " text"] | None = None
) -> tuple[float, float]:
    """The factor from scores to logits that gives the least log loss, and that loss."""
    n_texts, n_labels = scores.shape
    # One more text, of no label in particular, keeps separable labels from making the factor infinite.
    observed = (n_texts * np.eye(n_labels)[codes] + 1 / n_labels) / (n_texts + 1)

    def log_loss(sharpness: float) -> float:
        return -np.average((observed * log_softmax(sharpness * scores, axis=1)).sum(1), weights=weights)

    found = minimize_scalar(log_loss, bounds=SHARPNESS_RANGE)
    return found.x, found.fun


def label_means(rows: Embeddings, codes: Codes) -> Float[np.ndarray, "label d"]:
    """The mean row of each label."""
    return np.stack([rows[codes == code].mean(0) for code in range(codes.max() + 1)])


def spread(rows: Embeddings) -> float:
    """The rows' root mean square distance from their mean. It is never 0, so it can be divided by."""
    return max(float(np.sqrt(rows.var(0).sum())), 1e-9)
