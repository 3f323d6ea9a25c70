"""The one decode loop: it samples, stops and records around the decode step."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from ..core.arguments import check_count
from ..core.progress import progress
from .batches import run_in_batches
from .continuation import Continuation, Stopping
from .decoders import Decoder, start_decoder
from .hooks import NO_EDITS, Edits, SiteHook, Tokens
from .memory import row_budget
from .reading import read_tokens
from .readout import Readout
from .runner import Runner
from .sampling import Sampler
from .tree import token_keys

_MAX_ROWS = 512
_SHARE_THAT_STAYS = 0.9
"""Leaving copies the KV cache, so finished rows wait until a tenth of the batch can leave together."""


@dataclass(frozen=True)
class Decoding:
    """How to decode.

    Attributes:
        measure: Record each token's surprisal under the plain model, and the KL divergence from it. The
            plain model has neither the edits nor the user's hooks.
        readout: Record each token's score, as the plain model reads it.
        batch_size: The most rows at once. By default as many as memory allows.
        mix: Makes one set of logits from those after each of the rows' `contexts`, and the rows' numbers.
    """

    sampler: Sampler
    stopping: Stopping
    edits: Edits = NO_EDITS
    measure: bool = False
    readout: Readout | None = None
    batch_size: int | None = None
    mix: Callable[[list[Tensor], list[int]], Tensor] | None = None


def decode(
    runner: Runner,
    rows: Sequence[Continuation],
    decoding: Decoding,
    after_step: Callable[[int], object] | None = None,
) -> None:
    """Grow the rows until all are finished. `after_step` gets the number of each row that may have grown."""
    runner.owners = range(len(rows))
    max_new_tokens = decoding.stopping.max_new_tokens
    with progress(len(rows) * max_new_tokens, "Generating", "token") as bar:

        def run(numbers: list[int]) -> None:
            batch = _Batch(runner, {number: rows[number] for number in numbers}, decoding)
            while batch.advance():
                bar.update(min(len(numbers), bar.total - bar.n))
                for number in numbers if after_step else ():
                    after_step(number)  # type: ignore[misc]

        run_in_batches(_plan_batches(runner, rows, decoding), run)


def _plan_batches(runner: Runner, rows: Sequence[Continuation], decoding: Decoding) -> Iterator[list[int]]:
    max_new_tokens = decoding.stopping.max_new_tokens

    def kind(number: int) -> int:
        """Rows of one kind switch to long-context position encodings at the same step, or never."""
        length = len(rows[number].prompt)
        if runner.is_long(length):
            return -1
        return length if runner.is_long(length + max_new_tokens) else 0

    numbers = list(range(len(rows)))
    if not runner.is_hooked:  # a user's hook may tell rows by their place
        numbers.sort(key=lambda number: (-len(rows[number].prompt), rows[number].prompt))
    copies = max(1, len(rows[0].contexts)) + _needs_plain_copy(runner, decoding)
    for _, group in groupby(sorted(numbers, key=kind), key=kind):
        waiting = list(group)
        while waiting:
            size = decoding.batch_size
            if size is None and runner.is_hooked:
                size = len(waiting)
            elif size is None:
                longest = max(map(len, rows[waiting[0]].contexts or [rows[waiting[0]].prompt]))
                fits = row_budget(runner.model, longest + max_new_tokens) // copies
                size = max(1, min(fits, _MAX_ROWS))
            check_count("batch_size", size)
            size = math.ceil(len(waiting) / math.ceil(len(waiting) / size))  # no small last batch
            yield waiting[:size]
            waiting = waiting[size:]


def _needs_plain_copy(runner: Runner, decoding: Decoding) -> bool:
    is_edited = bool(decoding.edits.hooks or decoding.mix) or runner.is_hooked
    return is_edited and (decoding.measure or decoding.readout is not None)


class _Batch:
    """Rows that are decoded together. For measures, the plain model reads the same tokens beside them."""

    def __init__(self, runner: Runner, rows: dict[int, Continuation], decoding: Decoding) -> None:
        self._runner = runner
        self._rows = rows
        self._decoding = decoding
        self._score_parts: dict[int, Tensor] = {}
        self._draws = {}
        for row in rows.values():
            row.restart()
            self._draws[row] = np.random.default_rng(list(row.seed)).random(decoding.stopping.max_new_tokens)
        self._length = max(len(row.prompt) for row in rows.values())
        self._decoders = self._start(dict.fromkeys(rows, ()))

    def advance(self) -> bool:
        """Give each unfinished row a token, if there is such a row."""
        rows = list(self._rows.values())
        growing = [place for place, row in enumerate(rows) if not row.finish]
        if not growing:
            return False
        live = [rows[place] for place in growing]
        sampler = self._decoding.sampler
        logits = self._logits(growing)
        seen = [[*row.prompt, *row.ids] for row in live] if sampler.repetition_penalty != 1 else ()
        tokens = sampler(logits, [self._draws[row][len(row.ids)] for row in live], seen)
        if self._decoding.measure:
            _record_measures(live, tokens, logits, _of_rows(self._decoders[-1].logits, growing))
        for row, token in zip(live, tokens.tolist(), strict=True):
            self._decoding.stopping.extend(row, token)
        self._read_new_tokens()
        return True

    def _logits(self, places: list[int]) -> Tensor:
        """The logits from which the rows at these places choose their next token."""
        if self._decoding.mix is None:
            return _of_rows(self._decoders[0].logits, places)
        numbers = list(self._rows)
        guides = self._decoders[: len(self._rows[numbers[0]].contexts)]
        by_context = [_of_rows(decoder.logits, places) for decoder in guides]
        return self._decoding.mix(by_context, [numbers[place] for place in places])

    def _read_new_tokens(self) -> None:
        readout = self._decoding.readout

        def is_unscored(row: Continuation) -> bool:
            """A token is scored when it is read, so a finished row may need one more step."""
            return readout is not None and len(row.scores) < len(row.ids)

        items = list(self._rows.items())
        staying = [place for place, (_, row) in enumerate(items) if not row.finish or is_unscored(row)]
        if not staying:
            return
        if len(staying) <= _SHARE_THAT_STAYS * len(items) and not self._runner.is_hooked:
            self._rows = dict(items[place] for place in staying)
            for decoder in self._decoders:
                decoder.select(staying)

        rows = list(self._rows.values())
        self._length += 1
        if self._runner.is_long(self._length) and not self._runner.is_long(self._length - 1):
            self._reread_as_long()
        else:
            ids = torch.tensor([(row.ids or row.prompt)[-1] for row in rows], device=self._runner.device)
            for decoder in self._decoders:
                decoder.step(ids)
        if readout is not None:
            for row, score in zip(rows, readout.total(self._score_parts).tolist(), strict=True):
                if is_unscored(row):
                    row.scores.append(score)

    def _reread_as_long(self) -> None:
        """The cached keys have the short-context encoding, which the model has just left behind."""
        # Rows that have finished are filled up, so that all have the same length.
        width = self._length - len(next(iter(self._rows.values())).prompt)
        generated = {number: [*row.ids, *[0] * width][:width] for number, row in self._rows.items()}
        self._decoders = self._start(generated)
        readout = self._decoding.readout
        if readout is not None:
            texts = [[*row.prompt, *generated[number]] for number, row in self._rows.items()]
            wanted = [[-1]] * len(texts)
            plain = self._runner.without_hooks()
            self._score_parts = read_tokens(
                plain, texts, wanted, readout.site, list(readout.weights), readout.part
            )

    def _start(self, generated: Mapping[int, Sequence[int]]) -> list[Decoder]:
        """The decoder of the edited model or of each context and, if measures need it, the plain one."""
        decoding = self._decoding
        readers = []
        if decoding.readout is not None:
            site = decoding.readout.site
            readers = [
                SiteHook(site, layer, partial(self._score, layer)) for layer in decoding.readout.weights
            ]

        def start(
            runner: Runner, prompts: Sequence[Sequence[int]], edits: Edits, readers: list[SiteHook]
        ) -> Decoder:
            texts = {row: [*prompt, *generated[row]] for row, prompt in zip(self._rows, prompts, strict=True)}
            keys = {row: token_keys(ids, edits.variants(row, len(ids))) for row, ids in texts.items()}
            return start_decoder(runner, keys, decoding.stopping.max_new_tokens, edits.hooks, readers)

        prompts = [row.prompt for row in self._rows.values()]
        by_context = zip(*(row.contexts or [row.prompt] for row in self._rows.values()), strict=True)
        needs_plain = _needs_plain_copy(self._runner, decoding)
        own_readers = [] if needs_plain else readers
        decoders = [start(self._runner, context, decoding.edits, own_readers) for context in by_context]
        if needs_plain:
            decoders.append(start(self._runner.without_hooks(), prompts, NO_EDITS, readers))
        return decoders

    def _score(self, layer: int, x: Tensor, tokens: Tokens) -> None:
        self._score_parts[layer] = self._decoding.readout.part(layer, x)  # type: ignore[union-attr]


def _of_rows(logits: Tensor, places: list[int]) -> Tensor:
    if len(places) < len(logits):
        logits = logits.index_select(0, torch.tensor(places, device=logits.device))
    return logits.float()


def _record_measures(rows: list[Continuation], tokens: Tensor, logits: Tensor, plain_logits: Tensor) -> None:
    edited = logits.log_softmax(-1)
    plain = plain_logits.log_softmax(-1)
    # A token that both rule out gives 0 · NaN, and rounding can take a divergence just below zero.
    divergences = (edited.exp() * (edited - plain)).nansum(-1).clamp(min=0)
    surprisals = -plain.gather(-1, tokens[:, None])[:, 0]
    for row, kl, surprisal in zip(rows, divergences.tolist(), surprisals.tolist(), strict=True):
        row.kl.append(kl)
        row.surprisal.append(surprisal)
