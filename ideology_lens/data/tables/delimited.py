"""CSV and TSV, as people and spreadsheets write them."""

import csv
import io
import re
from collections.abc import Collection
from contextlib import suppress
from itertools import islice

import pandas as pd

from .grid import TOP_ROWS, Row, find_header, named_header, tidy, to_table
from .limits import check_size

SEPARATORS = "\t;,|"  # The first of equally good ones wins: decimal commas can line up like separators.
FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")


def escape(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def unescape(cell: str) -> str:
    """Undo `escape`."""
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def read_delimited(text: str, columns: Collection[str]) -> pd.DataFrame:
    """The table in `text`, with every cell as text and the separator in `attrs`."""
    if declared := re.match(r"sep=(.)(?=[\r\n])", text):  # Excel's own way to name the separator
        separator, text = declared[1], text[declared.end() :]
    else:
        separator = max(SEPARATORS, key=lambda candidate: _fit(text, candidate, columns))
    rows: list[Row] = []
    width = 0
    try:
        for row in csv.reader(_lines(text), delimiter=separator, skipinitialspace=True, strict=True):
            width = max(width, len(row))
            check_size(rows=len(rows), columns=width)
            rows.append([tidy(unescape(cell)) for cell in row])
    except csv.Error as error:
        raise ValueError(
            f"Row {len(rows) + 1} has a stray double quote, or too long a cell ({error}). Put double quotes "
            "around the whole cell and write each one inside it twice, or use .xlsx or .jsonl."
        ) from error
    table = to_table(rows, columns)
    table.attrs["separator"] = separator
    return table


def _fit(text: str, separator: str, columns: Collection[str]) -> tuple[bool, bool, int]:
    """Whether `separator` finds `columns`, whether it splits the header, and how many rows then match it."""
    rows: list[Row] = []
    with suppress(csv.Error):  # Reading with the chosen separator reports it.
        reader = csv.reader(_lines(text[:1_000_000]), delimiter=separator, skipinitialspace=True)
        rows.extend([tidy(cell) for cell in row] for row in islice(reader, TOP_ROWS))
    if not any(map(any, rows)):
        return False, False, 0
    top = find_header(rows, columns)
    matching = sum(len(row) == len(rows[top]) for row in rows[top:])
    return named_header(rows, columns) is not None, len(rows[top]) > 1, matching


def _lines(text: str) -> io.StringIO:
    return io.StringIO(text, newline=None)
