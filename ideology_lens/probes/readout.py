"""Probe scores at every token, and the scores of neutral text."""

from collections.abc import Sequence
from typing import Any

import torch
from jaxtyping import Float
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from ..core.heads import Head
from ..core.site import as_site
from ..data.sets.neutral import NEUTRAL_TEXTS, OPPOSED_ANSWERS
from ..engine.reading import read_means
from ..engine.readout import Readout
from ..engine.runner import Runner
from ..models.chat import ChatOptions, as_prompts
from ..models.tokens import encode, own_tokens
from .estimator import HeadProbes

Role = str | None
"""Whose turn of a chat a text is, or None for plain text."""


def check_probes(probes: Any) -> None:
    """Refuse anything but fitted probes."""
    if not isinstance(probes, HeadProbes):
        raise ValueError(f"Expected probes but got a {type(probes).__name__}. Pass study.probes.")
    check_is_fitted(probes)


def readout_of(probes: HeadProbes, heads: Sequence[Head], device: torch.device) -> Readout:
    """The mean score of these heads' probes."""
    layer_places, head_places = probes.index(heads)
    weights: dict[int, Tensor] = {}
    for place, head in zip(layer_places, head_places, strict=True):
        layer = probes.source_.layers[place]
        weights.setdefault(layer, torch.zeros(probes.coef_.shape[1:], device=device))
        weights[layer][head] = probes.coef_[place, head] / len(layer_places)
    intercept = float(probes.intercept_[layer_places, head_places].mean())
    return Readout(as_site(probes.source_.site), weights, intercept)


def neutral_scores(
    runner: Runner, probes: HeadProbes, role: Role, chat_options: ChatOptions | None = None
) -> Float[Tensor, "layer head"]:
    """Each probe's mean score on texts that together take no side, measured once for a model and role."""
    site = as_site(probes.source_.site)
    layers = list(probes.source_.layers)
    texts = as_prompts(OPPOSED_ANSWERS if role == "assistant" else NEUTRAL_TEXTS)
    chat = role is not None
    rows = encode(runner.model, texts, chat=chat, chat_options=chat_options)

    def mean_activations() -> Tensor:
        frames = own_tokens(runner.model, texts, chat=chat, chat_options=chat_options)
        wanted = [
            range(max(before, site.first_scored), len(ids) - after)
            for ids, (before, after) in zip(rows, frames, strict=True)
        ]
        return read_means(runner.without_hooks(), rows, wanted, site, layers).mean(0, keepdim=True)

    key = ("neutral", site, tuple(layers), tuple(map(tuple, rows)))
    return probes.predict_heads(runner.state.remembered(key, mean_activations))[0].cpu()
