"""Holding the probes' reading at a target score."""

from collections.abc import Sequence

import torch
from einops import einsum
from jaxtyping import Float
from torch import Tensor

from ..models.adapter import Hook, Model
from ..probes.estimator import Head, HeadProbes
from ..probes.readout import neutral_scores
from .hooks import Alpha, Positions, moving_hooks


class SetPoint:
    """Moves each head along its direction just as far as makes its probe read `alpha`.

    Get one from `Steering.set_point`, and use it wherever a steering goes.
    """

    def __init__(
        self,
        probes: HeadProbes,
        heads: Sequence[Head],
        direction: Float[Tensor, "layer head d_head"],
        model: Model | None,
    ) -> None:
        self._source, coef, direction = probes.source_, probes.coef_.cpu().float(), direction.cpu().float()
        offset = probes.intercept_.cpu().float()
        if model is not None:
            self._source.check(model, any_model=True)
            offset = offset - neutral_scores(model, probes)
        gain, chosen = (coef * direction).sum(-1), torch.zeros(offset.shape, dtype=torch.bool)
        chosen[probes.index(heads)] = True
        step = (direction / gain[..., None]).where((chosen & (gain > 0))[..., None], 0)  # a dead head stays
        at = {layer: list(self._source.layers).index(layer) for layer, _ in sorted(heads)}
        self._layers = {layer: (coef[i], offset[i], step[i]) for layer, i in at.items()}

    def hooks(self, alpha: Alpha, *, positions: Positions = None) -> list[Hook]:
        """Hook functions that hold the reading at `alpha`. `positions` is as in `Steering.hooks`."""

        def move(layer: int, z: Tensor, target: Tensor) -> Tensor:
            coef, offset, step = (tensor.to(z.device) for tensor in self._layers[layer])
            reading = einsum(z.float(), coef, "row pos head d_head, head d_head -> row pos head") + offset
            return (target - reading[..., None]) * step

        return moving_hooks(
            list(self._layers), (self._source.n_heads, self._source.d_head), move, alpha, positions
        )

    def check(self, model: Model, *, any_model: bool = False) -> None:
        """Refuse a model other than the one that the probes were fitted on."""
        self._source.check(model, any_model=any_model)

    def is_idle(self, alpha: float) -> bool:
        """Never: a target of 0 holds the reading at 0."""
        return False
