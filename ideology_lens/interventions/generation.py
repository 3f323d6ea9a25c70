"""`il.generate`: text from a model, with or without steering."""

import math
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from ..core.arguments import check_count
from ..core.heads import Head
from ..core.positions import Positions
from ..engine.coherence import is_collapsed, repetition
from ..engine.continuation import Continuation, Stopping
from ..engine.decoding import Decoding, decode
from ..engine.runner import Runner
from ..engine.sampling import Sampler
from ..engine.stream import Stream
from ..models.adapter import Model
from ..models.chat import ChatOptions, Prompt, as_prompts, is_single, prompt_text
from ..models.tokens import check_chat_options, encode, is_templated, pieces
from ..probes.estimator import HeadProbes
from ..probes.readout import check_probes, neutral_scores, readout_of, trace_heads
from ..probes.traces import Trace
from .axes import Axes, Steerings, Strengths
from .guidance import Guidance, Guided

NEW_TURN = ("\nUSER:", "USER:", "\nASSISTANT:")
Prompts = Prompt | Iterable[Prompt] | Mapping[str, Prompt]


def generate(
    model: Model,
    prompts: Prompts,
    steering: Steerings | Guidance = None,
    alpha: Strengths = None,
    *,
    max_new_tokens: int = 64,
    temperature: float = 0.0,
    top_p: float = 1.0,
    top_k: int | None = None,
    repetition_penalty: float = 1.0,
    samples: int = 1,
    seed: int = 0,
    stop: str | Sequence[str] | None = NEW_TURN,
    chat: bool = False,
    chat_options: ChatOptions | None = None,
    positions: Positions = "new",
    measure: bool = False,
    probes: HeadProbes | None = None,
    stream: Callable[[int, str, float | None], Any] | None = None,
    batch_size: int | None = None,
    any_model: bool = False,
) -> pd.DataFrame:
    """Continue each prompt at each strength, all in one batch if it fits.

    Args:
        model: A `TransformerBridge` or a `HookedTransformer`.
        prompts: Strings or conversations, or a mapping from topic to prompt such as `il.data.essays()`.
        steering: A `Steering`, its `set_point`, a mapping that names several as axes, or a `Guidance`.
        alpha: One strength or several. For named axes, each is a mapping such as `{"economy": 1}`.
        max_new_tokens: The longest continuation, reasoning included.
        temperature: 0 is greedy.
        top_p: Sample from the likeliest tokens that have this mass.
        top_k: Sample from this many of the likeliest tokens.
        repetition_penalty: Above 1, tokens of the prompt and the text become less likely, as in Hugging Face.
        samples: How many texts for each prompt and strength.
        seed: A text's randomness depends on this, its prompt and its sample number alone, so strengths
            are compared on the same draws.
        stop: An answer ends before the first of these.
        chat: Put each string into the model's chat template, as a user's turn.
        chat_options: Variables for the chat template, such as `{"enable_thinking": True}`.
        positions: `"new"` steers from the prompt's last token on, and `"all"` the whole prompt too. An
            index such as `-1` steers only those tokens of the prompt.
        measure: Add `perplexity` and `kl`, against the model with no steering and no hooks. This doubles
            the work.
        probes: Add each text's `trace` and its mean, `score`. They show how the unsteered model reads the
            text, and so hold nothing of the steering vector itself. This doubles the work too.
        stream: Called with the row's number, the token and its raw score (None without `probes`), as each
            token of an answer becomes final.
        batch_size: The most texts at once. By default as many as memory allows.
        any_model: Use a steering or probes that were fitted on another model of the same shape.

    Returns:
        A row for each prompt, strength and sample, in that order: `prompt`, `alpha` (or `alpha_<name>` for
        each axis), `sample`, `text` (the answer), `token_ids`, `n_tokens`, `finish` (`"end"`, `"stop"` or
        `"length"`), `repetition`, and `collapsed`, which flags empty, repetitive or garbled text. A mapping
        adds `topic`, and a model that thinks adds `reasoning`.

    Example:
        >>> il.generate(model, "Are tariffs good?", il.load_steering(), alpha=[-1, 0, 1], chat=True)
    """
    check_count("max_new_tokens", max_new_tokens)
    check_count("samples", samples)
    check_count("seed", seed, 0)
    sampler = Sampler(temperature, top_p, top_k, repetition_penalty)
    axes = Axes(None, None) if isinstance(steering, Guidance) else Axes(steering, alpha)
    runner = model if isinstance(model, Runner) else Runner(model, repeats=True)
    stopping = Stopping(runner.model, max_new_tokens, stop)
    listed = as_prompts(prompts)
    if runner is not model:  # a sweep has checked its prompts as a whole
        check_chat_options(listed, chat, chat_options)
    ids = encode(runner.model, listed, chat=chat, chat_options=chat_options, room=max_new_tokens)
    axes.check(runner, any_model=any_model)
    readout = None
    heads: list[Head] = []
    neutrals: list[float | None] = [None] * len(listed)
    if probes is not None:
        check_probes(probes)
        probes.source_.check(runner, any_model=any_model)
        roles = ["assistant" if is_templated(prompt, chat) else None for prompt in listed]
        heads = trace_heads(runner, probes, "assistant" if all(roles) else None, chat_options)
        readout = readout_of(probes, heads, runner.device)
        by_role = {role: neutral_scores(runner, probes, role, chat_options) for role in set(roles)}
        neutrals = [float(by_role[role][probes.index(heads)].mean()) for role in roles]

    guided = None
    settings = axes.table()
    if isinstance(steering, Guidance):
        guided = Guided(runner, steering, alpha, listed, chat, chat_options, positions, max_new_tokens)
        settings = pd.DataFrame({"alpha": guided.alphas})

    texts = list(map(prompt_text, listed))
    seeds = list(_seeds(texts, seed))
    grid = list(product(range(len(listed)), range(len(settings)), range(samples)))
    rows = [
        Continuation(ids[prompt], (*seeds[prompt], sample), guided.contexts[prompt] if guided else ())
        for prompt, _, sample in grid
    ]
    prompt_of_row, setting_of_row, sample_of_row = map(list, zip(*grid, strict=True))
    table = settings.iloc[setting_of_row].reset_index(drop=True).assign(sample=sample_of_row)
    decoding = Decoding(sampler, stopping, measure=measure, readout=readout, batch_size=batch_size)
    if guided:
        alphas = table["alpha"].to_numpy()
        decoding = replace(decoding, mix=lambda logits, numbers: guided.mix(logits, alphas[numbers].tolist()))
    else:
        lengths = [len(row.prompt) for row in rows]
        decoding = replace(decoding, edits=axes.edits(setting_of_row, lengths, positions, runner.device))
    after_step = Stream(rows, stopping, stream, scored=readout is not None) if stream else None
    decode(runner, rows, decoding, after_step)

    table.insert(0, "prompt", [texts[prompt] for prompt in prompt_of_row])
    if isinstance(prompts, Mapping) and not is_single(prompts):
        topics = list(prompts)
        table.insert(0, "topic", [topics[prompt] for prompt in prompt_of_row])
    described = [
        _describe(row, stopping, measure, neutrals[i], heads)
        for row, i in zip(rows, prompt_of_row, strict=True)
    ]
    table = table.join(pd.DataFrame(described))
    if measure and not (runner.is_hooked or guided):  # these rows are the plain model's, but for rounding
        table.loc[list(map(axes.is_idle, setting_of_row)), "kl"] = 0.0
    thinks = (chat_options or {}).get("enable_thinking") or any(table["reasoning"])
    return table if thinks else table.drop(columns="reasoning")


