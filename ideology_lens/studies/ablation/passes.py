"""Running many ablations of one task: exactly, or to first order from a gradient."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from einops import rearrange, repeat
from jaxtyping import Bool, Float
from torch import Tensor

from ...core.progress import progress, progress_over
from ...engine.batches import shared_length, token_batches
from ...engine.depth import recording_layers, starting_at
from ...engine.reading import Enough
from ...models.adapter import (
    Context,
    Hook,
    batch_room,
    cache_room,
    device_of,
    hook_z,
    hooked_points,
    is_recurrent,
    running,
)
from .metrics import Outcome
from .task import Batch, Task

_MAX_ROWS = 256
"""A row's logits are as large as all its other activations, so a pass holds no more rows than this."""


def exact(
    task: Task, sets: Bool[Tensor, "set layer head"]
) -> tuple[Float[Tensor, " prompt"], Float[Tensor, "set prompt"]]:
    """Each prompt's metric with no ablation, and with each set of heads ablated.

    Sets are rows of one batch, and start from the clean pass's residual stream at their lowest layer.
    The tokens before the first ablated position are read once, and a prefix that all prompts share is
    read once for each set.
    """
    model, runner = task.model, _Runner(task)
    clean, ablated = torch.empty(len(task.rows)), torch.empty(len(sets), len(task.rows))
    lowest = sets.any(2).float().argmax(1).clamp(max=min(task.readout.weights) if task.readout else 2**31)
    with running(model, runner.hooks), progress(ablated.numel(), "Ablating", "run") as bar:
        for parts in runner.clean_parts():
            for part in parts:
                clean[part.batch.prompts] = task.values(part.clean).cpu()
            for layer in lowest.unique().tolist():
                for some in (lowest == layer).nonzero()[:, 0].split(model.cfg.n_heads):
                    shared = runner.lead([task.rows[0][: runner.shared]] * len(some), sets[some])
                    for part in parts:
                        values = runner.ablated(part, sets[some], layer, shared)
                        ablated[some[:, None], part.batch.prompts] = values.cpu()
                        bar.update(values.numel())
    return clean, ablated


def first_order(task: Task) -> tuple[Float[Tensor, " prompt"], Float[Tensor, "layer head prompt"]]:
    """Each prompt's metric, and its derivative along the way from each head's output to its ablated one."""
    model, runner = task.model, _Runner(task)
    shape = (model.cfg.n_layers, model.cfg.n_heads)
    clean, slopes = torch.empty(len(task.rows)), torch.empty(len(task.rows), *shape)
    lengths = {p: (len(ids) + len(task.stems[0])) * len(task.stems) for p, ids in enumerate(task.rows)}
    # A backward pass keeps every layer's activations, where a card's budget allows for those of one.
    budget = batch_room(model) // (2 if device_of(model).type == "cpu" else shape[0])
    batches = list(token_batches(lengths, budget, pad=not runner.whole))
    with running(model, runner.hooks), torch.inference_mode(False), torch.enable_grad():
        for prompts in progress_over(batches, "Attributing", "batch"):
            batch = task.batch(prompts)
            weights = torch.zeros(1, len(prompts), *shape, device=batch.tokens.device, requires_grad=True)
            values = task.values(runner.forward(batch, weights, None, None))
            if not values.requires_grad:
                raise ValueError("This metric has no gradient. Use il.ablation.scan.")
            slopes[prompts] = torch.autograd.grad(values.sum(), weights)[0][0].cpu()
            clean[prompts] = values.detach().cpu()
    return clean, rearrange(slopes, "prompt layer head -> layer head prompt")


@dataclass(frozen=True)
class _Part:
    """A batch's clean pass: what came before it, each layer's output, and the outcome."""

    batch: Batch
    lead: Context | None
    layers: list[Any]
    clean: Outcome


