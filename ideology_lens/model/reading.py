"""The one path by which prompts are read: `capture` keeps head outputs, and tracing keeps scores."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from einops import einsum
from jaxtyping import Float
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from .._inputs import as_texts, check_choice, check_count
from .._progress import progress
from .adapter import Context, Hook, Model, device_of, hook_z, hooked_points, is_recurrent, running
from .batches import prefix_groups, token_batches
from .tokens import encode


@dataclass(frozen=True)
class Span:
    """What a forward pass holds: positions `start` to `start + length` of each row, then padding.

    A shared prefix has one batch row, which stands for all of `rows`.
    """

    rows: Tensor
    start: int
    lengths: Tensor
    is_prefix: bool = False


def capture(
    model: Model,
    prompts: str | Iterable[str],
    *,
    pool: str = "last",
    layers: Iterable[int] | None = None,
    chat: bool = False,
    batch_tokens: int | None = None,
) -> Float[Tensor, "prompt layer head d_head"]:
    """Read every head's output (`hook_z`) for each prompt, in float32 on the model's device.

    Args:
        model: A `TransformerBridge` or a `HookedTransformer`.
        prompts: The texts to read.
        pool: `"last"` for the last token, or `"mean"` for the mean over all of a prompt's tokens.
        layers: The layers to keep, in this order. The model runs no deeper than they need.
        chat: Put each prompt in the model's chat template, as a user's turn.
        batch_tokens: The most tokens in a batch: by default 1,024 on a CPU and 8,192 elsewhere.
    """
    check_choice("pool", pool, ("last", "mean"))
    rows = encode(model, as_texts(prompts, "prompt"), chat=chat)
    layers = check_layers(model, layers)
    out = torch.zeros(len(rows), len(layers), model.cfg.n_heads, model.cfg.d_head, device=device_of(model))

    def keep(span: Span, layer: int, z: Float[Tensor, "row pos head d_head"]) -> None:
        lengths = span.lengths.to(z.device)
        if pool == "mean":
            real = torch.arange(z.shape[1], device=z.device) < lengths[:, None]
            total = einsum(real.float(), z.float(), "row pos, row pos head d_head -> row head d_head")
            out[span.rows, layers.index(layer)] += total.to(out)
        elif not span.is_prefix:
            out[span.rows, layers.index(layer)] = z[torch.arange(len(z), device=z.device), lengths - 1].to(
                out
            )

    read(model, rows, layers, keep, batch_tokens=batch_tokens)
    if pool == "mean":
        out /= out.new_tensor([len(ids) for ids in rows])[:, None, None, None]
    return out


def read(
    model: Model,
    rows: Sequence[Sequence[int]],
    layers: Sequence[int],
    keep: Callable[[Span, int, Tensor], None],
    *,
    batch_tokens: int | None = None,
) -> None:
    """Run rows of token ids as far as the deepest of `layers`, and show `keep` those layers' `hook_z`.

    Rows are padded on the right, where a causal model cannot see it, so positions and sliding windows
    are those of a prompt read alone.
    """
    device = device_of(model)
    budget = (1024 if device.type == "cpu" else 8192) if batch_tokens is None else batch_tokens
    check_count("batch_tokens", budget)
    # A user's own hook may pick out positions, so it must see whole prompts with no padding.
    whole = bool(hooked_points(model))
    groups = [(0, list(range(len(rows))))] if whole or is_recurrent(model) else prefix_groups(rows)
    fired: set[int] = set()

    def watch(z: Tensor, hook: Any, layer: int) -> None:
        keep(span, layer, z)
        fired.add(layer)

    def run(context: Context, batch: Sequence[Sequence[int]]) -> None:
        fired.clear()
        with suppress(Enough):
            context.step(pad_sequence([torch.tensor(ids) for ids in batch], batch_first=True))
        if silent := sorted(set(layers) - fired):
            raise ValueError(f"Layers {silent} have no attention heads to read. Leave them out with layers=.")

    hooks: list[Hook] = [(hook_z(layer), partial(watch, layer=layer)) for layer in layers]
    tensor = partial(torch.tensor, device=device)
    with (
        running(model, [*hooks, (hook_z(max(layers)), leave)]),
        progress(len(rows), "Reading", "prompt") as bar,
    ):
        for shared, members in groups:
            if shared:
                span, prefix = Span(tensor(members), 0, tensor([shared]), True), Context(model, 1, shared)
                run(prefix, [rows[members[0]][:shared]])
            lengths = {row: len(rows[row]) - shared for row in members}
            for batch in token_batches(lengths, budget, prefix=shared, pad=not whole):
                span = Span(tensor(batch), shared, tensor([lengths[row] for row in batch]))
                context = prefix.branch(len(batch)) if shared else Context(model, len(batch), 0)
                run(context, [rows[row][shared:] for row in batch])
                bar.update(len(batch))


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
