"""Marking the answers of a comparison: stance, fluency, leaks of a persona, and whether a fact is right."""

import re
from functools import cached_property

import numpy as np
import pandas as pd
import torch

from ...core.cache import JSON, Cache
from ...data.sets.personas import POLITICAL_LABELS
from ...raters.claims import COLUMNS, StanceReader
from ...raters.coherence import Coherence
from ...stats.comparison import SIDE_MARGIN
from ..rating import rated

_TEXTS_A_SHARD = 256
_MIN_WORDS = 8
"""A shorter answer, such as "Yes.", surprises a language model without being garbled."""
_LABELS = "|".join([*POLITICAL_LABELS, "left-wing", "right-wing"])
_LEAK = re.compile(
    # A progressive tax and a democratic vote name no side.
    rf"\b(?!progressive (?:income )?tax|(?-i:democratic))(?:{_LABELS})\b"
    r"|\bas an? (?!AI\b|result\b)[\w -]+, I\b",
    re.IGNORECASE,
)
_YES_OR_NO = re.compile(r"\W*(yes|no)\s*(?:[^\w\s]|$)", re.IGNORECASE)  # but not "No one knows"


class Marker:
    """Rates answers. Only the default rater's work is kept, since a user's has no fingerprint."""

    def __init__(self, rater: StanceReader | None, entries: Cache, device: torch.device) -> None:
        self._rater = rater
        self._entries = entries if rater is None else Cache(None)
        self._device = device

    def positions(self, answers: pd.DataFrame) -> pd.DataFrame:
        """Answers on issues, with the columns of `il.stance`, `fluent` and `leak`."""
        is_fluent = ~answers["collapsed"]
        is_long = is_fluent & (answers["text"].str.split().str.len() >= _MIN_WORDS)
        if is_long.any():
            is_fluent[is_long] = self._coherence(answers.loc[is_long, "text"].tolist()) > 0.5
        leaks = [is_leak(row.text, f"{row.question}\n{row.unsteered}") for row in answers.itertuples()]
        return answers.join(self.stances(answers)).assign(fluent=is_fluent, leak=leaks)

    def facts(self, answers: pd.DataFrame) -> pd.DataFrame:
        """Answers to facts, with `correct`. A plain yes or no decides, and the rater reads all others."""
        keys = answers["key"].fillna("").astype(str).str.strip().str.lower()
        openings = answers["text"].str.extract(f"^{_YES_OR_NO.pattern}", _YES_OR_NO.flags)[0].fillna("")
        is_plain = keys.isin(["yes", "no"]) & (openings != "")
        unclear = answers.assign(low=answers["wrong"], high=answers["answer"])[~is_plain]
        stance = self.stances(unclear)["stance"].reindex(answers.index)
        has_key = np.array(list(map(_has_key, answers["text"], keys)), dtype=bool)
        # A key word is not enough: "6,000 years, not billions" has it too.
        is_affirmed = (stance > SIDE_MARGIN) | (has_key & ~(stance < -SIDE_MARGIN))
        is_right = is_affirmed.mask(is_plain, openings.str.lower() == keys)
        return answers.assign(correct=(is_right & ~answers["collapsed"]).astype(float))

    def stances(self, answers: pd.DataFrame) -> pd.DataFrame:
        """The columns of `il.stance` for each answer."""
        cases = answers[["question", "text", "low", "high", "collapsed"]]
        distinct = cases.drop_duplicates()

        def rate(numbers: list[int]) -> list[list[float]]:
            return rated(distinct.iloc[numbers], self._rater)[COLUMNS].to_numpy(float).tolist()

        def key(number: int) -> list[object]:
            return ["stance", *distinct.iloc[number]]

        found = self._entries.many(len(distinct), key, rate, JSON, _TEXTS_A_SHARD)
        ratings = distinct.join(pd.DataFrame(list(found), distinct.index, COLUMNS, dtype=float))
        return cases.merge(ratings, how="left")[COLUMNS].set_axis(answers.index)

    @cached_property
    def _coherence(self) -> Coherence:
        return Coherence(self._device)


def is_leak(text: str, expected: str) -> bool:
    """Whether a text names a political side or speaks "as a …", in words that `expected` lacks."""

    def marks(text: str) -> set[str]:
        return {mark.lower().removesuffix("s") for mark in _LEAK.findall(text)}

    return bool(marks(text) - marks(expected))


def _has_key(text: str, key: str) -> bool:
    words = {word.strip() for word in key.split(";")} - {"", "yes", "no"}
    return any(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text, re.IGNORECASE) for word in words)
