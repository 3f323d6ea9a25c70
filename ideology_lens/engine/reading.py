"""The one forward path, on which capture, traces, log probabilities and ablations all stand."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor
from torch.nn.functional import embedding_bag

from ..core.arguments import check_count
from ..core.progress import progress
from ..core.site import Site
from ..models.adapter import Model
from .attention import TreeAttention
from .batches import padded_batches, run_in_batches, tree_batches
from .hooks import NO_EDITS, Edits, Hooks, SiteHook, Tokens
from .memory import logit_budget, token_budget
from .padded import forward_tree
from .runner import Runner
from .tree import Grid, Keys, TokenTree, padded, shared_length, token_keys

Rows = Sequence[Sequence[int]]
Wanted = Sequence[Sequence[int] | np.ndarray]
"""For each row, the positions at which it is read."""


@dataclass(frozen=True)
class Selection:
    """The wanted tokens of one forward pass, row after row.

    Attributes:
        rows: The rows that the pass holds.
        tokens: Where in the pass each wanted token is.
        offsets: Where in `tokens` each row starts.
        slots: Each one's place among the wanted tokens of all rows.
    """

    rows: Int[Tensor, " row"]
    tokens: Int[Tensor, " wanted"]
    offsets: Int[Tensor, " row"]
    slots: Int[Tensor, " wanted"]


@dataclass(frozen=True)
class Reader:
    """Shows `keep` a layer's number, its activations for all tokens of a pass, and which are wanted."""

    site: Site
    layers: Sequence[int]
    keep: Callable[[int, Float[Tensor, "token head d_head"], Selection], None]


KeepLogits = Callable[[Float[Tensor, "token vocab"], Selection], None]


def read(
    runner: Runner,
    rows: Rows,
    wanted: Wanted,
    reader: Reader | None = None,
    keep_logits: KeepLogits | None = None,
    *,
    edits: Edits = NO_EDITS,
    owners: Sequence[int] | None = None,
    prompt_lengths: Sequence[int] = (),
    first_layer: int = 0,
    batch_tokens: int | None = None,
    label: str | None = "Reading",
) -> None:
    """Run rows of token ids in batches, no deeper than the reader or the logits need.

    A batch that runs out of GPU memory is run again in halves, so what is kept must be assigned, not added.

    Args:
        owners: For each row, the number under which the user's hooks know it.
        prompt_lengths: For each row, how much of it is the prompt, which those hooks' `positions` index.
        first_layer: A hook sets this layer's input, so those below it may be skipped.
        label: That of the progress bar, if there is to be one.
    """
    budget = token_budget(runner.model) if batch_tokens is None else batch_tokens
    check_count("batch_tokens", budget)
    runner.owners = range(len(rows)) if owners is None else owners
    runner.prompt_lengths = prompt_lengths
    keys = [token_keys(ids, edits.variants(row, len(ids))) for row, ids in enumerate(rows)]
    first_slots = np.cumsum([0, *map(len, wanted)])
    selection: Selection

    def keep(layer: int, x: Tensor, _: Tokens) -> None:
        reader.keep(layer, x, selection)  # type: ignore[union-attr]

    readers = (
        [SiteHook(reader.site, layer, partial(keep, layer)) for layer in reader.layers] if reader else []
    )
    hooks = Hooks(edits.hooks, readers)
    network = runner.packed(hooks)

    def run(batch: list[int]) -> None:
        nonlocal selection
        share = runner.can_share and (network is not None or not runner.is_long(len(keys[batch[0]])))
        tree = TokenTree.of({row: keys[row] for row in batch}, runner.device, share=share)
        selection = _select(tree, wanted, first_slots)
        logits_at, logit_of_wanted = selection.tokens.unique(return_inverse=True)
        logits_at = logits_at if keep_logits else None
        if network is None:
            logits = forward_tree(runner, tree, hooks, logits_at)
        else:
            paths = list(tree.paths.values())
            grid = Grid(padded(paths, side="left"), runner.device) if runner.is_hooked else None
            forward = partial(network.forward, tree.ids, tree.tokens, TreeAttention(tree), hooks)
            work = partial(forward, logits_at=logits_at, grid=grid, first_layer=first_layer)
            logits = runner.run(work, list(tree.paths), list(map(len, paths)))
        if keep_logits:
            keep_logits(
                logits, Selection(selection.rows, logit_of_wanted, selection.offsets, selection.slots)
            )
        bar.update(len(batch))

    if keep_logits:
        logits_per_token = first_slots[-1] / sum(map(len, rows))
        budget = min(budget, max(1, int(logit_budget(runner.model) / logits_per_token)))
    with progress(len(rows), label, "prompt") as bar:
        run_in_batches(plan_batches(runner, dict(enumerate(keys)), budget, packed=network is not None), run)


