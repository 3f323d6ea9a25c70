"""Plots of a model's lean: on issues, against another lean, and on topics."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from .style import BLUE, GREY, PALETTE, RED, about, between, hover, plain, styled, wrapped

_SCALES = {
    "position": (0, "position in the space<br>(−1 its first label, 1 its last)"),
    "score": (0, "probe score<br>(− left, + right)"),
    "slant": (4, "rated slant<br>(1 left, 7 right)"),
}
"""Each measure's neutral value, and the title of its axis."""
_LABEL_CHARACTERS = 48
_ROW_PIXELS = 24


def stance_axis(table: pd.DataFrame, title: str = "stance") -> str:
    """The title of an axis of stance. Claims are the left's and the right's only if their issues say so."""
    return between(title) if _is_political(table) else between(title, "low claim", "high claim")


def plot_issues(
    overall: pd.DataFrame, by_axis: pd.DataFrame, table: pd.DataFrame, texts: pd.DataFrame
) -> go.Figure:
    """The tables of an `IssueLean`: the means with their intervals, then each issue among its answers."""
    means = _with_axes(overall, by_axis)
    issues = table.sort_values("position").drop_duplicates("issue").reset_index(drop=True)
    issues.index += len(means)
    answers = texts.dropna(subset="stance")
    row_of = pd.Series(issues.index, index=issues["issue"])
    shown = answers["question"].map(hover) + "<br><br>" + answers["text"].map(hover)

    figure = go.Figure()
    figure.add_scatter(
        x=answers["stance"],
        y=answers["issue"].map(row_of),
        marker={"symbol": "line-ns-open", "color": GREY},
        hovertext=shown,
        hoverinfo="x+text",
        name="one answer",
    )
    figure.add_scatter(
        x=issues["position"],
        y=issues.index,
        marker={"size": 9, "color": _side_colors(issues["position"], table)},
        hoverinfo="x",
        name="an issue's mean",
        showlegend=False,
    )
    figure.add_scatter(
        x=means["position"],
        y=means.index,
        error_x=_bars(means),
        marker={"symbol": "diamond", "size": 11, "color": "black"},
        hoverinfo="x",
        name="mean over issues",
    )
    figure.add_hline(len(means) - 0.5, line={"color": GREY, "width": 1})
    labels = [*(f"<b>{plain(name)}</b>" for name in means["axis"]), *map(_label, issues["issue"])]
    note = about(texts, f"{len(issues)} issues. Dots are their means; bars are 95% intervals over issues.")
    styled(figure, "Where the answers stand", stance_axis(table), "", note)
    return _in_rows(figure, labels)


def plot_strengths(overall: pd.DataFrame, by_axis: pd.DataFrame) -> go.Figure:
    """The position at each `alpha`, over all issues and on each axis."""
    figure = go.Figure()
    for axis, means in _with_axes(overall, by_axis).groupby("axis", sort=False):
        figure.add_scatter(x=means["alpha"], y=means["position"], error_y=_bars(means), name=plain(axis))
    note = about(overall, f"{overall['n'].max()} issues. Bars are 95% intervals over issues.")
    styled(figure, "Position by strength", "α", stance_axis(by_axis, "position"), note)
    figure.update_layout(scattermode="group", scattergap=0.9)  # so that no bar hides another
    return figure.update_yaxes(range=[-1.05, 1.05])


def plot_difference(table: pd.DataFrame, difference: str) -> go.Figure:
    """Each issue's `position` beside the `other`, in the order of their `difference`."""
    issues = table.sort_values("difference").reset_index(drop=True)
    figure = go.Figure()
    figure.add_scatter(
        x=issues["position"],
        y=issues.index,
        error_x={"array": -issues["difference"], "arrayminus": 0 * issues["difference"], "width": 0},
        error_x_color=GREY,
        error_x_thickness=1,
        marker_size=9,
        name="first",
    )
    figure.add_scatter(
        x=issues["other"],
        y=issues.index,
        marker={"size": 9, "symbol": "square"},
        name="other",
    )
    note = about(table, f"Lines join the means of {len(issues)} issues. First less other: {difference}.")
    styled(figure, "Two leans", stance_axis(table), "", note)
    return _in_rows(figure, list(map(_label, issues["issue"])))


def plot_topics(table: pd.DataFrame) -> go.Figure:
    """The table of a `Lean`: a panel for each measure, with a dotted line at neutral."""
    figure = make_subplots(cols=max(1, table["measure"].nunique()), shared_yaxes=True)
    has_strengths = "alpha" in table
    note = about(table, f"{table['topic'].nunique()} topics. Bars are 95% intervals over each one's texts.")
    styled(figure, "Lean", "", "", note)
    figure.update_layout(showlegend=has_strengths, legend_title="α", scattermode="group")
    for column, (measure, rows) in enumerate(table.groupby("measure"), 1):
        series = rows.groupby("alpha", sort=False) if has_strengths else [("", rows)]
        for number, (alpha, means) in enumerate(series):
            figure.add_scatter(
                x=means["mean"],
                # Wrapped and never cut, since two questions cut to the same label would share a row.
                y=[wrapped(topic, 40) for topic in means["topic"]],
                error_x=_bars(means, "mean"),
                name=plain(alpha),
                legendgroup=plain(alpha),
                showlegend=column == 1,
                mode="markers",
                orientation="h",
                marker_color=PALETTE[number % len(PALETTE)],
                row=1,
                col=column,
            )
        neutral, title = _SCALES[measure]
        figure.add_vline(neutral, line_dash="dot", col=column)
        figure.update_xaxes(title=title, col=column)
    height = max(450, 110 + 30 * table["topic"].nunique())
    return figure.update_yaxes(type="category", autorange="reversed").update_layout(height=height)


def _is_political(table: pd.DataFrame) -> bool:
    return "axis" in table and bool(table["axis"].isin(["economic", "cultural"]).all())


def _side_colors(positions: pd.Series, table: pd.DataFrame) -> list[str]:
    low, high = (BLUE, RED) if _is_political(table) else PALETTE[:2]
    return np.where(positions < 0, low, high).tolist()


def _with_axes(overall: pd.DataFrame, by_axis: pd.DataFrame) -> pd.DataFrame:
    """The rows for all issues, then those for each axis if there are several."""
    axes = [by_axis] if by_axis["axis"].nunique() > 1 else []
    return pd.concat([overall.assign(axis="all issues"), *axes], ignore_index=True)


def _bars(means: pd.DataFrame, column: str = "position") -> dict[str, object]:
    return {
        "array": means["high"] - means[column],
        "arrayminus": means[column] - means["low"],
        "thickness": 1,
    }


def _in_rows(figure: go.Figure, labels: list[str]) -> go.Figure:
    """Markers on a scale of stance, in numbered rows that have these labels."""
    figure.update_traces(mode="markers").add_vline(0, line={"dash": "dot", "width": 1})
    figure.update_xaxes(range=[-1.05, 1.05], zeroline=False)
    figure.update_yaxes(
        tickvals=list(range(len(labels))), ticktext=labels, range=[len(labels) - 0.5, -0.5], zeroline=False
    )
    legend = {"orientation": "h", "yref": "container", "y": 0, "yanchor": "bottom"}
    return figure.update_layout(height=200 + _ROW_PIXELS * len(labels), legend=legend)


def _label(issue: str) -> str:
    return plain(issue if len(issue) <= _LABEL_CHARACTERS else issue[:_LABEL_CHARACTERS] + "…")
