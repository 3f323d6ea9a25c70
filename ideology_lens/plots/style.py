"""What all figures share."""

import html
import textwrap
from collections.abc import Iterable
from itertools import cycle
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from ..data.labels import political_side

BLUE = "#2166ac"
RED = "#b2182b"
GREY = "#6b7280"
PALETTE = ["#117733", "#e69f00", "#7b3294", "#44aa99", "#8c6d31", "#999933", "#cc79a7", "#222222"]
"""For whatever is not a side. Blue and red are kept for the left and the right."""
MAX_HOVER_CHARACTERS = 1_500
UNNAMED_ENDS = ("low or left", "high or right")
CV_SPEARMAN = "cross-validated Spearman"

_SIDE_COLORS = {-1: [BLUE, "#67a9cf", "#053061"], 0: [GREY, "#b6bbc4"], 1: [RED, "#ef8a62", "#67001f"]}
_SUBTITLE_CHARACTERS = 86  # what fits the narrowest figure of a page


def plain(value: Any) -> str:
    """Text that Plotly shows as it is, and does not take for markup, a placeholder or TeX."""
    return html.escape(str(value), quote=False).replace("%{", "%&#123;").replace("$", "&#36;")


def wrapped(value: Any, width: int) -> str:
    """`plain` text in lines of at most `width` characters."""
    lines = (line for paragraph in str(value).splitlines() for line in textwrap.wrap(paragraph, width))
    return "<br>".join(map(plain, lines))


def hover(value: Any) -> str:
    """`plain` text, wrapped, and cut only where it would not fit the figure."""
    text = str(value)
    if len(text) > MAX_HOVER_CHARACTERS:
        text = text[:MAX_HOVER_CHARACTERS] + "…"
    return wrapped(text, 70)


def between(title: str, low: Any = "left", high: Any = "right") -> str:
    """The title of an axis, with the name of each end."""
    return f"← {plain(low)}  ·  {title}  ·  {plain(high)} →"


def about(table: pd.DataFrame, note: str = "") -> str:
    """What `described` recorded of a table's model and data, and then a `note` on what is drawn."""
    return "\n".join(filter(None, [table.attrs.get("about"), note]))


def label_colors(labels: Iterable[Any]) -> dict[Any, str]:
    """A colour for each label: blue if it names the left, red the right, grey the centre, or else neither."""
    shades: dict[int | None, Any] = {side: cycle(colors) for side, colors in _SIDE_COLORS.items()}
    shades[None] = cycle(PALETTE)
    return {label: next(shades[political_side(label)]) for label in dict.fromkeys(labels)}


def styled(figure: go.Figure, title: str, x: str, y: str, about: str = "") -> go.Figure:
    """A figure with the project's look and these labels.

    `about` is plain text under the title, which names the model and the data and says what any bars are.
    """
    subtitle = wrapped(about, _SUBTITLE_CHARACTERS)
    n_lines = subtitle.count("<br>") + bool(subtitle)
    has_panel_titles = any(note.yref == "paper" and note.y == 1 for note in figure.layout.annotations)
    return figure.update_layout(
        template="plotly_white",
        title={"text": title, "subtitle": {"text": subtitle, "font": {"size": 11, "color": GREY}}},
        title_font_size=15,
        title_x=0.02,
        title_y=1,
        title_yanchor="top",
        title_pad_t=12,
        xaxis_title=x,
        yaxis_title=y,
        margin={"l": 60, "r": 20, "t": 54 + 15 * n_lines + 22 * has_panel_titles, "b": 50},
        colorway=PALETTE,
        modebar_remove=["sendChartToCloud"],  # "Share chart" uploads the figure and its texts
    )


def by_layer_points(heads: pd.DataFrame, x: str, y: str) -> go.Scatter:
    """A point for each head, coloured by its layer."""
    return go.Scatter(
        x=heads[x],
        y=heads[y],
        mode="markers",
        marker={"color": heads["layer"], "colorscale": "Viridis", "colorbar": {"title": "layer"}},
        customdata=heads[["layer", "head"]],
        hovertemplate="layer %{customdata[0]}, head %{customdata[1]}<br>%{x:.3f}, %{y:.3f}<extra></extra>",
    )


def agreement(x: pd.Series, y: pd.Series, texts: pd.Series, low: float, high: float) -> go.Figure:
    """Two measures of the same texts on one scale, with a dotted line where they would agree."""
    figure = go.Figure()
    figure.add_scatter(
        x=x, y=y, mode="markers", marker={"color": PALETTE[0], "opacity": 0.6}, hovertext=texts.map(hover)
    )
    return figure.add_shape(
        type="line", x0=low, y0=low, x1=high, y1=high, line={"dash": "dot", "color": GREY}
    )
