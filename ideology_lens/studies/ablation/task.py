"""Prompts and a metric as rows of tokens, and the logits of those rows as the metric's values."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import torch
from einops import rearrange, repeat
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ...core.arguments import as_texts
from ...interventions.ablation import Ablation, from_end
from ...interventions.hooks import chosen_positions
from ...models.adapter import Model, device_of
from ...models.tokens import encode, encode_continuation
from ...probes.inputs import as_column
from .metrics import Metric, Outcome


@dataclass(frozen=True)
class Batch:
    """Some prompts from position `start` on, each once for each stem, padded on the right."""

    prompts: Int[Tensor, " prompt"]
    tokens: Int[Tensor, "prompt stem pos"]
    places: Int[Tensor, "prompt pos"]
    """Where the ablation acts, as `from_end` gives it."""
    ends: Int[Tensor, " prompt"]
    """Where each prompt's last token is."""
    last: int
    """How many final positions need logits."""


class Task:
    """A stem is a continuation without its last token. Continuations share one where they can."""

    def __init__(
        self,
        model: Model,
        prompts: Iterable[str],
        metric: Metric | Callable[[Outcome], Tensor],
        ablation: Ablation,
    ) -> None:
        self.model, self.ablation = model, ablation
        self.metric = metric if isinstance(metric, Metric) else Metric("metric", metric)
        if self.metric.probes is not None:
            self.metric.probes.source_.check(model, any_model=ablation.any_model)
        self.readout = self.metric.readout()
        self.targets = [
            encode_continuation(model, encode(model, ["\n"])[0], text) for text in self.metric.continuations
        ]
        self.stems: list[list[int]] = []
        for ids in sorted(self.targets, key=len, reverse=True) or [[0]]:
            if self._stem(ids) is None:
                self.stems.append(ids[:-1])
        self.rows = encode(model, as_texts(prompts, "prompt"), chat=ablation.chat, room=len(self.stems[0]))
        if self.metric.scores is not None:
            as_column(self.metric.scores, len(self.rows), "score")
        if self.metric.needs_loss and min(map(len, self.rows)) < 2:
            raise ValueError("A text of one token has no loss. Use longer texts.")
        self.places = [from_end(chosen_positions(ablation.positions, len(ids))) for ids in self.rows]
        ablation.check_pairs(
            {p: int((places >= 0).sum()) for p, places in enumerate(self.places)}, len(self.rows)
        )

    def batch(self, prompts: Sequence[int], start: int = 0) -> Batch:
        """These prompts as tensors."""
        rows = [torch.tensor(self.rows[p][start:] + stem) for p in prompts for stem in self.stems]
        tokens = pad_sequence(rows, batch_first=True).unflatten(0, (len(prompts), -1))
        # Ablating all positions covers the continuations too, unless it borrows from a prompt that has none.
        after = 0 if self.ablation.positions is None and not self.ablation.borrows else -1
        places = torch.full((len(prompts), tokens.shape[2]), after)
        for row, prompt in zip(places, prompts, strict=True):
            row[: len(self.rows[prompt]) - start] = self.places[prompt][start:]
        ends = torch.tensor([len(self.rows[p]) - start - 1 for p in prompts])
        last = tokens.shape[2] - (0 if self.metric.needs_loss else int(ends.min()))
        device = device_of(self.model)
        return Batch(torch.tensor(prompts), tokens.to(device), places.to(device), ends.to(device), last)

    def outcome(self, batch: Batch, logits: Float[Tensor, "row pos vocab"], clean: Tensor | None) -> Outcome:
        """From the logits of a pass over copies of the batch. Without `clean`, that was the clean pass."""
        logits = rearrange(logits, "(row stem) pos vocab -> row stem pos vocab", stem=len(self.stems))
        copies, rows = len(logits) // len(batch.ends), torch.arange(len(logits), device=logits.device)
        ends = batch.ends.repeat(copies).to(logits.device)
        at = ends - (batch.tokens.shape[2] - batch.last)
        log_probs = logits[rows, 0, at].float().log_softmax(-1)
        totals = [
            sum(
                (logits[rows, self._stem(ids), at + i].float().log_softmax(-1) if i else log_probs)[:, token]
                for i, token in enumerate(ids)
            )
            for ids in self.targets
        ]
        loss = reading = log_probs.new_empty(0)
        if self.metric.needs_loss:
            following = batch.tokens[:, 0].roll(-1, 1).repeat(copies, 1).to(logits.device)
            losses = -logits[:, 0].float().log_softmax(-1).gather(-1, following[..., None])[..., 0]
            loss = losses.where(torch.arange(batch.last).to(ends) < ends[:, None], 0).sum(1) / ends
        if self.readout:
            reading = self.readout.take().to(logits.device)[rows * len(self.stems), ends]
        clean = (
            log_probs.detach()
            if clean is None
            else repeat(clean, "prompt vocab -> (n prompt) vocab", n=copies)
        )
        continuations = torch.stack(totals, 1) if totals else log_probs[:, :0]  # type: ignore[arg-type]
        return Outcome(log_probs, clean, continuations, loss, reading)

    def values(self, outcome: Outcome) -> Float[Tensor, " row"]:
        """The metric of each row."""
        values = self.metric.value(outcome)
        if getattr(values, "shape", None) != outcome.log_probs.shape[:1]:
            raise ValueError("A metric must return a tensor with one number for each row of its Outcome.")
        return values

    def _stem(self, ids: list[int]) -> int | None:
        return next((i for i, stem in enumerate(self.stems) if stem[: len(ids) - 1] == ids[:-1]), None)
