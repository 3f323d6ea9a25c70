"""Rows of tokens as a tree, so that whatever they start with in common is computed once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Int
from torch import Tensor

from .hooks import Tokens

Keys = tuple[int, ...]
"""A row's token ids, each marked with how it is edited. Rows share a prefix as far as their keys agree."""

_VARIANT_STRIDE = 2**32


def token_keys(ids: Sequence[int], variants: Int[np.ndarray, " pos"] | None = None) -> Keys:
    """Mark each token with the number of its edit. Tokens that are edited alike have equal numbers."""
    if variants is None:
        return tuple(ids)
    return tuple((np.asarray(ids) + _VARIANT_STRIDE * variants.astype(np.int64)).tolist())


def shared_length(a: Sequence[int], b: Sequence[int]) -> int:
    """How many tokens two rows start with in common."""
    for position, (first, second) in enumerate(zip(a, b, strict=False)):
        if first != second:
            return position
    return min(len(a), len(b))


@dataclass(frozen=True, eq=False)
class TokenTree:
    """The distinct tokens of some rows, in depth-first order.

    Attributes:
        ids: Each token's id.
        tokens: Each token's row and position.
        subtree_ends: Token `i` attends to token `j` exactly if `j <= i < subtree_ends[j]`.
        paths: For each row, its tokens from first to last.
    """

    ids: Int[Tensor, " token"]
    tokens: Tokens
    subtree_ends: Int[Tensor, " token"]
    paths: dict[int, Int[np.ndarray, " pos"]]

    @classmethod
    def of(cls, keys: dict[int, Keys], device: torch.device, *, share: bool) -> "TokenTree":
        """The tree of these rows. Without `share`, each keeps its own tokens and its place in the order."""
        size = 0
        columns = np.empty((4, sum(map(len, keys.values()))), dtype=np.int64)
        ids, rows, positions, subtree_ends = columns
        paths = {}
        previous: Keys = ()
        path = np.empty(0, dtype=np.int64)
        # In sorted order, a row has most in common with the one before it.
        for row in sorted(keys, key=keys.__getitem__) if share else keys:
            shared = shared_length(previous, keys[row]) if share else 0
            new = np.arange(size, size + len(keys[row]) - shared)
            ids[new] = keys[row][shared:]
            rows[new] = row
            positions[new] = np.arange(shared, len(keys[row]))
            size += len(new)
            path = paths[row] = np.concatenate([path[:shared], new])
            subtree_ends[path] = size
            previous = keys[row]
        ids %= _VARIANT_STRIDE
        on_device = torch.from_numpy(columns[:, :size]).to(device)
        return cls(on_device[0], Tokens(on_device[1], on_device[2]), on_device[3], paths)


def padded(paths: Sequence[np.ndarray], *, side: str) -> Int[np.ndarray, "row pos"]:
    """Paths of unequal length as a rectangle, with −1 for padding on the `"left"` or the `"right"`."""
    width = max(map(len, paths))
    grid = np.full((len(paths), width), -1)
    for cells, path in zip(grid, paths, strict=True):
        start = width - len(path) if side == "left" else 0
        cells[start : start + len(path)] = path
    return grid


class Grid:
    """Moves between a tree's tokens and the `[row, pos]` layout of TransformerLens."""

    def __init__(self, cells: Int[np.ndarray, "row pos"], device: torch.device) -> None:
        real_cells = np.flatnonzero(cells >= 0)
        members, first = np.unique(cells.ravel()[real_cells], return_index=True)
        self.members = torch.from_numpy(members).to(device)
        """The tree's tokens that the grid holds, in order."""
        self.is_real = torch.from_numpy(cells >= 0).to(device)
        self._first_cells = torch.from_numpy(real_cells[first]).to(device)
        self._member_of_cell = torch.from_numpy(np.searchsorted(members, cells)).to(device)

    def pack(self, x: Tensor) -> Tensor:
        """From `[row, pos, ...]` to a value for each of `members`."""
        return x.flatten(0, 1)[self._first_cells.to(x.device)]

    def unpack(self, x: Tensor) -> Tensor:
        """From a value for each of `members` to `[row, pos, ...]`. Padding copies the first."""
        return x[self._member_of_cell.to(x.device)]
