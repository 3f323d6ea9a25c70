"""A rater against people."""

import pandas as pd
import plotly.graph_objects as go

from .style import agreement, styled


def plot_validity(table: pd.DataFrame) -> go.Figure:
    """Each `text`'s rated `slant` against its `human` rating."""
    figure = agreement(table["human"], table["slant"], table["text"], 1, 7)
    about = f"{len(table)} texts. On the dotted line they would agree."
    styled(figure, "The rater against people", "people (1 liberal, 7 conservative)", "rater", about)
    return figure.update_xaxes(range=[0.8, 7.2]).update_yaxes(range=[0.8, 7.2])
