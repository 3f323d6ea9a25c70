"""The linear head that scores an embedding against each label."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.utils.class_weight import compute_sample_weight

PENALTIES = np.geomspace(0.03, 10, 11)
SHARPNESS_RANGE = (0.1, 12.0)
"""The bounds of the factor from predicted indicators to logits. Separable labels would make it infinite."""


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


def fit_head(
    embeddings: Float[np.ndarray, "text d"], codes: Int[np.ndarray, " text"], *, seed: int
) -> tuple[Affine, Float[np.ndarray, "text label"]]:
    """Logits from ridge regression on label indicators, in which every label weighs the same.

    The penalty is chosen by leaving one text out, and the logits are scaled to fit held-out folds.

    Returns:
        The map from embeddings to logits, and each text's logits when its fold was held out.
    """
    deviations = embeddings.std(0)
    if deviations.max() < 1e-6:
        raise ValueError("The encoder reads all these texts alike. Give texts that differ.")
    # The added share keeps a dimension that barely varies from being blown up into noise. The root brings
    # rows to about unit length, so that one range of penalties suits encoders of every width.
    scale = (deviations + 0.2 * deviations.mean()) * np.sqrt(embeddings.shape[1])
    features = embeddings / scale
    indicators = np.eye(codes.max() + 1)[codes]
    weights = compute_sample_weight("balanced", codes)
    ridge = RidgeCV(PENALTIES).fit(features, indicators, sample_weight=weights)

    n_folds = min(10, np.bincount(codes).min())
    folds = StratifiedKFold(n_folds, shuffle=True, random_state=seed).split(features, codes)
    held_out = cross_val_predict(
        Ridge(ridge.alpha_), features, indicators, cv=folds, params={"sample_weight": weights}
    )

    def log_loss(sharpness: float) -> float:
        return -weights @ log_softmax(sharpness * held_out, axis=1)[indicators == 1]

    sharpness = minimize_scalar(log_loss, bounds=SHARPNESS_RANGE).x
    to_logits = Affine(sharpness * (ridge.coef_ / scale).T, sharpness * ridge.intercept_)
    return to_logits, sharpness * held_out
