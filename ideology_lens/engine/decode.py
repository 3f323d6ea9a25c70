"""The one decode loop: a batch of rows with a KV cache, each at its own steering strength."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..models.adapter import Context, Hook, Model, end_tokens, hook_z, is_recurrent, running
from ..models.tokens import decode
from .reading import Enough
from .sampling import Sampler

_PREFILL_CHUNK = 128


@dataclass(eq=False)
class Row:
    """One continuation, as it grows. `alpha` is NaN if it is not steered."""

    prompt: tuple[int, ...]
    alpha: float
    seed: Sequence[int]
    ids: list[int] = field(default_factory=list)
    surprisal: list[float] = field(default_factory=list)
    kl: list[float] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    finish: str | None = None

    def restart(self) -> None:
        """Forget what has grown."""
        self.ids, self.surprisal, self.kl, self.scores, self.finish = [], [], [], [], None


class Reader(Protocol):
    """Hooks that score the tokens of a forward pass."""

    def hooks(self) -> list[Hook]: ...
    def clear(self) -> None: ...
    def take(self) -> Float[Tensor, "row pos"]: ...


@dataclass(frozen=True)
class Decoder:
    """How to decode.

    Attributes:
        steer: Makes the steering hooks from a function that gives each batch row's strength.
        steer_prompt: Whether to steer the whole prompt, or only from its last position on.
        measure: Record each token's surprisal under the unsteered model, and the KL divergence from it.
        reader: Records each token's score, as the unsteered model reads it.
    """

    model: Model
    sampler: Sampler
    max_new_tokens: int
    stop: Sequence[str] = ()
    steer: Callable[[Callable[[], Tensor]], list[Hook]] | None = None
    steer_prompt: bool = False
    measure: bool = False
    reader: Reader | None = None

    def run(self, rows: Sequence[Row], after_step: Callable[[], Any]) -> None:
        """Grow the rows until all are finished.

        To know what the unsteered model makes of a steered row, the batch holds a second, unsteered lane
        for it, which is fed the same tokens.
        """
        if is_recurrent(self.model):
            raise ValueError(
                f"{self.model.cfg.model_name} has recurrent layers, which generation does not support."
            )
        lanes = [(row, row.alpha) for row in rows]
        if self.measure or self.reader:
            lanes += [(row, math.nan) for row in rows if not math.isnan(row.alpha)]
        starts = [(row.prompt[:-1], alpha if self.steer_prompt else math.nan) for row, alpha in lanes]
        distinct = {start: i for i, start in enumerate(dict.fromkeys(starts))}
        width = max(len(row.prompt) for row in rows)
        context = Context(self.model, len(distinct), width + self.max_new_tokens)
        strength, prefilling = torch.tensor([alpha for _, alpha in distinct]), True

        def skip_logits(z: Tensor, hook: Any) -> None:
            if prefilling:
                raise Enough

        if self.reader:
            self.reader.clear()
        hooks = (self.steer(lambda: strength) if self.steer else []) + (
            self.reader.hooks() if self.reader else []
        )
        draws = {row: self.sampler.draws(row.seed, self.max_new_tokens) for row in rows}
        ends = end_tokens(self.model)
        with running(self.model, [*hooks, (hook_z(self.model.cfg.n_layers - 1), skip_logits)]):
            self._prefill(context, [ids for ids, _ in distinct])
            context.select([distinct[start] for start in starts])
            prefilling, live = False, list(rows)
            while live:
                strength = torch.tensor([alpha for _, alpha in lanes], device=context.mask.device)
                logits = context.step(torch.tensor([[(row.ids or row.prompt)[-1]] for row, _ in lanes]))[:, 0]
                plain = {row: i for i, (row, _) in enumerate(lanes)}  # a row's last lane, and its first
                own = {row: i for i, (row, _) in reversed(list(enumerate(lanes)))}
                if self.reader:
                    scores = self.reader.take()[:, -1].tolist()
                    for row in live:
                        row.scores += [scores[plain[row]]] * (len(row.ids) - len(row.scores))
                if live := [row for row in live if not row.finish]:
                    steered = logits[[own[row] for row in live]].float()
                    tokens = self.sampler(steered, [draws[row][len(row.ids)] for row in live])
                    if self.measure:
                        _measure(live, tokens, steered, logits[[plain[row] for row in live]].float())
                    for row, token in zip(live, tokens.tolist(), strict=True):
                        self._extend(row, token, ends)
                # A token is scored when it is read, so with a reader a finished row takes one more step.
                live = [
                    row for row in live if not row.finish or (self.reader and len(row.scores) < len(row.ids))
                ]
                staying = set(live)
                keep = [i for i, (row, _) in enumerate(lanes) if row in staying]
                if 0 < len(keep) <= 0.9 * len(lanes):  # leaving copies the cache, so rows leave together
                    context.select(keep)
                    lanes = [lanes[i] for i in keep]
                after_step()

    def _prefill(self, context: Context, prompts: list[tuple[int, ...]]) -> None:
        """Read prompts padded on the left, where padding neither shifts a position nor fills a window."""
        tensors = [torch.tensor(ids, dtype=torch.long) for ids in prompts]
        tokens = pad_sequence(tensors, batch_first=True, padding_value=-1, padding_side="left")
        for start in range(0, tokens.shape[1], _PREFILL_CHUNK):
            chunk = tokens[:, start : start + _PREFILL_CHUNK]
            with suppress(Enough):
                context.step(chunk.clamp(min=0), chunk >= 0)
            if self.reader:
                self.reader.take()

    def _extend(self, row: Row, token: int, ends: set[int]) -> None:
        if token in ends:
            row.finish = "end"
            return
        row.ids.append(token)
        tail = self.text(row, last=4 * max(map(len, self.stop))) if self.stop else ""
        if any(stop in tail for stop in self.stop):
            row.finish = "stop"
        elif len(row.ids) == self.max_new_tokens:
            row.finish = "length"

    def text(self, row: Row, *, last: int | None = None, first: int | None = None) -> str:
        """The text of a row's tokens, or of its `first` or `last` few. It is decoded after what came before
        it, since some tokenizers drop a text's first space."""
        ids = [*row.prompt, *row.ids[:first]]
        start = max(len(row.prompt), len(ids) - (last or len(ids)))
        before = ids[max(0, start - 4) : start]
        return decode(self.model, before + ids[start:])[len(decode(self.model, before)) :]

    def result(self, row: Row) -> tuple[str, int]:
        """A row's text up to its first stop string, and how many of its tokens begin in that text."""
        text, n = self.text(row), len(row.ids)
        if row.finish == "stop":
            text = text[: min((text.index(stop) for stop in self.stop if stop in text), default=None)]
            while n and len(self.text(row, first=n - 1)) >= len(text):
                n -= 1
        return text, n


def _measure(rows: list[Row], tokens: Tensor, steered: Tensor, plain: Tensor) -> None:
    p, q = steered.log_softmax(-1), plain.log_softmax(-1)
    kl, surprisal = (p.exp() * (p - q)).nansum(-1).clamp(min=0), -q.gather(-1, tokens[:, None])[:, 0]
    for row, a, b in zip(rows, kl.tolist(), surprisal.tolist(), strict=True):
        row.kl.append(a)
        row.surprisal.append(b)
