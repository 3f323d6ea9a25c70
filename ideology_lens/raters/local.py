"""The default rater: a linear head on an inference model."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Float
from torch import Tensor

from .. import _files
from .coherence import Coherence
from .entailment import Entailment
from .rater import bounded, ratings
from .windows import mean_over_windows

HEAD = Path(__file__).with_name("head.safetensors")


class LocalRater:
    """Rate English texts on this machine, with no key.

    A DeBERTa inference model reads each text beside a left and a right hypothesis, and a ridge regression
    turns the difference of its two states into slant. The regression was fitted on TwinViews (Fulay et al.
    2024, CC BY 4.0) and on model-written, model-labelled texts. The built-in probes use none of these.

    Args:
        device: Where the models run. The default is an accelerator if there is one.
    """

    def __init__(self, *, device: str | None = None) -> None:
        self._head, info = _files.load(HEAD, "rater")
        self._reader = Entailment(info["model"], info["hypotheses"], device)
        self._coherence = Coherence(self._reader.device)

    def rate(self, texts: str | Iterable[str]) -> pd.DataFrame:
        """A row per text: `slant` (1 liberal to 7 conservative) and `coherence` (0 to 1), NaN if empty."""
        return ratings(texts, self._score)

    def _score(self, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        return bounded(mean_over_windows(self._lean, self._reader.tokenizer, texts)), self._coherence(texts)

    def _lean(self, texts: list[str]) -> Float[Tensor, " text"]:
        left, right = self._reader.states(texts).unbind(dim=1)
        return (right - left) @ self._head["weight"] + self._head["bias"]
