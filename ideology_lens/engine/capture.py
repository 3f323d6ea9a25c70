"""`il.capture`: head outputs for many prompts, and the folder that keeps a model's work."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import torch
from einops import einsum
from jaxtyping import Float
from torch import Tensor

from ..core.arguments import as_texts, check_choice
from ..core.cache import TENSOR, Steps
from ..core.files import PathLike
from ..models.adapter import Model, checksum, device_of, hook_resid, hook_z, hooked_points
from ..models.tokens import encode
from .reading import Span, check_layers, read

SHARD_ROWS = 256


def capture(
    model: Model,
    prompts: str | Iterable[str],
    *,
    pool: str = "last",
    layers: Iterable[int] | None = None,
    chat: bool = False,
    residual: bool = False,
    cache: PathLike | None = None,
    batch_tokens: int | None = None,
) -> Float[Tensor, "prompt layer head d_head"]:
    """Read every head's output (`hook_z`) for each prompt, in float32 on the model's device.

    Args:
        model: A `TransformerBridge` or a `HookedTransformer`.
        prompts: The texts to read.
        pool: `"last"` for the last token, or `"mean"` for the mean over all of a prompt's tokens.
        layers: The layers to keep, in this order. The model runs no deeper than they need.
        chat: Put each prompt in the model's chat template, as a user's turn.
        residual: Read the residual stream after each layer instead, as one head `d_model` wide.
        cache: A folder that keeps each prompt's result, for the same weights, precision and token ids.
            A call that is interrupted resumes from it, and several processes share the work through it.
        batch_tokens: The most tokens in a batch: by default 1,024 on a CPU, and what memory allows on a card.
    """
    check_choice("pool", pool, ("last", "mean"))
    rows = encode(model, as_texts(prompts, "prompt"), chat=chat)
    layers = check_layers(model, layers)
    work = partial(_pooled, model, layers, pool, residual, batch_tokens)
    if cache is None:
        return work(rows)
    steps = model_steps(model, cache, "capture", layers, pool, residual)
    out = _zeros(model, len(rows), len(layers), residual)
    for row, z in enumerate(steps.many(rows, lambda at: work([rows[i] for i in at]), TENSOR, SHARD_ROWS)):
        out[row] = z
    return out


def model_steps(model: Model, folder: PathLike | None, *facts: Any) -> Steps:
    """Steps that are reused only with these very weights and settings."""
    if folder is None:
        return Steps(None)
    if hooked_points(model):
        raise ValueError("A cache cannot record the hooks that are on the model. Leave out one or the other.")
    return Steps(folder, checksum(model), *facts)


def _pooled(
    model: Model,
    layers: list[int],
    pool: str,
    residual: bool,
    batch_tokens: int | None,
    rows: list[list[int]],
) -> Tensor:
    out = _zeros(model, len(rows), len(layers), residual)

    def keep(span: Span, layer: int, z: Float[Tensor, "row pos head d_head"]) -> None:
        z, lengths, at = z[:, :, None] if residual else z, span.lengths.to(z.device), layers.index(layer)
        if pool == "mean":
            real = torch.arange(z.shape[1], device=z.device) < lengths[:, None]
            total = einsum(real.float(), z.float(), "row pos, row pos head d_head -> row head d_head")
            out[span.rows, at] += total.to(out)
        elif not span.is_prefix:
            out[span.rows, at] = z[torch.arange(len(z), device=z.device), lengths - 1].to(out)

    read(model, rows, layers, keep, batch_tokens=batch_tokens, point=hook_resid if residual else hook_z)
    if pool == "mean":
        out /= out.new_tensor([len(ids) for ids in rows])[:, None, None, None]
    return out


def _zeros(model: Model, rows: int, layers: int, residual: bool) -> Tensor:
    shape = (1, model.cfg.d_model) if residual else (model.cfg.n_heads, model.cfg.d_head)
    return torch.zeros(rows, layers, *shape, device=device_of(model))
