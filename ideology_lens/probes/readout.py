"""Probe scores at every token, and the scores of neutral text."""

from collections.abc import Sequence
from typing import Any

import torch
from einops import rearrange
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

_MIN_SEPARATION = 2.0
_ANSWER_HEADS = 4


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
    """Each probe's mean score on text that, taken together, takes no side. Each role has its own offset."""
    return _reference_scores(runner, probes, role, chat_options).mean(0)


def trace_heads(
    runner: Runner, probes: HeadProbes, role: Role, chat_options: ChatOptions | None
) -> list[Head]:
    """The heads of a trace: the probes' top k or, for an answer in chat, the few of those that can read one.

    Many heads that were chosen on names follow the topic of an answer, whichever side it takes. Probes that
    do not tell the left's answers from the right's measure something else, and keep all their heads.
    """
    heads = probes.top_heads()
    if role != "assistant":
        return heads
    layers, places = probes.index(heads)
    scores = _reference_scores(runner, probes, role, chat_options)[:, layers, places]
    overall = _separation(scores.mean(1, keepdim=True))
    if not overall.abs() >= _MIN_SEPARATION:
        return heads
    best = (_separation(scores) * overall.sign()).nan_to_num().argsort(descending=True)[:_ANSWER_HEADS]
    return [heads[number] for number in sorted(best.tolist())]


def _separation(scores: Float[Tensor, "answer head"]) -> Float[Tensor, " head"]:
    """Cohen's d of the right's answers over the left's."""
    left, right = rearrange(scores, "(question side) head -> side question head", side=2)
    return (right.mean(0) - left.mean(0)) / ((left.var(0) + right.var(0)) / 2).sqrt()


def _reference_scores(
    runner: Runner, probes: HeadProbes, role: Role, chat_options: ChatOptions | None
) -> Float[Tensor, "text layer head"]:
    """Each probe's mean score on each text that sets the zero. The texts are read once for a model."""
    site = as_site(probes.source_.site)
    layers = list(probes.source_.layers)
    texts = as_prompts(OPPOSED_ANSWERS if role == "assistant" else NEUTRAL_TEXTS)
    framing: dict[str, Any] = {"chat": role is not None, "chat_options": chat_options}
    rows = encode(runner.model, texts, **framing)

    def mean_activations() -> Tensor:
        wanted = [
            range(max(before, site.first_scored), len(ids) - after)
            for ids, (before, after) in zip(rows, own_tokens(runner.model, texts, **framing), strict=True)
        ]
        return read_means(runner.without_hooks(), rows, wanted, site, layers)

    key = ("neutral", site, tuple(layers), tuple(map(tuple, rows)))
    return probes.predict_heads(runner.state.remembered(key, mean_activations)).cpu()
