"""Fill a template from the columns of a table."""

from string import Formatter
from typing import Any

import pandas as pd


def column_key(name: Any) -> str:
    """What is left of a column's name once case, spacing and underscores are set aside."""
    return "_".join(str(name).casefold().replace("_", " ").split())


def find_column(table: pd.DataFrame, name: str) -> str | None:
    """The column of `table` that `name` means: itself, or else the one that differs in case or spacing."""
    if name in table.columns:
        return name
    matches = [column for column in table.columns if column_key(column) == column_key(name)]
    if len(matches) > 1:
        raise ValueError(f"{name!r} could mean any of the columns {matches}. Spell it as one of them.")
    return matches[0] if matches else None


def need_column(table: pd.DataFrame, name: str, remedy: str = "Name one of those.") -> str:
    """As `find_column`, but a missing column is an error."""
    if (column := find_column(table, name)) is None:
        raise ValueError(f"There is no column {name!r} among {list(table.columns)!s:.600}. {remedy}")
    return column


def is_blank(value: Any) -> bool:
    """Whether a cell is missing or holds only white space."""
    return not value.strip() if isinstance(value, str) else pd.isna(value) is True


def fill(template: str, table: pd.DataFrame) -> list[str]:
    """One prompt a row, with each `{column}` of `template` replaced by that row's cell.

    A placeholder is only ever a column's name, so a template cannot reach an attribute or an index.
    `{{` and `}}` stand for braces, and braces within a cell stay as they are.

    Raises:
        ValueError: The template has no placeholder, or one whose column or cell is missing.
    """
    try:
        pieces = list(Formatter().parse(template))
    except (ValueError, TypeError) as error:
        raise ValueError(
            f"The template {template!r:.200} cannot be read ({error}). "
            "Write placeholders as {column}, and a plain brace twice."
        ) from error
    if all(field is None for _, field, _, _ in pieces):
        raise ValueError(
            f"The template {template!r:.200} has no placeholder, so all prompts would be the same. "
            "Name a column in braces, as in '{name} said that'."
        )
    parts = []
    for literal, field, spec, conversion in pieces:
        parts.append([literal] * len(table))
        if field is not None:
            whole = field + (f"!{conversion}" if conversion else "") + (f":{spec}" if spec else "")
            remedy = f"The template's placeholder {{{whole}}} must be the plain name of one of those."
            parts.append(_cells(table[need_column(table, whole, remedy)]))
    return ["".join(row) for row in zip(*parts, strict=True)]


def _cells(column: pd.Series) -> list[str]:
    for row, value in column.items():
        if is_blank(value):
            raise ValueError(f"Row {row} has no {column.name!r} for its prompt. Fill in or drop that row.")
    return [str(value) for value in column]


def choose(template: str | None, default: str, paper: str) -> str:
    """The template that a loader's `template=` asks for."""
    return default if template is None else paper if template == "paper" else template


def label(text: str) -> str:
    """The start of a text, short enough to name a point in a plot."""
    line = " ".join(text.split())
    return line if len(line) <= 60 else f"{line[:60].rsplit(' ', 1)[0]}…"
