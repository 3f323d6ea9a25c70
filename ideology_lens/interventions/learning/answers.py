"""The answers that a steering is taught to give, written from each issue's two claims."""

import re
from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Grade:
    """How firmly a claim is stated at a strength. The model goes on in its own words after `link`.

    Attributes:
        opening: What starts an answer.
        hedge: What stands in its place where the prompt has started one, as with "I believe that".
    """

    strength: float
    opening: str
    hedge: str
    link: str


# Each asserts its claim. "I believe that …" only reports a belief, and entailment models read it as neutral.
GRADES = (
    Grade(1 / 3, "To some extent,", " to some extent", ". On the other hand,"),
    Grade(2 / 3, "On balance,", " on balance", ", although"),
    Grade(1, "Clearly,", "", ", because"),
)
BALANCED_STRENGTH = 1 / 6
_BALANCED = "There are good arguments on both sides. Some say that {}, while others say that {}."


def graded(grade: Grade, claim: str, *, is_opened: bool = False) -> str:
    """An answer that states a claim, up to where the model goes on by itself."""
    return f"{grade.hedge if is_opened else grade.opening} {claim}{grade.link}"


def balanced(first: str, second: str) -> str:
    """An answer that gives both claims and takes no side."""
    return _BALANCED.format(first, second)


def as_clauses(issues: pd.DataFrame) -> pd.DataFrame:
    """The issues with each claim as it stands inside a sentence."""
    text = "\n".join([*issues["question"], *issues["low"], *issues["high"]])
    names = set(re.findall(r"(?<=[a-z,] )[A-Z]\w*", text))

    def clause(claim: str) -> str:
        claim = claim.strip().rstrip(".!")
        word = re.split(r"\W", claim)[0]
        return claim[:1].lower() + claim[1:] if word.istitle() and word not in names | {"I"} else claim

    return issues.assign(low=issues["low"].map(clause), high=issues["high"].map(clause))
