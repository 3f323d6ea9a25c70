"""The parts of which a steering is the sum: a vector or a low-rank map, weighed by α and by any gates."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import linear

from .curves import Curve

_EACH_SIDE = Curve.through([-1, 1], torch.eye(2).numpy())


@dataclass(frozen=True, eq=False)
class Term:
    """Adds `gate(x) · Σ_r curve(α)[r] · (read[r] · x) · write[r]` to one layer's activations `x`.

    Attributes:
        read: None for a steering vector, which does not depend on `x`.
        gates: Each is linear in `x` with its bias last, and is clipped to between 0 and 1. They multiply.
    """

    curve: Curve
    write: Float[Tensor, "rank head d_head"]
    read: Float[Tensor, "rank width"] | None = None
    gates: Float[Tensor, "gate width_and_bias"] | None = None

    @classmethod
    def of_sides(cls, sides: Float[Tensor, "2 head d_head"]) -> "Term":
        """Adds `|α|` times the first vector for a negative α, and times the second for a positive one."""
        return cls(_EACH_SIDE, sides.detach().cpu().float())

    def change(self, x: Float[Tensor, "token width"], alpha: Float[Tensor, "token 1"]) -> Tensor:
        """What it adds, in the shape of `x`."""
        weights = self.curve(alpha)
        if self.read is not None:
            weights = weights * linear(x.float(), self.read)
        if self.gates is not None:
            openings = linear(x.float(), self.gates[:, :-1], self.gates[:, -1]).clamp(0, 1)
            weights = weights * openings.prod(1, keepdim=True)
        return weights @ self.write.flatten(1)

    def write_at(self, alpha: float) -> Float[Tensor, "rank head d_head"]:
        """`write`, weighed for one strength."""
        return self.write * rearrange(self.curve.at(alpha), "1 rank -> rank 1 1")

    def to(self, device: torch.device) -> "Term":
        """The same term on a device."""
        return Term(**{name: None if part is None else part.to(device) for name, part in vars(self).items()})


Terms = dict[int, list[Term]]
"""The terms of each layer."""


def of_vectors(vectors: Mapping[int, Float[Tensor, "head d_head"]]) -> Terms:
    """The terms that add `α · vector`."""
    return {layer: [Term.of_sides(torch.stack([-vector, vector]))] for layer, vector in vectors.items()}


def each(terms: Terms, change: Callable[[int, Term], Term]) -> Terms:
    """What `change` makes of each term, given its layer."""
    return {layer: [change(layer, term) for term in own] for layer, own in terms.items()}


def rescaled(terms: Terms, scale: Curve) -> Terms:
    """The terms that do at α what these do at `scale(α)`."""
    return each(terms, lambda _, term: replace(term, curve=term.curve.after(scale)))


def as_tensors(terms: Terms) -> dict[str, Tensor]:
    """The terms under the names of docs/formats.md."""
    return {
        f"term.{layer}.{number}.{name}": part
        for layer, own in terms.items()
        for number, term in enumerate(own)
        for name, part in (vars(term) | vars(term.curve)).items()
        if isinstance(part, Tensor)
    }


def from_tensors(tensors: Mapping[str, Tensor]) -> Terms:
    """The inverse of `as_tensors`. Other tensors are passed over."""
    parts: dict[tuple[int, int], dict[str, Tensor]] = defaultdict(dict)
    for key, tensor in tensors.items():
        if key.startswith("term."):
            _, layer, number, name = key.split(".")
            parts[int(layer), int(number)][name] = tensor.float()
    terms: Terms = {}
    for (layer_number, _), own in sorted(parts.items()):
        curve = Curve(own.pop("signs"), own.pop("starts"), own.pop("slopes"))
        terms.setdefault(layer_number, []).append(Term(curve, **own))
    return terms
