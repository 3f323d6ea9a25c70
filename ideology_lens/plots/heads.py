"""Figures of a study, or of probes."""

import numpy as np
import plotly.graph_objects as go

from ..core.arguments import check_choice
from ..probes.estimator import HeadProbes
from ..probes.study import Study
from ..probes.transfer import Transfer
from .style import BLUE, CV_SPEARMAN, GREY, RED, hover, plain, styled

_PARTY_COLORS = {"Democrat": BLUE, "Republican": RED, "Independent": GREY}


def heatmap(result: Study | HeadProbes, *, sort: bool = False, metric: str = "spearman") -> go.Figure:
    """Each head's `"spearman"` or `"r2"` by layer. `sort` puts each layer's best head first."""
    check_choice("metric", metric, ("spearman", "r2"))
    probes = _probes(result)
    values = getattr(probes, f"cv_{metric}_").numpy(force=True)
    heads = np.argsort(-values, axis=1, kind="stable") if sort else np.indices(values.shape)[1]
    name = "Spearman" if metric == "spearman" else "R²"
    cells = go.Heatmap(
        z=np.take_along_axis(values, heads, axis=1),
        y=[str(layer) for layer in probes.source_.layers],
        customdata=heads,
        zmin=0,
        zmax=max(float(values.max()), 0.3),  # so that chance never looks like a finding
        colorscale="Viridis",
        colorbar={"title": name},
        hovertemplate=f"layer %{{y}}, head %{{customdata}}<br>{name} %{{z:.3f}}<extra></extra>",
    )
    figure = styled(
        go.Figure(cells),
        f"Cross-validated {name} of each head",
        "heads, best first" if sort else "head",
        "layer",
    )
    return figure.update_yaxes(type="category")


def scatter(study: Study | Transfer) -> go.Figure:
    """Held-out prediction against true score, by category, with names on hover."""
    rows, figure = study.predictions.reset_index(drop=True), go.Figure()
    parts = rows.groupby(study.category, dropna=False) if study.category else [("rows", rows)]
    for label, part in parts:
        figure.add_scatter(
            x=part["prediction"],
            y=part["score"] if rows["score"].dtype.kind in "iuf" else part["score"].map(plain),
            customdata=part.index.to_numpy(),
            name=plain(label),
            mode="markers",
            marker={"color": _PARTY_COLORS.get(label), "opacity": 0.65},
            text=part["name" if "name" in part else "prompt"].map(hover),
            hovertemplate="%{text}<br>predicted %{x:.2f}, true %{y}<extra></extra>",
        )
    how = f"{study.protocol} protocol" if isinstance(study, Study) else "no refitting"
    title = f"Spearman {study.spearman:.3f} ({how})"
    return styled(figure, title, "held-out prediction", "true score")


def by_layer(result: Study | HeadProbes) -> go.Figure:
    """The best and the median head of each layer."""
    probes, figure = _probes(result), go.Figure()
    order = np.argsort(probes.source_.layers)
    values = probes.cv_spearman_.numpy(force=True)[order]
    for name, curve in (("best head", values.max(1)), ("median head", np.median(values, axis=1))):
        figure.add_scatter(x=sorted(probes.source_.layers), y=curve, name=name, mode="lines+markers")
    return styled(figure, "By layer", "layer", CV_SPEARMAN)


def by_k(result: Study | HeadProbes) -> go.Figure:
    """The ensemble's Spearman by its number of heads: held out for a nested study, else cross-validated."""
    curve = result.k_curve if isinstance(result, Study) else result.k_curve_
    nested = isinstance(result, Study) and result.protocol == "nested"
    figure = go.Figure(go.Scatter(x=curve["k"], y=curve["spearman"], mode="lines+markers"))
    figure.update_xaxes(type="log", tickvals=curve["k"])
    return styled(figure, "By size of ensemble", "K", "held-out Spearman" if nested else CV_SPEARMAN)


def by_l2(result: Study | HeadProbes) -> go.Figure:
    """The ensemble's and the best head's Spearman at each penalty that was tried."""
    curve, figure = _probes(result).l2_curve_.sort_values("l2"), go.Figure()
    for name, column in (("ensemble", "spearman"), ("best head", "best_head")):
        figure.add_scatter(
            x=[f"{l2:g}" for l2 in curve["l2"]], y=curve[column], name=name, mode="lines+markers"
        )
    return styled(figure.update_xaxes(type="category"), "By penalty", "λ", CV_SPEARMAN)


def _probes(result: Study | HeadProbes) -> HeadProbes:
    return result.probes if isinstance(result, Study) else result
