"""The engine's hooks, which are told the row and the position of every token that they see."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from torch import Tensor

from ..core.site import Site

Point = tuple[Site, int]
"""A site, and a layer."""

BATCH_KEY = "ideology_lens.batch"
"""Where in `hook.ctx` a TransformerLens hook finds the `Batch` that the engine is running."""


@dataclass(frozen=True, eq=False)
class Tokens:
    """The tokens of a forward pass, without padding. A token that rows share stands under the first."""

    rows: Int[Tensor, " token"]
    positions: Int[Tensor, " token"]


@dataclass(frozen=True)
class Batch:
    """Which of a call's `n_rows` rows a pass holds, and how many tokens of each. Padding is on the left.

    Where a continuation is scored, `prompt_lengths` says how many of those tokens are each row's prompt.
    """

    rows: Sequence[int]
    lengths: Sequence[int]
    n_rows: int
    prompt_lengths: Sequence[int] = ()


@dataclass(frozen=True)
class SiteHook:
    """A function of one layer's activations at a site."""

    site: Site
    layer: int
    function: Callable[[Float[Tensor, "token head d_head"], Tokens], Any]


@dataclass(frozen=True)
class Edits:
    """The edits of a call.

    Attributes:
        hooks: Functions that return new activations.
        variants: From a row and its length, a number for each of its tokens. Rows share a token only where
            these agree, so tokens that the hooks treat differently need different numbers.
    """

    hooks: Sequence[SiteHook] = ()
    variants: Callable[[int, int], Int[np.ndarray, " pos"] | None] = lambda row, length: None


NO_EDITS = Edits()


class Hooks:
    """The hooks of a forward pass. Edits return new activations, and readers then see those."""

    def __init__(self, edits: Sequence[SiteHook] = (), readers: Sequence[SiteHook] = ()) -> None:
        self._edits = _by_point(edits)
        self._readers = _by_point(readers)
        self.points = list(dict.fromkeys([*self._edits, *self._readers]))
        self.read_points = set(self._readers)

    def edit(self, point: Point, x: Float[Tensor, "token head d_head"], tokens: Tokens) -> Tensor:
        """The activations after every edit at this point."""
        for function in self._edits.get(point, ()):
            x = function(x, tokens)
        return x

    def read(self, point: Point, x: Float[Tensor, "token head d_head"], tokens: Tokens) -> None:
        """Show the activations to every reader at this point."""
        for function in self._readers.get(point, ()):
            function(x, tokens)


class StopForward(Exception):
    """Raised by a hook to leave a forward pass: the one way to skip the logits on every model."""


def _by_point(hooks: Sequence[SiteHook]) -> dict[Point, list[Callable[..., Any]]]:
    functions = defaultdict(list)
    for hook in hooks:
        functions[hook.site, hook.layer].append(hook.function)
    return dict(functions)
