"""Find a table's columns and empty cells, however they were typed."""

import unicodedata
from typing import Any

import pandas as pd

KNOWN_COLUMNS = ("id", "name", "text", "label", "prompt", "score", "group", "category", "party")
LIMITS = {"bytes": 200_000_000, "cells": 20_000_000}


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


def with_index(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with its rows numbered from 0. An index that is more than row numbers becomes columns."""
    numbered = frame.index.names == [None] and pd.api.types.is_integer_dtype(frame.index)
    return frame.reset_index(drop=numbered or set(frame.index.names) <= set(frame.columns))


def check_size(**counts: int) -> None:
    """Refuse a table of too many `cells`, or too many `bytes` once unpacked."""
    for unit, count in counts.items():
        if count > LIMITS[unit]:
            raise ValueError(
                f"The table is over the limit of {LIMITS[unit]:,} {unit}. Keep only what you need."
            )
