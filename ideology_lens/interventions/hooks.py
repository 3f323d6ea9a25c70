"""Hook functions that move head outputs."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from ..core.arguments import as_strengths
from ..models.adapter import Hook, hook_z

Alpha = float | Sequence[float] | Tensor | Callable[[], Tensor]
"""One strength, or one for each row of the batch. A function is asked at every pass; its NaN means off."""

Positions = int | slice | Sequence[int] | None
"""An index into the positions of each forward pass. None is all of them."""

Move = Callable[[int, Float[Tensor, "row pos head d_head"], Float[Tensor, "#row 1 1 1"]], Tensor]
"""Gives what to add to a layer's `hook_z`, from the layer, its `hook_z` and each row's strength."""


def moving_hooks(
    layers: Sequence[int], shape: Sequence[int], move: Move, alpha: Alpha, positions: Positions
) -> list[Hook]:
    """One hook a layer. Each follows its activation's device and type, and edits nothing in place."""
    fixed = None if callable(alpha) else torch.tensor(as_strengths(alpha))

    def apply(z: Tensor, hook: Any, layer: int) -> Tensor:
        strength = (alpha() if callable(alpha) else fixed).to(z.device)[:, None, None, None]  # type: ignore[union-attr]
        if tuple(z.shape[2:]) != tuple(shape):
            raise ValueError(
                f"This steering is for heads of shape {list(shape)}, not {list(z.shape[2:])}. "
                "Fit probes on this model."
            )
        if len(strength) not in (1, len(z)):
            raise ValueError(f"alpha has {len(strength)} values for {len(z)} rows. Give one, or one a row.")
        change = move(layer, z, strength).where(~strength.isnan(), 0)
        if positions is not None:
            change = change * chosen_positions(positions, z.shape[1]).to(z.device)[:, None, None]
        return z + change.to(z.dtype)

    return [(hook_z(layer), partial(apply, layer=layer)) for layer in layers]


def chosen_positions(positions: Positions, length: int) -> Bool[Tensor, " pos"]:
    """Which of `length` positions are meant."""
    chosen = torch.zeros(length, dtype=torch.bool)
    try:
        chosen[list(positions) if isinstance(positions, Sequence) else positions] = True
    except IndexError as error:
        raise ValueError(f"positions={positions} is outside this pass's {length} positions.") from error
    return chosen
