"""Figures of ablation studies."""

import plotly.graph_objects as go

from ..studies.ablation.results import Comparison, Curve, Scan
from .style import GREY, PALETTE, by_layer_points, plain, styled


def effects(scan: Scan) -> go.Figure:
    """Each head's effect, by layer."""
    grid = scan.table.pivot_table("effect", "layer", "head")
    cells = go.Heatmap(
        z=grid,
        x=grid.columns,
        y=grid.index,
        zmid=0,
        colorscale="PuOr",
        hovertemplate="layer %{y}, head %{x}<br>effect %{z:.4f}<extra></extra>",
    )
    title = f"{'Estimated effect' if scan.estimated else 'Effect'} on the {plain(scan.metric)}"
    return styled(go.Figure(cells), title, "head", "layer")


def curve(curve: Curve) -> go.Figure:
    """The metric without the top K heads, and without random ones."""
    rows, figure = curve.table, go.Figure()
    for name, prefix, color in (("top", "", PALETTE[1]), ("random", "random_", GREY)):
        bars = {"array": rows[f"{prefix}high"] - rows[name], "arrayminus": rows[name] - rows[f"{prefix}low"]}
        figure.add_scatter(
            x=rows["k"].map(str), y=rows[name], error_y=bars, name=f"{name} heads", line_color=color
        )
    return styled(figure.update_xaxes(type="category"), "Ablating K heads", "K", plain(curve.metric))


def comparison(comparison: Comparison) -> go.Figure:
    """Each head's effect against its probe's accuracy."""
    points = by_layer_points(comparison.table, "probe", "effect")
    title = f"Probe accuracy and size of effect: Spearman {comparison.spearman:.2f}"
    return styled(go.Figure(points), title, "cross-validated Spearman of the probe", "effect of ablation")
