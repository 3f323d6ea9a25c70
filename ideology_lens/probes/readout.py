"""Reading probes at every token, and what they read on neutral text."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from einops import einsum
from jaxtyping import Float
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from ..data.sets.neutral import NEUTRAL_TEXTS
from ..engine.capture import capture
from ..models.adapter import Hook, Model, hook_z, weights_key, without_hooks
from .estimator import Head, HeadProbes

_neutral: WeakKeyDictionary[Any, tuple[Any, Tensor]] = WeakKeyDictionary()


class Readout:
    """The mean prediction of some heads' probes, summed a layer at a time so that no activation is kept."""

    def __init__(self, probes: HeadProbes, heads: Sequence[Head]) -> None:
        at = probes.index(heads)
        self.intercept = float(probes.intercept_[at].mean())
        self.weights: dict[int, Tensor] = defaultdict(lambda: probes.coef_.new_zeros(probes.coef_.shape[1:]))
        for (layer, head), coef in zip(heads, probes.coef_[at], strict=True):
            self.weights[int(layer)][head] = coef / len(heads)
        self._parts: list[Tensor] = []

    def part(self, layer: int, z: Float[Tensor, "row pos head d_head"]) -> Float[Tensor, "row pos"]:
        """One layer's share of the score, without the intercept."""
        weights = self.weights[layer] = self.weights[layer].to(z.device, torch.float32)
        return einsum(z.float(), weights, "row pos head d_head, head d_head -> row pos")

    def hooks(self) -> list[Hook]:
        """Hooks that gather the parts of a forward pass for `take`."""

        def gather(z: Tensor, hook: Any, layer: int) -> None:
            self._parts.append(self.part(layer, z))

        return [(hook_z(layer), partial(gather, layer=layer)) for layer in self.weights]

    def clear(self) -> None:
        """Drop what a pass that failed left behind."""
        self._parts = []

    def take(self) -> Float[Tensor, "row pos"]:
        """The scores of the last forward pass."""
        parts, self._parts = self._parts, []
        return torch.stack([part.to(parts[0].device) for part in parts]).sum(0) + self.intercept


def check_probes(probes: Any) -> None:
    """Refuse anything but fitted probes."""
    if not isinstance(probes, HeadProbes):
        raise ValueError(f"Expected probes but got a {type(probes).__name__}. Pass study.probes.")
    check_is_fitted(probes)


def neutral_scores(model: Model, probes: HeadProbes) -> Float[Tensor, "layer head"]:
    """Each probe's mean reading of running text that takes no side. It is measured once for a model."""
    key = (weights_key(model), tuple(probes.source_.layers))
    if model not in _neutral or _neutral[model][0] != key:
        with without_hooks(model):
            z = capture(model, NEUTRAL_TEXTS, pool="mean", layers=probes.source_.layers)
        _neutral[model] = key, z.mean(0, keepdim=True)
    return probes.predict_heads(_neutral[model][1])[0].cpu()
