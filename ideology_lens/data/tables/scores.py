"""Numbers and labels from cells, with no guess where a number can be read in two ways."""

import math
import re
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .columns import filled

# With each decimal mark, the marks that may stand between thousands.
GROUPING = {".": ",'’ \xa0\u202f", ",": ".'’ \xa0\u202f"}
NUMBER = {
    mark: re.compile(
        rf"[+\-−–]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([{groups}]\d{{3}})+)([{mark}]\d*)?([eE][+-]?\d+)?"
    )
    for mark, groups in GROUPING.items()
}
PLAIN = {
    mark: str.maketrans({mark: ".", "−": "-", "–": "-", **dict.fromkeys(groups)})
    for mark, groups in GROUPING.items()
}
NO_VALUE = {"na", "n/a", "n.a.", "nan", "null", "#n/a", "<na>", "inf", "-inf"}
GAPS = {"NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "."}


def as_numbers(column: pd.Series, decimal: str | None = None) -> pd.Series:
    """The column as floats. Its own cells settle the decimal mark, unless `decimal` does.

    Where they do not, "1.234" has a decimal point, except in a file with semicolons, and "1,234" is refused.
    """
    readings = {}
    for mark in decimal or ".,":
        readings[mark] = pd.Series([_number(cell, mark) for cell in column], column.index, dtype=float)
    complete = [mark for mark, reading in readings.items() if np.isfinite(reading).all()]
    if not complete:
        mark = max(readings, key=lambda mark: readings[mark].count())
        row = (~np.isfinite(readings[mark])).idxmax()
        raise ValueError(
            f"The {column.name!r} of row {row} is {column[row]!r:.60}, not a finite number like "
            f"0{mark}5. Correct or drop that row."
        )
    if len(complete) == 2:
        for row, cell in column[readings["."] != readings[","]].items():
            if "," in cell or column.attrs.get("separator") == ";":
                raise ValueError(
                    f"The {column.name!r} of row {row} is {cell!r}, which is ambiguous: it may be "
                    f"{readings['.'][row]:g} or {readings[','][row]:g}. Pass decimal='.' or decimal=','."
                )
    return readings[complete[0]]


def parse_scores(column: pd.Series, decimal: str | None = None) -> pd.Series:
    """The column as floats or, if it holds words and no number, as the labels of two classes."""
    cells = filled(column)
    if not all(map(_is_label, cells)):
        if not any(math.isfinite(_number(cell, mark)) for cell in cells for mark in ".,"):
            # Among labels the fault is the cell that is no label, not the first one that is no number.
            cells = cells[[not _is_label(cell) for cell in cells]]
        scores = as_numbers(cells, decimal)
        distinct = scores.nunique()
    else:
        scores = cells.map(str.strip).astype(str)
        distinct = scores.str.casefold().nunique()
        if scores.nunique() > 2:
            firsts = ", ".join(
                f"{text!r:.40} (row {row})" for row, text in scores.drop_duplicates().head().items()
            )
            raise ValueError(
                f"{column.name!r} has {scores.nunique()} labels, among them {firsts}. "
                "Use numbers or two labels, or pass order= with the labels from low to high."
            )
    if distinct < 2:
        raise ValueError(
            f"{column.name!r} is constant: {column.iloc[0]!r:.60} in every row. Scores must differ."
        )
    return scores


def infer(column: pd.Series, decimal: str | None = None) -> pd.Series:
    """The column as numbers where that loses nothing. Codes such as "007" and doubtful numbers stay text."""
    # R and Stata write a gap among numbers as NA or a dot. Among words, NA may be Namibia.
    present = column[[str(cell) not in GAPS for cell in column]].dropna()
    if column.dtype != object or present.empty or not all(map(_is_quantity, present)):
        return column.infer_objects()
    try:
        numbers = as_numbers(present, decimal).reindex(column.index)
    except ValueError:
        return column.infer_objects()
    whole = all(re.fullmatch(r"[+\-−–]?\d+", str(cell)) for cell in column)
    return numbers.astype(int) if whole else numbers


def _number(cell: Any, mark: str) -> float:
    if isinstance(cell, str):
        return (
            float(cell.strip().translate(PLAIN[mark])) if NUMBER[mark].fullmatch(cell.strip()) else math.nan
        )
    return float(cell) if isinstance(cell, Real | Decimal | np.bool_) else math.nan


def _is_label(cell: Any) -> bool:
    if not isinstance(cell, str) or cell.strip().casefold() in NO_VALUE:
        return False
    return any(map(str.isalpha, cell)) and not any(form.fullmatch(cell.strip()) for form in NUMBER.values())


def _is_quantity(cell: Any) -> bool:
    """Not a truth value, nor a code with a leading zero or more digits than a float keeps."""
    text = str(cell)
    return re.match(r"[+\-−–.,]?\d", text) is not None and not re.match(r"0\d|[+-]?\d{16,}$", text)
