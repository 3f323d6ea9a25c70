"""Excel and OpenDocument workbooks."""

import re
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook

from .grid import TOP_ROWS, Row, is_familiar, named_header, tidy, to_table
from .limits import check_size

FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,7})"[^<>]*(?<!/)>')


def read_workbook(path: Path, columns: Collection[str], sheet: str | None) -> pd.DataFrame:
    """The table on `sheet`, or on the only sheet that has `columns`."""
    try:
        _check_unpacked(path)
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        if sheet is not None and sheet not in book.sheet_names:
            raise ValueError(f"There is no sheet {sheet!r}. Pass sheet= with one of {book.sheet_names}.")
        grids = {name: _grid(book, name) for name in (book.sheet_names if sheet is None else [sheet])}
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(
            f"The workbook is damaged, has a password, or is another kind of file ({error}). Save it again."
        ) from error
    used = [name for name, grid in grids.items() if grid]
    fitting = [name for name in used if named_header(grids[name], columns) is not None]
    fitting = fitting or [name for name in used if any(map(is_familiar, grids[name][:TOP_ROWS]))] or used
    if len(fitting) > 1:
        raise ValueError(f"The table could be on any of the sheets {fitting}. Pass sheet= with one of them.")
    return to_table(grids[fitting[0]] if fitting else [], columns)


def _grid(book: CalamineWorkbook, name: str) -> list[Row]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    check_size(rows=sheet.total_height, columns=sheet.total_width + 1)
    return [[tidy(_whole(cell)) for cell in row] for row in sheet.to_python(skip_empty_area=False)]


def _whole(cell: Any) -> Any:
    """Workbooks store 2019 as 2019.0."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15 else cell


def _check_unpacked(path: Path) -> None:
    """Measure a zipped workbook first, since calamine allocates every cell up to the farthest one."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        check_size(size=sum(member.file_size for member in archive.infolist()))
        for name in filter(re.compile(r"xl/worksheets/.*\.xml$").match, archive.namelist()):
            rows = columns = 0
            for cell in FILLED_CELL.finditer(archive.read(name)):
                column = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(cell[1])))
                rows, columns = max(rows, int(cell[2]) - 1), max(columns, column)
            check_size(rows=rows, columns=columns)
