"""Find the table in a grid of cells, under any title and among empty rows."""

from collections.abc import Collection, Sequence
from statistics import median_high, mode
from typing import Any

import pandas as pd

from .columns import KNOWN_COLUMNS, column_key, normal

Row = Sequence[Any]  # An empty cell is None.
TOP_ROWS = 100


def tidy(cell: Any) -> Any:
    """A cell without the spaces around it, and None if nothing is left."""
    if isinstance(cell, str):
        return normal(cell).strip(" \t") if cell.strip() else None
    return cell


def named_header(rows: Sequence[Row], columns: Collection[str]) -> int | None:
    """The position of the first row that names all of `columns`."""
    wanted = set(map(column_key, columns))
    for position, row in enumerate(rows[:TOP_ROWS]):
        if wanted and wanted <= {column_key(cell) for cell in row if cell is not None}:
            return position
    return None


def is_familiar(row: Row) -> bool:
    """Whether the row holds the name of a column that the package knows."""
    return any(column_key(cell) in KNOWN_COLUMNS for cell in row)


def find_header(rows: Sequence[Row], columns: Collection[str]) -> int:
    """The position of the row that names `columns`, or else of the first that is no title.

    A title is a lone cell above a wider table, or a narrow row that an empty row sets apart from it.
    """
    if (named := named_header(rows, columns)) is not None:
        return named
    counts = [sum(cell is not None for cell in row) for row in rows[:TOP_ROWS]]
    if not any(counts):
        raise ValueError(f"The file is empty, or its first {TOP_ROWS} rows are. Put the table at the top.")
    reaches = [_reach(row) for row in rows[:TOP_ROWS]]
    usual_reach, usual_count = median_high(filter(None, reaches)), median_high(filter(None, counts))
    first_full = next(position for position, reach in enumerate(reaches) if reach >= usual_reach)
    start = max((position for position in range(first_full) if not counts[position]), default=0)
    wide = (position for position in range(start, len(counts)) if counts[position] >= min(2, usual_count))
    top = next(wide, first_full)
    # Names for groups of columns leave gaps, and stand above the names of the columns themselves.
    below = rows[top + 1] if top + 1 < len(counts) else []
    return top + 1 if is_familiar(below) and counts[top + 1] > counts[top] else top


def to_table(rows: Sequence[Row], columns: Collection[str]) -> pd.DataFrame:
    """The rows under the header, indexed by the numbers that a spreadsheet would show beside them."""
    top = find_header(rows, columns)
    header, width = rows[top], len(rows[top])
    body = {
        number: row for number, row in enumerate(rows[top + 1 :], top + 2) if _reach(row) and row != header
    }
    # A separator at the end of every row is harmless. One more in some rows has moved their cells.
    usual_length = mode(map(len, body.values())) if body else width
    for number, row in body.items():
        if _reach(row) > width or len(row) > max(width, usual_length):
            raise ValueError(
                f"Row {number} has {len(row)} cells, but the header in row {top + 1} has {width}. "
                "Name every column, and put double quotes around any cell that holds the separator."
            )
    cells = [[*row, *[None] * (width - len(row))][:width] for row in body.values()]
    table = pd.DataFrame(cells, index=list(body), columns=range(width), dtype=object)
    used = [at for at in range(width) if header[at] is not None or table[at].notna().any()]
    names = [f"column_{at + 1}" if header[at] is None else header[at] for at in used]
    return table[used].set_axis(names, axis="columns")


def _reach(row: Row) -> int:
    """How many cells there are up to the last one that is not empty."""
    return next((at for at in range(len(row), 0, -1) if row[at - 1] is not None), 0)
