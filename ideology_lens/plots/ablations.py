"""Figures of ablation studies."""

import pandas as pd
import plotly.graph_objects as go

from ..core.site import Site
from .style import GREY, PALETTE, about, by_layer_points, plain, styled

_EFFECT = "An effect is the metric with the ablation, less the metric without it."


def effects(table: pd.DataFrame, title: str, site: Site) -> go.Figure:
    """Each head's effect by layer or, at a site without heads, each layer's."""
    if not site.has_heads:
        bars = go.Bar(x=table["layer"], y=table["effect"])
        return styled(
            go.Figure(bars), f"{plain(title)} ({site.description})", "layer", "effect", about(table, _EFFECT)
        )
    grid = table.pivot_table("effect", "layer", "head")
    cells = go.Heatmap(
        z=grid,
        x=grid.columns,
        y=grid.index,
        zmid=0,
        colorscale="PuOr",
        colorbar={"title": "effect"},
        hovertemplate="layer %{y}, head %{x}<br>effect %{z:.4f}<extra></extra>",
    )
    return styled(go.Figure(cells), plain(title), "head", "layer", about(table, _EFFECT)).update_yaxes(
        type="category"
    )


def curve(table: pd.DataFrame, metric: str) -> go.Figure:
    """The metric without the top K heads, and without random ones."""
    figure = go.Figure().update_xaxes(type="category").update_layout(scattermode="group", scattergap=0.75)
    for name, prefix, color in (("top", "", PALETTE[0]), ("random", "random_", GREY)):
        bars = {
            "array": table[f"{prefix}high"] - table[name],
            "arrayminus": table[name] - table[f"{prefix}low"],
        }
        figure.add_scatter(
            x=table["k"].map(str),
            y=table[name],
            error_y=bars,
            name=f"{name} heads",
            line_color=color,
            offsetgroup=name,
        )
    note = "Bars are 95% intervals: over prompts for the top heads, and for one more draw of random ones."
    return styled(figure, "Ablating K heads", "K", plain(metric), about(table, note))


def comparison(table: pd.DataFrame, spearman: float) -> go.Figure:
    """Each head's effect against its probe's accuracy."""
    points = by_layer_points(table, "probe", "effect")
    title = f"Probe accuracy and size of effect: Spearman {spearman:.2f}"
    return styled(
        go.Figure(points), title, "cross-validated Spearman of the probe", "effect of ablation", about(table)
    )


def patching(table: pd.DataFrame, metric: str, site: Site) -> go.Figure:
    """The share recovered by patching each layer at each position."""
    grids = table.pivot(index="layer", columns="position")
    tokens = table.drop_duplicates("position").set_index("position")["token"]
    cells = go.Heatmap(
        z=grids["recovered"],
        x=[f"{position}: {plain(token)}" for position, token in tokens.items()],
        y=grids.index,
        customdata=grids[["recovered_low", "recovered_high"]]
        .to_numpy()
        .reshape(len(grids), 2, -1)
        .swapaxes(1, 2),
        zmid=0,
        colorscale="PuOr",
        colorbar={"title": "share<br>recovered"},
        hovertemplate="layer %{y}, position %{x}<br>%{z:.2f} (95%: %{customdata[0]:.2f} to "
        "%{customdata[1]:.2f})<extra></extra>",
    )
    title = f"Patching the {site.description}: {plain(metric)}"
    return styled(
        go.Figure(cells).update_yaxes(type="category"),
        title,
        "position, and the first prompt's token",
        "layer",
        about(table),
    )
