"""An intervention that adds the sum of its terms."""

from collections.abc import Sequence

import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor

from ..engine.source import Source
from .intervention import Intervention
from .terms import Term, Terms


class Additive(Intervention):
    """At each strength an affine edit, `x + write @ read @ x + shift`, as far as its gates are open."""

    def __init__(self, sources: Sequence[Source], terms: Terms) -> None:
        self.terms = dict(sorted(terms.items()))
        super().__init__(sources, self.terms)

    def change(self, x: Tensor, alpha: Tensor, *parameters: Term) -> Tensor:
        """The sum of a layer's terms."""
        first, *others = (term.change(x.flatten(1), alpha[:, 0]) for term in parameters)
        return sum(others, first).view(x.shape)

    def shift(self, alpha: float = 1.0) -> dict[int, Float[Tensor, "head d_head"]]:
        """The vector that `alpha` adds to each layer. A site without heads has one, `d_model` wide."""
        if self.is_learned:
            raise ValueError(
                "What a learned steering adds depends on the activations. Use steering.hooks(alpha) or "
                "steering.linear(alpha), or il.load_steering(name='contrast') for a fixed vector."
            )
        return self.constant_part(alpha)

    def constant_part(self, alpha: float = 1.0) -> dict[int, Float[Tensor, "head d_head"]]:
        """What `alpha` adds to each layer besides the maps of `linear`."""
        shifts = {layer: torch.zeros_like(own[0].write[0]) for layer, own in self.terms.items()}
        for layer, own in self.terms.items():
            for term in own:
                if term.read is None:
                    shifts[layer] += term.write_at(alpha).sum(0)
        return shifts

    def linear(
        self, alpha: float = 1.0
    ) -> dict[int, tuple[Float[Tensor, "width rank"], Float[Tensor, "rank width"]]]:
        """`write` and `read` at `alpha`, for each layer whose edit depends on its activations."""
        maps = {}
        for layer, own in self.terms.items():
            pairs = [(term.write_at(alpha), term.read) for term in own if term.read is not None]
            if pairs:
                write, read = (torch.cat(part) for part in zip(*pairs, strict=True))
                maps[layer] = rearrange(write, "rank head d_head -> (head d_head) rank"), read
        return maps

    @property
    def is_learned(self) -> bool:
        """Whether `Steering.learn` made it, or a part of it."""
        return any(term.read is not None for own in self.terms.values() for term in own)

    @property
    def has_topic(self) -> bool:
        """Whether `only_on` or an axis holds it to some subjects."""
        return any(term.has_topic for own in self.terms.values() for term in own)

    @property
    def gate(self) -> dict[int, Float[Tensor, "gate width_and_bias"]] | None:
        """Each layer's gates, which hold the steering to its subject. None if it acts on everything."""
        by_layer = {
            layer: [term.gates for term in own if term.gates is not None] for layer, own in self.terms.items()
        }
        return {layer: torch.cat(gates) for layer, gates in by_layer.items() if gates} or None
