"""The plane of a Perspective Space, and a collection's course through time."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from numpy.typing import ArrayLike
from plotly.subplots import make_subplots

from .style import PALETTE, hover, plain, styled

MAX_POINTS = 5_000


def plot_plane(
    training: pd.DataFrame,
    centers: pd.DataFrame,
    *,
    measured: pd.DataFrame | None = None,
    path: ArrayLike | None = None,
) -> go.Figure:
    """Each label's training texts and centre, further `measured` texts, and a `path` of 2D points.

    A label with over 5,000 texts shows a sample of them.
    """
    figure = go.Figure()
    for label, color in zip(centers.index, cycle(PALETTE)):
        members = training[training["label"] == label]
        members = members.sample(MAX_POINTS, random_state=0) if len(members) > MAX_POINTS else members
        figure.add_trace(_texts(members, plain(label), color=color, opacity=0.7))
    figure.add_scatter(
        x=centers["x"],
        y=centers["y"],
        name="centres",
        mode="markers+text",
        text=[plain(label) for label in centers.index],
        textposition="top center",
        marker={"symbol": "cross", "size": 12, "color": "black"},
    )
    if measured is not None:
        figure.add_trace(_texts(measured, "texts", color="black", symbol="diamond-open", size=9))
    if path is not None:
        figure.add_trace(_path(path))
    figure.update_xaxes(title="first principal component")
    figure.update_yaxes(title="second principal component", scaleanchor="x")
    return figure.update_layout(template="plotly_white")


def plot_candidates(history: pd.DataFrame, bases: list[str]) -> go.Figure:
    """Where the texts of a search landed, by their base phrase."""
    sound = history[~history["collapsed"]]
    figure = go.Figure([_texts(sound[sound["wording"].str.startswith(base)], plain(base)) for base in bases])
    return styled(figure, "Every combination", "first principal component", "second principal component")


def plot_track(periods: pd.DataFrame) -> go.Figure:
    """The `periods` of a `Track`: the mean position with its standard error, above each label's share."""
    rows = 2 if "position" in periods else 1
    figure = make_subplots(rows=rows, shared_xaxes=True)
    if "position" in periods:
        figure.add_scatter(
            x=periods.index,
            y=periods["position"],
            error_y={"array": periods["standard_error"]},
            name="mean position",
            mode="lines+markers",
            line_color="black",
            hovertext=[f"{count} texts" for count in periods["count"]],
        )
        figure.update_yaxes(title="position", range=[-1.05, 1.05], row=1)
    for column, color in zip(periods.filter(regex="^share_"), cycle(PALETTE)):
        name = plain(column.removeprefix("share_"))
        figure.add_bar(x=periods.index, y=periods[column], name=name, marker_color=color, row=rows, col=1)
    figure.update_yaxes(title="share of texts", tickformat=".0%", row=rows)
    return figure.update_layout(template="plotly_white", barmode="stack")


def _texts(rows: pd.DataFrame, name: str, **marker: Any) -> go.Scatter:
    return go.Scatter(
        x=rows["x"],
        y=rows["y"],
        name=name,
        mode="markers",
        marker=marker,
        hovertext=rows["text"].map(hover),
        hoverinfo="text",
    )


def _path(path: ArrayLike) -> go.Scatter:
    points = np.asarray(path)
    if points.dtype.kind not in "iuf" or points.shape[1:] != (2,):
        raise ValueError("path is the course of a search. Pass an array of points, shaped [step, 2].")
    return go.Scatter(
        x=points[:, 0],
        y=points[:, 1],
        name="search",
        mode="lines+markers",
        line_color="black",
        marker={"symbol": "arrow", "angleref": "previous", "size": 12},
        hovertext=[f"step {step}" for step in range(len(points))],
    )
