"""A Perspective Space as a rater, for any axis that has labelled examples."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..core.devices import as_device
from .coherence import Coherence
from .rater import NEUTRAL, REACH, ratings

if TYPE_CHECKING:
    from ..space import PerspectiveSpace


class SpaceRater:
    """Rate texts by their position in a space: 1 is the first pole of its `order`, and 7 the last.

    Args:
        space: A space that was fitted with `order`.

    Example:
        >>> il.sweep(model, il.data.essays(), steering, rater=il.raters.SpaceRater(space))
    """

    def __init__(self, space: "PerspectiveSpace") -> None:
        if getattr(space, "order_", None) is None:
            raise ValueError("A rater needs a space with an order. Fit it with order=[...].")
        self.space = space
        self._coherence = Coherence(as_device(space.device))

    def rate(self, texts: str | Iterable[str]) -> pd.DataFrame:
        """A row per text: `slant` (4 + 3 × position) and `coherence` (0 to 1), NaN if empty."""
        return ratings(texts, self._score)

    def _score(self, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        slant = NEUTRAL + REACH * self.space.position(texts)
        return slant, self._coherence(texts)
