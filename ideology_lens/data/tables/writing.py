"""Write a table for people and for other programs."""

import json
import re
from pathlib import Path
from typing import Any

import pandas as pd
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

from ...core.arguments import check_choice
from ...core.files import PathLike, atomic
from .columns import with_index
from .delimited import FORMULA

TABLE_KINDS = (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx", ".tex")
_MAX_EXCEL_CHARACTERS = 32_767
# What pandas leaves unescaped, and pdfLaTeX would misprint or refuse.
_LATEX_SYMBOLS = str.maketrans(
    {
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "−": "$-$",
        "≤": r"$\le$",
        "≥": r"$\ge$",
    }
    | {"α": r"$\alpha$", "λ": r"$\lambda$"}
)


def write_table(frame: pd.DataFrame, path: PathLike) -> None:
    """Write a DataFrame or a Dataset as .csv, .tsv, .jsonl, .parquet, .xlsx or .tex, whole or not at all.

    CSV and TSV are UTF-8 with the mark that Excel needs. In them, text that a spreadsheet would run as a
    formula gets a leading apostrophe, which `read_table` takes off again. Numbers stay numbers. LaTeX is a
    `booktabs` tabular with three decimals.

    Example:
        >>> il.data.write_table(study.predictions, "predictions.csv")
    """
    kind = table_kind(path)
    if not isinstance(frame, pd.DataFrame) and not hasattr(frame, "to_pandas"):
        raise ValueError(f"A {type(frame).__name__} is no table. Pass a DataFrame or a Dataset.")
    table = with_index(frame if isinstance(frame, pd.DataFrame) else frame.to_pandas())
    names = [" ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name) for name in table]
    table = table.set_axis(names, axis="columns")
    with atomic(path) as scratch:
        if kind == ".parquet":
            table.to_parquet(scratch, index=False)
        elif kind == ".xlsx":
            _write_excel(table, scratch)
        elif kind == ".tex":
            scratch.write_text(_latex(table), encoding="utf-8")
        elif kind == ".jsonl":
            # pandas' own JSON writer rounds floats to 15 digits.
            records = table.astype(object).where(table.notna(), None).to_dict("records")
            lines = (json.dumps(record, ensure_ascii=False, default=_plain) + "\n" for record in records)
            scratch.write_text("".join(lines), encoding="utf-8")
        else:
            safe = table.astype(object).map(_escape).rename(columns=_escape)
            separator = "," if kind == ".csv" else "\t"
            safe.to_csv(scratch, sep=separator, index=False, encoding="utf-8-sig", lineterminator="\r\n")


def table_kind(path: PathLike) -> str:
    """The ending of a path, which must be one that can be written."""
    check_choice(f"The ending of {path}", Path(path).suffix.lower(), TABLE_KINDS)
    return Path(path).suffix.lower()


def _write_excel(table: pd.DataFrame, path: Path) -> None:
    def fitting(cell: Any) -> Any:
        if isinstance(cell, str) and len(cell) > _MAX_EXCEL_CHARACTERS:
            raise ValueError(
                f"Excel would cut the text {cell[:40]!r}… short. Write .csv or .parquet instead."
            )
        return ILLEGAL_CHARACTERS_RE.sub("\ufffd", cell) if isinstance(cell, str) else cell

    table = table.astype(object).map(fitting).rename(columns=fitting)
    with path.open("wb") as file, pd.ExcelWriter(file, engine="openpyxl") as book:
        table.to_excel(book, index=False, freeze_panes=(1, 0))
        for row in book.book.active.iter_rows():
            for cell in row:
                if cell.data_type in "fe":  # openpyxl takes text for a formula or an error by its look
                    cell.data_type = "s"


def _latex(table: pd.DataFrame) -> str:
    def number(value: float) -> str:
        return format(value, ".1e" if 0 < abs(value) < 0.0005 else ".3f").replace("-", "−")

    def as_text(cell: Any) -> str:
        if pd.isna(cell) is True:
            return ""
        return number(cell) if pd.api.types.is_float(cell) else " ".join(str(cell).split())

    aligned = "".join("r" if kind.kind in "iuf" else "l" for kind in table.dtypes)
    latex = table.astype(object).map(as_text).to_latex(index=False, escape=True, column_format=aligned)
    # At the start of a row, a bracket or a star would be an argument of the line break before it.
    return re.sub(r"(?m)^(?=[\[*(])", "{}", latex.translate(_LATEX_SYMBOLS))


def _escape(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
