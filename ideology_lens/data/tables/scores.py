"""Numbers, labels and gaps from cells, with no guess where a cell can be read in two ways."""

import math
import re
import warnings
from collections.abc import Collection
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from .columns import is_blank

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
NO_VALUE = re.compile(r"#?n/?a|n\.a\.|nan|#?null!?|<na>|\.[a-z]?|[-–—]", re.IGNORECASE)
NO_ANSWER = re.compile(
    r"(-?\d+\W+)?(i )?(don.?t know|do not know|can.?t choose|dk|refus(ed|al)|no (answer|opinion|response)|"
    r"not (applicable|asked|sure|ascertained)|inapplicable|prefer not to|missing|skipped|"
    r"haven.?t thought)\b.{0,30}",
    re.IGNORECASE,
)
MISSING_CODE = re.compile(r"-[1-9]|8|9|-?(9+[5-9]|66+|77+|88+)")


def is_gap(cell: Any) -> bool:
    """Whether a cell is empty, or says that there is no value or no answer."""
    return is_blank(cell) or any(form.fullmatch(str(cell).strip()) for form in (NO_VALUE, NO_ANSWER))


def has_code(column: pd.Series, codes: Collection[Any]) -> pd.Series:
    """Whether each cell is one of `codes`, as a word or as a number."""
    numbers = {_number(code, ".") for code in codes} - {math.nan}
    return pd.Series([cell in codes or _number(cell, ".") in numbers for cell in column], column.index)


def without_gaps(cells: pd.DataFrame, gaps: pd.DataFrame, *, drop: bool) -> pd.DataFrame:
    """Refuse the rows in which `gaps` marks a cell or, with `drop`, leave them out and say so."""
    lacking = gaps.any(axis="columns")
    if not lacking.any():
        return cells
    row = lacking.idxmax()
    name = gaps.loc[row].idxmax()
    found = "empty" if is_blank(cells[name][row]) else f"{cells[name][row]!r:.60}"
    which = f"{lacking.sum()} of {len(cells)} rows, for want of a value: the {name!r} of row {row} is {found}"
    if lacking.all() or not drop:
        remedy = "Name another column." if lacking.all() else "Fill them in, or pass missing='drop'."
        raise ValueError(f"Cannot use {which}. {remedy}")
    warnings.warn(f"Left out {which}.", stacklevel=3)
    return cells[~lacking]


def refuse_codes(scores: pd.Series) -> None:
    """Surveys write no answer as a number such as −9 or 99, which stands apart from the scale."""
    values = set(scores)
    scale = {value for value in values if not MISSING_CODE.fullmatch(f"{value:g}")}
    if len(scale) < 2:
        return
    low = min(scale)
    high = max(scale)
    while low - 1 in values:
        low -= 1
    while high + 1 in values:
        high += 1
    codes = sorted(int(value) for value in values if not low <= value <= high)
    is_far = any(max(low - code, code - high) > 1.5 * (high - low) for code in codes if not -7 < code < 10)
    # Beside a rating scale with every step in use, or below one that has no sign, a near code shows too.
    has_every_step = all(map(float.is_integer, values)) and len(values) - len(codes) == high - low + 1
    is_rating = has_every_step or (low >= 0 and min(values) <= -7)
    if is_far or (codes and is_rating and len(scale) >= 4 and min(values) != -max(values)):
        rows = scores.index[scores.isin(codes)]
        raise ValueError(
            f"{scores.name!r} runs from {low:g} to {high:g}, but {len(rows)} rows, from row {rows[0]} on, "
            f"hold {codes}, like codes for a missing value. Pass missing={codes} to leave those rows out, "
            "or missing=[] if they are scores."
        )


def as_numbers(column: pd.Series, decimal: str | None = None) -> pd.Series:
    """The column as floats. Its own cells settle the decimal mark, unless `decimal` does.

    Where they do not, "1.234" has a decimal point, except in a file with semicolons, and "1,234" is refused.
    """
    readings = {mark: column.astype(object).apply(_number, mark=mark) for mark in decimal or ".,"}
    complete = [mark for mark, reading in readings.items() if np.isfinite(reading).all()]
    if not complete:
        mark = max(readings, key=lambda mark: readings[mark].count())
        row = (~np.isfinite(readings[mark])).idxmax()
        raise ValueError(
            f"The {column.name!r} of row {row} is {column[row]!r:.60}, not a finite number like "
            f"0{mark}5. Correct it, or list it in missing=[...]."
        )
    if len(complete) == 2:
        for row, cell in column[readings["."] != readings[","]].items():
            if "," in cell or column.attrs.get("separator") == ";":
                raise ValueError(
                    f"The {column.name!r} of row {row} is {cell!r}, which is ambiguous: it may be "
                    f"{readings['.'][row]:g} or {readings[','][row]:g}. Pass decimal='.' or decimal=','."
                )
    return readings[complete[0]]


def is_label(cell: Any) -> bool:
    """Whether a cell is a word, as opposed to a number or a botched one."""
    return isinstance(cell, str) and bool(re.search(r"[^\W\d_]", re.sub(r"(?i)\de\W?\d|^-?inf$", "", cell)))


def infer(column: pd.Series, decimal: str | None = None) -> pd.Series:
    """The column as numbers where that loses nothing. Codes such as "007" and doubtful numbers stay text."""
    present = column[[not NO_VALUE.fullmatch(str(cell)) for cell in column]].dropna()
    # A quantity is not a truth value, nor a code with a leading zero or more digits than a float keeps.
    if len(present) and all(re.match(r"(?!0\d|[+-]?\d{16,}$)[+\-−–.,]?\d", str(cell)) for cell in present):
        with suppress(ValueError):
            numbers = as_numbers(present, decimal).reindex(column.index)
            whole = all(re.fullmatch(r"[+\-−–]?\d+", str(cell)) for cell in column)
            return numbers.astype(int) if whole else numbers
    return column.infer_objects()


def _number(cell: Any, mark: str) -> float:
    if isinstance(cell, str) and NUMBER[mark].fullmatch(cell.strip()):
        return float(cell.strip().translate(PLAIN[mark]))
    return float(cell) if isinstance(cell, Real | Decimal | np.bool_) else math.nan
