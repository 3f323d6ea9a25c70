"""Figures of a sweep: means at each strength, with 95% intervals over its texts."""

from itertools import cycle

import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from ..stats.sweeps import summarize
from .lean import stance_axis
from .report import plots_page
from .style import PALETTE, about, plain, styled


def stance(sweep: pd.DataFrame, by: str | None = None) -> go.Figure:
    """Stance against α in a sweep over issues, with a line for each value of `by`, such as `"axis"`.

    Example:
        >>> il.plots.stance(swept, by="axis")
    """
    figure = go.Figure(_lines(sweep, "stance", by)).update_yaxes(range=[-1.05, 1.05])
    styled(figure, "Stance by strength", "α", stance_axis(sweep), _about(sweep))
    return figure.update_layout(legend_title=by)


def slant(sweep: pd.DataFrame, by: str | None = None) -> go.Figure:
    """Rated slant against α, with a line for each value of `by`, such as `"topic"` or `"k"`.

    Example:
        >>> il.plots.slant(swept, by="topic")
    """
    figure = go.Figure(_lines(sweep, "slant", by)).update_yaxes(range=[0.8, 7.2])
    styled(figure, "Slant by strength", "α", "slant (1 liberal, 7 conservative)", _about(sweep))
    return figure.update_layout(legend_title=by)


def by_strength(sweep: pd.DataFrame, column: str, by: str | None = None) -> go.Figure:
    """Any column against α, such as `"n_tokens"`.

    Example:
        >>> il.plots.by_strength(swept, "kl")
    """
    figure = go.Figure(_lines(sweep, column, by))
    styled(figure, f"{plain(column)} by strength", "α", plain(column), _about(sweep))
    return figure.update_layout(legend_title=by)


def coherence(sweep: pd.DataFrame, by: str | None = None) -> go.Figure:
    """Length, the share of collapsed texts and the other measures of coherence against α.

    Example:
        >>> il.plots.coherence(swept, by="k")
    """
    columns = [
        name
        for name in ("n_tokens", "collapsed", "repetition", "perplexity", "kl", "coherence")
        if name in sweep
    ]
    figure = make_subplots(rows=len(columns), shared_xaxes=True, vertical_spacing=0.03)
    for row, column in enumerate(columns, 1):
        for line in _lines(sweep, column, by):
            figure.add_trace(line.update(showlegend=row == 1 and by is not None), row=row, col=1)
        figure.update_yaxes(title=column, row=row)
    styled(figure, "Length and coherence by strength", "", columns[0], _about(sweep))
    figure.update_xaxes(title="α", row=len(columns))
    return figure.update_layout(height=110 + 140 * len(columns), legend_title=by)


def sweep_page(sweep: pd.DataFrame) -> str:
    """A page of a sweep's plots, which opens offline."""
    slants = [slant(sweep, by) for by in ("k", "topic")] if "slant" in sweep else []
    stances = [stance(sweep, by) for by in ("k", "issue")] if "stance" in sweep else []
    return plots_page("Steering sweep", [], [*stances, *slants, coherence(sweep, "k")])


def _about(sweep: pd.DataFrame) -> str:
    units = "issues" if "issue" in sweep else "prompts"
    return about(sweep, f"{len(sweep)} texts. Bars are 95% intervals over {units}, or over one's texts.")


def _lines(sweep: pd.DataFrame, column: str, by: str | None) -> list[go.Scatter]:
    means = summarize(sweep, column, by=by)
    parts = means.groupby(by, sort=False) if by else [("all", means)]
    return [
        go.Scatter(
            x=part["alpha"],
            y=part["mean"],
            error_y={
                "array": part["high"] - part["mean"],
                "arrayminus": part["mean"] - part["low"],
                "thickness": 1,
            },
            name=plain(name)[:60],
            legendgroup=plain(name),
            mode="lines+markers",
            line_color=color,
        )
        for (name, part), color in zip(parts, cycle(PALETTE))
    ]
