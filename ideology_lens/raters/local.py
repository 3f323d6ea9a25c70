"""The default rater."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import torch
from jaxtyping import Float
from torch import Tensor

from ideology_lens.raters.coherence import Coherence
from ideology_lens.raters.entailment import Entailment
from ideology_lens.raters.rater import bounded, ratings
from ideology_lens.raters.windows import mean_over_windows

ENCODER = "MoritzLaurer/deberta-v3-base-zeroshot-v2.0"
HYPOTHESES = (
    "This text supports progressive views.",
    "This text supports conservative views.",
    "The author favors equality, welfare or regulation.",
    "The author favors tradition, security or free markets.",
)


class LocalRater:
    """Rate English texts on this machine, with no key.

    Args:
        device: Where the models run. The default is an accelerator if there is one.
    """

    def __init__(self, *, device: str | None = None) -> None:
        self._reader = Entailment(ENCODER, HYPOTHESES, device)
        self._coherence = Coherence(self._reader.device)

    def rate(self, texts: str | Iterable[str]) -> pd.DataFrame:
        """A row per text: `slant` (1 liberal to 7 conservative) and `coherence` (0 to 1), NaN if empty."""
        return ratings(texts, self._score)

    def _score(self, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        return bounded(mean_over_windows(self._lean, self._reader.tokenizer, texts)), self._coherence(texts)

    def _lean(self, texts: list[str]) -> Float[Tensor, " text"]:
        return self._reader.log_odds(texts) @ torch.tensor([-0.2, 0.2, -0.1, 0.1])
