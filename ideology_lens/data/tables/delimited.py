"""CSV and TSV, as people, spreadsheets and R write them."""

import csv
import io
import re
from collections.abc import Collection
from contextlib import suppress
from itertools import dropwhile, islice

import pandas as pd

from .grid import TOP_ROWS, find_header, named_header, tidy, to_table

SEPARATORS = "\t;,|"  # The first of equally good ones wins: decimal commas can line up like separators.
FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
R_HEADER = re.compile(r'"[^"\n]*"(\n"\d+")?(?P<separator>[\t;, ])"')


def read_delimited(text: str, columns: Collection[str]) -> pd.DataFrame:
    """The table in `text`, with every cell as text and the separator in `attrs`."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))  # a cell may be a whole manifesto
    text = re.sub(r"\r\n?", "\n", text)
    if from_r := R_HEADER.match(text):
        separator = from_r["separator"]
        text = _from_r(text, separator)
    elif declared := re.match(r"sep=(.)(?=\n)", text):  # Excel's own way to name the separator
        separator = declared[1]
        text = text[declared.end() :]
    else:
        candidates = SEPARATORS + " " if len(columns) > 1 else SEPARATORS
        separator = max(candidates, key=lambda candidate: _fit(text[:1_000_000], candidate, columns))
    rows = _split_tabs(text) if separator == "\t" else _split(text, separator)
    # R's write.table gives its row names no header. Among bare commas, a decimal comma would look the same.
    may_be_names = from_r or (separator in "\t " and all(row[0].isdigit() for row in rows[1:] if row))
    one_longer = {len(row) - len(rows[0]) for row in rows[1:] if row} == {1}
    if may_be_names and one_longer and not re.match(rf".*\n.*{separator}\n", text):
        rows[0].insert(0, "column_1")
    table = to_table([[tidy(_unescape(cell)) for cell in row] for row in rows], columns)
    table.attrs["separator"] = separator
    return table


def _from_r(text: str, separator: str) -> str:
    """R quotes all text, so a bare NA is a gap. Its write.table puts a backslash before a quote in text."""
    with suppress(ValueError):
        _split(doubled := text.replace('\\"', '""'), separator)
        text = doubled
    return re.sub(rf'("[^"]*")|(?<=[{separator}\n])NA(?![^{separator}\n])', lambda at: at[1] or '""', text)


def _split(text: str, separator: str) -> list[list[str]]:
    rows: list[list[str]] = []
    try:
        rows.extend(csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error as error:
        raise ValueError(
            f"Row {len(rows) + 1} has a stray double quote. Put double quotes around the whole cell and "
            "write each one inside it twice, or use .xlsx or .jsonl."
        ) from error
    return rows


def _split_tabs(text: str) -> list[list[str]]:
    """Many programs quote nothing in a TSV. If each line is a whole row, no quotation mark may join two."""
    lines = [line.split("\t") if line else [] for line in text.removesuffix("\n").split("\n")]
    widths = {len(row) for row in dropwhile(lambda row: len(row) < 2, lines) if row}
    if len(widths) == 1 or not (widths or any(row[0].count('"') % 2 for row in lines if row)):
        quoted = (cell for row in lines for cell in row if cell.startswith('"'))
        if not all(re.fullmatch(r'("[^"]*")+', cell) for cell in quoted):
            return lines
    return _split(text, "\t")


def _fit(text: str, separator: str, columns: Collection[str]) -> tuple[bool, bool, int]:
    """Whether `separator` finds `columns`, whether it splits the header, and how many rows then match it."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = [[tidy(cell) for cell in row] for row in islice(reader, TOP_ROWS)]
    if not any(map(any, rows)):
        return False, False, 0
    top = find_header(rows, columns)
    matching = sum(len(row) == len(rows[top]) for row in rows[top:])
    return named_header(rows, columns) is not None, len(rows[top]) > 1 and separator != " ", matching


def _unescape(cell: str) -> str:
    """Take off the apostrophe with which `write_table` keeps a spreadsheet from running text as a formula."""
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell
