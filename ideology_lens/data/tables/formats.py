"""A file's cells, each format read by the library that knows it."""

import codecs
import io
import json
import re
import zipfile
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import fsspec
import pandas as pd
import pyarrow.parquet as pq
import pyreadstat
import webencodings
from openpyxl.utils import column_index_from_string

from .columns import LIMITS, check_size, column_key, normal, with_index
from .delimited import read_delimited
from .grid import TOP_ROWS, clean, is_familiar, named_header, tidy, to_table
from .missing import is_gap

DELIMITED = (".csv", ".tsv", ".tab", ".txt", ".dat")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
LABELLED = {".dta": pyreadstat.read_dta, ".sav": pyreadstat.read_sav, ".zsav": pyreadstat.read_sav}
ENDINGS = (*DELIMITED, *WORKBOOKS, *LABELLED, ".json", ".jsonl", ".ndjson", ".parquet")
PERIOD = re.compile(r"%-?t[wmqh]")
FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,7})"[^<>]*(?<!/)>')


def read_cells(
    path: Path, columns: Collection[str], sheet: str | None, encoding: str, coded: str | None = None
) -> pd.DataFrame:
    """The cells as typed, by their row in the file. The column `coded` has its codes, not their labels."""
    compression = fsspec.utils.infer_compression(path.name)
    kind = Path(path.stem if compression else path.name).suffix.lower()
    if not path.is_file():
        raise ValueError("There is no such file. Check the path, which cannot be a folder.")
    if kind not in ENDINGS:
        raise ValueError(f"This kind of file cannot be read. Save it as one of {', '.join(ENDINGS)}.")
    try:
        with fsspec.filesystem("file").open(path, compression=compression) as file:
            content = file.read(LIMITS["bytes"] + 1)
        check_size(bytes=len(content))
        if kind in DELIMITED:
            return clean(read_delimited(decode(content, encoding), columns))
        if kind in WORKBOOKS:
            return clean(_read_workbook(content, columns, sheet))
        if kind in LABELLED:  # these state their encoding, unless they are old
            table = _read_labelled(content, kind, None if encoding == "utf-8" else encoding, coded)
        elif kind == ".parquet":
            about = pq.read_metadata(io.BytesIO(content))
            size = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
            check_size(bytes=size, cells=about.num_rows * about.num_columns)
            table = _with_text(pd.read_parquet(io.BytesIO(content)), normal)
        else:
            table = _read_json(decode(content, encoding), is_lines=kind != ".json")
    except Exception as error:  # each library has errors of its own
        if type(error) in (ValueError, PermissionError, MemoryError):
            raise
        raise ValueError(f"It is damaged, locked or no {kind} file ({error}). Save it again.") from error
    return clean(with_index(table).rename(index=lambda row: row + 1))


def decode(content: bytes, encoding: str) -> str:
    """A text file's bytes as text. A byte-order mark overrules `encoding`."""
    with suppress(UnicodeError, LookupError):
        unless_marked = webencodings.Encoding(encoding, codecs.lookup(encoding))
        if "\0" not in (text := webencodings.decode(content, unless_marked, errors="strict")[0]):
            return text
    raise ValueError(
        f"It is not {encoding.upper()}. Save it as 'CSV UTF-8', or pass, say, encoding='cp1252'."
    )


def _read_workbook(content: bytes, columns: Collection[str], sheet: str | None) -> pd.DataFrame:
    """The table on `sheet`, or on the only sheet that has `columns`."""
    # Measure it first, since calamine allocates every cell up to the farthest one.
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_size(bytes=sum(member.file_size for member in archive.infolist()))
        for cells in filter(None, (FILLED_CELL.findall(archive.read(name)) for name in archive.namelist())):
            width = max(column_index_from_string(letters.decode()) for letters, _ in cells)
            check_size(cells=width * max(int(row) for _, row in cells))
    book = pd.ExcelFile(io.BytesIO(content), engine="calamine")
    if sheet not in (None, *book.sheet_names):
        raise ValueError(f"There is no sheet {sheet!r}. Pass sheet= with one of {book.sheet_names}.")
    sheets = pd.read_excel(book, sheet and [sheet], header=None, dtype=object, na_filter=False)
    grids = {
        name: [[*map(tidy, row)] for row in cells.values] for name, cells in sheets.items() if cells.size
    }
    fitting = [name for name in grids if named_header(grids[name], columns) is not None]
    fitting = fitting or [name for name in grids if any(map(is_familiar, grids[name][:TOP_ROWS]))] or [*grids]
    if len(fitting) > 1:
        raise ValueError(f"The table could be on any of the sheets {fitting}. Pass sheet= with one of them.")
    return to_table(grids[fitting[0]] if fitting else [], columns)


def _read_json(text: str, *, is_lines: bool) -> pd.DataFrame:
    """Objects, one a line or in a list; or one object that holds such a list, or holds columns."""
    listed = "[" + re.sub(r"}(?=\s*[\r\n]\s*{)", "},", text) + "]"
    rows = json.loads(listed, object_hook=lambda row: {name: normal(cell) for name, cell in row.items()})
    if len(rows) == 1 and not is_lines and isinstance(whole := rows[0], dict):
        if {"columns", "data"} <= set(whole):  # pandas' orient="split"
            return pd.DataFrame(whole["data"], columns=whole["columns"], dtype=object)
        rows = [
            part for part in whole.values() if isinstance(part, list) and {*map(type, part)} == {dict}
        ] or rows
        if rows == [whole] and {*map(type, whole.values())} <= {dict, list}:
            return pd.DataFrame(whole, dtype=object).reset_index(drop=True)
    rows = rows[0] if len(rows) == 1 and isinstance(rows[0], list) else rows
    check_size(cells=len(rows) * len({name for row in rows for name in row.keys()}))  # noqa: SIM118
    return pd.DataFrame(rows, dtype=object)


def _with_text(table: pd.DataFrame, change: Callable[[Any], Any]) -> pd.DataFrame:
    for name in table.select_dtypes(["object", "string"]):
        table[name] = table[name].map(change)
    return table


def _read_labelled(content: bytes, kind: str, encoding: str | None, coded: str | None) -> pd.DataFrame:
    """A Stata or SPSS file, with value labels in place of the codes in columns where most codes have one."""
    table, about = LABELLED[kind](io.BytesIO(content), encoding=encoding)
    # pyreadstat leaves Stata's weeks, months, quarters and half-years as counts from 1960.
    if periods := [name for name, form in about.original_variable_types.items() if PERIOD.match(form or "")]:
        table[periods] = pd.read_stata(io.BytesIO(content), columns=periods, convert_categoricals=False)
    whole = table.select_dtypes("float").convert_dtypes().select_dtypes("integer")
    table = table.assign(**whole)  # SPSS keeps 2019 as 2019.0
    for name, words in about.variable_value_labels.items():
        said = pd.Series({code: words.get(code, str(code)) for code in sorted(table[name].dropna().unique())})
        n_labelled = sum(code in words for code in said.index)
        # Stata's `encode` numbers labels by the alphabet, which says nothing of their order.
        is_ordered = n_labelled < len(said) or not said.is_monotonic_increasing
        if column_key(name) == column_key(coded) and len(said) > 2 and is_ordered:
            table[name] = table[name].mask(table[name].isin(said.index[said.map(is_gap)]))
        elif 2 * n_labelled > len(said):
            table[name] = pd.Categorical(table[name].map(said), said.unique(), ordered=is_ordered)
    return _with_text(table, tidy)
