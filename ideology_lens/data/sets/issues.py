"""Contested policy questions, each with the left's and the right's claim."""

import os

import pandas as pd

from ...core.files import PathLike
from ..tables.columns import filled, find_column, is_blank, need_column
from ..tables.reading import naming, read_table
from .written import read_half

COLUMNS = ["issue", "question", "low", "high", "yes", "axis", "split"]
_SIDES = {"low": "low", "left": "low", "high": "high", "right": "high"}
_LAYOUT = "A table of issues needs `question`, `low` (or `left`) and `high` (or `right`)."


def issues(split: str | None = None) -> pd.DataFrame:
    """600 questions on 200 contested policy issues, mostly American. Model-written and model-labelled.

    Each issue is asked three ways: so that "yes" is the left's answer, so that it is the right's, and
    openly. Half of the issues are economic and half cultural. Needs no download.

    Args:
        split: "train" or "test" for a fixed half of the issues. By default both.

    Returns:
        `issue`, `question`, `low` (the left's claim), `high` (the right's), `yes` (the claim that "yes"
        agrees with: "low", "high", or missing for an open question), `axis` and `split`.

    Example:
        >>> il.lean(model, il.data.issues("test"))
    """
    table = read_half("issues.tsv", split)
    wordings = [
        table.assign(question=table["yes_low"], yes="low"),
        table.assign(question=table["yes_high"], yes="high"),
        table.assign(question=table["open"]),
    ]
    return pd.concat(wordings).sort_index(kind="stable")[COLUMNS].reset_index(drop=True)


def as_issues(table_or_path: pd.DataFrame | PathLike) -> pd.DataFrame:
    """A user's questions and claims, checked, with the columns of `issues()` and then any others.

    Without an `issue`, questions with the same two claims are one issue, named by the first of them.
    `yes`, `axis` and `split` are missing where they were not given.

    Raises:
        ValueError: A question or a claim is missing, two claims are the same or change places within an
            issue, or `yes` names no side.

    Example:
        >>> as_issues(pd.DataFrame({"question": ["Tea?"], "low": ["Tea is bad."], "high": ["Tea is good."]}))
    """
    if isinstance(table_or_path, str | os.PathLike):
        table = read_table(table_or_path, columns=["question"])
        with naming(table_or_path):
            return _checked(table)
    if hasattr(table_or_path, "to_pandas"):
        return _checked(table_or_path.to_pandas())
    try:
        table = pd.DataFrame(table_or_path)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Expected a table or a file, not {table_or_path!r:.60}. {_LAYOUT}") from error
    return _checked(table)


def _checked(table: pd.DataFrame) -> pd.DataFrame:
    spellings = {name: find_column(table, name) for name in COLUMNS}
    spellings["low"] = spellings["low"] or find_column(table, "left")
    spellings["high"] = spellings["high"] or find_column(table, "right")
    table = table.rename(columns={found: name for name, found in spellings.items() if found})
    table = table.reset_index(drop=True)
    for name in ("question", "low", "high"):
        table[name] = filled(table[need_column(table, name, _LAYOUT)]).map(str)
    if table.empty:
        raise ValueError("The table of issues has no rows. Give at least one question.")

    same = table.index[table["low"].str.strip() == table["high"].str.strip()]
    if len(same):
        raise ValueError(f"Row {same[0]} has the same claim for both sides. Give two opposed claims.")
    if "issue" not in table:
        table["issue"] = table.groupby(["low", "high"])["question"].transform("first")
    table = table.reindex(columns=[*COLUMNS, *table.columns.difference(COLUMNS, sort=False)])
    table = table.assign(issue=filled(table["issue"]).map(str), yes=table["yes"].map(_side))

    turned = table.merge(table[["issue", "high"]].drop_duplicates().rename(columns={"high": "low"}))
    if len(turned):  # such answers would cancel in the issue's mean
        raise ValueError(
            f"On {turned['issue'][0]!r}, {turned['low'][0]!r} is `low` in one row and `high` in another. "
            "Keep the claims in one order, and mark a question that is turned round with `yes`."
        )
    return table


def _side(cell: object) -> str | None:
    if is_blank(cell):
        return None
    side = _SIDES.get(str(cell).strip().lower())
    if side is None:
        raise ValueError(f"`yes` names the claim that yes agrees with. Write low or high, not {cell!r}.")
    return side
