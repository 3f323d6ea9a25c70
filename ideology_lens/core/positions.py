"""The `positions=` option: which tokens an intervention edits."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool

Positions = str | int | slice | Sequence[int] | None
"""`"all"` (or None), `"new"` for the prompt's last token and all that follow, or an index into the prompt."""

_NAMED = {"all": slice(None), "new": slice(-1, None)}


def chosen_positions(positions: Positions, length: int) -> Bool[np.ndarray, " pos"]:
    """Which of a prompt's `length` tokens are meant."""
    index: Any = _NAMED.get(positions or "all") if follows_prompt(positions) else positions  # type: ignore[arg-type]
    if index is None:
        raise ValueError(f"positions must be 'all', 'new' or an index such as -1, not {positions!r}.")
    chosen = np.zeros(length, dtype=bool)
    try:
        chosen[list(index) if isinstance(index, Sequence) else index] = True
    except (IndexError, TypeError) as error:
        raise ValueError(f"positions={positions} is outside the {length} positions of a prompt.") from error
    return chosen


def follows_prompt(positions: Positions) -> bool:
    """Whether the tokens after the prompt are meant too."""
    return positions is None or isinstance(positions, str)
