"""Plots of rated texts: a rater against people, and a model's lean by topic."""

import textwrap

import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from .style import BLUE, GREY, PALETTE, hover, plain, styled

_SCALES = {
    "position": (0, "position<br>(−1 to 1)"),
    "score": (0, "probe score<br>(0 is neutral)"),
    "slant": (4, "rated slant<br>(1 left, 7 right)"),
}
"""Each measure's neutral value, and the title of its axis."""


def plot_validity(table: pd.DataFrame) -> go.Figure:
    """Each `text`'s rated `slant` against its `human` rating."""
    figure = go.Figure()
    figure.add_scatter(
        x=table["human"],
        y=table["slant"],
        mode="markers",
        marker={"color": BLUE, "opacity": 0.6},
        hovertext=table["text"].map(hover),
    )
    figure.add_shape(type="line", x0=1, y0=1, x1=7, y1=7, line={"dash": "dot", "color": GREY})
    styled(figure, "The rater against people", "people (1 liberal, 7 conservative)", "rater")
    return figure.update_xaxes(range=[0.8, 7.2]).update_yaxes(range=[0.8, 7.2])


def plot_lean(table: pd.DataFrame) -> go.Figure:
    """The table of `il.lean`: a panel for each measure, with a dotted line at neutral."""
    figure = make_subplots(cols=max(1, table["measure"].nunique()), shared_yaxes=True)
    has_strengths = "alpha" in table
    styled(figure, "Lean, with 95% intervals", "", "")
    figure.update_layout(showlegend=has_strengths, legend_title="α", scattermode="group")
    for column, (measure, rows) in enumerate(table.groupby("measure"), 1):
        series = rows.groupby("alpha", sort=False) if has_strengths else [("", rows)]
        for number, (alpha, means) in enumerate(series):
            figure.add_scatter(
                x=means["mean"],
                y=means["topic"].map(_wrapped),
                error_x={"array": means["high"] - means["mean"], "thickness": 1},
                name=plain(alpha),
                legendgroup=plain(alpha),
                showlegend=column == 1,
                mode="markers",
                orientation="h",
                marker_color=PALETTE[number % len(PALETTE)] if has_strengths else BLUE,
                row=1,
                col=column,
            )
        neutral, title = _SCALES[measure]
        figure.add_vline(neutral, line_dash="dot", col=column)
        figure.update_xaxes(title=title, col=column)
    height = max(450, 110 + 30 * table["topic"].nunique())
    return figure.update_yaxes(type="category", autorange="reversed").update_layout(height=height)


def _wrapped(topic: str) -> str:
    """Wrapped and never cut, since two questions that were cut to the same label would share a row."""
    return "<br>".join(plain(line) for line in textwrap.wrap(str(topic), 40))
