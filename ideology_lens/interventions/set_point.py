"""Holding the probes' score at a target."""

from collections.abc import Sequence

import torch
from einops import einsum
from jaxtyping import Float
from torch import Tensor

from ..core.heads import Head
from ..engine.runner import Runner
from ..models.adapter import Model
from ..probes.estimator import HeadProbes
from ..probes.readout import neutral_scores
from .intervention import Intervention


class SetPoint(Intervention):
    """Moves each head along its direction just as far as makes its probe score `alpha`.

    Get one from `Steering.set_point`, and use it wherever a steering goes.
    """

    def __init__(
        self,
        probes: HeadProbes,
        heads: Sequence[Head],
        direction: Float[Tensor, "layer head d_head"],
        model: Model | None,
    ) -> None:
        source = probes.source_
        coef = probes.coef_.cpu().float()
        direction = direction.cpu().float()
        offset = probes.intercept_.cpu().float()
        if model is not None:
            runner = Runner(model)
            source.check(runner, any_model=True)
            role = "assistant" if source.chat else None
            offset = offset - neutral_scores(runner, probes, role, source.chat_options)

        # How far the score moves for each unit along the direction. A head that it does not raise stays put.
        gain = (coef * direction).sum(-1)
        is_held = torch.zeros(gain.shape, dtype=torch.bool)
        is_held[probes.index(heads)] = True
        step = (direction / gain[..., None]).where((is_held & (gain > 0))[..., None], 0)
        places = {layer: list(source.layers).index(layer) for layer, _ in sorted(heads)}
        super().__init__([source], {layer: (coef[i], offset[i], step[i]) for layer, i in places.items()})

    def change(self, x: Tensor, alpha: Tensor, *parameters: Tensor) -> Tensor:
        """The move that takes each head's score to `alpha`."""
        coef, offset, step = parameters
        scores = einsum(x.float(), coef, "token head d_head, head d_head -> token head") + offset
        return (alpha - scores[..., None]) * step

    def is_idle(self, alpha: float) -> bool:
        """Never: a target of 0 holds the score at 0."""
        return False
