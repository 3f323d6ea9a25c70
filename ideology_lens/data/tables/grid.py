"""Find the table in a grid of cells, under any title and among empty rows."""

import re
from collections.abc import Collection, Sequence
from statistics import median_high, mode
from typing import Any

import pandas as pd

from .columns import KNOWN_COLUMNS, check_size, column_key, find_column, is_blank, normal

Row = Sequence[Any]  # An empty cell is None.
TOP_ROWS = 100
QUALTRICS_HEADER = re.compile(r'\{"ImportId".*|Response ?ID|Start Date')


def tidy(cell: Any) -> Any:
    """A cell without the spaces around it, and None if nothing is left."""
    return None if is_blank(cell) else normal(cell).strip(" \t") if isinstance(cell, str) else cell


def named_header(rows: Sequence[Row], columns: Collection[str]) -> int | None:
    """The position of the first row that names all of `columns`."""
    wanted = set(map(column_key, columns))
    naming = (at for at, row in enumerate(rows[:TOP_ROWS]) if wanted <= set(map(column_key, row)))
    return next(naming, None) if wanted else None


def is_familiar(row: Row) -> bool:
    """Whether the row holds the name of a column that the package knows."""
    return any(column_key(cell) in KNOWN_COLUMNS for cell in row)


def find_header(rows: Sequence[Row], columns: Collection[str]) -> int:
    """The position of the row that names `columns`, or else of the first that is no title."""
    if (named := named_header(rows, columns)) is not None:
        return named
    counts = [sum(cell is not None for cell in row) for row in rows[:TOP_ROWS]]
    if not any(counts):
        raise ValueError(f"The file is empty, or its first {TOP_ROWS} rows are. Put the table at the top.")
    # A title is a lone cell above a wider table, or a narrow row that an empty row sets apart from it.
    usual_reach = median_high(filter(None, map(_reach, rows[:TOP_ROWS])))
    first_full = next(at for at, row in enumerate(rows) if _reach(row) >= usual_reach)
    start = max((at for at in range(first_full) if not counts[at]), default=0)
    fewest = min(2, median_high(filter(None, counts)))
    top = next((at for at in range(start, len(counts)) if counts[at] >= fewest), first_full)
    # Names for groups of columns leave gaps, and stand above the names of the columns themselves.
    return top + (top + 1 < len(counts) and is_familiar(rows[top + 1]) and counts[top + 1] > counts[top])


def to_table(rows: Sequence[Row], columns: Collection[str]) -> pd.DataFrame:
    """The rows under the header, indexed by the numbers that a spreadsheet would show beside them."""
    top = find_header(rows, columns)
    header = rows[top]
    check_size(cells=len(rows) * len(header))
    body = {at: row for at, row in enumerate(rows[top + 1 :], top + 2) if _reach(row) and row != header}
    # A separator at the end of every row is harmless. One more in some rows has moved their cells.
    longest = max(len(header), mode(map(len, body.values() or [header])))
    for number, row in body.items():
        if _reach(row) > len(header) or len(row) > longest:
            raise ValueError(
                f"Row {number} has {len(row)} cells, but the header in row {top + 1} has {len(header)}. "
                "Name every column, and put double quotes around any cell that holds the separator."
            )
    table = pd.DataFrame([header, *body.values()], index=[0, *body], dtype=object).dropna(how="all", axis=1)
    table.attrs["untyped"] = True
    return table.iloc[1:].rename(columns=lambda at: f"column_{at + 1}" if header[at] is None else header[at])


def clean(table: pd.DataFrame) -> pd.DataFrame:
    """The table without empty rows or Qualtrics' further headers, and with known columns spelled our way."""
    check_size(cells=table.size)
    table = table.set_axis([" ".join(str(name).split()) for name in table.columns], axis="columns")
    if twice := table.columns[table.columns.duplicated()].tolist():
        raise ValueError(f"More than one column is called {twice[0]!r}. Rename all but one.")
    table = table[[not all(map(is_blank, row)) for row in table.itertuples(index=False, name=None)]]
    headers = [any(QUALTRICS_HEADER.fullmatch(str(cell)) for cell in row) for row in table.iloc[:2].values]
    table = table.iloc[2 if any(headers[1:]) else sum(headers) :]
    if table.empty:
        raise ValueError("There are no rows of data. Give a header and at least one row under it.")
    return table.rename(columns={find_column(table, name): name for name in KNOWN_COLUMNS})


def refuse_totals(cells: pd.DataFrame) -> None:
    """A spreadsheet's closing sum would pass for one more row, with an extreme score."""
    words = " ".join(cell for cell in cells.iloc[-1] if isinstance(cell, str) and any(map(str.isalpha, cell)))
    if re.fullmatch(r"((grand )?totals?|sum|average|mean):?", words, re.IGNORECASE):
        raise ValueError(f"Row {cells.index[-1]} ({words!r}) looks like a summary. Delete it, or move it up.")


def _reach(row: Row) -> int:
    """How many cells there are up to the last one that is not empty."""
    return next((at for at in range(len(row), 0, -1) if row[at - 1] is not None), 0)