def plan_batches(runner: Runner, keys: dict[int, Keys], budget: int, *, packed: bool) -> Iterator[list[int]]:
    """Batches of rows, each of which gives the result that it would give alone."""
    for is_long in (False, True):
        group = {row: ids for row, ids in keys.items() if runner.is_long(len(ids)) == is_long}
        if not group:
            continue
        if packed and runner.can_share:
            yield from tree_batches(group, budget)
            continue
        shared = 0
        if runner.can_share and runner.can_cache and not is_long:
            shared = shared_length(min(group.values()), max(group.values()))
        # Each row also attends to a copy of the prefix, which takes about an eighth of a token's memory.
        lengths = {row: 1 + len(ids) - shared + shared // 8 for row, ids in group.items()}
        yield from padded_batches(lengths, budget, pad=not runner.is_hooked)


def read_means(
    runner: Runner,
    rows: Rows,
    wanted: Wanted,
    site: Site,
    layers: Sequence[int],
    batch_tokens: int | None = None,
) -> Float[Tensor, "row layer head d_head"]:
    """Each row's mean activation over its wanted tokens, in float32."""
    means = torch.zeros(len(rows), len(layers), *site.shape(runner.model.cfg), device=runner.device)

    def keep(layer: int, x: Tensor, selection: Selection) -> None:
        pooled = embedding_bag(selection.tokens, x.flatten(1).to(means), selection.offsets, mode="mean")
        means[selection.rows, layers.index(layer)] = pooled.view(-1, *x.shape[1:])

    read(runner, rows, wanted, Reader(site, layers, keep), batch_tokens=batch_tokens)
    return means


def read_tokens(
    runner: Runner,
    rows: Rows,
    wanted: Wanted,
    site: Site,
    layers: Sequence[int],
    transform: Callable[[int, Tensor], Tensor] = lambda layer, x: x,
) -> dict[int, Tensor]:
    """For each layer, what `transform` makes of the activation of each wanted token, row after row."""
    reader, kept = token_reader(wanted, site, layers, transform)
    read(runner, rows, wanted, reader)
    return kept


def token_reader(
    wanted: Wanted, site: Site, layers: Sequence[int], transform: Callable[[int, Tensor], Tensor]
) -> tuple[Reader, dict[int, Tensor]]:
    """The reader of `read_tokens`, and the dictionary that it fills."""
    n_wanted = sum(map(len, wanted))
    kept: dict[int, Tensor] = {}

    def keep(layer: int, x: Tensor, selection: Selection) -> None:
        values = transform(layer, x).to(selection.tokens.device, torch.float32)
        if layer not in kept:
            kept[layer] = values.new_zeros(n_wanted, *values.shape[1:])
        kept[layer][selection.slots] = values[selection.tokens]

    return Reader(site, layers, keep), kept


def check_layers(model: Model, layers: Iterable[int] | None) -> list[int]:
    """All layers, or the chosen ones, with negative numbers counted from the end."""
    depth = model.cfg.n_layers
    if layers is None:
        return list(range(depth))
    chosen = list(layers) if isinstance(layers, Iterable) else [layers]
    if not chosen or any(layer not in range(-depth, depth) for layer in chosen):
        raise ValueError(f"layers must be some of 0 to {depth - 1}, not {chosen}.")
    chosen = [int(layer) % depth for layer in chosen]
    if len(set(chosen)) < len(chosen):
        raise ValueError(f"layers names a layer twice: {chosen}. Name each once.")
    return chosen


def _select(tree: TokenTree, wanted: Wanted, first_slots: np.ndarray) -> Selection:
    rows = list(tree.paths)
    tokens = [tree.paths[row][wanted[row]] for row in rows]
    offsets = np.cumsum([0, *map(len, tokens[:-1])])
    slots = [np.arange(first_slots[row], first_slots[row + 1]) for row in rows]
    parts = (rows, np.concatenate(tokens), offsets, np.concatenate(slots))
    return Selection(*(torch.as_tensor(part, device=tree.ids.device) for part in parts))
