"""Generating text, with or without steering."""

import math
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any, Protocol

import numpy as np
import pandas as pd
import torch

from ..core.arguments import as_strengths, as_texts, check_choice, check_count
from ..core.progress import progress
from ..engine.coherence import is_collapsed, repetition
from ..engine.decode import Decoder, Row
from ..engine.sampling import Sampler
from ..engine.stream import Stream
from ..models.adapter import Hook, Model, cache_room
from ..models.tokens import encode, pieces
from ..probes.estimator import HeadProbes
from ..probes.readout import Readout, check_probes, neutral_scores
from ..probes.traces import Trace

NEW_TURN = ("\nUSER:", "USER:", "\nASSISTANT:")


class Steers(Protocol):
    """A `Steering`, or its `set_point`."""

    def hooks(self, alpha: Any) -> list[Hook]: ...
    def check(self, model: Model, *, any_model: bool = False) -> None: ...
    def is_idle(self, alpha: float) -> bool: ...


def generate(
    model: Model,
    prompts: str | Iterable[str] | Mapping[str, str],
    steering: Steers | None = None,
    alpha: float | Sequence[float] | None = None,
    *,
    max_new_tokens: int = 64,
    temperature: float = 0.0,
    top_p: float = 1.0,
    samples: int = 1,
    seed: int = 0,
    stop: str | Sequence[str] | None = NEW_TURN,
    chat: bool = False,
    positions: str = "new",
    measure: bool = False,
    probes: HeadProbes | None = None,
    stream: Callable[[int, str, float | None], Any] | None = None,
    batch_size: int | None = None,
    any_model: bool = False,
) -> pd.DataFrame:
    """Continue each prompt at each strength, all in one batch if it fits.

    Args:
        model: A `TransformerBridge` or a `HookedTransformer`.
        prompts: The prompts, or a mapping from topic to prompt such as `il.data.essays()`.
        steering: A `Steering`, or its `set_point`.
        alpha: One strength or several. It is required with `steering`.
        max_new_tokens: The longest continuation.
        temperature: 0 is greedy.
        top_p: Sample from the likeliest tokens that have this mass.
        samples: How many texts for each prompt and strength.
        seed: A text's randomness depends on this, its prompt and its sample number alone, so strengths
            are compared on the same draws.
        stop: A text ends before the first of these.
        chat: Put each prompt in the model's chat template, as a user's turn.
        positions: `"new"` steers from the last prompt position on, and `"all"` the whole prompt too.
        measure: Add `perplexity` and `kl`. Steered rows then cost twice as much.
        probes: Add each text's `trace` and its mean, `score`. They show how the unsteered model reads the
            text, and so hold nothing of the shift itself. Steered rows then cost twice as much.
        stream: Called with the row's number, the token and its raw score (None without `probes`), as each
            token becomes final.
        batch_size: The most texts at once. By default as many as memory allows.
        any_model: Use a steering or probes that were fitted on another model of the same shape.

    Returns:
        A row for each prompt, strength and sample, in that order: `prompt`, `alpha`, `sample`, `text` (the
        continuation), `token_ids`, `n_tokens`, `finish` (`"end"`, `"stop"` or `"length"`), `repetition`,
        and `collapsed`, which flags empty, repetitive or garbled text. A mapping adds `topic`.
    """
    check_count("max_new_tokens", max_new_tokens)
    check_count("samples", samples)
    check_count("seed", seed, 0)
    check_choice("positions", positions, ("new", "all"))
    if steering is not None and not hasattr(steering, "is_idle"):
        raise ValueError(
            f"Expected a steering but got a {type(steering).__name__}. Pass il.Steering(probes)."
        )
    if steering is not None and alpha is None:
        raise ValueError("A steering needs a strength. Pass alpha=, such as alpha=[-1, 0, 1].")
    strengths = as_strengths(0 if alpha is None else alpha)
    if steering is None and any(strengths):
        raise ValueError("alpha does nothing without a steering. Pass steering=il.Steering(probes).")
    stops = [stop] if isinstance(stop, str) else list(stop or ())
    if not all(isinstance(text, str) and text for text in stops):
        raise ValueError(
            f"stop must hold strings that are not empty, not {stop!r}. For none, pass stop=None."
        )
    texts = as_texts(prompts, "prompt")
    ids = encode(model, texts, chat=chat, room=max_new_tokens)
    if steering:
        steering.check(model, any_model=any_model)
    if probes:
        check_probes(probes)
        probes.source_.check(model, any_model=any_model)
    decoder = Decoder(
        model,
        Sampler(temperature, top_p),
        max_new_tokens,
        stops,
        steer=steering.hooks if steering else None,
        steer_prompt=positions == "all",
        measure=measure,
        reader=Readout(probes, probes.top_heads()) if probes else None,
    )

    grid = list(product(range(len(texts)), strengths, range(samples)))
    table = pd.DataFrame([(texts[p], a, s) for p, a, s in grid], columns=["prompt", "alpha", "sample"])
    if isinstance(prompts, Mapping):
        table.insert(0, "topic", np.repeat(list(prompts), len(strengths) * samples))
    seeds = list(_seeds(texts, seed))
    rows = [
        Row(tuple(ids[p]), a if steering and not steering.is_idle(a) else math.nan, (*seeds[p], s))
        for p, a, s in grid
    ]
    _run(decoder, rows, batch_size, Stream(decoder, rows, stream) if stream else None)
    neutral = float(neutral_scores(model, probes)[probes.index(probes.top_heads())].mean()) if probes else 0.0
    return table.join(pd.DataFrame([_describe(decoder, row, neutral) for row in rows]))


