"""What the raters that stand on an inference model share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

import numpy as np
import pandas as pd
from jaxtyping import Float
from torch import Tensor

from .coherence import Coherence
from .entailment import Entailment
from .rater import bounded, ratings
from .windows import mean_over_windows


class InferenceRater(ABC):
    """Reads each window of a text beside a left and a right hypothesis."""

    def __init__(self, reader: Entailment) -> None:
        self._reader, self._coherence = reader, Coherence(reader.device)

    def rate(self, texts: str | Iterable[str]) -> pd.DataFrame:
        """A row per text: `slant` (1 liberal to 7 conservative) and `coherence` (0 to 1), NaN if empty."""
        return ratings(texts, self._score)

    def _score(self, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        return bounded(mean_over_windows(self._lean, self._reader.tokenizer, texts)), self._coherence(texts)

    @abstractmethod
    def _lean(self, texts: list[str]) -> Float[Tensor, " text"]:
        """Points to the right of neutral."""
