"""Telling whether two models are the same one, by what their heads compute.

A name cannot tell: a local copy has another name, a retrained checkpoint the same, and TransformerLens's
weight processing can shift `hook_z` under either.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary

import torch
from einops import reduce

from ..models.adapter import Model, check_model, dtype_of, weights_key, without_hooks
from ..models.origin import revision_of
from .capture import capture

_TEXT = "The people of the country voted"
# The largest relative distance of any layer's fingerprint that rounding alone explains.
_TOLERANCE_FULL, _TOLERANCE_HALF = 0.01, 0.15
_seen: WeakKeyDictionary[Any, tuple[Any, "Identity"]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Identity:
    """A model's name, hub revision and precision, and its heads' outputs on one fixed text."""

    name: str
    revision: str | None
    dtype: str
    fingerprint: list[list[float]] = field(repr=False)


def identify(model: Model, layers: Sequence[int]) -> Identity:
    """The identity of a model as far as these layers show it. It is computed once for the same weights."""
    key = (weights_key(model), tuple(layers))
    if model not in _seen or _seen[model][0] != key:
        with without_hooks(model):
            z = capture(model, _TEXT, layers=layers)
        identity = Identity(
            name=str(model.cfg.model_name),
            revision=revision_of(model),
            dtype=str(dtype_of(model)).removeprefix("torch."),
            fingerprint=reduce(z, "1 layer head d_head -> layer d_head", "sum").tolist(),
        )
        _seen[model] = key, identity
    return _seen[model][1]


@dataclass(frozen=True)
class Source:
    """Where probes come from: which layers of a model of what shape and, if known, which, read how."""

    layers: Sequence[int]
    n_layers: int | None
    n_heads: int
    d_head: int
    identity: Identity | None = None
    pool: str = "last"
    chat: bool = False

    def check(self, model: Model, *, any_model: bool = False) -> None:
        """Refuse a model of another shape and, unless `any_model`, another model of the same shape."""
        check_model(model)
        ours = (self.n_layers or max(model.cfg.n_layers, max(self.layers) + 1), self.n_heads, self.d_head)
        theirs = (model.cfg.n_layers, model.cfg.n_heads, model.cfg.d_head)
        source = self.identity.name if self.identity else "activations"
        if ours != theirs:
            raise ValueError(
                f"These probes were fitted on {source} of shape (layers, heads, d_head) = {ours}, but "
                f"{model.cfg.model_name} has {theirs}. Fit probes on this model with il.probe."
            )
        if self.identity is None or any_model:
            return
        found = identify(model, self.layers)
        a, b = torch.tensor(self.identity.fingerprint), torch.tensor(found.fingerprint)
        full = {self.identity.dtype, found.dtype} <= {"float32", "float64"}
        if not ((a - b).norm(dim=1) <= (_TOLERANCE_FULL if full else _TOLERANCE_HALF) * a.norm(dim=1)).all():
            raise ValueError(
                f"These probes were fitted on another model: the heads of {source} gave other values than "
                f"those of this {found.name} do. Its weights differ, or are quantised or processed (such as "
                "folded value biases). Fit probes on this model, or pass any_model=True to use them anyway."
            )

    def of(self, model: Model) -> "Source":
        """The same layers, known to be this model's."""
        self.check(model)
        return replace(self, n_layers=model.cfg.n_layers, identity=identify(model, self.layers))

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Source":
        """The inverse of `dataclasses.asdict`."""
        return cls(**{**saved, "identity": saved["identity"] and Identity(**saved["identity"])})
