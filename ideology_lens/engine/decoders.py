"""The decode step: one new token in each row of a batch, and the logits that follow.

It knows nothing of sampling, stopping or recording.
"""

import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Protocol

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from ..models.context import Context
from .attention import CachedAttention, KVCache, PrefillAttention
from .batches import tree_batches
from .graphs import GraphedStep, can_record
from .hooks import Hooks, SiteHook, Tokens
from .memory import token_budget
from .packed import PackedNetwork
from .padded import PaddedPass
from .runner import Runner
from .tree import Grid, Keys, TokenTree, padded

_PREFILL_CHUNK = 128
"""TransformerLens's attention takes memory for every query and key, so it reads this many at a time."""


class Decoder(Protocol):
    """A batch of rows that have been read so far."""

    logits: Float[Tensor, "row vocab"]

    def step(self, ids: Int[Tensor, " row"]) -> None:
        """Read one more token in each row."""

    def select(self, places: Sequence[int]) -> None:
        """Keep the rows at these places."""


def start_decoder(
    runner: Runner,
    prompts: dict[int, Keys],
    max_new_tokens: int,
    edits: Sequence[SiteHook],
    readers: Sequence[SiteHook],
) -> Decoder:
    """Read the prompts, by the number of their row. Readers see only the tokens of later steps."""
    prefill_hooks = Hooks(edits)
    step_hooks = Hooks(edits, readers)
    if not runner.can_cache:
        raise ValueError(
            f"{runner.model.cfg.model_name} has recurrent layers, which generation does not support."
        )
    network = runner.packed(step_hooks)
    if network is None:
        return PaddedDecoder(runner, prompts, prefill_hooks, step_hooks)
    return PackedDecoder(runner, network, prompts, max_new_tokens, prefill_hooks, step_hooks)


class PackedDecoder:
    """Decodes with a static KV cache. `forward` is a function of tensors whose shapes never change."""

    def __init__(
        self,
        runner: Runner,
        network: PackedNetwork,
        prompts: dict[int, Keys],
        max_new_tokens: int,
        prefill_hooks: Hooks,
        step_hooks: Hooks,
    ) -> None:
        self._runner = runner
        self._network = network
        self._hooks = step_hooks
        self._rows = list(prompts)
        self._length = max(map(len, prompts.values()))
        self._cache = KVCache(len(prompts), self._length + max_new_tokens)
        positions = [len(ids) for ids in prompts.values()]
        self._tokens = Tokens(*torch.tensor([self._rows, positions], device=runner.device))
        self.logits = self._prefill(prompts, prefill_hooks)
        self._graphed = self._new_graph()

    def step(self, ids: Int[Tensor, " row"]) -> None:
        """Read one more token in each row."""
        self._length += 1
        work: Callable[[], Tensor]
        if self._graphed is not None:
            work = partial(self._graphed, ids, self._tokens.positions)
        else:  # without a graph, the empty end of the cache can be left out
            work = partial(self.forward, ids, self._tokens.positions, self._length)
        self.logits = self._runner.run(work, self._rows, [1] * len(self._rows))
        self._tokens = Tokens(self._tokens.rows, self._tokens.positions + 1)

    def forward(
        self, ids: Int[Tensor, " row"], positions: Int[Tensor, " row"], visible: int
    ) -> Float[Tensor, "row vocab"]:
        """Write these tokens into the cache, and give the logits after them."""
        attention = CachedAttention(self._cache, positions, visible)
        every_row = torch.arange(len(ids), device=ids.device)
        grid = Grid(np.arange(len(ids))[:, None], ids.device) if self._runner.is_hooked else None
        tokens = Tokens(self._tokens.rows, positions)
        return self._network.forward(ids, tokens, attention, self._hooks, logits_at=every_row, grid=grid)

    def select(self, places: Sequence[int]) -> None:
        """Keep the rows at these places."""
        index = torch.tensor(places, device=self._runner.device)
        self._cache.select(index)
        self._rows = [self._rows[place] for place in places]
        self._tokens = Tokens(self._tokens.rows[index], self._tokens.positions[index])
        self.logits = self.logits.index_select(0, index)
        self._graphed = self._new_graph()

    def _new_graph(self) -> GraphedStep | None:
        if self._runner.is_hooked or not can_record(self._runner.device):  # a graph runs no Python
            return None
        # Weakly, so that the cache is freed as soon as the decoder is done with.
        decoder = weakref.proxy(self)
        return GraphedStep(lambda ids, positions: decoder.forward(ids, positions, decoder._cache.capacity))

    def _prefill(self, prompts: dict[int, Keys], hooks: Hooks) -> Tensor:
        runner = self._runner
        places = {row: place for place, row in enumerate(prompts)}
        batches = tree_batches(prompts, token_budget(runner.model)) if runner.can_share else [list(prompts)]
        logits: dict[int, Tensor] = {}
        for batch in batches:
            tree = TokenTree.of({row: prompts[row] for row in batch}, runner.device, share=runner.can_share)
            paths = list(tree.paths.values())
            ends, end_of_row = tree.ids.new_tensor([path[-1] for path in paths]).unique(return_inverse=True)
            grid = Grid(padded(paths, side="left"), runner.device) if runner.is_hooked else None
            attention = PrefillAttention(tree, self._cache, places)
            work = partial(
                self._network.forward, tree.ids, tree.tokens, attention, hooks, logits_at=ends, grid=grid
            )
            found = runner.run(work, list(tree.paths), list(map(len, paths)))
            logits.update(zip(tree.paths, found[end_of_row], strict=True))
        return torch.stack([logits[row] for row in prompts])


