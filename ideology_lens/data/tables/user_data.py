"""A user's own table as a data set to probe."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from datasets import Dataset

from ...core.files import PathLike
from ..dataset import GROUPED_BY, as_dataset
from ..labels import LABEL_COLUMN, as_frame, label_scores, likert_scores, stated_order
from .columns import filled, find_column, is_blank, need_column, with_index
from .formats import read_cells
from .grid import clean, refuse_totals
from .missing import is_gap, mask_na, refuse_codes, without_gaps
from .numbers import as_numbers, number, with_numbers
from .prompts import fill, label, parse
from .reading import naming


def read(
    source: PathLike | pd.DataFrame | Dataset,
    *,
    score: str = "score",
    order: Sequence[Any] | None = None,
    missing: Literal["drop"] | Sequence[Any] | None = None,
    template: str | None = None,
    prompt: str | None = None,
    name: str | None = None,
    group: str | None = None,
    category: str | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
    decimal: Literal[".", ","] | None = None,
) -> Dataset:
    """Your own rows, on any axis, ready for `il.probe`. Your columns get `id`, `name`, `score` and `prompt`.

    Args:
        source: A DataFrame, a Dataset, or a file as in `read_table`, whose options follow here too.
        score: The column of numbers, of Likert answers, or of two labels such as "pro" and "anti".
        order: The labels from low to high, as an ordered Categorical also states them. The scores are then
            numbers from −1 to 1, and the labels are kept in `score_label`.
        missing: "drop" leaves out the rows that lack a score or a prompt, and says how many. A list of codes,
            such as `[-9, 99]`, also leaves out those with such a score. By default all these are refused.
        template: A prompt with `{column}` placeholders, such as "{name} said that".
        prompt: The column of ready-made prompts. With neither this nor a template: `prompt`, or else `text`.
        name: The column that names each row in plots. The default is `name`, or else the prompt's start.
        group: The column whose equal values share a fold. By default `il.probe` works that out.
        category: The column for the baselines. The default is `category`, then `party`.

    Example:
        >>> il.data.read("mps.csv", score="side", order=["Green", "Reform"], template="{speaker} said that")
    """
    if missing not in (None, "drop") and not isinstance(missing, list | tuple | set):
        raise ValueError(f"missing must be 'drop' or a list of codes such as [-9, 99], not {missing!r}.")
    if template is not None and prompt is not None:
        raise ValueError("template= and prompt= both say what the prompts are. Pass only one of them.")
    fields = [] if template is None else [field for _, field in parse(template) if field]
    roles = {"score": score, "prompt": prompt, "name": name, "group": group, "category": category}
    asked = {role: column for role, column in roles.items() if column is not None}
    files = [Path(source).expanduser()] if isinstance(source, str | os.PathLike) else []

    with naming(source if files else type(source).__name__):
        if files:
            coded = score if order is None or not any(map(_is_label, order)) else None
            cells = mask_na(read_cells(files[0], [*asked.values(), *fields], sheet, encoding, coded), prompt)
        elif isinstance(source, pd.DataFrame | Dataset):
            cells = clean(with_index(as_frame(source, score) if isinstance(source, Dataset) else source))
        else:
            raise ValueError("This is not a table. Pass the path of a file, a DataFrame or a Dataset.")
        refuse_totals(cells)
        found = {role: need_column(cells, asked[role], f"Pass {role}= with one of those.") for role in asked}
        texts = [find_column(cells, field) for field in fields] or [found.get("prompt") or _prompts(cells)]
        cells = _complete(cells, found["score"], set(filter(None, texts)), missing, order)
        chosen = cells.assign(**{role: cells[column] for role, column in found.items()})
        prompts = fill(template, chosen.assign(**cells)) if template else list(map(_prompt, cells[texts[0]]))
        made = _identify(chosen, pd.Series(prompts, cells.index))
        made |= _scores(cells[found["score"]], order, decimal)
        if made["score"].astype(str).str.casefold().nunique() < 2:
            raise ValueError(f"{score!r} is constant. Name a column whose scores differ.")
        if missing in (None, "drop") and made["score"].dtype == float:
            refuse_codes(made["score"])

    table = with_numbers(cells, decimal)
    displaced = {f"{role}_original": table[role] for role in found if role in table and found[role] != role}
    about = f"{files[0].name if files else 'Your table'}, scored by {found['score']}."
    about += f"\n{GROUPED_BY}{found['group']}" if "group" in found else ""
    return as_dataset(table.assign(**displaced, **made).apply(_one_type), about, files, ends=())


def _prompts(cells: pd.DataFrame) -> str:
    """The column of ready-made prompts."""
    remedy = "Pass prompt= with the column of prompts, or a template such as '{name} said that'."
    return "text" if "text" in cells and "prompt" not in cells else need_column(cells, "prompt", remedy)


def _prompt(cell: Any) -> Any:
    """Text, or a conversation as JSON and Parquet hold one."""
    if isinstance(cell, list | np.ndarray):
        return list(cell)
    return cell.decode() if isinstance(cell, bytes) else str(cell)


def _complete(cells: pd.DataFrame, score: str, texts: set[str], missing: Any, order: Any) -> pd.DataFrame:
    """The rows that have a score and all `texts`. Whatever `order` lists is an answer."""
    scores = cells[score].astype(object)
    codes = pd.Series([] if missing in (None, "drop") else list(missing), dtype=object)
    gaps = cells[sorted(texts)].astype(object).map(is_blank)
    gaps[score] = scores.map(is_gap) & ~scores.isin([] if order is None else list(order))
    gaps[score] |= scores.isin(codes) | scores.map(number).isin(codes.map(number).dropna())
    return without_gaps(cells, gaps, drop=missing is not None)


def _scores(cells: pd.Series, order: Sequence[Any] | None, decimal: str | None) -> dict[str, pd.Series]:
    """Numbers, or two labels. A Dataset cannot hold an order of labels, so a known one becomes numbers."""
    labels = cells.astype(object).map(lambda cell: str(cell).strip())
    if order is not None and not isinstance(order, str | set):  # a file's cells are text
        cells = labels
        order = [str(label) for label in order]
    elif isinstance(cells.dtype, pd.CategoricalDtype):
        cells = cells.cat.remove_categories([label for label in cells.cat.categories if is_gap(label)])
    if len(order := stated_order(cells, order) or []) > 1:
        scores = pd.Series(label_scores(cells, order), cells.index)
        return {"score": scores, LABEL_COLUMN: cells.astype(object)}
    if steps := likert_scores(labels.unique()):
        return {"score": labels.map(steps).astype(float), LABEL_COLUMN: labels}
    if not all(map(_is_label, cells)):
        return {"score": as_numbers(cells, decimal)}
    if labels.nunique() > 2:
        firsts = ", ".join(f"{text!r:.40} (row {row})" for row, text in labels.drop_duplicates()[:5].items())
        raise ValueError(
            f"There are {labels.nunique()} labels: {firsts}. Pass order= with all, from low to high."
        )
    return {"score": labels}


def _is_label(cell: Any) -> bool:
    return isinstance(cell, str) and any(map(str.isalpha, cell)) and pd.isna(number(cell.replace(",", ".")))


def _identify(cells: pd.DataFrame, prompts: pd.Series) -> dict[str, pd.Series]:
    """The columns other than the score that `il.probe` reads."""
    if prompts.map(type).nunique() > 1:
        raise ValueError("Some prompts are conversations and some are text. Write all in one way.")
    texts = prompts.map(str)
    names = _words(cells["name"]) if "name" in cells else pd.Series(None, cells.index, dtype=object)
    made = {"name": names.fillna(texts.map(label)), "prompt": prompts}
    if "group" in cells:
        made["group"] = _words(filled(cells["group"]))
    if "id" not in cells:
        # Rows with one name, or else with one prompt, are one thing and must share a fold.
        made["id"] = pd.Series(pd.factorize(names.fillna(texts))[0], cells.index)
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
