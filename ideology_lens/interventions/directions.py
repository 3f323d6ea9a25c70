"""The steering vectors that follow from probes, and which heads get them. Each is `[layer, head, d_head]`."""

from collections.abc import Callable, Iterable

from torch import Tensor

from ..core.arguments import check_count
from ..core.heads import Head
from ..core.site import as_site
from ..probes.estimator import HeadProbes

_DEFAULT_HEADS = 64


def paper(probes: HeadProbes) -> Tensor:
    """Equation 8 of Kim, Evans and Schein: the coefficients times each dimension's deviation."""
    return probes.coef_ * probes.std_


def covariance(probes: HeadProbes) -> Tensor:
    """`cov(z, y) / var(y)`, the mass-mean direction: how the activation differs a unit of score on."""
    return probes.slope_


def contrast(probes: HeadProbes) -> Tensor:
    """How the activation differs between two speakers who are about to give their opinion."""
    if probes.contrast_ is None:
        raise ValueError("These probes have no contrast direction. Add one with il.add_contrast.")
    return probes.contrast_


DIRECTIONS: dict[str, Callable[[HeadProbes], Tensor]] = {f.__name__: f for f in (contrast, covariance, paper)}


def ranked_heads(probes: HeadProbes, direction: str, layers: Iterable[int] | None = None) -> list[Head]:
    """The heads of these layers, best first: by the size of their contrast, or else by their probes."""
    known = list(probes.source_.layers)
    layers = known if layers is None else list(layers)
    if not layers or set(layers) - set(known):
        raise ValueError(f"layers must be some of {known}, not {layers}.")
    heads = [head for head in probes.top_heads(probes.cv_spearman_.numel()) if head[0] in layers]
    # The residual stream grows with depth, so there a contrast's size says nothing.
    if direction != "contrast" or as_site(probes.source_.site).is_cumulative:
        return heads
    sizes = contrast(probes)[probes.index(heads)].norm(dim=-1)
    return [heads[place] for place in sizes.argsort(descending=True, stable=True).tolist()]


def best_heads(probes: HeadProbes, direction: str, k: int | None, layers: Iterable[int] | None) -> list[Head]:
    """The `k` best heads of these layers, or as many as suit the direction and the site."""
    if k is not None:
        check_count("k", k)
    elif as_site(probes.source_.site).is_cumulative and layers is None:
        k = 1  # later layers inherit a shift, so adding it again would count it twice
    elif direction != "contrast":
        k = _DEFAULT_HEADS
    return ranked_heads(probes, direction, layers)[:k]
