"""Checking the steering vectors that a user brings."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from ..core.site import Site
from ..engine.source import Source
from ..models.adapter import Model


def as_vectors(
    vectors: Mapping[int, Any], site: Site, model: Model | None
) -> tuple[dict[int, Float[Tensor, "head d_head"]], Source]:
    """A finite vector of one shape for each layer, and the source that they fit."""
    if not isinstance(vectors, Mapping) or not vectors:
        raise ValueError("vectors must map at least one layer to its vector, as in {8: vector}.")
    checked: dict[int, Tensor] = {}
    for layer, given in vectors.items():
        if not isinstance(layer, Integral) or int(layer) < 0:
            raise ValueError(
                f"The layer {layer!r} is not a whole number from 0. Count layers from the first."
            )
        vector = torch.as_tensor(given).detach().cpu().float().as_subclass(Tensor)
        if not vector.isfinite().all():
            raise ValueError(f"The vector of layer {layer} holds NaN or infinity. Compute it in float32.")
        checked[int(layer)] = _by_head(vector, site, model)
    shapes = {tuple(vector.shape) for vector in checked.values()}
    if len(shapes) > 1:
        raise ValueError(
            f"The vectors have different shapes, {sorted(shapes)}. Give each layer's in one shape."
        )
    n_heads, d_head = shapes.pop()
    source = Source(sorted(checked), None, n_heads, d_head, site=site.name)
    return checked, source if model is None else source.of(model)


def _by_head(vector: Tensor, site: Site, model: Model | None) -> Tensor:
    is_flat = vector.ndim > 0 and vector.numel() == vector.shape[-1]
    if not site.has_heads and is_flat:
        return vector.reshape(1, -1)
    if site.has_heads and vector.ndim == 2:
        return vector
    if site.has_heads and is_flat and model is not None and not vector.numel() % model.cfg.n_heads:
        return vector.reshape(model.cfg.n_heads, -1)
    expected = "[head, d_head], or flat with model=" if site.has_heads else "[d_model]"
    raise ValueError(
        f"A vector at site={site.name!r} is shaped {expected}, not {list(vector.shape)}. "
        "Reshape it, or name its site, such as site='resid'."
    )
