"""What the ridge solvers are asked for, and what they return."""

from collections.abc import Sequence
from dataclasses import dataclass

from jaxtyping import Float
from torch import Tensor

Folds = Sequence[tuple[Tensor, Tensor]]
"""For each fit, the rows that it trains on and the rows that it predicts."""


@dataclass(frozen=True)
class Objective:
    """Minimise `‖y − xθ − b‖² + λ‖θ‖²`.

    Attributes:
        l2: The values of λ. With 0 the solution is the one of least norm.
        intercept: Whether `b` is fitted, or is 0.
        relative: Whether λ is multiplied by the total variance of `x` on the training rows.
    """

    l2: Sequence[float]
    intercept: bool
    relative: bool = False


@dataclass(frozen=True)
class Solution:
    """For a block of heads: each fit's solutions, its moments, and its predictions for its test rows."""

    coef: Float[Tensor, "l2 fit head target d_head"]
    intercept: Float[Tensor, "l2 fit head target"]
    variance: Float[Tensor, "fit head d_head"]
    covariance: Float[Tensor, "fit head d_head target"]
    predicted: Sequence[Float[Tensor, "l2 head target row"]] = ()
