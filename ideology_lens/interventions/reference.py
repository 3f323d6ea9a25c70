"""Head outputs of reference prompts, at the positions that are ablated."""

from collections.abc import Sequence

import torch
from jaxtyping import Float, Int
from torch import Tensor

from ..engine.reading import Span, read
from ..models.adapter import Model, device_of, without_hooks
from .hooks import Positions, chosen_positions


def read_reference(
    model: Model, rows: Sequence[Sequence[int]], layers: Sequence[int], positions: Positions, *, mean: bool
) -> tuple[dict[int, Float[Tensor, "token head d_head"]], Int[Tensor, " prompt"]]:
    """Each layer's outputs at the chosen tokens, prompt after prompt, and how many each prompt has.

    With `mean`, only the mean over all those tokens is kept.
    """
    chosen = [chosen_positions(positions, len(ids)) for ids in rows]
    counts, device = torch.stack([mask.sum() for mask in chosen]), device_of(model)
    if not counts.all():
        raise ValueError(f"positions={positions} chooses nothing of reference prompt {counts.argmin()}.")
    flat, size = torch.cat([*chosen, torch.tensor([False])]), 1 if mean else int(counts.sum())
    slots = ((flat.cumsum(0) - 1) % size).where(flat, size).to(device)  # the rest go to a spare slot
    starts = torch.tensor([0, *map(len, rows)], device=device).cumsum(0)
    kept = {
        layer: torch.zeros(size + 1, model.cfg.n_heads, model.cfg.d_head, device=device) for layer in layers
    }

    def keep(span: Span, layer: int, z: Tensor) -> None:
        pos = torch.arange(z.shape[1], device=device)
        places = (starts[span.rows, None] + span.start + pos).where(pos < span.lengths[:, None], -1)
        z = z.to(kept[layer]).expand(len(places), -1, -1, -1)
        kept[layer].index_add_(0, slots[places].flatten(), z.flatten(0, 1))

    with without_hooks(model):
        read(model, rows, layers, keep)
    return {layer: z[:-1].div_(int(counts.sum()) / size) for layer, z in kept.items()}, counts
