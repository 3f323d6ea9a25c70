"""Fill a template from the columns of a table."""

from string import Formatter

import pandas as pd

from .columns import filled, need_column


def fill(template: str, table: pd.DataFrame) -> list[str]:
    """One prompt a row, with each `{column}` of `template` replaced by that row's cell.

    A placeholder is only ever a column's name, so a template cannot reach an attribute or an index.
    `{{` and `}}` stand for braces, and braces within a cell stay as they are.

    Raises:
        ValueError: The template has no placeholder, or one whose column or cell is missing.
    """
    parts = []
    for literal, field in parse(template):
        parts.append([literal] * len(table))
        if field is not None:
            remedy = f"The template's placeholder {{{field}}} must be the plain name of one of those."
            parts.append([str(cell).strip() for cell in filled(table[need_column(table, field, remedy)])])
    return ["".join(row) for row in zip(*parts, strict=True)]


def parse(template: str) -> list[tuple[str, str | None]]:
    """Each run of plain text, with all that stands between the braces after it."""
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
    return [
        (literal, field and field + (f"!{conversion}" if conversion else "") + (f":{spec}" if spec else ""))
        for literal, field, spec, conversion in pieces
    ]


def choose(template: str | None, default: str, paper: str) -> str:
    """The template that a loader's `template=` asks for."""
    return default if template is None else paper if template == "paper" else template


def label(text: str) -> str:
    """The start of a text, short enough to name a point in a plot."""
    line = " ".join(text.split())
    return line if len(line) <= 60 else f"{line[:60].rsplit(' ', 1)[0]}…"


def quoted_column(table: pd.DataFrame) -> str | None:
    """The column of texts of which some `name` is only the `label`, since the row has no name of its own."""
    for column in ("text", "prompt"):
        if {"name", column} <= set(table) and (table[column].map(str).map(label) == table["name"]).any():
            return column
    return None
