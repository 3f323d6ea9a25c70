"""Read a table in any of the formats that people keep them in."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import pandas as pd

from ...core.arguments import check_choice
from ...core.files import PathLike
from .columns import KNOWN_COLUMNS, check_size, find_column, is_blank, need_column
from .formats import read_file
from .scores import infer

QUALTRICS_HEADER = re.compile(r'\{"ImportId".*|Response ?ID|Start Date')
SUMMARY = re.compile(r"((grand )?totals?|sum|average|mean):?", re.IGNORECASE)


def read_table(
    path: PathLike,
    *,
    columns: Collection[str] = (),
    text: str | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
    decimal: Literal[".", ","] | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, OpenDocument, Stata, SPSS, JSON or Parquet file, which may be compressed.

    Args:
        path: The file. Its ending gives the format.
        columns: Columns that must be there. They locate the header and the sheet, and come back spelled
            as here, whatever their case and spacing in the file. All other columns come back too.
        text: A column that stays text even if it looks like numbers, as `name`, `text` and `prompt` do.
        sheet: The name of a workbook's sheet.
        encoding: That of a text file with no byte-order mark, such as "cp1252".
        decimal: The decimal mark, where the numbers leave it open. Without it, such a column stays text.

    Example:
        >>> il.data.read_table("speeches.dta", text="speech")
    """
    with naming(path):
        cells = read_cells(Path(path).expanduser(), columns, sheet, encoding, text=text)
        cells = cells.rename(columns={need_column(cells, name): name for name in columns})
        return with_numbers(cells, decimal, text).reset_index(drop=True)


def read_cells(
    path: Path,
    columns: Collection[str],
    sheet: str | None,
    encoding: str,
    *,
    text: str | None = None,
    coded: str | None = None,
) -> pd.DataFrame:
    """A file's cells as they were typed, indexed by their row in the file, counting from 1."""
    table = clean(read_file(path, columns, sheet, encoding, coded))
    # R writes a gap as NA. Among names that may be Namibia, but it is no prompt and no sentence.
    for name in table.columns[table.isin(["NA"]).any()]:
        others = table[name].where(table[name] != "NA")
        is_prose = others.dropna().map(lambda cell: len(str(cell).split())).median() > 3
        if is_prose or name in ("text", "prompt", text and find_column(table, text)):
            table[name] = others
    return table


def clean(table: pd.DataFrame) -> pd.DataFrame:
    """The table without empty rows or Qualtrics' further headers, and with known columns spelled our way."""
    check_size(cells=table.size)
    table = table.set_axis([" ".join(str(name).split()) for name in table.columns], axis="columns")
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()][0]
        raise ValueError(f"More than one column is called {twice!r}. Rename all but one.")
    table = table[[not all(map(is_blank, row)) for row in table.itertuples(index=False, name=None)]]
    for count in (2, 1):
        if len(table) >= count and any(
            QUALTRICS_HEADER.fullmatch(str(cell)) for cell in table.iloc[count - 1]
        ):
            table = table.iloc[count:]
    if table.empty:
        raise ValueError("There are no rows of data. Give a header and at least one row under it.")
    return table.rename(columns={find_column(table, name): name for name in KNOWN_COLUMNS})


def refuse_totals(cells: pd.DataFrame) -> None:
    """A spreadsheet's closing sum would pass for one more row, with an extreme score."""
    words = [cell for cell in cells.iloc[-1] if isinstance(cell, str) and any(map(str.isalpha, cell))]
    if len(words) == 1 and SUMMARY.fullmatch(words[0]):
        raise ValueError(
            f"Row {cells.index[-1]} ({words[0]!r}) looks like a summary of the rows above. "
            "Delete it, or move it up if it is data."
        )


def with_numbers(cells: pd.DataFrame, decimal: str | None, text: str | None = None) -> pd.DataFrame:
    """Give columns their types. Text becomes numbers only in formats whose columns have no type."""
    check_choice("decimal", decimal, [None, ".", ","])
    if not cells.attrs.get("untyped"):
        return cells.infer_objects()
    words = {"name", "text", "prompt", text}
    return cells.apply(
        lambda one: one.map(str, na_action="ignore") if one.name in words else infer(one, decimal)
    )


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put the name of the file before any complaint about it."""
    try:
        yield
    except (ValueError, OSError) as error:
        raise ValueError(f"{source}: {error}") from error
