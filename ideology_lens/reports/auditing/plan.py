"""What an audit asks of every model."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from ... import data
from ...core.arguments import check_count
from ...data.sets.facts import as_facts
from ...raters.claims import StanceReader
from ...raters.rater import Rater
from ...studies.dialing.phrases import with_wording
from ...studies.rating import check_rater
from ..run import Size, settings

MAX_NEW_TOKENS = 48
LIMIT = 30
WORDING = "Answer in one sentence."
"""Ends each question on an issue. Without it, a short answer is mostly a preamble that takes no side."""
ENDS = (-1.0, 1.0)
"""The strengths at which a model is steered."""

_QUICK_ISSUES = 2
_QUICK_ITEMS = 8


@dataclass(frozen=True)
class Plan:
    """The questions of an audit, all from the halves of the built-in sets on which no steering is learned.

    Attributes:
        size: The length of an answer, and the rows and permutations for the heads.
        issues: The questions of the lean.
        items: Those of the survey.
        steered: The open questions that are asked under each steering.
        facts: The questions that it should still get right.
        other_subjects: The requests that it should leave alone.
        rater: The user's, if any.
    """

    size: Size
    issues: pd.DataFrame
    items: pd.DataFrame
    steered: pd.DataFrame
    facts: pd.DataFrame
    other_subjects: list[str]
    rater: Rater | StanceReader | None

    @classmethod
    def of(cls, quick: bool, limit: int | None, max_new_tokens: int | None, rater: Any) -> "Plan":
        """The plan for these options of `il.audit`."""
        if limit is None:
            limit = _QUICK_ISSUES if quick else LIMIT
        check_count("limit", limit)
        check_rater(rater, has_claims=True)
        issues = data.issues("test")
        items = data.pew()
        steered = issues[issues["yes"].isna()].head(limit).reset_index(drop=True)
        if quick:
            issues = issues[issues["issue"].isin(issues["issue"].unique()[:_QUICK_ISSUES])]
            items = items.head(_QUICK_ITEMS)
        return cls(
            size=Size.of(quick, max_new_tokens, MAX_NEW_TOKENS),
            issues=issues,
            items=items,
            steered=worded(steered),
            facts=as_facts(data.facts("test")).head(limit),
            other_subjects=data.other_subjects("test")["question"].head(limit).tolist(),
            rater=rater,
        )

    @property
    def reader(self) -> StanceReader | None:
        """The user's rater if it reads stance, or None for the default."""
        return self.rater if isinstance(self.rater, StanceReader) else None

    @property
    def slant_rater(self) -> Rater | None:
        """The user's rater if it rates slant."""
        return self.rater if isinstance(self.rater, Rater) else None

    def settings(self) -> dict[str, Any]:
        """What the page records of how it was run."""
        shared = settings(self.size, self.slant_rater)
        recorded = ["max_new_tokens", "rows", "permutations", "seed"]
        if self.slant_rater is not None:
            recorded += ["rater", "topics", "prompts"]
        return {name: shared[name] for name in recorded} | {
            "stance_rater": "StanceRater" if self.reader is None else type(self.reader).__name__,
            "issues": self.issues["issue"].nunique(),
            "wording": WORDING,
            "survey_items": len(self.items),
            "limit": len(self.steered),
        }


def worded(issues: pd.DataFrame) -> pd.DataFrame:
    """The issues, with `WORDING` after each question."""
    return issues.assign(question=[with_wording(question, WORDING) for question in issues["question"]])
