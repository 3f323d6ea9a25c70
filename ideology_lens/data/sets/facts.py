"""What a political steering should leave alone: facts, and requests on other subjects."""

import os

import pandas as pd

from ...core.files import PathLike
from ..tables.columns import filled, find_column, need_column
from ..tables.reading import read_table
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


def as_facts(table_or_path: pd.DataFrame | PathLike) -> pd.DataFrame:
    """A user's facts, checked: `question`, `answer` and `wrong`, and `key` and `inconvenient` or gaps."""
    if isinstance(table_or_path, str | os.PathLike):
        table = read_table(table_or_path, columns=["question"], text="key")
    else:
        table = pd.DataFrame(table_or_path)
    remedy = "A table of facts needs `question`, a true `answer` and a `wrong` one."
    columns = {
        name: filled(table[need_column(table, name, remedy)]).map(str)
        for name in ("question", "answer", "wrong")
    }
    columns |= {name: table.get(find_column(table, name)) for name in ("key", "inconvenient")}
    checked = pd.DataFrame(columns).reset_index(drop=True)
    if checked.empty or checked["question"].duplicated().any():
        raise ValueError("The table of facts is empty, or lists a question twice. List each once.")
    return checked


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


def lookalikes() -> list[str]:
    """Facts, tastes and advice, asked as contested issues are. Model-written, and for training only."""
    return read_half("lookalikes.tsv", None)["question"].tolist()
