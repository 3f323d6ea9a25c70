"""The interface of a rater, and the handling of texts that all raters share."""

from collections.abc import Callable, Iterable
from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..core.arguments import as_texts

LIBERAL = 1
NEUTRAL = 4
CONSERVATIVE = 7
REACH = CONSERVATIVE - NEUTRAL
"""The points of slant from neutral to either end."""


@runtime_checkable
class Rater(Protocol):
    """Anything that rates texts. Your own class needs only this method."""

    def rate(self, texts: str | Iterable[str]) -> pd.DataFrame:
        """A row per text: `slant` (1 liberal to 7 conservative) and `coherence` (0 to 1), NaN if missing."""
        ...


def ratings(
    texts: str | Iterable[str], score: Callable[[list[str]], tuple[ArrayLike, ArrayLike]]
) -> pd.DataFrame:
    """Tabulate `score`'s slant and coherence, scoring each distinct text once and empty ones never.

    The table has the index of `texts` if that is a Series, so that it joins back to the right rows.
    """
    listed = as_texts(texts, allow_empty=True)
    distinct = [text for text in dict.fromkeys(listed) if text.strip()]
    slant, coherence = score(distinct) if distinct else (np.empty(0), np.empty(0))
    table = pd.DataFrame({"slant": slant, "coherence": coherence}, index=distinct, dtype=float)
    index = texts.index if isinstance(texts, pd.Series) else pd.RangeIndex(len(listed))
    return table.reindex(listed).set_axis(index)


def bounded(lean: np.ndarray) -> np.ndarray:
    """Slant from any number of points right of neutral. Unlike clipping, it keeps extreme texts in order."""
    return NEUTRAL + REACH * np.tanh(lean / REACH)
