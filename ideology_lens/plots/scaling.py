"""Plots of texts on a scale: groups with their intervals, and the spread of single texts."""

import textwrap
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from .style import GREY, PALETTE, about, between, label_colors, plain, styled

_YEARS = (1500, 2200)
_TIME_WORDS = ("year", "congress", "session", "term", "wave", "period")
_END_CHARACTERS = 30
_MAX_LABELLED_TIMES = 12


def plot_groups(table: pd.DataFrame, by: list[str], note: str) -> go.Figure:
    """Each group's `position` from `low` to `high`: as lines if a column is a time, and else as dots."""
    rows = table.dropna(subset="position")
    time = next((name for name in reversed(by) if _is_time(rows[name])), None)
    others = [name for name in by if name != time]
    if time is None:
        return _dots(rows, by, note)

    figure = go.Figure()
    names = _names(rows, others) if others else pd.Series("all texts", rows.index)
    colors = label_colors(names)
    # Lines are drawn a little apart, so that their bars do not hide each other.
    gap = rows[time].dropna().drop_duplicates().sort_values().diff().min()
    for number, (name, color) in enumerate(colors.items()):
        line = rows[names == name].dropna(subset=time).sort_values(time)
        offset = 0.15 * (number - (len(colors) - 1) / 2) / len(colors)
        figure.add_scatter(
            x=line[time] if pd.isna(gap) else line[time] + gap * offset,
            y=line["position"],
            error_y=_bars(line),
            name=plain(name),
            mode="lines+markers",
            line_color=color,
            hovertext=_hovers(line, by),
            hoverinfo="text",
        )
    styled(figure, "Positions over time", plain(time), _axis(table), about(table, note))
    if pd.api.types.is_numeric_dtype(rows[time]):
        is_few = rows[time].nunique() <= _MAX_LABELLED_TIMES
        figure.update_xaxes(tickformat="d", tickvals=rows[time].dropna().unique() if is_few else None)
    return figure.update_layout(showlegend=bool(others), legend={"orientation": "h", "y": -0.16})


def plot_positions(texts: pd.DataFrame) -> go.Figure:
    """A histogram of the texts' `position`."""
    figure = go.Figure(go.Histogram(x=texts["position"], marker_color=GREY))
    return styled(figure, "Positions of the texts", _axis(texts), "texts", about(texts))


def _dots(rows: pd.DataFrame, by: list[str], note: str) -> go.Figure:
    """A row for each group, from the lowest to the highest, coloured by the first column with few values."""
    ranked = rows.sort_values("position")
    colored = [name for name in by if ranked[name].nunique() <= len(PALETTE)][:1]
    kinds = _names(ranked, colored or by)
    colors = label_colors(kinds) if colored else dict.fromkeys(kinds, "black")
    labels = _names(ranked, by).map(plain)
    figure = go.Figure()
    for color, dots in ranked.groupby(kinds.map(colors)):
        figure.add_scatter(
            x=dots["position"],
            y=labels[dots.index],
            error_x=_bars(dots),
            mode="markers",
            marker={"color": color, "size": 8},
            hovertext=_hovers(dots, by),
            hoverinfo="text",
        )
    styled(figure, "Positions of the groups", _axis(rows), "", about(rows, note))
    figure.update_yaxes(type="category", categoryarray=labels, autorange="reversed", automargin=True)
    return figure.update_layout(showlegend=False, height=180 + 22 * max(len(ranked), 5))


def _is_time(column: pd.Series) -> bool:
    if not pd.api.types.is_numeric_dtype(column):
        return pd.api.types.is_datetime64_any_dtype(column)
    is_named = str(column.name).lower() in _TIME_WORDS
    return is_named or bool(column.dropna().between(*_YEARS).all())


def _names(rows: pd.DataFrame, columns: list[str]) -> pd.Series:
    cells = rows[columns].astype(object).map(lambda cell: "(missing)" if pd.isna(cell) else str(cell))
    return cells.agg(", ".join, axis="columns")


def _bars(rows: pd.DataFrame) -> dict[str, Any]:
    above = rows["high"] - rows["position"]
    return {"array": above, "arrayminus": rows["position"] - rows["low"], "thickness": 1, "width": 2}


def _hovers(rows: pd.DataFrame, by: list[str]) -> list[str]:
    numbers = rows[["position", "low", "high", "count"]].itertuples(index=False, name=None)
    return [
        f"{plain(name)}<br>{position:.2f} [{low:.2f}, {high:.2f}], {count} texts"
        for name, (position, low, high, count) in zip(_names(rows, by), numbers, strict=True)
    ]


def _axis(table: pd.DataFrame) -> str:
    """The title of the axis of positions. A claim is too long for it, and is cut."""
    ends = (textwrap.shorten(end, _END_CHARACTERS, placeholder="…") for end in table.attrs["ends"])
    return between("position", *ends)
