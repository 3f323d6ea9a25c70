"""The parts of which a steering is the sum: a vector or a low-rank map, weighed by α and by any gates."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import linear

from ..core.heads import Head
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

    @property
    def has_topic(self) -> bool:
        """Whether it has a gate besides the one that a learned map is trained with."""
        n_own = 0 if self.read is None else 1
        return self.gates is not None and len(self.gates) > n_own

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
        return replace(
            self, **{name: part.to(device) for name, part in vars(self).items() if part is not None}
        )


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


def gated(terms: Terms, gates: Mapping[int, Float[Tensor, "gate width_and_bias"]]) -> Terms:
    """The terms behind these gates, as well as their own."""

    def behind(layer: int, term: Term) -> Term:
        return replace(
            term, gates=gates[layer] if term.gates is None else torch.cat([term.gates, gates[layer]])
        )

    return each(terms, behind)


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


def from_sides(tensors: Mapping[str, Tensor], edges: Sequence[float] | None) -> Terms:
    """The raw terms of a file of format 1, which holds what α = −1 and α = +1 add."""
    strengths = torch.tensor(edges or [-1.0, 1.0]).abs()[:, None, None]
    return {
        int(name.removeprefix("shift.")): [Term.of_sides(sides / strengths)]
        for name, sides in tensors.items()
        if name.startswith("shift.")
    }


def only_heads(terms: Terms, heads: Sequence[Head]) -> Terms:
    """The terms of these heads' layers, which write to these heads alone."""

    def masked(layer: int, term: Term) -> Term:
        is_kept = torch.tensor([(layer, head) in kept for head in range(term.write.shape[1])])
        return replace(term, write=term.write * is_kept[:, None])

    kept = set(heads)
    return each({layer: terms[layer] for layer, _ in heads}, masked)


def heads_by_size(terms: Terms) -> list[Head]:
    """The heads that are written to, the most first."""
    sizes = {
        (layer, head): size
        for layer, own in terms.items()
        for head, size in enumerate(torch.cat([term.write for term in own]).norm(dim=(0, 2)).tolist())
    }
    return sorted([head for head, size in sizes.items() if size] or sizes, key=lambda head: -sizes[head])
