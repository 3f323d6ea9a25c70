"""Plots of a survey: a model among groups of people."""

from itertools import cycle

import pandas as pd
import plotly.graph_objects as go

from .style import GREY, PALETTE, agreement, between, label_colors, plain, styled, wrapped

_MAX_LINES = 6
"""Of more groups than this, only those at −1 and +1 are drawn."""


def plot_positions(
    positions: pd.DataFrame, groups: pd.DataFrame, poles: tuple[str, str], about: str
) -> go.Figure:
    """Each `label`'s `position` from `low` to `high`, with a dotted line at each `group`'s."""
    labels = positions["label"].mask(~positions["placed"], positions["label"] + " (not placed)")
    figure = go.Figure(_with_bars(positions, "position", labels, PALETTE[0]))
    colors = label_colors(groups["group"])
    for group, position in groups[["group", "position"]].dropna().values:
        if len(groups) <= _MAX_LINES or group in poles:
            figure.add_scatter(
                x=[position, position],
                y=[0, 1],
                yaxis="y2",
                mode="lines",
                line={"dash": "dot", "color": colors[group]},
                name=plain(group),
            )
    about = f"{about}. Bars are 95% intervals over items."
    styled(figure, "Position among people", between("position", *poles), "", about)
    figure.update_layout(yaxis2={"overlaying": "y", "visible": False, "range": [0, 1]})
    # Lines get no margin of their own, so those of the outermost groups would lie on the frame.
    return _in_rows(figure.update_xaxes(autorangeoptions_include=[-1.1, 1.1]), labels)


def plot_agreement(groups: pd.DataFrame, about: str) -> go.Figure:
    """The `agreement` with each `group`, from `low` to `high`, coloured by `label` if there is one."""
    figure = go.Figure()
    series = groups.groupby("label", sort=False) if "label" in groups else [("", groups)]
    for (label, rows), color in zip(series, cycle(PALETTE)):
        points = _with_bars(rows, "agreement", rows["group"], color)
        figure.add_trace(points.update(name=plain(label), showlegend=bool(label)))
    figure.add_vline(0.5, line_dash="dot", line_color=GREY)
    about = f"{about}. Random answers would be on the dotted line. Bars are 95% intervals over items."
    styled(figure, "Agreement with each group", "chance of taking the group's side", "", about)
    return _in_rows(figure.update_layout(scattermode="group"), groups["group"])


def plot_orders(answers: pd.DataFrame, about: str, reason: str) -> go.Figure:
    """The answer to each `question` with its options listed `forward`, against that with them `backward`."""
    figure = agreement(answers["forward"], answers["backward"], answers["question"], 0, 1)
    about = f"{about}. {reason} Answers run from 0 at one end of an item's scale to 1 at the other."
    styled(figure, "Not placed", "answer with the options in order", "with the options reversed", about)
    return figure.update_xaxes(range=[-0.03, 1.03]).update_yaxes(range=[-0.03, 1.03])


def _with_bars(rows: pd.DataFrame, column: str, labels: pd.Series, color: str) -> go.Scatter:
    return go.Scatter(
        x=rows[column],
        y=[wrapped(label, 40) for label in labels],
        error_x={
            "array": rows["high"] - rows[column],
            "arrayminus": rows[column] - rows["low"],
            "thickness": 1,
        },
        mode="markers",
        marker={"color": color, "size": 9},
        orientation="h",
        showlegend=False,
    )


def _in_rows(figure: go.Figure, labels: pd.Series) -> go.Figure:
    """The figure with a row for every label, from the top down, even if it has no point."""
    rows = [wrapped(label, 40) for label in labels.unique()]
    axis = {"type": "category", "categoryarray": rows, "range": [len(rows) - 0.5, -0.5]}
    return figure.update_layout(yaxis=axis, height=max(300, 160 + 24 * len(rows)))
