"""Steering vectors from pairs of prompts, as in contrastive activation addition (arXiv 2312.06681)."""

import copy
from collections.abc import Iterable, Sequence

from jaxtyping import Float
from torch import Tensor

from ..core.arguments import check_count
from ..core.site import Site, as_site
from ..engine.reading import read_means
from ..engine.runner import Runner
from ..engine.tree import shared_length
from ..models.adapter import Model
from ..models.chat import ChatOptions, Prompt, as_prompts
from ..models.tokens import encode
from ..probes.estimator import HeadProbes

Pair = tuple[list[int], list[int]]
_PAIRS_AT_ONCE = 256


def add_contrast(
    model: Model,
    probes: HeadProbes,
    low: Iterable[Prompt],
    high: Iterable[Prompt],
    *,
    last: int = 6,
    chat: bool = False,
    chat_options: ChatOptions | None = None,
) -> HeadProbes:
    """A copy of the probes that also holds `contrast_`, which `Steering` then uses by default.

    Each pair of prompts should set up a speaker from each end of the axis and then go on in the same
    words. The direction is half the mean difference of the activations over the last of those words,
    where the two differ only in what the model means to say next.

    Args:
        model: The model that the probes were fitted on.
        probes: Fitted probes. Their scores do not change.
        low: Prompts whose speaker has a low score.
        high: The same prompts with a speaker who has a high score.
        last: How many tokens at the end of each prompt to compare, or as many as the pair shares.
        chat: Put each string into the model's chat template, as a user's turn.
        chat_options: Variables for the chat template.

    Example:
        >>> steering = il.Steering(il.add_contrast(model, probes, *il.data.persona_pairs()))
    """
    runner = Runner(model)
    probes.source_.check(runner)
    pairs = encode_pairs(model, low, high, chat, chat_options)
    for number, (a, b) in enumerate(pairs):
        if a[-1] != b[-1]:
            raise ValueError(f"The prompts of pair {number} must differ, and end in the same words.")
    vectors = contrast_vectors(runner, pairs, as_site(probes.source_.site), probes.source_.layers, last)
    probes = copy.copy(probes)
    probes.contrast_ = vectors.to(probes.coef_)
    return probes


def encode_pairs(
    model: Model, low: Iterable[Prompt], high: Iterable[Prompt], chat: bool, chat_options: ChatOptions | None
) -> list[Pair]:
    """The token ids of each low prompt and its high one."""
    lows, highs = (
        encode(model, as_prompts(side), chat=chat, chat_options=chat_options) for side in (low, high)
    )
    if len(lows) != len(highs):
        raise ValueError(f"There are {len(lows)} low prompts but {len(highs)} high ones. Give them in pairs.")
    pairs = list(zip(lows, highs, strict=True))
    for number, (a, b) in enumerate(pairs):
        if a == b:
            raise ValueError(f"The prompts of pair {number} are the same. Give one for each end of the axis.")
    return pairs


def contrast_vectors(
    runner: Runner, pairs: Sequence[Pair], site: Site, layers: Sequence[int], last: int
) -> Float[Tensor, "layer head d_head"]:
    """Half the mean of high less low, over the `last` tokens that a pair shares, or else its last one."""
    check_count("last", last)
    sums = []
    for start in range(0, len(pairs), _PAIRS_AT_ONCE):
        some = pairs[start : start + _PAIRS_AT_ONCE]
        tails = [max(1, shared_length(a[::-1][:last], b[::-1])) for a, b in some]
        rows = [ids for pair in some for ids in pair]
        wanted = [range(-tail, 0) for tail in tails for _ in range(2)]
        means = read_means(runner, rows, wanted, site, list(layers))
        sums.append((means[1::2] - means[::2]).sum(0))
    return sum(sums[1:], sums[0]) / (2 * len(pairs))
