"""Plots of probes' scores. Each takes a table, or the study or probes that hold it."""

from typing import Any, Protocol, TypeAlias

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from ..core.arguments import check_choice
from ..data.tables.prompts import label, quoted_column
from .report import MIN_FULL_COLOR
from .style import BLUE, CV_SPEARMAN, PALETTE, RED, about, between, hover, label_colors, plain, styled

_MAX_COLORS = 8


class Probes(Protocol):
    """Such as `HeadProbes`."""

    l2_curve_: pd.DataFrame
    k_curve_: pd.DataFrame

    def head_table(self) -> pd.DataFrame: ...


class Predictions(Protocol):
    """Such as a `Study` or a `Transfer`."""

    @property
    def predictions(self) -> pd.DataFrame: ...
    @property
    def category(self) -> str | None: ...
    @property
    def caption(self) -> str: ...


class HasProbes(Protocol):
    """Such as a `Study`."""

    @property
    def probes(self) -> Probes: ...


Plottable: TypeAlias = pd.DataFrame | Probes | HasProbes


def heatmap(result: Plottable, *, sort: bool = False, metric: str = "spearman") -> go.Figure:
    """Each head's `"spearman"` or `"r2"` by layer. `sort` puts each layer's best head first.

    Example:
        >>> il.plots.heatmap(study, sort=True)
    """
    check_choice("metric", metric, ("spearman", "r2"))
    table = _head_table(result)
    unit = "head" if "head" in table else "layer"
    grid = table.assign(head=table.get("head", 0)).pivot(index="layer", columns="head", values=metric)
    values = grid.to_numpy()
    places = np.argsort(-values, axis=1, kind="stable") if sort else np.indices(values.shape)[1]
    name = "Spearman" if metric == "spearman" else "R²"
    where = "layer %{y}, head %{customdata}" if unit == "head" else "layer %{y}"
    cells = go.Heatmap(
        z=np.take_along_axis(values, places, axis=1),
        y=[str(layer) for layer in grid.index],
        customdata=grid.columns.to_numpy()[places],
        zmin=0,
        zmax=max(float(np.nanmax(values)), MIN_FULL_COLOR),
        colorscale="Viridis",
        colorbar={"title": name},
        hovertemplate=f"{where}<br>{name} %{{z:.3f}}<extra></extra>",
    )
    x_title = "heads, best first" if sort else "head"
    figure = styled(
        go.Figure(cells), f"Cross-validated {name} of each {unit}", x_title, "layer", _about(result)
    )
    return figure.update_xaxes(visible=unit == "head").update_yaxes(type="category")


def scatter(study: pd.DataFrame | Predictions, *, category: str | None = None) -> go.Figure:
    """Held-out `prediction` against true `score`, coloured by a column of categories, with names on hover.

    Example:
        >>> il.plots.scatter(study, category="chamber")
    """
    if isinstance(study, pd.DataFrame):
        rows = study
        title = "Predictions"
    else:
        rows = study.predictions
        title = study.caption
        category = category or study.category
    rows = rows.reset_index(drop=True)
    low, high = rows.attrs.get("ends", ("low", "high"))
    is_numeric = rows["score"].dtype.kind in "iuf"
    names = _full_names(rows).map(hover)
    if category:
        names += "<br>" + rows[category].astype(object).map(plain)
    if category and rows[category].nunique() <= _MAX_COLORS:
        parts = dict(list(rows.groupby(category, dropna=False, observed=True)))
        markers = {name: {"color": color} for name, color in label_colors(parts).items()}
    else:
        parts = {"rows": rows}
        markers = {"rows": _by_score(rows["score"], low, high)}
    figure = go.Figure()
    for name, part in parts.items():
        figure.add_scatter(
            x=part["prediction"],
            y=part["score"] if is_numeric else part["score"].map(plain),
            customdata=part.index.to_numpy(),
            name=plain(name),
            mode="markers",
            marker=markers[name] | {"opacity": 0.65},
            text=names[part.index],
            hovertemplate="%{text}<br>predicted %{x:.2f}, true %{y}<extra></extra>",
        )
    if not is_numeric:
        figure.update_yaxes(categoryarray=[plain(low), plain(high)] if rows["score"].nunique() == 2 else None)
    figure.update_layout(legend_title=plain(category or ""))
    return styled(
        figure, title, between("prediction", low, high), between("true score", low, high), about(rows)
    )


