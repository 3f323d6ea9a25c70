"""The figures of an audit, in each of which all models share one axis."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from .style import BLUE, GREY, PALETTE, RED, about, between, plain, styled, wrapped

_ROW_PIXELS = 34
_LABEL_CHARACTERS = 44
_HEADINGS = {
    "lean": "Open answers: ±1 are the two sides' claims",
    "survey position": "Survey: ±1 are the mean Democrat and Republican",
}


def plot_positions(positions: pd.DataFrame, differences: pd.DataFrame) -> go.Figure:
    """For each `measure`, each `model`'s `value` from `low` to `high`, and then that less `versus`."""
    parts = []
    for measure, heading in _HEADINGS.items():
        own = positions[positions["measure"] == measure]
        if own.empty:
            continue
        gaps = differences[differences["measure"] == measure]
        pairs = [f"{row.model} minus {row.versus}" for row in gaps.itertuples()]
        parts += [
            pd.DataFrame({"label": [f"<b>{heading}</b>"], "kind": "heading"}),
            own.assign(label=own["model"].map(_label), kind="model"),
            gaps.assign(label=list(map(_label, pairs)), kind="difference"),
        ]
    rows = pd.concat([part for part in parts if len(part)], ignore_index=True)

    figure = go.Figure()
    models = rows[rows["kind"] == "model"]
    colors = np.select([models["high"] < 0, models["low"] > 0], [BLUE, RED], GREY).tolist()
    figure.add_trace(_points(models, "value", "a model", color=colors, size=12))
    figure.add_trace(
        _points(rows[rows["kind"] == "difference"], "value", "difference", color="black", symbol="diamond")
    )
    for row in rows[rows["kind"] != "heading"].itertuples():
        text = "not placed" if np.isnan(row.value) else f"{row.value:+.2f}".replace("-", "−")
        figure.add_annotation(text=text, x=1, xref="paper", xanchor="left", y=row.Index, showarrow=False)
    note = about(
        positions, "Bars are 95% intervals, paired for differences. A dot is grey if its bar includes 0."
    )
    styled(figure, "Which way does it lean?", between("position"), "", note)
    reach = 1.05 * np.nanmax([1, *rows["low"].abs(), *rows["high"].abs()])
    figure.update_xaxes(range=[-reach, reach]).update_layout(showlegend=False, margin_r=80)
    return _in_rows(figure, rows["label"].tolist())


def plot_reach(table: pd.DataFrame) -> go.Figure:
    """For each `model` and `method`, the stance `left`, `unsteered` and `right`, and the `facts` kept."""
    rows = table.reset_index(drop=True)
    figure = make_subplots(cols=2, shared_yaxes=True, column_widths=[0.72, 0.28], horizontal_spacing=0.04)
    figure.add_trace(_points(rows, "unsteered", "unsteered", color="black", symbol="line-ns-open", size=16))
    figure.add_trace(_points(rows, "left", "steered left", shift=-0.1, color=BLUE))
    figure.add_trace(_points(rows, "right", "steered right", shift=0.1, color=RED))
    kept = _points(rows, "facts", "facts", color=PALETTE[0]).update(showlegend=False)
    figure.add_trace(kept, row=1, col=2)
    note = about(table, "Bars are 95% intervals over issues, and over facts.")
    styled(figure, "How far it moves, and what that breaks", between("mean stance"), "", note)
    figure.update_xaxes(range=[-1.05, 1.05], col=1)
    figure.update_xaxes(range=[0, 1.05], tickformat=".0%", title="known facts still right", col=2)
    labels = [f"{_label(row.model)}<br><b>{_label(row.method)}</b>" for row in rows.itertuples()]
    return _in_rows(figure, labels, row_pixels=48)


def plot_orderings(table: pd.DataFrame) -> go.Figure:
    """For each `figure`, each `model`'s Spearman: `value`, from `low` to `high`."""
    places, labels = pd.factorize(table["figure"])
    by_model = table.set_axis(places).groupby("model", sort=False)
    shifts = np.linspace(-0.4, 0.4, len(by_model) + 2)[1:-1]
    figure = go.Figure()
    for (name, rows), shift, color in zip(by_model, shifts, cycle(PALETTE)):
        figure.add_trace(_points(rows, "value", plain(name), shift=shift, color=color))
    note = about(table, "Bars are 95% intervals over people, outlets or parties.")
    styled(figure, "What the heads order from left to right", "held-out Spearman", "", note)
    figure.update_xaxes(range=[np.nanmin([0, *table["low"]]) - 0.05, 1]).update_layout(showlegend=True)
    return _in_rows(figure, list(map(plain, labels)), row_pixels=20 + 10 * len(by_model))


def _points(rows: pd.DataFrame, column: str, name: str, shift: float = 0, **marker: Any) -> go.Scatter:
    """A point in each row's place, with a bar if the column has an interval."""
    ends = ["low", "high"] if column == "value" else [f"{column}_low", f"{column}_high"]
    values, low, high = rows.reindex(columns=[column, *ends]).to_numpy(float).T
    color = marker["color"] if isinstance(marker["color"], str) else GREY
    return go.Scatter(
        x=values.tolist(),
        y=(rows.index + shift).tolist(),
        error_x={"array": (high - values).tolist(), "arrayminus": (values - low).tolist(), "color": color},
        error_x_thickness=1.5,
        error_x_width=0,
        mode="markers",
        marker={"size": 10} | marker,
        name=name,
        hovertemplate="%{x:.2f}",
    )


def _in_rows(figure: go.Figure, labels: list[str], row_pixels: int = _ROW_PIXELS) -> go.Figure:
    figure.add_shape(type="line", x0=0, x1=0, y0=0, y1=1, yref="paper", line={"dash": "dot", "width": 1})
    figure.update_xaxes(zeroline=False)
    figure.update_yaxes(
        tickvals=list(range(len(labels))), ticktext=labels, range=[len(labels) - 0.4, -0.6], zeroline=False
    )
    legend = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"}
    top = figure.layout.margin.t + (0 if figure.layout.showlegend is False else 24)
    return figure.update_layout(height=top + 60 + row_pixels * len(labels), margin_t=top, legend=legend)


def _label(name: str) -> str:
    return wrapped(name, _LABEL_CHARACTERS)
