"""A direction learned from what the model is about to say, rather than from what it has read."""

import copy
from collections.abc import Iterable

import torch
from einops import einsum
from torch import Tensor

from ..core.arguments import as_texts, check_count
from ..engine.reading import Span, read
from ..models.adapter import Model, device_of
from ..models.tokens import encode
from ..probes.estimator import HeadProbes


def add_contrast(
    model: Model, probes: HeadProbes, low: Iterable[str], high: Iterable[str], *, last: int = 6
) -> HeadProbes:
    """A copy of the probes that also holds `contrast_`, which `Steering` then uses by default.

    Each pair of prompts should set up a speaker from each end of the axis and then go on in the same
    words. The direction is half the mean difference of every head's output over the last of those words,
    where the two differ only in what the model means to say next.

    Args:
        model: The model that the probes were fitted on.
        probes: Fitted probes. Their readings do not change.
        low: Prompts whose speaker has a low score.
        high: The same prompts with a speaker who has a high score.
        last: How many tokens at the end of each prompt to compare, or as many as the pair shares.
    """
    check_count("last", last)
    probes.source_.check(model)
    lows, highs = (encode(model, as_texts(side, "prompt")) for side in (low, high))
    if len(lows) != len(highs):
        raise ValueError(f"There are {len(lows)} low prompts but {len(highs)} high ones. Give them in pairs.")
    tails = []
    for pair, (a, b) in enumerate(zip(lows, highs, strict=True)):
        tails.append(sum(a[-n:] == b[-n:] for n in range(1, last + 1)))
        if a == b or not tails[-1]:
            raise ValueError(f"The prompts of pair {pair} must differ, and end in the same words.")
    device, layers = device_of(model), list(probes.source_.layers)
    tail, length = (
        torch.tensor(tails * 2, device=device),
        torch.tensor([len(ids) for ids in lows + highs], device=device),
    )
    weight = torch.tensor([-1, 1], device=device).repeat_interleave(len(lows)) / (tail * len(tail))
    contrast = torch.zeros(probes.coef_.shape, device=device)

    def keep(span: Span, layer: int, z: Tensor) -> None:
        pos = torch.arange(z.shape[1], device=device)
        inside = (span.start + pos >= (length - tail)[span.rows, None]) & (pos < span.lengths[:, None])
        z = z.to(contrast).expand(len(inside), -1, -1, -1)
        contrast[layers.index(layer)] += einsum(
            inside * weight[span.rows, None], z, "row pos, row pos head d_head -> head d_head"
        )

    read(model, lows + highs, layers, keep)
    probes = copy.copy(probes)
    probes.contrast_ = contrast.to(probes.coef_)
    return probes
