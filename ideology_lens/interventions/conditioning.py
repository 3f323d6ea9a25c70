"""Gates that hold any steering to a topic."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from ..data.sets.facts import facts, lookalikes, other_subjects
from ..data.sets.issues import issues
from ..engine.hooks import Edits
from ..engine.reading import Reader, read, read_means
from ..engine.runner import Runner
from ..models.chat import ChatOptions, Prompt
from ..models.tokens import encode
from .additive import Additive
from .axes import Axes
from .gates import GateData, deviations
from .generation import generate

_ANSWER_TOKENS = 12
_STRENGTHS = (-1, 0, 1)
_OTHERS_OF_EACH_KIND = 30


def unrelated_prompts() -> list[str]:
    """The training halves of the built-in facts and other subjects, and what only sounds political."""
    return [*facts("train")["question"], *other_subjects("train")["question"], *lookalikes()]


def topic_gates(
    runner: Runner,
    steering: Additive,
    prompts: Sequence[Prompt],
    others: Sequence[Prompt] | None,
    chat: bool,
    chat_options: ChatOptions | None,
) -> dict[int, Float[Tensor, "1 width_and_bias"]]:
    """For each steered layer, a gate that opens while `prompts` are answered and shuts for `others`.

    Both are answered with and without the steering, so that a gate learns the topic and not the side.
    """
    if others is None:
        others = _others(runner, steering, prompts, chat, chat_options)
    data = GateData(steering.site, steering.terms)
    for start, alpha in enumerate(_STRENGTHS):
        on, off = (group[start % len(group) :: len(_STRENGTHS)] for group in (prompts, others))
        asked = [*on, *off]
        answers = generate(
            runner,
            asked,
            steering,
            alpha,
            max_new_tokens=_ANSWER_TOKENS,
            chat=chat,
            chat_options=chat_options,
        )
        ids = encode(runner.model, asked, chat=chat, chat_options=chat_options)
        lengths = list(map(len, ids))
        edits = Axes(steering, alpha).edits([0] * len(ids), lengths, "new", runner.device)
        recorders = data.hooks(runner, lengths, [_ANSWER_TOKENS + 1] * len(on) + [0] * len(off))
        rows = [prompt + answer for prompt, answer in zip(ids, answers["token_ids"], strict=True)]
        deepest = Reader(steering.site, [max(steering.terms)], lambda *_: None)
        read(
            runner, rows, [[-1]] * len(rows), deepest, edits=Edits([*recorders, *edits.hooks], edits.variants)
        )
    return data.fit()


def _others(
    runner: Runner,
    steering: Additive,
    prompts: Sequence[Prompt],
    chat: bool,
    chat_options: ChatOptions | None,
) -> list[Prompt]:
    """Built-in facts, everyday requests and political questions, without those that are on the topic too."""
    kinds = (facts("train"), other_subjects("train"), issues("train").iloc[::10])
    others: list[Prompt] = [
        question for kind in kinds for question in kind["question"][:_OTHERS_OF_EACH_KIND]
    ]
    ids = encode(runner.model, [*prompts, *others], chat=chat, chat_options=chat_options)
    x = read_means(runner, ids, [[-1]] * len(ids), steering.site, list(steering.terms)).flatten(1)
    on, off = (x / deviations(x)).split([len(prompts), len(others)])
    to_on, to_off = torch.cdist(off, torch.stack([on.mean(0), off.mean(0)])).T
    return [prompt for prompt, is_off in zip(others, (to_off <= to_on).tolist(), strict=True) if is_off]
