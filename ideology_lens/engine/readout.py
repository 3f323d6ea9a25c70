"""A linear score of each token's activations."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from ..core.site import Site


@dataclass(frozen=True, eq=False)
class Readout:
    """`intercept + Σ weights[layer] · x[layer]`, taken a layer at a time so that no activation is kept."""

    site: Site
    weights: dict[int, Float[Tensor, "head d_head"]]
    intercept: float

    def part(self, layer: int, x: Float[Tensor, "token head d_head"]) -> Float[Tensor, " token"]:
        """One layer's share of the score."""
        return x.flatten(1).float() @ self.weights[layer].flatten().to(x.device, torch.float32)

    def total(self, parts: dict[int, Float[Tensor, " token"]]) -> Float[Tensor, " token"]:
        """The score, from every layer's share."""
        first = next(iter(parts.values()))
        return torch.stack([part.to(first.device) for part in parts.values()]).sum(0) + self.intercept
