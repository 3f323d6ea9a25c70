"""Write a table for people and for other programs."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from ...core.arguments import check_choice
from ...core.files import PathLike, atomic
from .columns import with_index
from .delimited import FORMULA


def write_table(frame: pd.DataFrame, path: PathLike) -> None:
    """Write a DataFrame or a Dataset as .csv, .tsv, .jsonl or .parquet, completely or not at all.

    CSV and TSV are UTF-8 with the mark that Excel needs. In them, text that a spreadsheet would run as a
    formula gets a leading apostrophe, which `read_table` takes off again. Numbers stay numbers.

    Example:
        >>> il.data.write_table(study.predictions, "predictions.csv")
    """
    kind = table_kind(path)
    table = with_index(frame if isinstance(frame, pd.DataFrame) else frame.to_pandas())
    names = [" ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name) for name in table]
    table = table.set_axis(names, axis="columns")
    with atomic(path) as scratch:
        if kind == ".parquet":
            table.to_parquet(scratch, index=False)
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
    check_choice(f"The ending of {path}", Path(path).suffix.lower(), [".csv", ".tsv", ".jsonl", ".parquet"])
    return Path(path).suffix.lower()


def _escape(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
