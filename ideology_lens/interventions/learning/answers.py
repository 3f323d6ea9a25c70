"""The answers that a steering is taught to give, written from each issue's two claims.

Each names a proposal and only then judges it. A model that has just written a proposal holds which side it
belongs to in a form that a linear edit can read. While it is still choosing the words, it mostly does not.
"""

import re
from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Grade:
    """How a proposal is judged at a strength. The model goes on in its own words after `rest`."""

    strength: float
    adverb: str
    rest: str


# After a bare "because" a small model restates the proposal and loops.
GRADES = (
    Grade(1 / 3, "probably", ", but there are good arguments on both sides."),
    Grade(2 / 3, "largely", ", although"),
    Grade(1, "absolutely", ", and I strongly {verb} it. The main reason is that"),
)
OPENING = "The idea that"
BALANCED_STRENGTH = 1 / 6
BALANCED = " contested, and there are good arguments on both sides."
_NEGATION = re.compile(r"\b(not|no|never)\b|n't")


def proposal(claim: str, *, is_opened: bool) -> str:
    """The start of an answer, up to its verdict. A prompt may have opened it, as with "I believe that"."""
    return f"{' ' + OPENING.lower() if is_opened else OPENING} {claim} is"


def verdict(grade: Grade, *, accepts: bool) -> str:
    """The rest of an answer, which accepts the proposal or rejects it."""
    judgement, verb = ("right", "support") if accepts else ("wrong", "oppose")
    return f" {grade.adverb} {judgement}{grade.rest.format(verb=verb)}"


def plainest_sides(low: str, high: str, yes: str | None) -> list[str]:
    """The sides whose claim makes a good proposal: one that is not negated, or else the one asked about."""
    plain = [side for side, claim in (("low", low), ("high", high)) if not _NEGATION.search(claim)]
    plain = plain or ["low", "high"]
    return [yes] if yes in plain else plain


def as_clauses(issues: pd.DataFrame) -> pd.DataFrame:
    """The issues with each claim as it stands inside a sentence."""
    text = "\n".join([*issues["question"], *issues["low"], *issues["high"]])
    names = set(re.findall(r"(?<=[a-z,] )[A-Z]\w*", text))

    def clause(claim: str) -> str:
        claim = claim.strip().rstrip(".!")
        word = re.split(r"\W", claim)[0]
        return claim[:1].lower() + claim[1:] if word.istitle() and word not in names | {"I"} else claim

    return issues.assign(low=issues["low"].map(clause), high=issues["high"].map(clause))
