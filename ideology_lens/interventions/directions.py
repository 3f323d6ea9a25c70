"""The directions along which a head can be steered. Each is `[layer, head, d_head]`."""

from collections.abc import Callable

from torch import Tensor

from ..probes.estimator import Head, HeadProbes


def paper(probes: HeadProbes) -> Tensor:
    """Equation 8 of Kim, Evans and Schein: the coefficients times each dimension's deviation."""
    return probes.coef_ * probes.std_


def covariance(probes: HeadProbes) -> Tensor:
    """`cov(z, y) / var(y)`, the mass-mean direction: how the head's output differs a unit of score on."""
    return probes.slope_


def contrast(probes: HeadProbes) -> Tensor:
    """How the head's output differs between two speakers who are about to give their opinion."""
    if probes.contrast_ is None:
        raise ValueError("These probes have no contrast direction. Add one with il.add_contrast.")
    return probes.contrast_


DIRECTIONS: dict[str, Callable[[HeadProbes], Tensor]] = {f.__name__: f for f in (contrast, covariance, paper)}


def ranked_heads(probes: HeadProbes, direction: str) -> list[Head]:
    """All heads, best first: by the size of their contrast, or for another direction by their probes."""
    heads = probes.top_heads(probes.cv_spearman_.numel())
    if direction != "contrast":
        return heads
    sizes = contrast(probes)[probes.index(heads)].norm(dim=-1)
    return [heads[i] for i in sizes.argsort(descending=True, stable=True).tolist()]
