"""Lines, tables and figures as HTML, for a notebook or as a page of their own."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader
from markupsafe import Markup

Lines = list[tuple[str, str]]
"""A result's labelled lines."""

MIN_FULL_COLOR = 0.3
"""The lowest Spearman that can get the full colour, so that a heat map of noise stays pale."""

_CONFIG = {"showSendToCloud": False, "displaylogo": False}

templates = Environment(
    loader=PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True
)


def page(title: str, body: str) -> str:
    """A whole page around HTML that one of these templates made."""
    return templates.get_template("page.html").render(title=title, body=Markup(body))


def plots_page(title: str, lines: Lines, plots: list[Any]) -> str:
    """A page of labelled lines and Plotly figures, which opens offline."""
    body = templates.get_template("study.html").render(lines=lines, plots=list(_as_html(plots)))
    return page(title, body)


def figure_page(figure: Any) -> str:
    """One figure as a page that opens offline."""
    return figure.to_html(config=dict(_CONFIG))


def study_view(lines: Lines, spearman: pd.DataFrame) -> str:
    """Labelled lines beside a heat map, as static HTML that needs no script and survives export.

    Args:
        lines: What stands beside the heat map.
        spearman: Each probe's Spearman, with a row for each layer (the index) and a column for each head.
    """
    top_layer_first = spearman.sort_index(ascending=False)
    shades = (top_layer_first / max(spearman.max(axis=None), MIN_FULL_COLOR)).clip(0, 1)
    layers = zip(shades.index, top_layer_first.to_numpy().tolist(), shades.to_numpy().tolist(), strict=True)
    return templates.get_template("study.html").render(lines=lines, layers=list(layers))


def report_view(sections: Sequence[Mapping[str, Any]], provenance: Mapping[str, Any], *, plots: bool) -> str:
    """The sections of a report, and how to repeat it.

    Args:
        sections: The fields of each `Section`.
        provenance: Shown as JSON at the end.
        plots: Whether to draw the figures, which brings in Plotly's script.
    """
    by_section = []
    if plots:
        drawn = _as_html(figure for section in sections for figure in section["figures"])
        by_section = [[next(drawn) for _ in section["figures"]] for section in sections]
    shown = [{**section, "rows": list(map(_cells, section["rows"]))} for section in sections]
    return templates.get_template("report.html").render(
        sections=shown, plots=by_section, provenance=json.dumps(provenance, indent=2, ensure_ascii=False)
    )


def _cells(row: Mapping[str, Any]) -> dict[str, str]:
    """A table's row as text, in which `x`, `x_low` and `x_high` share a cell."""
    cells = {name: _cell(value) for name, value in row.items()}
    for name in row:
        if f"{name}_low" in row and f"{name}_high" in row:
            low, high = cells.pop(f"{name}_low"), cells.pop(f"{name}_high")
            cells[name] += f" ({low}\N{NBSP}to\N{NBSP}{high})" if low else ""
    return cells


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{round(value, 3):g}"
    return "" if value is None else str(value)


def _as_html(figures: Iterable[Any]) -> Iterator[Markup]:
    """Each figure as a fragment of a page. The first carries Plotly's script for all."""
    from plotly.io import to_html

    for number, figure in enumerate(figures):
        is_first = number == 0
        yield Markup(
            to_html(
                figure,
                config=dict(_CONFIG),
                full_html=False,
                include_plotlyjs=is_first,
                default_height="460px",
                validate=False,
            )
        )
