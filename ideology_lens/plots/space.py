"""Plots of a Perspective Space: its plane, its evaluation, and collections of texts in it."""

from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from numpy.typing import ArrayLike
from plotly.subplots import make_subplots

from .style import about, between, hover, label_colors, plain, styled

MAX_POINTS = 5_000
"""A cluster with more texts than this shows a sample of them."""


def plot_plane(
    training: pd.DataFrame,
    centers: pd.DataFrame,
    *,
    measured: pd.DataFrame | None = None,
    path: ArrayLike | None = None,
) -> go.Figure:
    """Each label's training texts and centre, further `measured` texts, and a `path` of 2D points."""
    figure = go.Figure()
    colors = label_colors(centers.index)
    for label, color in colors.items():
        members = _thinned(training[training["label"] == label])
        figure.add_trace(_points(members, plain(label), color=color, opacity=0.7))
    figure.add_scatter(
        x=centers["x"],
        y=centers["y"],
        name="centres",
        mode="markers",
        hovertext=[plain(label) for label in centers.index],
        marker={"symbol": "cross", "size": 15, "color": list(colors.values()), "line_width": 1.5},
    )
    if measured is not None:
        figure.add_trace(_points(measured, "texts", color="black", symbol="diamond-open", size=9))
    if path is not None:
        figure.add_trace(_path(path))
    return styled(figure, "The plane of the space", *_axes(training), about(training)).update_yaxes(
        scaleanchor="x"
    )


def plot_candidates(history: pd.DataFrame, bases: list[str]) -> go.Figure:
    """Where the texts of a search landed, by their base phrase."""
    coherent = history[~history["collapsed"]]
    clusters = [_points(coherent[coherent["wording"].str.startswith(base)], plain(base)) for base in bases]
    return styled(go.Figure(clusters), "Every combination", *_axes(history), about(history))


def plot_narratives(texts: pd.DataFrame) -> go.Figure:
    """Texts with an `x` and a `y`, coloured by their `narrative`."""
    clusters = [_points(_thinned(members), str(number)) for number, members in texts.groupby("narrative")]
    figure = styled(go.Figure(clusters), "Narratives", *_axes(texts), about(texts))
    return figure.update_layout(legend_title="narrative").update_yaxes(scaleanchor="x")


def plot_evaluation(similarities: pd.DataFrame, confusion: pd.DataFrame) -> go.Figure:
    """Heat maps of the clusters' mean cosines before and after training, and of the predicted labels."""
    titles = ("cosine before training", "cosine after training", "texts by predicted label")
    figure = make_subplots(cols=3, shared_yaxes=True, subplot_titles=titles, horizontal_spacing=0.04)
    labels = {"x": list(map(plain, confusion.columns)), "y": list(map(plain, confusion.index))}
    for column, name in enumerate(["before_mean", "after_mean"], 1):
        cosines = similarities.pivot(index="test", columns="train", values=name).reindex_like(confusion)
        heat_map = go.Heatmap(
            z=cosines, zmin=-1, zmax=1, colorscale="PRGn", texttemplate="%{z:.2f}", **labels
        )
        figure.add_trace(heat_map, row=1, col=column)
    figure.add_heatmap(z=confusion, zmin=0, colorscale="Greys", texttemplate="%{z}", row=1, col=3, **labels)
    figure.update_traces(showscale=False).update_annotations(font_size=13)
    styled(figure, "The space on held-out texts", "", "label of the held-out texts", about(confusion))
    figure.update_xaxes(type="category", title="training label")
    figure.update_xaxes(title="predicted label", col=3)
    return figure.update_yaxes(type="category", autorange="reversed")


def plot_track(periods: pd.DataFrame) -> go.Figure:
    """The `periods` of a `Track`: the mean position with its 95% interval, above each label's share."""
    n_rows = 2 if "position" in periods else 1
    figure = make_subplots(rows=n_rows, shared_xaxes=True)
    if "position" in periods:
        # A mean position lies between −1 and 1, so an interval loses nothing by ending there.
        bars = {
            "array": periods["high"].clip(upper=1) - periods["position"],
            "arrayminus": periods["position"] - periods["low"].clip(lower=-1),
        }
        figure.add_scatter(
            x=periods.index,
            y=periods["position"],
            error_y=bars | {"thickness": 1},
            name="mean position",
            mode="lines+markers",
            line_color="black",
            hovertext=[f"{count} texts" for count in periods["count"]],
        )
        figure.update_yaxes(range=[-1.05, 1.05], row=1)
    shares = periods.filter(regex="^share_").rename(columns=lambda name: name.removeprefix("share_"))
    for name, color in label_colors(shares).items():
        figure.add_bar(
            x=periods.index, y=shares[name], name=plain(name), marker_color=color, row=n_rows, col=1
        )
    position = between("position", shares.columns[0], shares.columns[-1])
    note = "Error bars are 95% intervals over a period's texts." if "position" in periods else ""
    styled(figure, "Over time", "", position, about(periods, note))
    figure.update_yaxes(title="share of texts", tickformat=".0%", row=n_rows)
    return figure.update_yaxes(title_font_size=12).update_layout(barmode="stack", height=280 * n_rows)


def _axes(points: pd.DataFrame) -> tuple[str, str]:
    """The names that a space gave the axes of its plane."""
    x, y = points.attrs.get("axes", ("x", "y"))
    return plain(x), plain(y)


def _thinned(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.sample(MAX_POINTS, random_state=0) if len(rows) > MAX_POINTS else rows


def _points(rows: pd.DataFrame, name: str, **marker: Any) -> go.Scatter:
    return go.Scatter(
        x=rows["x"],
        y=rows["y"],
        name=name,
        mode="markers",
        marker=marker,
        hovertext=rows["text"].map(hover, na_action="ignore").fillna(name),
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
