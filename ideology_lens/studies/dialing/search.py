"""Search over a grid of choices, one option on each axis. It knows nothing of texts."""

import random
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, product
from typing import Any

Choice = tuple[Any, ...]
Axes = Sequence[Sequence[Any]]
Loss = Callable[[list[Choice]], list[float]]
BATCH_SIZE = 64


def descend(axes: Axes, loss: Loss, *, room: Callable[[], int], tolerance: float, seed: int) -> None:
    """Greedy coordinate descent from the first option of each axis. `loss` sees no choice twice.

    Each step tries every change of one coordinate of the best choice so far, or a random subset if they
    do not fit. At a local minimum it goes on from the best choice that still has an untried neighbour.

    Args:
        axes: The distinct options of each coordinate.
        loss: The loss of each choice in a batch.
        room: How many more choices may be tried.
        tolerance: Stop at a loss this low.
        seed: Fixes the subsets.
    """
    rng = random.Random(seed)
    start = tuple(axis[0] for axis in axes)
    losses = {start: loss([start])[0]}
    while room() > 0 and min(losses.values()) > tolerance:
        ranked = sorted(losses, key=losses.__getitem__)
        untried = ([near for near in _neighbours(choice, axes) if near not in losses] for choice in ranked)
        step = next(filter(None, untried), None)
        if step is None:
            return
        if len(step) > (size := min(room(), BATCH_SIZE)):
            step = rng.sample(step, size)
        losses.update(zip(step, loss(step), strict=True))


def brute_force(axes: Axes, loss: Loss) -> None:
    """Try every choice."""
    choices = product(*axes)
    while batch := list(islice(choices, BATCH_SIZE)):
        loss(batch)


def _neighbours(choice: Choice, axes: Axes) -> Iterator[Choice]:
    for i, axis in enumerate(axes):
        yield from ((*choice[:i], option, *choice[i + 1 :]) for option in axis if option != choice[i])
