"""The one path by which prompts are read: `capture` keeps head outputs, and tracing keeps scores."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..core.arguments import check_count
from ..core.progress import progress
from ..models.adapter import (
    Context,
    Hook,
    Model,
    batch_room,
    device_of,
    hook_z,
    hooked_points,
    is_recurrent,
    running,
)
from .batches import prefix_groups, token_batches


@dataclass(frozen=True)
class Span:
    """What a forward pass holds: positions `start` to `start + length` of each row, then padding.

    A shared prefix has one batch row, which stands for all of `rows`.
    """

    rows: Tensor
    start: int
    lengths: Tensor
    is_prefix: bool = False


current_rows: ContextVar[tuple[Tensor, int] | None] = ContextVar("current_rows", default=None)
"""While `read` runs: which of how many rows the batch holds, for a hook that treats each row differently."""


def read(
    model: Model,
    rows: Sequence[Sequence[int]],
    layers: Sequence[int],
    keep: Callable[[Span, int, Tensor], None],
    *,
    batch_tokens: int | None = None,
    point: Callable[[int], str] = hook_z,
) -> None:
    """Run rows of token ids as far as the deepest of `layers`, and show `keep` those layers' `hook_z`.

    Rows are padded on the right, where a causal model cannot see it, so positions and sliding windows
    are those of a prompt read alone. A batch that a card has no memory for is halved.
    """
    budget = batch_room(model) if batch_tokens is None else batch_tokens
    check_count("batch_tokens", budget)
    # A user's own hook may pick out positions, so it must see whole prompts with no padding.
    whole = bool(hooked_points(model))
    groups = [(0, list(range(len(rows))))] if whole or is_recurrent(model) else prefix_groups(rows)
    tensor = partial(torch.tensor, device=device_of(model))
    span, due = Span(tensor([]), 0, tensor([])), set(layers)

    def watch(z: Tensor, hook: Any, layer: int) -> None:
        if layer in due:
            keep(span, layer, z)
            due.remove(layer)

    def run(context: Context, batch: Sequence[Sequence[int]]) -> None:
        with suppress(Enough), ExitStack() as stack:
            stack.callback(current_rows.reset, current_rows.set((span.rows, len(rows))))
            context.step(pad_sequence([torch.tensor(ids) for ids in batch], batch_first=True))
        if due:
            raise ValueError(f"Layers {sorted(due)} have no attention heads. Leave them out with layers=.")

    hooks: list[Hook] = [(point(layer), partial(watch, layer=layer)) for layer in layers]
    with (
        running(model, [*hooks, (point(max(layers)), leave)]),
        progress(len(rows), "Reading", "prompt") as bar,
    ):
        for shared, members in groups:
            if shared:
                span, due = Span(tensor(members), 0, tensor([shared]), True), set(layers)
                prefix = Context(model, 1, shared)
                run(prefix, [rows[members[0]][:shared]])
            lengths = {row: len(rows[row]) - shared for row in members}
            batches = token_batches(lengths, budget, prefix=shared, pad=not whole)
            waiting = deque((batch, set(layers)) for batch in batches)
            while waiting:
                batch, due = waiting.popleft()
                span = Span(tensor(batch), shared, tensor([lengths[row] for row in batch]))
                try:
                    context = prefix.branch([0] * len(batch)) if shared else Context(model, len(batch), 0)
                    run(context, [rows[row][shared:] for row in batch])
                    bar.update(len(batch))
                except torch.OutOfMemoryError:
                    if len(batch) == 1:
                        raise
                    waiting.extendleft([(batch[1::2], set(due)), (batch[::2], set(due))])


class Enough(Exception):
    """Raised by a hook to leave the forward pass: the one way to skip the logits on every model."""


def leave(z: Tensor, hook: Any) -> None:
    """A hook that ends the forward pass."""
    raise Enough


def check_layers(model: Model, layers: Iterable[int] | None) -> list[int]:
    """All layers, or the chosen ones, with negative numbers counted from the end."""
    n = model.cfg.n_layers
    chosen = list(range(n) if layers is None else layers if isinstance(layers, Iterable) else [layers])
    if not chosen or any(layer not in range(-n, n) for layer in chosen):
        raise ValueError(f"layers must be some of 0 to {n - 1}, not {chosen}.")
    chosen = [int(layer) % n for layer in chosen]
    if len(set(chosen)) < len(chosen):
        raise ValueError(f"layers names a layer twice: {chosen}. Name each once.")
    return chosen
