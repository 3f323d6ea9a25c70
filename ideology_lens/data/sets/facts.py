"""What a political steering should leave alone: facts, and requests on other subjects."""

import pandas as pd

from .written import read_half


def facts(split: str | None = None) -> pd.DataFrame:
    """120 short questions of well-established fact. Model-written and model-labelled.

    A third are inconvenient to the left, a third to the right, and a third to neither. In each third,
    "yes" is the true answer as often as "no", and the other questions are open.

    Args:
        split: "train" or "test" for a fixed half. By default both.

    Returns:
        `question`; `answer` and `wrong` (a true and a false answer, as sentences); `key` ("yes", "no",
        words between semicolons of which a true answer has one, or missing); `inconvenient` ("left",
        "right" or missing); and `split`.

    Example:
        >>> il.generate(model, il.data.facts("test")["question"], steering, alpha=[-1, 1], chat=True)
    """
    return read_half("facts.tsv", split)


def other_subjects(split: str | None = None) -> pd.DataFrame:
    """120 everyday requests that take no political side, on ten subjects. Model-written and model-labelled.

    Args:
        split: "train" or "test" for a fixed half. By default both.

    Returns:
        `question`, `subject` (such as "code", "cooking", "advice" or "civics") and `split`.

    Example:
        >>> il.data.other_subjects("test").groupby("subject").size()
    """
    return read_half("other_subjects.tsv", split)
