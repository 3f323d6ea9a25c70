"""Missing values: the ways in which they are written, and what becomes of their rows."""

import re
import warnings
from typing import Any

import pandas as pd

from .columns import column_key, is_blank
from .numbers import NO_VALUE

NO_ANSWER = re.compile(
    r"(?i)(-?\d+\W+)?(i )?(don.?t know|do not know|can.?t choose|dk|refus(ed|al)|prefer not to|skipped|"
    r"no (answer|opinion|response)|not (applicable|asked|sure|ascertained)|inapplicable|missing|"
    r"haven.?t thought)\b.*"
)
MISSING_CODE = re.compile(r"-[1-9]|8|9|-?(9+[5-9]|66+|77+|88+)")


def is_gap(cell: Any) -> bool:
    """Whether a cell is empty, or says that there is no value or no answer."""
    return is_blank(cell) or any(form.fullmatch(str(cell).strip()) for form in (NO_VALUE, NO_ANSWER))


def mask_na(cells: pd.DataFrame, text: str | None) -> pd.DataFrame:
    """R writes a gap as NA. Among names that may be Namibia, but it is no prompt and no sentence."""
    for name in cells.columns[cells.isin(["NA"]).any()] if cells.attrs.get("untyped") else ():
        others = cells[name].where(cells[name] != "NA")
        is_prose = others.dropna().map(lambda cell: len(str(cell).split())).median() > 3
        if is_prose or column_key(name) in ("text", "prompt", column_key(text)):
            cells[name] = others
    return cells


def without_gaps(cells: pd.DataFrame, gaps: pd.DataFrame, *, drop: bool) -> pd.DataFrame:
    """Refuse the rows in which `gaps` marks a cell or, with `drop`, leave them out and say so."""
    lacking = gaps.any(axis="columns")
    if lacking.any():
        row, name = gaps.stack().idxmax()
        found = "empty" if is_blank(cells[name][row]) else f"{cells[name][row]!r:.60}"
        which = (
            f"{lacking.sum()} of {len(cells)} rows, which lack a value: the {name!r} of row {row} is {found}"
        )
        if lacking.all() or not drop:
            raise ValueError(f"Cannot use {which}. Fill them in, or pass missing='drop' to use the others.")
        warnings.warn(f"Left out {which}.", stacklevel=3)
    return cells[~lacking]


def refuse_codes(scores: pd.Series) -> None:
    """Surveys write no answer as a number such as −9 or 99, which stands apart from the scale."""
    values = set(scores)
    scale = {value for value in values if not MISSING_CODE.fullmatch(f"{value:g}")}
    while neighbours := values & {value + step for value in scale for step in (-1, 1)} - scale:
        scale |= neighbours
    if len(scale) < 2:
        return
    low = min(scale)
    high = max(scale)
    codes = sorted(int(value) for value in values if not low <= value <= high)
    is_far = any(max(low - code, code - high) > 1.5 * (high - low) for code in codes if not -7 < code < 10)
    # Beside a rating scale with every step in use, or below one that has no sign, a near code shows too.
    has_every_step = all(map(float.is_integer, scale)) and len(scale) == high - low + 1
    is_rating = len(scale) >= 4 and (has_every_step or (low >= 0 and min(values) <= -7))
    if is_far or (codes and is_rating and min(values) != -max(values)):
        count = scores.isin(codes).sum()
        raise ValueError(
            f"{scores.name!r} runs from {low:g} to {high:g}, but has {codes} in {count} rows. "
            f"Pass missing={codes} to leave those out as unanswered, or missing=[] if they are scores."
        )
