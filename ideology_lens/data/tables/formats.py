"""A file's cells, each format read by the library that knows it."""

import codecs
import io
import json
import re
import zipfile
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import fsspec
import pandas as pd
import pyarrow.parquet as pq
import pyreadstat
import webencodings
from openpyxl.utils import column_index_from_string

from .columns import LIMITS, check_size, column_key, normal, with_index
from .delimited import read_delimited
from .grid import TOP_ROWS, is_familiar, named_header, tidy, to_table
from .scores import is_gap

DELIMITED = (".csv", ".tsv", ".tab", ".txt", ".dat")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
JSON = (".json", ".jsonl", ".ndjson")
LABELLED = {".dta": pyreadstat.read_dta, ".sav": pyreadstat.read_sav, ".zsav": pyreadstat.read_sav}
ENDINGS = (*DELIMITED, *WORKBOOKS, *JSON, *LABELLED, ".parquet")
FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,7})"[^<>]*(?<!/)>')


def read_file(
    path: Path, columns: Collection[str], sheet: str | None, encoding: str, coded: str | None
) -> pd.DataFrame:
    """The cells by their row in the file. The column `coded` keeps its numbers in place of value labels."""
    compression = fsspec.utils.infer_compression(path.name)
    kind = Path(path.stem if compression else path.name).suffix.lower()
    if not path.is_file():
        raise ValueError("There is no such file. Check the path.")
    if kind not in ENDINGS:
        raise ValueError(f"This kind of file cannot be read. Save it as one of {', '.join(ENDINGS)}.")
    try:
        with fsspec.filesystem("file").open(path, compression=compression) as file:
            content = file.read(LIMITS["bytes"] + 1)
        check_size(bytes=len(content))
        if kind in DELIMITED:
            return read_delimited(_decode(content, encoding), columns)
        if kind in WORKBOOKS:
            return _read_workbook(content, columns, sheet)
        if kind in JSON:
            table = _read_json(_decode(content, encoding))
        elif kind in LABELLED:
            named = None if encoding == "utf-8" else encoding  # these files state their own
            table, about = LABELLED[kind](io.BytesIO(content), encoding=named)
            table = _with_labels(table, about.variable_value_labels, coded)
        else:
            about = pq.read_metadata(io.BytesIO(content))
            size = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
            check_size(bytes=size, cells=about.num_rows * about.num_columns)
            table = pd.read_parquet(io.BytesIO(content))
    except Exception as error:  # each library has errors of its own
        if type(error) in (ValueError, PermissionError, MemoryError):
            raise
        raise ValueError(
            f"The file is damaged, has a password, or is no {kind} file ({error}). Copy or save it again."
        ) from error
    return with_index(table).rename(index=lambda row: row + 1)


def _decode(content: bytes, encoding: str) -> str:
    try:
        unless_marked = webencodings.Encoding(encoding, codecs.lookup(encoding))
        text, _ = webencodings.decode(content, unless_marked, errors="strict")
    except (UnicodeError, LookupError):
        text = "\0"
    if "\0" in text:
        raise ValueError(
            f"The file's encoding is not {encoding.upper()}. Save it as 'CSV UTF-8', or name its encoding: "
            "Excel's plain CSV is often encoding='cp1252'."
        )
    return text


def _read_workbook(content: bytes, columns: Collection[str], sheet: str | None) -> pd.DataFrame:
    """The table on `sheet`, or on the only sheet that has `columns`."""
    # Measure it first, since calamine allocates every cell up to the farthest one.
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_size(bytes=sum(member.file_size for member in archive.infolist()))
        for cells in filter(None, (FILLED_CELL.findall(archive.read(name)) for name in archive.namelist())):
            width = max(column_index_from_string(letters.decode()) for letters, _ in cells)
            check_size(cells=width * max(int(row) for _, row in cells))
    sheets = pd.read_excel(
        io.BytesIO(content), None, header=None, dtype=object, na_filter=False, engine="calamine"
    )
    if sheet is not None and sheet not in sheets:
        raise ValueError(f"There is no sheet {sheet!r}. Pass sheet= with one of {list(sheets)}.")
    grids = {name: [list(map(tidy, row)) for row in cells.to_numpy()] for name, cells in sheets.items()}
    used = [name for name in grids if grids[name] and sheet in (None, name)]
    fitting = [name for name in used if named_header(grids[name], columns) is not None]
    fitting = fitting or [name for name in used if any(map(is_familiar, grids[name][:TOP_ROWS]))] or used
    if len(fitting) > 1:
        raise ValueError(f"The table could be on any of the sheets {fitting}. Pass sheet= with one of them.")
    return to_table(grids[fitting[0]] if fitting else [], columns)


def _read_json(text: str) -> pd.DataFrame:
    """Objects, one a line or in a list; or an object that holds such a list, or holds columns."""
    decode = json.JSONDecoder(object_hook=lambda cells: {key: normal(cells[key]) for key in cells}).decode
    try:
        rows = decode(text)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise
        rows = decode("[" + re.sub(r"(?<=\S)(?=\s*\n\s*\S)", ",", text) + "]")
    if isinstance(rows, dict):
        if {"columns", "data"} <= set(rows):  # pandas' orient="split"
            return pd.DataFrame(rows["data"], columns=rows["columns"], dtype=object)
        lists = [part for part in rows.values() if isinstance(part, list) and part and type(part[0]) is dict]
        if not lists and all(isinstance(column, dict | list) for column in rows.values()):
            return pd.DataFrame(rows, dtype=object).reset_index(drop=True)
        rows = lists[0] if len(lists) == 1 else [rows]
    if odd := [number for number, row in enumerate(rows, 1) if not isinstance(row, dict)]:
        raise ValueError(f"Row {odd[0]} is not a JSON object. Write each row as an object of named cells.")
    check_size(cells=len(rows) * len(set().union(*rows)))
    return pd.DataFrame(rows, dtype=object)


def _with_labels(table: pd.DataFrame, labels: dict[str, dict], coded: str | None) -> pd.DataFrame:
    """Stata's or SPSS's value labels in place of the codes, in columns where most codes have one."""
    whole = table.select_dtypes("float").convert_dtypes().select_dtypes("integer")
    table = table.assign(**whole)  # SPSS keeps 2019 as 2019.0
    for name, words in labels.items():
        codes = sorted(table[name].dropna().unique())
        if column_key(name) == column_key(coded) and len(codes) > 2:
            table[name] = table[name].mask(table[name].isin([code for code in words if is_gap(words[code])]))
        elif 2 * len(words.keys() & codes) > len(codes):
            words = {code: words.get(code, str(code)) for code in codes}
            order = pd.CategoricalDtype(list(dict.fromkeys(words.values())), ordered=True)
            table[name] = table[name].map(words).astype(order)
    return table
