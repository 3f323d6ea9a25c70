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
    x: Float[np.ndarray, "text d"], codes: Int[np.ndarray, " text"], *, seed: int
) -> tuple[Affine, Float[np.ndarray, "text label"]]:
    """Logits from ridge regression on label indicators, in which every label weighs the same.

    The penalty is chosen by leaving one text out, and the logits are scaled to fit held-out folds.
    Each text's logits from those folds are returned too.
    """
    spread = x.std(0)
    if spread.max() < 1e-6:
        raise ValueError("The encoder reads all these texts alike. Give texts that differ.")
    # The added share keeps a dimension that barely varies from being blown up into noise.
    scale = (spread + 0.2 * spread.mean()) * np.sqrt(x.shape[1])
    z, indicators = x / scale, np.eye(codes.max() + 1)[codes]
    weight = compute_sample_weight("balanced", codes)
    ridge = RidgeCV(PENALTIES).fit(z, indicators, sample_weight=weight)

    folds = StratifiedKFold(min(10, np.bincount(codes).min()), shuffle=True, random_state=seed)
    held_out = cross_val_predict(
        Ridge(ridge.alpha_), z, indicators, cv=folds.split(z, codes), params={"sample_weight": weight}
    )
    sharpness = minimize_scalar(
        lambda factor: -weight @ log_softmax(factor * held_out, axis=1)[indicators == 1],
        bounds=SHARPNESS_RANGE,
    ).x
    return Affine(sharpness * (ridge.coef_ / scale).T, sharpness * ridge.intercept_), sharpness * held_out