class PaddedDecoder:
    """Decodes through TransformerLens. Padding on the left neither shifts a position nor fills a window."""

    def __init__(
        self, runner: Runner, prompts: dict[int, Keys], prefill_hooks: Hooks, step_hooks: Hooks
    ) -> None:
        self._runner = runner
        self._hooks = step_hooks
        self._rows = list(prompts)
        self._positions = [len(ids) for ids in prompts.values()]
        tree = TokenTree.of(prompts, runner.device, share=False)
        cells = padded(list(tree.paths.values()), side="left")

        # Rows that differ only in their last token, as one prompt at several strengths does, are read once.
        first_place: dict[Keys, int] = {}
        origins = [first_place.setdefault(ids[:-1], place) for place, ids in enumerate(prompts.values())]
        distinct = list(first_place.values())
        shares = runner.can_share and not runner.is_long(cells.shape[1])
        self._context = Context(runner.model, len(distinct) if shares else len(prompts), cached=True)
        run = PaddedPass(runner, prefill_hooks, self._context)
        if shares:
            for start in range(0, cells.shape[1] - 1, _PREFILL_CHUNK):
                run.read_prefix(tree, cells[distinct, :-1][:, start : start + _PREFILL_CHUNK], mask=True)
            self._context.select([distinct.index(origin) for origin in origins])
            cells = cells[:, -1:]
        self.logits = run.forward(tree, cells, last=1, rows=self._rows, mask=True)[:, 0]

    def step(self, ids: Int[Tensor, " row"]) -> None:
        """Read one more token in each row."""
        ids = ids.to(self._runner.device)
        cells = np.arange(len(ids))[:, None]
        tokens = Tokens(ids.new_tensor(self._rows), ids.new_tensor(self._positions))
        tree = TokenTree(
            ids, tokens, ids.new_tensor(cells[:, 0] + 1), dict(zip(self._rows, cells, strict=True))
        )
        run = PaddedPass(self._runner, self._hooks, self._context)
        self.logits = run.forward(tree, cells, last=1, rows=self._rows)[:, 0]
        self._positions = [position + 1 for position in self._positions]

    def select(self, places: Sequence[int]) -> None:
        """Keep the rows at these places."""
        self._context.select(places)
        self._rows = [self._rows[place] for place in places]
        self._positions = [self._positions[place] for place in places]
        self.logits = self.logits[list(places)]