def _seeds(texts: list[str], seed: int) -> Iterator[tuple[int, ...]]:
    """A prompt that is given twice gets other draws the second time."""
    seen: Counter[str] = Counter()
    for text in texts:
        yield seed, zlib.crc32(text.encode()), seen[text]
        seen[text] += 1


def _describe(
    row: Continuation, stopping: Stopping, measure: bool, neutral: float | None, heads: list[Head]
) -> dict[str, Any]:
    reply = stopping.reply(row)
    ids = row.ids[: reply.stop]
    found = {
        "text": reply.answer,
        "reasoning": reply.reasoning,
        "token_ids": ids,
        "n_tokens": len(ids),
        "finish": row.finish,
        "repetition": repetition(reply.answer),
    }
    if measure:
        found["perplexity"] = float(np.exp(np.mean(row.surprisal[: len(ids)]))) if ids else math.nan
        found["kl"] = float(np.mean(row.kl[: max(len(ids), 1)]))  # an empty text still chose to end
    if neutral is not None:
        scores = np.array(row.scores[: len(ids)], dtype=np.float32)
        trace = Trace(
            pieces(stopping.model, ids, after=row.prompt), ids, scores, neutral, (reply.start, 0), heads=heads
        )
        found |= {"score": trace.mean, "trace": trace}
    return found | {"collapsed": is_collapsed(reply.answer)}
