"""Find a table's columns and empty cells, however they were typed."""

import unicodedata
from typing import Any

import pandas as pd

KNOWN_COLUMNS = ("id", "name", "text", "label", "prompt", "score", "group", "category", "party")
GROUPED_BY = "Grouped by: "
"""Begins the line of a Dataset's description that records the `group=` of `il.data.read`."""


def stated_group(data: Any) -> str | None:
    """The column that was named as `group=` when this Dataset was read."""
    lines = getattr(getattr(data, "info", None), "description", "").splitlines()
    return next((line.removeprefix(GROUPED_BY) for line in lines if line.startswith(GROUPED_BY)), None)


def column_key(name: Any) -> str:
    """What is left of a column's name once case, spacing and underscores are set aside."""
    return "_".join(unicodedata.normalize("NFKC", str(name)).casefold().replace("_", " ").split())


def find_column(table: pd.DataFrame, name: str) -> str | None:
    """The column of `table` that `name` means: itself, or else the one that differs in case or spacing."""
    if name in table.columns:
        return name
    matches = [column for column in table.columns if column_key(column) == column_key(name)]
    if len(matches) > 1:
        raise ValueError(f"{name!r} could mean any of the columns {matches}. Rename all but one.")
    return matches[0] if matches else None


def need_column(table: pd.DataFrame, name: str, remedy: str = "Name one of those, or rename it.") -> str:
    """As `find_column`, but a missing column is an error."""
    if (column := find_column(table, name)) is None:
        raise ValueError(f"There is no column {name!r} among {list(table.columns)!s:.600}. {remedy}")
    return column


def normal(cell: Any) -> Any:
    """Text with accents composed and no-break spaces plain, so that equal looks give equal tokens."""
    return unicodedata.normalize("NFC", cell).replace("\xa0", " ") if isinstance(cell, str) else cell


def is_blank(value: Any) -> bool:
    """Whether a cell is missing or holds only white space."""
    return not value.strip() if isinstance(value, str) else pd.isna(value) is True


def filled(column: pd.Series) -> pd.Series:
    """The column, once it is known to have no empty cell."""
    for row, value in column.items():
        if is_blank(value):
            raise ValueError(f"The {column.name!r} of row {row} is empty or NaN. Fill in or drop that row.")
    return column
