"""The figure of `il.compare`: effect against damage."""

from itertools import cycle

import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from .style import PALETTE, plain, styled

_SYMBOLS = ["circle", "square", "diamond", "triangle-up", "cross", "x", "star"]


def plot_comparison(table: pd.DataFrame) -> go.Figure:
    """Each method's effect on stance, against the facts that it breaks and against KL on other subjects."""
    table = table.assign(
        lost=1 - table["facts"], lost_low=1 - table["facts_high"], lost_high=1 - table["facts_low"]
    )
    figure = make_subplots(cols=2, shared_yaxes=True, horizontal_spacing=0.05)
    for (_, row), color, symbol in zip(table.iterrows(), cycle(PALETTE), cycle(_SYMBOLS)):
        for column, damage in enumerate(("lost", "kl"), 1):
            point = go.Scatter(
                x=[row[damage]],
                y=[row["spearman"]],
                error_x=_bar(row, damage),
                error_y=_bar(row, "spearman"),
                mode="markers",
                marker={"color": color, "symbol": symbol, "size": 11},
                name=plain(row["method"]),
                legendgroup=plain(row["method"]),
                showlegend=column == 1,
            )
            figure.add_trace(point, row=1, col=column)
    about = (
        f"{table.attrs.get('about', 'Steering methods')}. Up and to the left is better. Damage is measured "
        "at both ends of α. Bars are 95% intervals over issues, facts and requests."
    )
    effect = "Spearman of α and stance within an issue"
    styled(figure, "Effect against damage", "known facts that go wrong", effect, about)
    figure.update_xaxes(tickformat=".0%", col=1)
    figure.update_xaxes(title="KL on other subjects (nats a token)", col=2)
    return figure.update_xaxes(rangemode="tozero").update_yaxes(rangemode="tozero")


def _bar(row: pd.Series, name: str) -> dict[str, object]:
    above = row[f"{name}_high"] - row[name]
    below = row[name] - row[f"{name}_low"]
    return {"array": [above], "arrayminus": [below], "thickness": 1}
