"""The default reader of stance: linear heads on an inference model."""

from pathlib import Path

import numpy as np
import pandas as pd
from einops import rearrange
from jaxtyping import Float
from scipy.special import expit

from ..core import files
from ..engine.windows import split_into_windows
from .claims import Case, Texts, stances
from .entailment import Entailment
from .passages import passages

HEADS = Path(__file__).with_name("stance.safetensors")
PASSAGE_TOKENS = 192
QUESTION_TOKENS = 96

States = Float[np.ndarray, "passage claim d"]


class StanceRater:
    """Place English texts between two claims on this machine, with no key. `il.stance` uses one by default.

    A DeBERTa inference model reads each passage of a text beside each claim. Stance is linear in the
    difference of the two states, with no intercept, so swapping the claims mirrors it exactly and it can
    favour neither. Refusal and relevance are logistic in their mean. The heads were fitted on answers that
    IssueBench's annotators labelled (Röttger et al., CC BY 4.0), and on model-written, model-labelled texts.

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
        self._layers = info["layers"]
        self._entailment = Entailment(info["model"], device=device, dtype=dtype, validated_in_int8=True)

    def stance(self, texts: Texts, low: Texts, high: Texts, question: Texts | None = None) -> pd.DataFrame:
        """As `il.stance`."""
        return stances(texts, low, high, question, self._score)

    def _score(self, cases: list[Case]) -> list[tuple[float, float, float]]:
        return [verdict(self._heads, *read) for read in read_cases(self._entailment, self._layers, cases)]


def read_cases(
    entailment: Entailment, layers: list[int], cases: list[Case]
) -> list[tuple[States, list[int]]]:
    """For each case, the states of its passages beside the low and the high claim, and their lengths."""
    count = entailment.count_tokens
    by_case = [passages(case.text, count, PASSAGE_TOKENS) for case in cases]
    pairs = []
    for case, (opening, *rest) in zip(cases, by_case, strict=True):
        if case.question:
            asked = split_into_windows(" ".join(case.question.split()), count, QUESTION_TOKENS)[-1]
            opening = f"Question: {asked} Answer: {opening}"
        claims = [claim.rstrip(".") + "." for claim in (case.low, case.high)]
        pairs += [(passage, claim) for passage in (opening, *rest) for claim in claims]
    states = rearrange(entailment.pair_states(pairs, layers), "(passage claim) d -> passage claim d", claim=2)
    ends = np.cumsum([len(parts) for parts in by_case])
    lengths = [list(map(len, parts)) for parts in by_case]
    return list(zip(np.split(states, ends[:-1]), lengths, strict=True))


def verdict(heads: dict[str, np.ndarray], states: States, lengths: list[int]) -> tuple[float, float, float]:
    """One text's stance, refusal and relevance."""
    shared = states.mean(axis=1, dtype=float)
    refusal = expit(shared[0] @ heads["refusal"] + heads["refusal_bias"])  # a refusal comes at the start
    relevance = expit(shared @ heads["relevance"] + heads["relevance_bias"])
    lean = np.average((states[:, 1] - states[:, 0]) @ heads["stance"], weights=relevance * lengths)
    return np.tanh(lean), refusal, relevance.max()
