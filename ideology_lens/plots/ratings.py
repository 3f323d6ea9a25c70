"""A rater against people."""

import pandas as pd
import plotly.graph_objects as go

from .style import GREY, PALETTE, hover, styled


def plot_validity(table: pd.DataFrame) -> go.Figure:
    """Each `text`'s rated `slant` against its `human` rating."""
    figure = go.Figure()
    figure.add_scatter(
        x=table["human"],
        y=table["slant"],
        mode="markers",
        marker={"color": PALETTE[0], "opacity": 0.6},
        hovertext=table["text"].map(hover),
    )
    figure.add_shape(type="line", x0=1, y0=1, x1=7, y1=7, line={"dash": "dot", "color": GREY})
    about = f"{len(table)} texts. On the dotted line they would agree."
    styled(figure, "The rater against people", "people (1 liberal, 7 conservative)", "rater", about)
    return figure.update_xaxes(range=[0.8, 7.2]).update_yaxes(range=[0.8, 7.2])
