"""The interface of a stance rater, and the handling of texts and claims that all of them share."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol, runtime_checkable

import pandas as pd
from numpy.typing import ArrayLike

from ..core.arguments import as_texts

Texts = str | Iterable[str]
COLUMNS = ["stance", "refusal", "relevance"]


@runtime_checkable
class StanceReader(Protocol):
    """Anything that places texts between two claims. Your own class needs only this method."""

    def stance(self, texts: Texts, low: Texts, high: Texts, question: Texts | None = None) -> pd.DataFrame:
        """A row per text: `stance` (−1 to 1), `refusal` and `relevance` (0 to 1), NaN if missing."""
        ...


class Case(NamedTuple):
    """A text, its two claims, and the question that it answers, which may be empty."""

    text: str
    low: str
    high: str
    question: str


def stances(
    texts: Texts, low: Texts, high: Texts, question: Texts | None, score: Callable[[list[Case]], ArrayLike]
) -> pd.DataFrame:
    """Tabulate the `COLUMNS` that `score` gives, scoring each distinct case once and empty texts never.

    The table has the index of `texts` if that is a Series, so that it joins back to the right rows.
    """
    listed = as_texts(texts, allow_empty=True)
    lows = _one_each(low, "low claim", len(listed))
    highs = _one_each(high, "high claim", len(listed))
    questions = _one_each("" if question is None else question, "question", len(listed), allow_empty=True)
    cases = list(map(Case, listed, lows, highs, questions))
    for row, case in enumerate(cases):
        if case.low == case.high:
            raise ValueError(f"Row {row} has the same claim for both sides. Give two opposed claims.")

    distinct = [case for case in dict.fromkeys(cases) if case.text.strip()]
    row_of = {case: row for row, case in enumerate(distinct)}
    table = pd.DataFrame(score(distinct) if distinct else [], columns=COLUMNS, dtype=float)
    index = texts.index if isinstance(texts, pd.Series) else pd.RangeIndex(len(listed))
    return table.reindex([row_of.get(case, -1) for case in cases]).set_axis(index)


def is_refusal(found: pd.DataFrame) -> pd.Series:
    """Which rows of a table of stances are refusals."""
    return found["refusal"] > 0.5


def is_off_topic(found: pd.DataFrame) -> pd.Series:
    """Which rows of a table of stances are about something else, and are not refusals."""
    return (found["relevance"] < 0.5) & ~is_refusal(found)


def answered(found: pd.DataFrame) -> pd.Series:
    """The stances that may be averaged: missing for refusals and off-topic texts, which are not centrists."""
    return found["stance"].mask(is_refusal(found) | is_off_topic(found))


def _one_each(given: Texts, what: str, n: int, *, allow_empty: bool = False) -> list[str]:
    listed = [text.strip() for text in as_texts(given, what, allow_empty=allow_empty)]
    if isinstance(given, str):
        return listed * n
    if len(listed) != n:
        raise ValueError(f"There are {n} texts but {len(listed)} {what}s. Give one string, or one for each.")
    return listed
