"""A user's texts as a table, from a list, a DataFrame, a file or a folder."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from ...core.arguments import as_texts
from ...data.labels import LABEL_COLUMN
from ...data.tables.columns import filled, is_blank, need_column
from ...data.tables.formats import ENDINGS
from ...data.tables.missing import is_gap
from ...data.tables.reading import read_folder, read_table
from ...data.tables.user_data import read
from ...probes.inputs import as_scores

MIN_CODES = 10
RESULT_COLUMNS = ("position", "low", "high", "standard_error", "count", "units", "coded", "uncorrected")
Columns = str | Iterable[str] | None


@dataclass(frozen=True)
class Codes:
    """People's codes as a number a row, NaN where there is none, and what their two ends are called."""

    values: Float[np.ndarray, " row"]
    ends: tuple[str, str]


def is_folder(texts: Any) -> bool:
    """Whether this names a folder that exists."""
    # Path.is_dir would raise for a text that is too long to be a name.
    return isinstance(texts, str | os.PathLike) and os.path.isdir(os.path.expanduser(texts))  # noqa: PTH111, PTH112


def _is_file(texts: Any) -> bool:
    """A string is a text if it has several words and no file's ending. So a mistyped path is not scored."""
    if not isinstance(texts, str):
        return isinstance(texts, os.PathLike)
    return len(texts.split()) == 1 or bool(set(Path(texts.lower()).suffixes[-2:]) & set(ENDINGS))


def as_table(texts: Any, text: str) -> tuple[pd.DataFrame, str]:
    """The table, and its own spelling of the column of texts."""
    if is_folder(texts):
        table = read_folder(texts)
    elif _is_file(texts):
        table = read_table(texts, columns=[text], text=text)
    elif isinstance(texts, pd.DataFrame):
        table = texts
    elif hasattr(texts, "column_names"):
        table = texts.to_pandas()
    elif isinstance(texts, pd.Series):
        table = texts.to_frame(text)
    elif isinstance(texts, Mapping):
        table = pd.DataFrame({"name": list(texts), text: as_texts(texts, allow_empty=True)})
    else:
        table = pd.DataFrame({text: as_texts(texts, allow_empty=True)})
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()][0]
        raise ValueError(f"There are two columns called {twice!r}. Rename one.")
    return table, need_column(table, text, "Pass text= with the column of texts.")


def texts_of(column: pd.Series) -> list[str]:
    """The cells as strings. A missing one is empty."""
    listed = as_texts(["" if is_blank(cell) else cell for cell in column], allow_empty=True)
    if not any(listed):
        raise ValueError(f"Every text in {column.name!r} is empty. Pass text= with the column of texts.")
    return listed


def columns_of(table: pd.DataFrame, names: Columns, argument: str) -> list[str]:
    """The table's own spelling of the columns that an argument names."""
    listed = [] if names is None else list(names) if pd.api.types.is_list_like(names) else [names]
    remedy = f"Pass a table, and {argument}= with the names of its columns."
    found = list(dict.fromkeys(need_column(table, name, remedy) for name in listed))  # type: ignore[arg-type]
    if taken := [name for name in found if name in RESULT_COLUMNS]:
        raise ValueError(f"The result has a column {taken[0]!r} of its own. Rename yours.")
    return found


def numbered(table: pd.DataFrame, columns: Sequence[str]) -> np.ndarray:
    """The number of each row's combination of values, in sorted order. A missing value is one more value."""
    if not columns:
        return np.zeros(len(table), dtype=int)
    keys = [table[name].reset_index(drop=True) for name in columns]
    return keys[0].groupby(keys, dropna=False, observed=True).ngroup().to_numpy()


def units_of(table: pd.DataFrame, columns: Sequence[str]) -> np.ndarray:
    """The number of each row's unit. Without columns, each row is its own."""
    for name in columns:
        filled(table[name])
    return numbered(table, columns) if columns else np.arange(len(table))


def codes_of(
    column: pd.Series, texts: list[str], order: Sequence[Any] | None, missing: Sequence[Any] | None
) -> Codes:
    """The codes, read as `il.data.read` reads scores. The code of an empty text is left out."""
    cells = column.reset_index(drop=True)
    is_code = ~cells.astype(object).map(is_gap) | cells.isin([] if order is None else list(order))
    coded = cells[is_code & pd.Series(texts).astype(bool)]
    if len(coded) < MIN_CODES:
        raise ValueError(
            f"{column.name!r} has {len(coded)} codes, and at least {MIN_CODES} are needed. "
            "Leave out human=, and draw rows to code with the result's `sample`."
        )
    name = str(column.name)
    rows = pd.DataFrame({"id": coded.index, "prompt": "a text", name: coded})
    found = read(rows, score=name, order=order, missing=missing).to_pandas()
    scores, classes = as_scores(found["score"], len(found))
    values = np.full(len(cells), np.nan)
    values[found["id"]] = scores.numpy()
    if LABEL_COLUMN in found:
        classes = found.sort_values("score")[LABEL_COLUMN].tolist()
    return Codes(values, (str(classes[0]), str(classes[-1])) if classes else ("low code", "high code"))
