"""Which tokens an intervention acts on, in the engine and under TransformerLens's own hooks.

A token's place is −1 if it is not chosen. The chosen ones count back from the last, which is 0, so that
prompts of different lengths line up at their ends.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from ..core.positions import Positions, chosen_positions, follows_prompt
from ..core.site import Site
from ..engine.hooks import BATCH_KEY, Batch, Tokens
from ..engine.tree import padded
from ..models.adapter import Hook

Edit = Callable[[int, Float[Tensor, "token head d_head"], Batch, Int[Tensor, "row pos"]], Tensor]
"""Gives new activations from a layer, its activations row after row, the batch and each token's place."""


def prompt_places(positions: Positions, length: int) -> Int[np.ndarray, " pos"]:
    """The place of each token of a prompt."""
    chosen = chosen_positions(positions, length)
    return np.where(chosen, chosen.sum() - chosen.cumsum(), -1)


class Places:
    """The places of rows that start with prompts of these lengths.

    Args:
        after_prompt: Whether the tokens that follow a prompt are chosen too. Their place is 0.
    """

    def __init__(
        self, positions: Positions, prompt_lengths: Sequence[int], device: torch.device, *, after_prompt: bool
    ) -> None:
        lengths, self._kind_of_row = np.unique(prompt_lengths, return_inverse=True)
        # The last column stands for every later position.
        self._table = np.full((len(lengths), lengths.max() + 1), 0 if after_prompt else -1)
        for places, length in zip(self._table, lengths, strict=True):
            places[:length] = prompt_places(positions, length)
            if places[:length].max() < 0:
                raise ValueError(f"positions={positions} is outside the {length} positions of a prompt.")
        self._on_device = [torch.from_numpy(array).to(device) for array in (self._table, self._kind_of_row)]

    def of_row(self, row: int, length: int) -> Int[np.ndarray, " pos"]:
        """The places of a row's first `length` tokens."""
        return self._table[self._kind_of_row[row]].take(np.arange(length), mode="clip")

    def of_tokens(self, tokens: Tokens) -> Int[Tensor, " token"]:
        """The places of a forward pass's tokens."""
        table, kind_of_row = self._on_device
        return table[kind_of_row[tokens.rows], tokens.positions.clamp(max=table.shape[1] - 1)]


def transformer_lens_hooks(site: Site, layers: Sequence[int], positions: Positions, edit: Edit) -> list[Hook]:
    """An edit as hook functions for `model.hooks`, where `positions` index each forward pass."""

    def apply(x: Tensor, hook: Any, layer: int) -> Tensor:
        n_rows, width = x.shape[:2]
        whole = Batch(range(n_rows), [width] * n_rows, n_rows)
        batch = getattr(hook, "ctx", {}).get(BATCH_KEY, whole)
        sizes = list(zip(batch.prompt_lengths or batch.lengths, batch.lengths, strict=True))
        by_size = {size: _row_places(positions, *size) for size in set(sizes)}
        places = torch.from_numpy(padded([by_size[size] for size in sizes], side="left"))
        by_head = x if site.has_heads else x[:, :, None]
        return edit(layer, by_head.flatten(0, 1), batch, places).reshape(x.shape)

    return [(site.hook_name(layer), partial(apply, layer=layer)) for layer in layers]


def _row_places(positions: Positions, prompt_length: int, length: int) -> Int[np.ndarray, " pos"]:
    """The places of a prompt and of the continuation that is scored in the same pass."""
    if follows_prompt(positions):
        first = int(chosen_positions(positions, prompt_length).argmax())
        return prompt_places(slice(first, None), length)
    return np.pad(prompt_places(positions, prompt_length), (0, length - prompt_length), constant_values=-1)


def depth_guard(layer: int) -> list[Any]:
    """Entries for `fwd_hooks` that refuse a model without this layer, which a 3.9 bridge would pass over.

    They hook nothing. The first is a filter that sees every hook point's name, and the second judges those.
    """
    names: set[str] = set()

    def judge(_: str) -> None:
        is_lacking = names and not any(name.startswith(f"blocks.{layer}.") for name in names)
        names.clear()
        if is_lacking:
            raise ValueError(f"Layer {layer} is out of range for this model. Layers count from 0.")

    return [(name_filter, lambda x, hook: None) for name_filter in (names.add, judge)]
