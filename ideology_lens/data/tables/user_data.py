"""A user's own table as a data set to probe."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import pyarrow as pa
from datasets import Dataset

from ...core.arguments import check_choice
from ...core.files import PathLike
from ..dataset import as_dataset
from ..labels import LABEL_COLUMN, as_frame, label_scores, stated_order
from .columns import GROUPED_BY, filled, is_blank, need_column
from .prompts import fill, label, parse
from .reading import clean, naming, read_cells, refuse_totals, with_index, with_numbers
from .scores import parse_scores


def read(
    source: PathLike | pd.DataFrame | Dataset,
    *,
    score: str = "score",
    order: Sequence[Any] | None = None,
    template: str | None = None,
    prompt: str | None = None,
    name: str | None = None,
    group: str | None = None,
    category: str | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
    decimal: Literal[".", ","] | None = None,
) -> Dataset:
    """Your own rows, on any axis, ready for `il.probe`.

    Columns are found whatever their case and spacing, and all of yours are kept.

    Args:
        source: A CSV, TSV, Excel, OpenDocument, JSON Lines or Parquet file, a DataFrame or a Dataset.
        score: The column of numbers, or of two labels such as "pro" and "anti".
        order: The labels from low to high, as an ordered Categorical also states them. The scores are then
            numbers from −1 to 1, and the labels are kept in `score_label`.
        template: A prompt with `{column}` placeholders, such as "{name} said that".
        prompt: The column of ready-made prompts. With neither this nor a template: `prompt`, or else `text`.
        name: The column that names each row in plots. The default is `name`, or else the prompt's start.
        group: The column whose equal values share a fold. By default `il.probe` works that out.
        category: The column for the baselines. The default is `category`, then `party`.
        sheet: The name of a workbook's sheet.
        encoding: That of a text file, such as "cp1252" or "utf-16".
        decimal: The decimal mark, where the scores leave it open, as "1,234" does.

    Returns:
        Your columns, with `id`, `name`, `score` and `prompt`, and `group` and `category` if you name them.

    Raises:
        ValueError: With the file, the row and the remedy. A file's rows count from 1, as in a spreadsheet,
            and a DataFrame's from 0.

    Example:
        >>> il.data.read("mps.csv", score="side", order=["Green", "Reform"], template="{speaker} said that")
    """
    check_choice("decimal", decimal, [None, ".", ","])
    if template is not None and prompt is not None:
        raise ValueError("template= and prompt= both say what the prompts are. Pass only one of them.")
    fields = [] if template is None else [field for _, field in parse(template) if field]
    roles = {"score": score, "prompt": prompt, "name": name, "group": group, "category": category}
    asked = {role: column for role, column in roles.items() if column is not None}
    files = [Path(source).expanduser()] if isinstance(source, str | os.PathLike) else []

    with naming(source if files else type(source).__name__):
        cells = (
            read_cells(files[0], [*asked.values(), *fields], sheet, encoding)
            if files
            else _in_memory(source, score)
        )
        refuse_totals(cells)
        found = {role: need_column(cells, asked[role], f"Pass {role}= with one of those.") for role in asked}
        chosen = cells.assign(**{role: cells[column] for role, column in found.items()})
        prompts = _prompts(chosen) if template is None else fill(template, chosen.assign(**cells))
        made = _identify(chosen, pd.Series(prompts, cells.index))
        made |= _scores(cells[found["score"]], order, decimal)

    table = with_numbers(cells, decimal)
    displaced = {f"{role}_original": table[role] for role in found if role in table and found[role] != role}
    about = "A user's own table." + (f"\n{GROUPED_BY}{found['group']}" if "group" in found else "")
    return as_dataset(table.assign(**displaced, **made).apply(_one_type), about, files)


def _scores(cells: pd.Series, order: Sequence[Any] | None, decimal: str | None) -> dict[str, pd.Series]:
    """A Dataset cannot hold the order of a Categorical, so a stated order becomes numbers."""
    labels = filled(cells)
    if order is not None and not isinstance(order, str | set):  # a file's cells are text
        labels = labels.map(lambda cell: str(cell).strip())
        order = [str(label) for label in order]
    order = stated_order(labels, order)
    if order is None or len(order) < 2:
        return {"score": parse_scores(cells.astype(object), decimal)}
    return {"score": pd.Series(label_scores(labels, order), cells.index), LABEL_COLUMN: labels.astype(object)}


def _in_memory(source: object, score: str) -> pd.DataFrame:
    if isinstance(source, Dataset):
        source = as_frame(source, score)
    if not isinstance(source, pd.DataFrame):
        raise ValueError("This is not a table. Pass the path of a file, a DataFrame or a Dataset.")
    return clean(with_index(source))


def _prompts(cells: pd.DataFrame) -> list[str]:
    """The ready-made prompts."""
    remedy = "Pass prompt= with the column of prompts, or a template such as '{name} said that'."
    column = "text" if "text" in cells and "prompt" not in cells else need_column(cells, "prompt", remedy)
    return [str(cell) for cell in filled(cells[column])]


def _identify(cells: pd.DataFrame, prompts: pd.Series) -> dict[str, pd.Series]:
    """The columns other than the score that `il.probe` reads."""
    names = _words(cells["name"]) if "name" in cells else pd.Series(None, cells.index, dtype=object)
    made = {"name": names.fillna(prompts.map(label)), "prompt": prompts}
    if "group" in cells:
        made["group"] = _words(filled(cells["group"]))
    if "id" not in cells:
        # Rows with one name, or else with one prompt, are one thing and must share a fold.
        made["id"] = pd.Series(pd.factorize(names.fillna(prompts))[0], cells.index)
    elif "group" not in cells:
        filled(cells["id"])
    if category := next((column for column in ("category", "party") if column in cells), None):
        made[category] = _words(cells[category]).fillna("unknown")
    return made


def _words(column: pd.Series) -> pd.Series:
    return pd.Series([None if is_blank(cell) else str(cell).strip() for cell in column], column.index, object)


def _one_type(column: pd.Series) -> pd.Series:
    """A Dataset's column has one type, so a column of several becomes text."""
    try:
        pa.array(column)
    except (pa.ArrowException, OverflowError):
        return column.map(str, na_action="ignore")
    return column
