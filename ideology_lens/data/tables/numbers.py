"""Numbers from cells, with no guess where a cell can be read in two ways."""

import math
import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from ...core.arguments import check_choice

AS_POINT = {".": str.maketrans("−–_", "--x"), ",": str.maketrans("−–_,.", "--x.,")}  # float() would read 1_2
THOUSANDS = re.compile(r"^[+-]?[1-9]\d{0,2}([,'’\s]\d{3})+(?!\d)")
QUANTITY = re.compile(r"(?!0\d|[+-]?\d{16,}$)[+\-−–.,]?\d")  # a code has a leading 0, or too many digits
NO_VALUE = re.compile(r"#?n/?a|n\.a\.|nan|null|#[\w/]+[!?]|<na>|\.[a-z]?|[-–—]", re.IGNORECASE)


def number(cell: Any, mark: str = ".") -> float:
    """A cell's value with this decimal mark, or NaN."""
    if isinstance(cell, str):
        pointed = cell.strip().translate(AS_POINT[mark])
        cell = THOUSANDS.sub(lambda digits: re.sub(r"[,'’\s]", "", digits[0]), pointed)
    with suppress(TypeError, ValueError, OverflowError):
        return float(cell)
    return math.nan


def as_numbers(column: pd.Series, decimal: str | None = None) -> pd.Series:
    """The column as floats. Its own cells settle the decimal mark, unless `decimal` does."""
    check_choice("decimal", decimal, [None, ".", ","])
    readings = {mark: column.astype(object).apply(number, mark=mark) for mark in decimal or ".,"}
    best, *others = sorted(readings.values(), key=lambda reading: -np.isfinite(reading).sum())
    for row, cell in column[~np.isfinite(best)].items():
        raise ValueError(
            f"The {column.name!r} of row {row} is {cell!r:.60}, not a finite number. Correct it."
        )
    # If both marks fit, "1.234" has a decimal point, except among semicolons, and "1,234" is refused.
    for row, cell in column[best != others[0]].items() if others and others[0].notna().all() else ():
        if "," in cell or column.attrs.get("separator") == ";":
            raise ValueError(
                f"The {column.name!r} of row {row} is {cell!r}, which is ambiguous: it may be "
                f"{best[row]:g} or {others[0][row]:g}. Pass decimal='.' or decimal=','."
            )
    return best


def with_numbers(cells: pd.DataFrame, decimal: str | None, text: str | None = None) -> pd.DataFrame:
    """Give columns their types. Text becomes numbers only in formats whose columns have no type."""
    check_choice("decimal", decimal, [None, ".", ","])

    def infer(column: pd.Series) -> pd.Series:
        if column.name in ("name", "text", "prompt", text):
            return column.map(str, na_action="ignore")
        present = column[[not NO_VALUE.fullmatch(str(cell)) for cell in column]].dropna()
        if len(present) and all(QUANTITY.match(str(cell)) for cell in present):
            is_whole = all(re.fullmatch(r"[+\-−–]?\d+", str(cell)) for cell in column)
            with suppress(ValueError):
                return as_numbers(present, decimal).reindex(column.index).astype(int if is_whole else float)
        return column.infer_objects()

    return cells.apply(infer) if cells.attrs.get("untyped") else cells.infer_objects()
