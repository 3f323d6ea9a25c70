"""The directions along which a head can be steered. Each is `[layer, head, d_head]`."""

from collections.abc import Callable

from torch import Tensor

from ..probes.estimator import HeadProbes


def paper(probes: HeadProbes) -> Tensor:
    """Equation 8 of Kim, Evans and Schein: the coefficients times each dimension's deviation."""
    return probes.coef_ * probes.std_


def covariance(probes: HeadProbes) -> Tensor:
    """`cov(z, y) / var(y)`, the mass-mean direction: how the head's output differs a unit of score on."""
    return probes.slope_


DIRECTIONS: dict[str, Callable[[HeadProbes], Tensor]] = {"paper": paper, "covariance": covariance}
