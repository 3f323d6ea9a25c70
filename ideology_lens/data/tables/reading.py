"""Read and write tables in the formats that people keep them in."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import pyarrow.parquet as pq

from ...core.arguments import check_choice
from ...core.files import PathLike
from .columns import KNOWN_COLUMNS, find_column, is_blank, need_column, normal
from .delimited import read_delimited
from .limits import check_size
from .scores import infer
from .workbook import read_workbook

DELIMITED = (".csv", ".tsv", ".tab", ".txt")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
JSON_LINES = (".jsonl", ".ndjson")


def read_table(
    path: PathLike,
    *,
    columns: Collection[str] = (),
    text: str | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
    decimal: Literal[".", ","] | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, OpenDocument, JSON Lines or Parquet file.

    A title above the header and empty rows are skipped. "NA" is a gap among numbers, and text among words.

    Args:
        path: The file. Its ending gives the format.
        columns: Columns that must be there. They locate the header and the sheet, and come back spelled
            as here, whatever their case and spacing in the file. All other columns come back too.
        text: A column that stays text even if it looks like numbers, as `name`, `text` and `prompt` do.
        sheet: The name of a workbook's sheet.
        encoding: That of a text file, such as "cp1252" or "utf-16".
        decimal: The decimal mark, where the numbers leave it open. Without it, such a column stays text.

    Raises:
        ValueError: The file is missing, damaged, too large or lacks one of `columns`.

    Example:
        >>> il.data.read_table("speeches.xlsx", text="speech")
    """
    check_choice("decimal", decimal, [None, ".", ","])
    with naming(path):
        cells = read_cells(Path(path).expanduser(), columns, sheet, encoding)
        cells = cells.rename(columns={need_column(cells, name): name for name in columns})
    return with_numbers(cells, decimal, text).reset_index(drop=True)


def read_cells(path: Path, columns: Collection[str], sheet: str | None, encoding: str) -> pd.DataFrame:
    """A file's cells as they were typed, indexed by their row in the file, counting from 1."""
    kind = path.suffix.lower()
    if not path.is_file():
        raise ValueError("There is no such file. Check the path.")
    check_size(size=path.stat().st_size)
    if kind in DELIMITED:
        table = read_delimited(_text(path, encoding), columns)
    elif kind in WORKBOOKS:
        table = read_workbook(path, columns, sheet)
    elif kind in JSON_LINES:
        table = _read_json_lines(_text(path, encoding))
    elif kind == ".parquet":
        table = _read_parquet(path)
    else:
        formats = ", ".join([*DELIMITED, *WORKBOOKS, *JSON_LINES, ".parquet"])
        raise ValueError(f"The ending {kind!r} is not one that can be read. Save it as one of {formats}.")
    table.attrs["untyped"] = kind in DELIMITED + WORKBOOKS
    return clean(table)


def refuse_totals(cells: pd.DataFrame) -> None:
    """A spreadsheet's closing sum would pass for one more row, with an extreme score."""
    words = [cell for cell in cells.iloc[-1] if isinstance(cell, str) and any(map(str.isalpha, cell))]
    if len(words) == 1 and re.fullmatch(
        r"(grand )?totals?:?|sum:?|average:?|mean:?", words[0], re.IGNORECASE
    ):
        raise ValueError(
            f"Row {cells.index[-1]} ({words[0]!r}) looks like a summary of the rows above. "
            "Delete it, or move it up if it is data."
        )


def clean(table: pd.DataFrame) -> pd.DataFrame:
    """The table without empty rows, and with the columns that the package knows spelled its way."""
    check_size(rows=len(table), columns=table.shape[1])
    table = table.set_axis([" ".join(str(name).split()) for name in table.columns], axis="columns")
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()][0]
        raise ValueError(f"More than one column is called {twice!r}. Rename all but one.")
    table = table[[not all(map(is_blank, row)) for row in table.itertuples(index=False, name=None)]]
    if table.empty:
        raise ValueError("There are no rows of data. Give a header and at least one row under it.")
    return table.rename(columns={find_column(table, name): name for name in KNOWN_COLUMNS})


def with_numbers(cells: pd.DataFrame, decimal: str | None, text: str | None = None) -> pd.DataFrame:
    """Give columns their types. Text becomes numbers only in formats whose columns have no type."""
    if not cells.attrs.get("untyped"):
        return cells.infer_objects()
    words = {"name", "text", "prompt", text}
    return pd.DataFrame(
        {
            name: column.map(str, na_action="ignore") if name in words else infer(column, decimal)
            for name, column in cells.items()
        }
    )


def with_index(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with its rows numbered from 0. An index that is more than row numbers becomes columns."""
    numbered = frame.index.names == [None] and pd.api.types.is_integer_dtype(frame.index)
    return frame.reset_index(drop=numbered or set(frame.index.names) <= set(frame.columns))


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put the name of the file before any complaint about it."""
    try:
        yield
    except (ValueError, OSError) as error:
        raise ValueError(f"{source}: {error}") from error


def _text(path: Path, encoding: str) -> str:
    wrong = (
        f"The file's encoding is not {encoding.upper()}. Save it as 'CSV UTF-8', or name its encoding: "
        "Excel's plain CSV is often encoding='cp1252', and its 'Unicode Text' is encoding='utf-16'."
    )
    try:
        text = path.read_text(encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        raise ValueError(wrong) from error
    except LookupError as error:
        raise ValueError(f"There is no encoding {encoding!r}. Try 'utf-8', 'cp1252' or 'utf-16'.") from error
    if "\0" in text:
        raise ValueError(wrong)
    return text


def _read_json_lines(text: str) -> pd.DataFrame:
    check_size(rows=text.count("\n"))
    records: dict[int, Any] = {}
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                records[number] = {key: normal(value) for key, value in json.loads(line).items()}
            except (ValueError, AttributeError, RecursionError) as error:
                raise ValueError(f"Row {number} is not a JSON object. Write one object a line.") from error
    check_size(rows=len(records), columns=len(set().union(*records.values())))
    return pd.DataFrame(list(records.values()), index=list(records), dtype=object)


def _read_parquet(path: Path) -> pd.DataFrame:
    try:
        about = pq.read_metadata(path)
    except ValueError as error:
        raise ValueError("The file is damaged, or is not Parquet. Copy or save it again.") from error
    size = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
    check_size(size=size, rows=about.num_rows, columns=about.num_columns)
    return with_index(pd.read_parquet(path)).rename(index=lambda row: row + 1)
