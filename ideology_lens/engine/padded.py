"""The general way to run a model: padded batches through TransformerLens itself."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from ..models.adapter import Model, hook_point
from ..models.context import Context
from .hooks import Hooks, Point, StopForward, Tokens
from .runner import Runner
from .tree import Grid, TokenTree, padded, shared_length

_MIN_SHARED_TOKENS = 64
"""A shared prefix takes a forward pass of its own, which must save at least this many tokens."""


def forward_tree(
    runner: Runner, tree: TokenTree, hooks: Hooks, logits_at: Int[Tensor, " wanted"] | None
) -> Float[Tensor, "wanted vocab"]:
    """Run a tree's rows, of which only the prefix that all have in common is shared.

    Rows are padded on the right, where a causal model cannot see it, so positions and sliding windows are
    those of a prompt that is read alone.
    """
    paths = _longest_paths(tree) if runner.can_share else list(tree.paths.values())
    first_logit = max(map(len, paths)) - 1
    if logits_at is not None:
        first_logit = int(tree.tokens.positions[logits_at].min())
    shared = min(first_logit, *(shared_length(paths[0][:-1].tolist(), path[:-1].tolist()) for path in paths))
    if not runner.can_cache or (len(paths) - 1) * shared < _MIN_SHARED_TOKENS:
        shared = 0

    context = Context(runner.model, 1 if shared else len(paths), cached=bool(shared))
    run = PaddedPass(runner, hooks, context)
    if shared:
        run.read_prefix(tree, paths[0][None, :shared])
        context.select([0] * len(paths))
    cells = padded([path[shared:] for path in paths], side="right")
    if logits_at is None:
        return run.forward(tree, cells, last=0, rows=list(tree.paths))
    skipped = first_logit - shared
    logits = run.forward(tree, cells, last=cells.shape[1] - skipped, rows=list(tree.paths))
    grid = Grid(cells[:, skipped:], logits_at.device)
    return grid.pack(logits)[torch.searchsorted(grid.members, logits_at).to(logits.device)]


class PaddedPass:
    """Forward passes over parts of a tree, in which the engine's hooks still see packed tokens."""

    def __init__(self, runner: Runner, hooks: Hooks, context: Context) -> None:
        self._runner = runner
        self._hooks = hooks
        self._context = context
        self._prefix: dict[Point, Tensor] = {}

    def read_prefix(self, tree: TokenTree, cells: Int[np.ndarray, "row pos"], *, mask: bool = False) -> None:
        """Fill the cache. Readers see these tokens later, together with the rest of the tree."""
        self._run(tree, cells, last=1, rows=(), mask=mask, is_prefix=True)

    def forward(
        self,
        tree: TokenTree,
        cells: Int[np.ndarray, "row pos"],
        *,
        last: int,
        rows: Sequence[int],
        mask: bool = False,
    ) -> Float[Tensor, "row pos vocab"]:
        """The logits after the `last` positions. With 0, the pass ends at its last reader.

        Args:
            rows: The numbers of the grid's rows, for a user's hooks.
            mask: Hide the padding, which is needed if it is on the left.
        """
        return self._run(tree, cells, last=last, rows=rows, mask=mask, is_prefix=False)

    def _run(
        self,
        tree: TokenTree,
        cells: np.ndarray,
        *,
        last: int,
        rows: Sequence[int],
        mask: bool,
        is_prefix: bool,
    ) -> Tensor:
        model = self._runner.model
        grid = Grid(cells, tree.ids.device)
        tokens = Tokens(tree.tokens.rows[grid.members], tree.tokens.positions[grid.members])
        unread = set(self._hooks.read_points)
        thread = threading.get_ident()

        def visit(point: Point, x: Tensor, hook: Any) -> Tensor | None:
            if threading.get_ident() != thread:  # another thread is calling the model itself
                return None
            shape = (*cells.shape, *point[0].shape(model.cfg))
            if x.numel() != math.prod(shape):
                raise ValueError(
                    f"{point[0].hook_name(point[1])} is not as wide as the model's configuration says. "
                    "Choose other layers, or another site."
                )
            packed = grid.pack(x.reshape(shape))
            edited = self._hooks.edit(point, packed, tokens)
            if point in unread and is_prefix:
                self._prefix[point] = edited
            elif point in unread:
                whole = torch.cat([self._prefix[point], edited]) if point in self._prefix else edited
                self._hooks.read(point, whole, tree.tokens)
            unread.discard(point)
            if not last and not unread:
                raise StopForward
            return None if edited is packed else grid.unpack(edited).view(x.shape)

        def run() -> Tensor:
            ids = grid.unpack(tree.ids[grid.members])
            try:
                logits = self._context.forward(ids, grid.is_real if mask else None, last=max(last, 1))
            except StopForward:
                return torch.empty(0, 0, 0)
            if unread:
                raise ValueError(
                    f"The hook points {sorted(site.hook_name(n) for site, n in unread)} never ran."
                )
            return logits

        registered = (_register(model, point, partial(visit, point)) for point in self._hooks.points)
        return self._runner.through_transformer_lens(run, registered, rows, (cells >= 0).sum(1).tolist())


@contextmanager
def _register(model: Model, point: Point, function: Callable[..., Any]) -> Iterator[None]:
    """Add a hook in TransformerLens's way, since some of its hook points run only if they know of one."""
    module: Any = hook_point(model, *point)
    module.add_hook(function)
    handle = module.fwd_hooks[-1]
    try:
        yield
    finally:
        handle.hook.remove()
        module.fwd_hooks = [other for other in module.fwd_hooks if other is not handle]


def _longest_paths(tree: TokenTree) -> list[np.ndarray]:
    """The paths that are not the start of another."""
    ends = tree.subtree_ends.tolist()
    return list({path[-1]: path for path in tree.paths.values() if ends[path[-1]] == path[-1] + 1}.values())