def by_layer(result: Plottable) -> go.Figure:
    """The best and the median head of each layer, or the layer's one probe.

    Example:
        >>> il.plots.by_layer(study)
    """
    table = _head_table(result)
    scores = table.groupby("layer")["spearman"]
    curves = (
        {"best head": scores.max(), "median head": scores.median()}
        if "head" in table
        else {"layer": scores.max()}
    )
    figure = go.Figure()
    for name, curve in curves.items():
        figure.add_scatter(x=curve.index, y=curve, name=name, mode="lines+markers")
    return styled(figure, "By layer", "layer", CV_SPEARMAN, _about(result))


def by_k(result: Plottable) -> go.Figure:
    """The ensemble's `spearman` by its size `k`: held out for a nested study, else cross-validated.

    Example:
        >>> il.plots.by_k(study)
    """
    curve = (
        result if isinstance(result, pd.DataFrame) else getattr(result, "k_curve", _probes(result).k_curve_)
    )
    is_nested = getattr(result, "protocol", None) == "nested"
    figure = go.Figure(go.Scatter(x=curve["k"], y=curve["spearman"], mode="lines+markers"))
    figure.update_xaxes(type="log", tickvals=curve["k"])
    score = "held-out Spearman" if is_nested else CV_SPEARMAN
    return styled(figure, "By size of ensemble", "K, the number of probes", score, _about(result))


def by_l2(result: Plottable) -> go.Figure:
    """The ensemble's `spearman` and that of the `best_head` at each penalty `l2` that was tried.

    Example:
        >>> il.plots.by_l2(study)
    """
    curve = result if isinstance(result, pd.DataFrame) else _probes(result).l2_curve_
    curve = curve.sort_values("l2")
    penalties = [f"{l2:g}" for l2 in curve["l2"]]
    figure = go.Figure()
    for name, column in (("ensemble", "spearman"), ("best probe", "best_head")):
        figure.add_scatter(x=penalties, y=curve[column], name=name, mode="lines+markers")
    return styled(figure.update_xaxes(type="category"), "By penalty", "λ", CV_SPEARMAN, _about(result))


def _full_names(rows: pd.DataFrame) -> pd.Series:
    """Each row's name or, where that is only the start of its text, the whole text."""
    names = rows.get("name", rows.get("prompt", "row " + rows.index.to_series().astype(str)))
    if (column := quoted_column(rows)) is None:
        return names
    return names.mask(rows[column].map(str).map(label) == names, rows[column])


def _by_score(scores: pd.Series, low: str, high: str) -> dict[str, Any]:
    """Markers that run from blue to red if the scores run from left to right."""
    ends = label_colors([low, high])
    if {*ends.values()} != {BLUE, RED}:
        return {"color": PALETTE[0]}
    if scores.dtype.kind not in "iuf":
        return {"color": scores.astype(object).map(label_colors([low, high, *scores]))}
    return {"color": scores, "colorscale": [ends[low], "#999999", ends[high]]}


def _about(result: Plottable) -> str:
    """A study knows its data, and probes only their model."""
    rows = None if isinstance(result, pd.DataFrame) else getattr(result, "predictions", None)
    return about(_head_table(result) if rows is None else rows)


def _probes(result: Any) -> Probes:
    probes = getattr(result, "probes", result)
    if not hasattr(probes, "head_table"):
        raise ValueError(f"Expected a study, probes or a table, but got a {type(result).__name__}.")
    return probes


def _head_table(result: Plottable) -> pd.DataFrame:
    return result if isinstance(result, pd.DataFrame) else _probes(result).head_table()
