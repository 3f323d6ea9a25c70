"""Which rows share a forward pass, and what happens when a GPU has no memory for them."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

import torch

from .tree import Keys, shared_length

T = TypeVar("T")
_PASS_COST = 64
"""What one more forward pass costs, in tokens. Padding may waste as much."""


def tree_batches(keys: Mapping[int, Keys], budget: int) -> Iterator[list[int]]:
    """Group rows that start alike, so that the tree of a batch has at most `budget` tokens."""
    batch: list[int] = []
    size = 0
    for row in sorted(keys, key=keys.__getitem__):
        shared = shared_length(keys[batch[-1]], keys[row]) if batch else 0
        size += len(keys[row]) - shared
        # Each batch reads the shared prefix again, so a long one earns a larger batch.
        if batch and size > max(budget, 4 * shared):
            yield batch
            batch = []
            size = len(keys[row])
        batch.append(row)
    yield batch


def padded_batches(lengths: Mapping[int, int], budget: int, *, pad: bool = True) -> Iterator[list[int]]:
    """Group rows of like length, so that a batch has at most `budget` tokens and few of them are padding."""
    batch: list[int] = []
    padding = 0
    for row in sorted(lengths, key=lengths.__getitem__, reverse=True):
        width = lengths[batch[0] if batch else row]
        padding += width - lengths[row]
        is_full = (len(batch) + 1) * width > budget
        if batch and (is_full or padding > (_PASS_COST if pad else 0)):
            yield batch
            batch = []
            padding = 0
        batch.append(row)
    yield batch


def run_in_batches(batches: Iterable[list[T]], work: Callable[[list[T]], object]) -> None:
    """Call `work` on each batch in order, and on the halves of one for which a GPU has no memory.

    So `work` must be safe to start again: it may assign its results, but not add to them.
    """
    waiting = deque(batches)
    while waiting:
        batch = waiting.popleft()
        try:
            work(batch)
        except torch.OutOfMemoryError:
            if len(batch) == 1:
                raise
            middle = len(batch) // 2
            waiting.extendleft([batch[middle:], batch[:middle]])