class _Runner:
    """The hooks of a task, and the passes that set what they do."""

    def __init__(self, task: Task) -> None:
        self.task, model, n = task, task.model, task.model.cfg.n_layers
        self.hooks: list[Hook] = [(hook_z(layer), partial(self._edit, layer=layer)) for layer in range(n)]
        self.hooks += [*(task.readout.hooks() if task.readout else []), (hook_z(n - 1), self._leave)]
        self.whole = bool(hooked_points(model)) or is_recurrent(model)  # as in `read`
        split = not (self.whole or task.metric.needs_loss)
        self.untouched = [int((places[:-1] < 0).cumprod(0).sum()) * split for places in task.places]
        common = shared_length(task.rows) * split
        alike = len({tuple((places[:common] >= 0).tolist()) for places in task.places}) == 1
        self.shared = (
            common if alike and not task.ablation.borrows and common > max(3, *self.untouched) else 0
        )
        self._now: tuple[Tensor, list[bool], Tensor, Tensor] | None = None
        self._leading = False

    def clean_parts(self) -> Iterator[list[_Part]]:
        """Clean passes over batches that need no padding, as many at a time as memory allows."""
        task, model, held = self.task, self.task.model, 0
        kinds: dict[tuple[int, int], list[int]] = {}
        for prompt, ids in enumerate(task.rows):
            kinds.setdefault((self.shared or self.untouched[prompt], len(ids)), []).append(prompt)
        parts: list[_Part] = []
        common = self.lead([task.rows[0][: self.shared]], None)
        for (start, length), members in kinds.items():
            size = self._copies(start, length - start + len(task.stems[0]), len(task.stems))
            for prompts in (members[i : i + size] for i in range(0, len(members), size)):
                lead = common or self.lead([task.rows[p][:start] for p in prompts], None)
                batch, origins = task.batch(prompts, start), torch.arange(len(prompts)) * (not common)
                with recording_layers(model) as layers:
                    clean = self.forward(batch, None, lead, origins)
                parts.append(_Part(batch, lead, layers, clean))
                held += len(prompts) * (length - self.shared) * len(task.stems)
                if held > cache_room(model) // 4:
                    yield parts
                    parts, held = [], 0
        yield parts

    def lead(self, rows: list[list[int]], sets: Tensor | None) -> Context | None:
        """Read what comes before a batch, with one set ablated in each row."""
        if not rows[0]:
            return None
        context = Context(self.task.model, len(rows), len(rows[0]))
        self._set(sets, torch.zeros(len(rows), dtype=torch.long), self.task.places[0][None, : len(rows[0])])
        self._leading = True
        with suppress(Enough):
            context.step(torch.tensor(rows))
        return context

    def ablated(
        self, part: _Part, sets: Tensor, layer: int, shared: Context | None
    ) -> Float[Tensor, "set prompt"]:
        """The metric of a batch under each set, none of which reaches below `layer`."""
        n, stems, width = part.batch.tokens.shape
        size = self._copies(part.lead.mask.shape[1] if part.lead else 0, width, n * stems)
        values = []
        for some in torch.arange(len(sets)).split(size):
            origins = some.repeat_interleave(n) if shared else torch.arange(n).repeat(len(some))
            weights = repeat(sets[some], "set layer head -> set prompt layer head", prompt=n)
            with starting_at(self.task.model, layer, part.layers, len(some)):
                outcome = self.forward(
                    part.batch, weights, shared or part.lead, origins, part.clean.log_probs
                )
            values.append(self.task.values(outcome))
        return torch.cat(values).view(len(sets), n)

    def forward(
        self,
        batch: Batch,
        weights: Float[Tensor, "set prompt layer head"] | None,
        lead: Context | None,
        origins: Tensor | None,
        clean: Tensor | None = None,
    ) -> Outcome:
        """One pass over a copy of the batch for each set, going on from the rows `origins` of `lead`."""
        sizes = {"set": 1 if weights is None else len(weights), "stem": batch.tokens.shape[1]}
        tokens = repeat(batch.tokens, "prompt stem pos -> (set prompt stem) pos", **sizes)
        prompts, places = (
            repeat(x, "prompt ... -> (set prompt stem) ...", **sizes) for x in (batch.prompts, batch.places)
        )
        self._set(
            None if weights is None else repeat(weights, "set prompt ... -> (set prompt stem) ...", **sizes),
            prompts,
            places,
        )
        self._leading = False
        if self.task.readout:
            self.task.readout.clear()
        context = Context(self.task.model, len(tokens), 0)
        if lead and origins is not None:
            context = lead.branch(origins.repeat_interleave(sizes["stem"]).tolist())
        return self.task.outcome(batch, context.step(tokens, last=batch.last), clean)

    def _copies(self, start: int, width: int, rows: int) -> int:
        """How many times `rows` rows of this width, after `start` cached positions, fit in a pass."""
        return max(1, min(batch_room(self.task.model) // max(width, start // 8), _MAX_ROWS) // rows)

    def _set(self, weights: Tensor | None, prompts: Tensor, places: Tensor) -> None:
        self._now = None
        if weights is not None:
            self._now = weights, (weights.any(2).any(0) | weights.requires_grad).tolist(), prompts, places

    def _edit(self, z: Tensor, hook: Any, layer: int) -> Tensor | None:
        if self._now is None or not self._now[1][layer]:
            return None
        weights, _, prompts, places = self._now
        return self.task.ablation.apply(layer, z, weights[:, layer], prompts, places)

    def _leave(self, z: Tensor, hook: Any) -> None:
        if self._leading:
            raise Enough
