"""The simplest edit: adding a steering vector."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from ..engine.source import Source
from .intervention import Intervention

Sides = dict[int, Float[Tensor, "2 head d_head"]]
"""For each layer, what α = −1 adds and what α = +1 adds. Calibration gives the two their own lengths."""


class Shift(Intervention):
    """Adds `|α|` times the vector of α's side."""

    def __init__(self, sources: Sequence[Source], sides: Sides) -> None:
        self.sides = dict(sorted(sides.items()))
        # `α · odd + |α| · even` is that, without a branch on the sign.
        parts = {layer: [(high - low) / 2, (high + low) / 2] for layer, (low, high) in self.sides.items()}
        super().__init__(sources, parts)

    def change(self, x: Tensor, alpha: Tensor, *parameters: Tensor) -> Tensor:
        """The vector, whatever the activations are."""
        odd, even = parameters
        return torch.addcmul(alpha * odd, alpha.abs(), even)

    def shift(self, alpha: float = 1.0) -> dict[int, Float[Tensor, "head d_head"]]:
        """What `alpha` adds to each steered layer. A site without heads has one, `d_model` wide."""
        side = 0 if alpha < 0 else 1
        return {layer: abs(alpha) * pair[side] for layer, pair in self.sides.items()}

    def sides_at(self, low: float, high: float) -> Sides:
        """The sides of a shift whose α = −1 is this one's `low`, and whose α = +1 is this one's `high`."""
        lows = self.shift(low)
        highs = self.shift(high)
        return {layer: torch.stack([lows[layer], highs[layer]]) for layer in self.sides}


def both_sides(vectors: dict[int, Float[Tensor, "head d_head"]]) -> Sides:
    """The sides of a plain shift by `α · vector`."""
    return {layer: torch.stack([-vector, vector]).detach().cpu().float() for layer, vector in vectors.items()}
