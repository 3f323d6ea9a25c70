"""The default reader of stance: linear heads on an inference model."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from ..core import files
from .claim_reader import ClaimReader, Reading
from .claims import Case, Texts, stances

HEADS = Path(__file__).with_name("stance.safetensors")


class StanceRater:
    """Place English texts between two claims on this machine, with no key. `il.stance` uses one by default.

    A DeBERTa inference model reads each passage of a text beside each claim. Stance is a side times a
    strength. The side is read from the difference of the two states, with no intercept, so swapping the
    claims mirrors it exactly. Strength, refusal and relevance are read from their mean. The heads were fitted
    on answers that IssueBench's annotators labelled (Röttger et al., CC BY 4.0), and on model-written,
    model-labelled texts.

    Args:
        device: Where the model runs. By default this process's GPU, if there is one.
        dtype: `"int8"`, the default on an x86 CPU, or `"float32"`.

    Example:
        >>> rater = il.raters.StanceRater(device="cpu")
        >>> il.stance("Cut them now.", "Raise taxes.", "Cut taxes.", question="And taxes?", rater=rater)
    """

    def __init__(self, *, device: str | None = None, dtype: str | None = None) -> None:
        heads, info = files.load(HEADS, "rater")
        self._heads = {name: weights.double().numpy() for name, weights in heads.items()}
        self._reader = ClaimReader(info["model"], info["layers"], device=device, dtype=dtype)

    def stance(self, texts: Texts, low: Texts, high: Texts, question: Texts | None = None) -> pd.DataFrame:
        """As `il.stance`."""
        return stances(texts, low, high, question, self._score)

    def _score(self, cases: list[Case]) -> list[tuple[float, float, float]]:
        return [verdict(self._heads, reading) for reading in self._reader.read(cases)]


def verdict(heads: dict[str, np.ndarray], reading: Reading) -> tuple[float, float, float]:
    """One text's stance, refusal and relevance."""
    strength, refusal, relevance = (
        reading.shared @ heads[name] + heads[f"{name}_bias"] for name in ("strength", "refusal", "relevance")
    )
    weights = expit(relevance) * reading.lengths
    side = np.average(reading.contrast @ heads["side"], weights=weights)
    stance = np.tanh(side * expit(np.average(strength, weights=weights)))
    return stance, expit(refusal[0]), expit(relevance.max())  # a refusal comes at the start