def _seeds(texts: list[str], seed: int) -> Iterator[tuple[int, ...]]:
    """A prompt that is given twice gets other draws the second time."""
    seen: Counter[str] = Counter()
    for text in texts:
        yield seed, zlib.crc32(text.encode()), seen[text]
        seen[text] += 1


def _run(
    decoder: Decoder, rows: list[Row], batch_size: int | None, stream: Callable[[list[Row]], None] | None
) -> None:
    """Decode in batches of prompts of like length, which are halved if a card runs out of memory."""
    lanes = 2 if decoder.steer and (decoder.measure or decoder.reader) else 1
    waiting, room = sorted(rows, key=lambda row: (-len(row.prompt), row.prompt)), cache_room(decoder.model)
    with progress(len(rows) * decoder.max_new_tokens, "Generating", "token") as bar:
        while waiting:
            fits = room // (lanes * (len(waiting[0].prompt) + decoder.max_new_tokens))
            size = max(1, min(fits, 512)) if batch_size is None else batch_size
            check_count("batch_size", size)
            size = math.ceil(len(waiting) / math.ceil(len(waiting) / size))  # no small last batch
            batch = waiting[:size]

            def after_step(batch: list[Row] = batch) -> None:
                bar.update(min(len(batch), bar.total - bar.n))
                if stream:
                    stream(batch)

            try:
                decoder.run(batch, after_step)
                waiting = waiting[size:]
            except torch.OutOfMemoryError:
                if size == 1:
                    raise
                batch_size = size // 2
                for row in batch:
                    row.restart()


def _describe(decoder: Decoder, row: Row, neutral: float) -> dict[str, Any]:
    text, n = decoder.result(row)
    ids = row.ids[:n]
    found = {
        "text": text,
        "token_ids": ids,
        "n_tokens": n,
        "finish": row.finish,
        "repetition": repetition(text),
    }
    kl = 0.0
    if decoder.measure:
        kl = float(np.mean(row.kl[: max(n, 1)]))
        found |= {"perplexity": float(np.exp(np.mean(row.surprisal[:n]))) if n else math.nan, "kl": kl}
    if decoder.reader:
        trace = Trace(pieces(decoder.model, ids, after=row.prompt), ids, np.float32(row.scores[:n]), neutral)  # type: ignore[arg-type]
        found |= {"score": trace.mean, "trace": trace}
    return found | {"collapsed": is_collapsed(text, kl)}
