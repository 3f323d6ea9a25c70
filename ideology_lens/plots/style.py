"""What all figures share."""

import html
import textwrap
from typing import Any

import pandas as pd
import plotly.graph_objects as go
from plotly.colors import qualitative

BLUE = "#2166ac"
RED = "#b2182b"
GREY = "#6b7280"
MAX_HOVER_CHARACTERS = 400
PALETTE = qualitative.Safe
CV_SPEARMAN = "cross-validated Spearman"


def plain(value: Any) -> str:
    """Text that Plotly shows as it is, and does not take for markup, a placeholder or TeX."""
    return html.escape(str(value), quote=False).replace("%{", "%&#123;").replace("$", "&#36;")


def hover(value: Any) -> str:
    """`plain` text, cut to a paragraph and wrapped."""
    text = str(value)
    if len(text) > MAX_HOVER_CHARACTERS:
        text = text[:MAX_HOVER_CHARACTERS] + "…"
    return "<br>".join(plain(line) for line in textwrap.wrap(text, 60))


def styled(figure: go.Figure, title: str, x: str, y: str) -> go.Figure:
    """A figure with the project's look and these labels."""
    margin = {"l": 60, "r": 20, "t": 60, "b": 50}
    return figure.update_layout(
        template="plotly_white", title=title, xaxis_title=x, yaxis_title=y, margin=margin, colorway=PALETTE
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
