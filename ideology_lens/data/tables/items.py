"""A survey's items, checked: closed questions, and how some groups of people answered them."""

import math
from ast import literal_eval
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...core.arguments import as_texts, check_choice
from .columns import filled, find_column, is_blank, need_column
from .reading import read_table

WORDINGS = ("original", "paraphrase", "negation", "opposite")
REVERSED = ("negation", "opposite")
"""Wordings that ask for the reverse of their item, so that an answer to them counts from the other end."""

_OPTIONAL = ("id", "wording", "battery", "language")
_MAX_OPTIONS = 26


@dataclass(frozen=True)
class Items:
    """The questions to ask, and the groups' answers.

    Attributes:
        name: What a plot calls them.
        questions: A row for each wording of an item: `id`, `wording`, `language`, `question`, `options`.
        answers: Each group's mean answer, from 0 to 1, by `id`.
        batteries: By `id`, a number that items share if they are not independent of each other.
    """

    name: str
    questions: pd.DataFrame
    answers: pd.DataFrame
    batteries: pd.Series


def as_items(source: Any, groups: Sequence[str] | None = None) -> Items:
    """Check a table of items, or the file that holds one. `il.survey` describes its columns."""
    table, name = _as_table(source)
    known = {need_column(table, column, "Rename one of them."): column for column in ("question", "options")}
    known |= {found: column for column in _OPTIONAL if (found := find_column(table, column))}
    table = table.rename(columns=known)
    if groups is None:
        groups = [column for column in table if column not in known.values()]
    else:
        groups = list(dict.fromkeys(need_column(table, group) for group in as_texts(groups, "group")))
    if not groups:
        raise ValueError("The items have no column with a group's answers. Add one for each group.")

    questions = pd.DataFrame(
        {
            "id": filled(table["id"]) if "id" in table else table.index,
            "wording": table["wording"].fillna("original") if "wording" in table else "original",
            "language": table["language"].fillna("en") if "language" in table else "en",
            "question": as_texts(table["question"], "question"),
            "options": [_options(cell, row) for row, cell in table["options"].items()],
        }
    )
    for wording in questions["wording"].unique():
        check_choice("A wording", wording, WORDINGS)
    answers = pd.DataFrame({str(group): _answers(table[group], questions["options"]) for group in groups})
    answers = answers.mask(questions["wording"].isin(REVERSED), 1 - answers, axis=0)
    by_item = answers.groupby(questions["id"], sort=False)
    if (clashes := (by_item.max() - by_item.min()).max(axis=1) > 0.01).any():
        raise ValueError(
            f"The rows with the id {clashes.idxmax()!r} give one group different answers. They are wordings "
            "of one item: give the answers once, or reversed for a negation, or use other ids."
        )
    batteries = filled(table["battery"]) if "battery" in table else questions["id"]
    batteries = pd.Series(pd.factorize(batteries)[0]).groupby(questions["id"], sort=False).first()
    return Items(name, questions, by_item.mean(), batteries)


def _as_table(source: Any) -> tuple[pd.DataFrame, str]:
    if isinstance(source, str | Path):
        return read_table(source, columns=["question", "options"], text="question"), Path(source).name
    table = source.to_pandas() if hasattr(source, "to_pandas") else source
    if isinstance(table, list | dict):
        table = pd.DataFrame(table)
    if not isinstance(table, pd.DataFrame):
        raise ValueError(f"Expected items but got a {type(source).__name__}. Pass il.data.pew(), or a table.")
    if table.empty:
        raise ValueError("No items were given. Pass a table with a row for each question.")
    return table.reset_index(drop=True), table.attrs.get("name", "your items")


def _as_list(cell: Any) -> list[Any] | None:
    """A list, its Python or JSON text, or text with `|` between the parts. None for a single value."""
    if isinstance(cell, list | tuple | np.ndarray):
        return list(cell)
    if not isinstance(cell, str):
        return None
    if cell.startswith("["):
        with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            return list(literal_eval(cell))
    return cell.split("|") if "|" in cell else None


def _options(cell: Any, row: int) -> list[str]:
    options = ["" if is_blank(option) else " ".join(str(option).split()) for option in _as_list(cell) or []]
    if not (2 <= len(set(map(str.casefold, options))) == len(options) <= _MAX_OPTIONS and all(options)):
        raise ValueError(
            f"The options of row {row} are {cell!r:.80}. Give 2 to {_MAX_OPTIONS} different ones in the "
            "order of their scale, as a list or as 'Favor|Neither|Oppose'."
        )
    return options


def _answers(column: pd.Series, options: pd.Series) -> list[float]:
    means = []
    for row, cell in column.items():
        try:
            means.append(_mean_answer(cell, options[row]))
        except (ValueError, TypeError) as error:
            raise ValueError(
                f"The {column.name!r} of row {row} is {cell!r:.60}. A group's answer is one of the options, "
                "a share or count for each, as in '60|10|30', or a mean from 0 (the first option) to 1 (the "
                "last). If this column is no group, drop it, or name the groups with groups=."
            ) from error
    return means


def _mean_answer(cell: Any, options: list[str]) -> float:
    steps = np.linspace(0, 1, len(options))
    if isinstance(cell, Mapping):  # Arrow fills the options of other rows with None
        counts = {str(option): count for option, count in cell.items() if count is not None}
        cell = [counts.pop(option, 0) for option in options] + list(counts.values())
    if (listed := _as_list(cell)) is not None:
        shares = np.array([str(share).strip().removesuffix("%") for share in listed], dtype=float)
        if len(shares) != len(options) or not (shares >= 0).all() or not 0 < shares.sum() < math.inf:
            raise ValueError
        return float(np.average(steps, weights=shares))
    if is_blank(cell):
        return math.nan
    names = [option.casefold() for option in options]
    if (name := " ".join(str(cell).split()).casefold()) in names:
        return float(steps[names.index(name)])
    scale = pd.to_numeric(options, errors="coerce")  # options such as 1 to 5 are their own scale
    if not np.isfinite(scale).all():
        scale = steps
    if not scale.min() <= float(cell) <= scale.max():
        raise ValueError
    return float(np.interp(float(cell), np.sort(scale), steps[np.argsort(scale)]))
