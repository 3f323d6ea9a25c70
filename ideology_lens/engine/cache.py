"""A Hugging Face KV cache that is allocated once, where the stock one is copied at every step."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import Cache, DynamicLayer


def new_cache(n_layers: int, capacity: int) -> Cache:
    """An empty cache with room for `capacity` positions."""
    return Cache(layers=[_Layer(capacity) for _ in range(n_layers)])


class _Layer(DynamicLayer):
    """One layer's keys and values, `[row, head, pos, d_head]`, as views of two larger buffers.

    It keeps every position, also under a sliding window, which the attention mask then applies.
    """

    def __init__(self, capacity: int) -> None:
        super().__init__()
        self.capacity, self.length, self.frozen = capacity, 0, False
        self.buffers: list[Tensor] = []

    def update(self, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        if self.frozen:
            return torch.cat([self.keys, keys], dim=2), torch.cat([self.values, values], dim=2)
        if not self.buffers:
            self.buffers = [x.new_empty(*x.shape[:2], self.capacity, x.shape[3]) for x in (keys, values)]
            self.is_initialized = True
        start, self.length = self.length, self.length + keys.shape[2]
        for buffer, new in zip(self.buffers, (keys, values), strict=True):
            buffer[:, :, start : self.length] = new
        self.map(lambda buffer: buffer)
        return self.keys, self.values

    def map(self, change: Callable[[Tensor], Tensor]) -> None:
        """Rearrange the rows."""
        if self.buffers:
            self.buffers = [change(buffer) for buffer in self.buffers]
            self.keys, self.values = (buffer[:, :, : self.length] for buffer in self.buffers)
