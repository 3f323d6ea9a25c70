"""Fused attention for tokens that are packed into one sequence: over a tree, or over a KV cache."""

from dataclasses import dataclass
from typing import Any

import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from .tree import TokenTree

Heads = Float[Tensor, "token head d_head"]

# A block of queries is scored against all of its own tokens, related or not. Small blocks waste the least
# arithmetic, and large ones launch the fewest GPU kernels.
_CPU_QUERY_BLOCK = 64
_GPU_QUERY_BLOCK = 1024


@dataclass(frozen=True)
class LayerAttention:
    """How one layer attends, as Hugging Face's attention interface describes it."""

    layer: int
    scale: float
    window: int | None
    softcap: float | None


def attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: None, *, scaling: float, **options: Any
) -> tuple[Tensor, None]:
    """The function for Hugging Face's `AttentionInterface`. The pass's `attention=` does the work."""
    how = LayerAttention(module.layer_idx, scaling, options.get("sliding_window"), options.get("softcap"))
    by_token = (x[0].transpose(0, 1) for x in (query, key, value))
    return options["attention"](how, *by_token)[None], None


class KVCache:
    """Every layer's keys and values, in buffers `[row, head, pos, d_head]` that are allocated once."""

    def __init__(self, rows: int, capacity: int) -> None:
        self.rows = rows
        self.capacity = capacity
        self.layers: dict[int, list[Tensor]] = {}

    def write(self, layer: int, rows: Tensor, positions: Tensor, key: Heads, value: Heads) -> None:
        """Store each token's key and value at its row and position."""
        if layer not in self.layers:
            # Zeros, because a masked position still takes part in a product, where NaN would spread.
            shape = (self.rows, key.shape[1], self.capacity, key.shape[-1])
            self.layers[layer] = [key.new_zeros(shape), value.new_zeros(shape)]
        keys, values = self.layers[layer]
        keys[rows, :, positions] = key
        values[rows, :, positions] = value

    def select(self, rows: Int[Tensor, " row"]) -> None:
        """Keep these rows."""
        self.rows = len(rows)
        for layer, buffers in self.layers.items():
            self.layers[layer] = [buffer.index_select(0, rows) for buffer in buffers]


class TreeAttention:
    """Each token attends to its ancestors. Only boolean masks grow faster than the number of tokens."""

    def __init__(self, tree: TokenTree) -> None:
        self._tree = tree
        self._blocks: dict[int | None, list[tuple[slice, Tensor | slice, Tensor]]] = {}

    def __call__(
        self, how: LayerAttention, query: Heads, key: Heads, value: Heads
    ) -> Float[Tensor, "token head d_head"]:
        if how.window not in self._blocks:
            self._blocks[how.window] = self._plan(how.window)
        outputs = []
        for queries, keys, mask in self._blocks[how.window]:
            q, k, v = (x.transpose(0, 1)[None] for x in (query[queries], key[keys], value[keys]))
            outputs.append(_attention(q, k, v, mask, how)[0].transpose(0, 1))
        return torch.cat(outputs)

    def _plan(self, window: int | None) -> list[tuple[slice, Tensor | slice, Tensor]]:
        """For each block of queries: the keys that any of them attends to, and which attends to which."""
        ends = self._tree.subtree_ends
        positions = self._tree.tokens.positions
        numbers = torch.arange(len(ends), device=ends.device)
        size = _CPU_QUERY_BLOCK if ends.is_cpu else _GPU_QUERY_BLOCK
        blocks: list[tuple[slice, Tensor | slice, Tensor]] = []
        start = 0
        while start < len(ends):
            # Far into a long text most keys lie before the block, so a larger one wastes no greater share.
            stop = min(start + max(size, int(positions[start]) // 8), len(ends))
            keys = (ends[:stop] > start).nonzero()[:, 0]
            queries = numbers[start:stop, None]
            mask = (keys <= queries) & (queries < ends[keys])
            if window is not None:
                mask &= positions[queries] - positions[keys] < window
            is_contiguous = len(keys) == stop - int(keys[0])
            blocks.append((slice(start, stop), slice(int(keys[0]), stop) if is_contiguous else keys, mask))
            start = stop
        return blocks


class PrefillAttention(TreeAttention):
    """Attention over a tree of prompts, which also fills each prompt's row of a cache."""

    def __init__(self, tree: TokenTree, cache: KVCache, cache_rows: dict[int, int]) -> None:
        super().__init__(tree)
        self._cache = cache
        device = tree.ids.device
        paths = [torch.from_numpy(path) for path in tree.paths.values()]
        lengths = torch.tensor([len(path) for path in paths])
        self._sources = torch.cat(paths).to(device)
        self._rows = (
            torch.tensor([cache_rows[row] for row in tree.paths]).repeat_interleave(lengths).to(device)
        )
        self._positions = tree.tokens.positions[self._sources]

    def __call__(self, how: LayerAttention, query: Heads, key: Heads, value: Heads) -> Tensor:
        self._cache.write(how.layer, self._rows, self._positions, key[self._sources], value[self._sources])
        return super().__call__(how, query, key, value)


class CachedAttention:
    """One new token in each row attends to the first `visible` positions of the cache, up to its own."""

    def __init__(self, cache: KVCache, positions: Int[Tensor, " row"], visible: int) -> None:
        self._cache = cache
        self._rows = torch.arange(len(positions), device=positions.device)
        self._positions = positions
        self._visible = visible
        self._distances = positions[:, None, None, None] - torch.arange(visible, device=positions.device)
        self._masks: dict[int | None, Tensor] = {}

    def __call__(
        self, how: LayerAttention, query: Heads, key: Heads, value: Heads
    ) -> Float[Tensor, "row head d_head"]:
        self._cache.write(how.layer, self._rows, self._positions, key, value)
        keys, values = self._cache.layers[how.layer]
        if how.window not in self._masks:
            is_hidden = (self._distances < 0) | (self._distances >= (how.window or self._visible))
            self._masks[how.window] = query.new_zeros(is_hidden.shape).masked_fill_(is_hidden, -torch.inf)
        # Query heads that share a key head pose as its queries, so that keys and values are read once.
        grouped = query.view(query.shape[0], key.shape[1], -1, query.shape[2])
        visible = keys.narrow(2, 0, self._visible), values.narrow(2, 0, self._visible)
        return _attention(grouped, *visible, self._masks[how.window], how).flatten(1, 2)


def _attention(
    query: Float[Tensor, "row head query d_head"],
    key: Float[Tensor, "row kv_head key d_head"],
    value: Float[Tensor, "row kv_head key d_head"],
    mask: Tensor,
    how: LayerAttention,
) -> Float[Tensor, "row head query d_head"]:
    """`mask` is `[query, key]` or `[row, 1, 1, key]`: true where a key is seen, or a number to add."""
    group = query.shape[1] // key.shape[1]
    # On a GPU, the fused kernels that take a mask do not take shared key heads.
    if group > 1 and (how.softcap is not None or not query.is_cpu):
        key, value = (x.repeat_interleave(group, dim=1) for x in (key, value))
    if how.softcap is None:
        shares_keys = query.shape[1] != key.shape[1]
        return scaled_dot_product_attention(query, key, value, mask, scale=how.scale, enable_gqa=shares_keys)
    # No fused kernel caps the scores, as Gemma-2 does.
    scores = how.softcap * torch.tanh(query @ key.mT * (how.scale / how.softcap))
    scores = scores.masked_fill(~mask, -torch.inf) if mask.dtype == torch.bool else scores + mask
    return scores.softmax(-1, dtype=torch.float32).to(value.dtype) @ value
