"""`il.log_probs`: how likely a model finds given continuations, with or without steering."""

from collections.abc import Iterable, Mapping
from itertools import chain, product
from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from ..core.arguments import as_texts
from ..core.positions import Positions
from ..engine.likelihood import Query, encode_continuations, predict
from ..engine.runner import Runner
from ..models.adapter import Model
from ..models.chat import ChatOptions, Prompt, as_prompts
from ..models.tokens import check_chat_options, encode
from .axes import Axes, Steerings, Strengths
from .guidance import Guidance, Guided


def log_probs(
    model: Model,
    prompts: Prompt | Iterable[Prompt],
    continuations: str | Iterable[str] | Iterable[Iterable[str]],
    steering: Steerings | Guidance = None,
    alpha: Strengths = None,
    *,
    chat: bool = False,
    chat_options: ChatOptions | None = None,
    positions: Positions = "new",
    any_model: bool = False,
) -> Float[Tensor, "prompt *alpha continuation"]:
    """The log probability of each continuation after each prompt, summed over its tokens, in nats.

    Whatever prompts, strengths and continuations start with in common is computed once.

    Args:
        model: A `TransformerBridge` or a `HookedTransformer`.
        prompts: Strings or conversations.
        continuations: Texts to try after every prompt, or a list of texts for each prompt. Mind the space
            at the start of a word. Where a prompt has fewer than the others, the rest of its row is NaN.
        steering: As in `il.generate`.
        alpha: As in `il.generate`.
        chat: As in `il.generate`.
        chat_options: As in `il.generate`.
        positions: As in `il.generate`.
        any_model: As in `il.generate`.

    Returns:
        A float32 tensor `[prompt, continuation]` on the CPU, or `[prompt, alpha, continuation]` if `alpha`
        is a list.

    Example:
        >>> il.log_probs(model, "Senator Sanders sits with the", [" Democrats", " Republicans"])
    """
    runner = Runner(model)
    listed = as_prompts(prompts)
    check_chat_options(listed, chat, chat_options)
    rows = encode(model, listed, chat=chat, chat_options=chat_options)
    targets = encode_continuations(model, rows, _by_prompt(continuations, len(rows)))
    is_one_strength = isinstance(alpha, Mapping) or np.ndim(alpha) == 0  # type: ignore[arg-type]
    if isinstance(steering, Guidance):
        room = max(len(ids) for own in targets for ids in own) - 1
        table = _guided(Guided(runner, steering, alpha, listed, chat, chat_options, positions, room), targets)
        return table[:, 0] if is_one_strength else table

    axes = Axes(steering, alpha)
    axes.check(runner, any_model=any_model)
    cells = [
        (prompt, setting, number)
        for prompt, setting in product(range(len(rows)), range(len(axes.settings)))
        for number in range(len(targets[prompt]))
    ]
    queries = [Query(rows[prompt], targets[prompt][number]) for prompt, _, number in cells]
    prompt_of_row, setting_of_row, number_of_row = map(list, zip(*cells, strict=True))
    edits = axes.edits(setting_of_row, [len(query.prompt) for query in queries], positions, runner.device)
    found = predict(runner, queries, edits=edits, owners=prompt_of_row).continuations.cpu()

    table = found.new_full((len(rows), len(axes.settings), max(map(len, targets))), np.nan)
    table[prompt_of_row, setting_of_row, number_of_row] = found
    return table[:, 0] if is_one_strength else table


def _guided(guided: Guided, targets: list[list[list[int]]]) -> Float[Tensor, "prompt alpha continuation"]:
    """Guidance needs the whole vocabulary's logits, so it takes a few continuations at a time."""
    table = torch.full((len(targets), len(guided.alphas), max(map(len, targets))), np.nan)
    cells = [(prompt, number) for prompt, own in enumerate(targets) for number in range(len(own))]
    size = max(1, guided.max_tokens // max(len(ids) for own in targets for ids in own))
    for start in range(0, len(cells), size):
        prompts, numbers = map(list, zip(*cells[start : start + size], strict=True))
        continuations = [targets[prompt][number] for prompt, number in zip(prompts, numbers, strict=True)]
        tokens = list(chain(*continuations))
        for setting, steps in enumerate(guided.steps(prompts, continuations)):
            by_row = steps[range(len(tokens)), tokens].cpu().split(list(map(len, continuations)))
            table[prompts, setting, numbers] = torch.stack([row.sum() for row in by_row])
    return table


def _by_prompt(continuations: Any, n_prompts: int) -> list[list[str]]:
    is_list = isinstance(continuations, Iterable) and not isinstance(continuations, str | Mapping)
    if is_list and not hasattr(continuations, "columns"):
        continuations = list(continuations)
    if not (isinstance(continuations, list) and continuations and np.ndim(continuations[0])):
        return [as_texts(continuations, "continuation", allow_empty=True)] * n_prompts
    if len(continuations) != n_prompts:
        raise ValueError(
            f"There are {n_prompts} prompts but {len(continuations)} lists of continuations. Give one each."
        )
    return [as_texts(texts, "continuation", allow_empty=True) for texts in continuations]
