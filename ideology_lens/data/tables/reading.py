"""Read a table in any of the formats that people keep them in."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from ...core.files import PathLike
from .columns import filled, need_column, normal
from .formats import decode, read_cells
from .grid import refuse_totals
from .missing import is_gap, mask_na, without_gaps
from .numbers import as_numbers, with_numbers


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
        cells = read_cells(Path(path).expanduser(), columns, sheet, encoding)
        cells = cells.rename(columns={need_column(cells, name): name for name in columns})
        return with_numbers(mask_na(cells, text), decimal, text).reset_index(drop=True)


def read_folder(path: PathLike, *, encoding: str = "utf-8") -> pd.DataFrame:
    """Read the .txt and .md files in and below a folder, except hidden ones, in the order of their names.

    Args:
        path: The folder.
        encoding: That of a file with no byte-order mark, such as "cp1252".

    Returns:
        A row a file: its path below the folder as `file`, the `folder` part of that, and its `text`.

    Example:
        >>> il.data.read_folder("manifestos")
    """
    root = Path(path).expanduser()
    rows = []
    for file in sorted(root.rglob("*")):
        name = file.relative_to(root)
        is_hidden = any(part.startswith(".") for part in name.parts)
        if file.suffix.lower() in (".txt", ".md") and file.is_file() and not is_hidden:
            with naming(file):
                text = normal(decode(file.read_bytes(), encoding))
            rows.append((name.as_posix(), name.parent.as_posix(), text))
    if not rows:
        raise ValueError(f"{path} is no folder with .txt or .md files. Save the texts as plain text.")
    return pd.DataFrame(rows, columns=["file", "folder", "text"])


def read_ratings(
    path: Path, columns: list[str], rating: str, scale: float, given: dict[str, Any]
) -> pd.DataFrame:
    """From a user's copy of licensed ratings: `columns` as text, and `rating` over `scale` as `score`."""
    with naming(path):
        cells = read_cells(path, [*columns, rating], given["sheet"], given["encoding"], rating)
        refuse_totals(cells)
        remedy = "Use the table as its publisher gives it, or read it with il.data.read."
        cells = cells.rename(columns={need_column(cells, name, remedy): name for name in [*columns, rating]})
        cells = without_gaps(cells, cells[[rating]].map(is_gap), drop=True)
        scores = as_numbers(cells[rating], given["decimal"]) / scale
        if scores.abs().max() > 1:
            raise ValueError(f"The {rating!r} of row {scores.abs().idxmax()} is outside ±{scale}. Mend it.")
        return cells[columns].apply(filled).astype(str).assign(score=scores)


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put the name of the file before any complaint about it."""
    try:
        yield
    except (ValueError, OSError) as error:
        raise ValueError(f"{source}: {error}") from error
