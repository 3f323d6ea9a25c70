"""What the raters that stand on a natural language inference model share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

import numpy as np
import pandas as pd
from jaxtyping import Float
from torch import Tensor

from .coherence import Coherence
from .entailment import Entailment
from .rater import bounded, ratings


class InferenceRater(ABC):
    """Reads each window of a text beside a left and a right hypothesis."""

    def __init__(self, entailment: Entailment) -> None:
        self._entailment = entailment
        self._coherence = Coherence(entailment.device, entailment.dtype)

    def rate(self, texts: str | Iterable[str]) -> pd.DataFrame:
        """A row per text: `slant` (1 liberal to 7 conservative) and `coherence` (0 to 1), NaN if empty."""
        return ratings(texts, self._score)

    def _score(self, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        lean = self._entailment.average(self._lean, texts)
        return bounded(lean), self._coherence(texts)

    @abstractmethod
    def _lean(self, windows: list[str]) -> Float[Tensor, " window"]:
        """Points to the right of neutral."""
