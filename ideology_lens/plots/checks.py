"""Plots of the checks."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from .style import CV_SPEARMAN, GREY, about, by_layer_points, plain, styled, wrapped


def permutations(heads: pd.DataFrame, null: np.ndarray, threshold: float) -> go.Figure:
    """Every head's `spearman`, and the best head's under each permutation."""
    unit = "head" if "head" in heads else "layer"
    figure = go.Figure().update_layout(barmode="overlay").add_vline(threshold, line_dash="dot")
    for name, values in ((f"each {unit}", heads["spearman"]), (f"best {unit}, permuted", null)):
        figure.add_histogram(
            x=values, name=name, histnorm="probability", opacity=0.7, bingroup="all", nbinsx=60
        )
    note = f"The dotted line is the 95th percentile of the best {unit} under {len(null):,} permutations."
    title = f"{(heads['p'] <= 0.05).sum()} of {len(heads)} {unit}s have p ≤ 0.05"
    return styled(figure, title, CV_SPEARMAN, "share", about(heads, note))


def label_controls(scores: pd.DataFrame, predictions: pd.DataFrame) -> go.Figure:
    """The best probe's `prediction` of the `score` under each `label`, titled by its `spearman`."""
    titles = [f"{row.label}: {row.spearman:.2f}" for row in scores.itertuples()]
    figure = make_subplots(cols=len(titles), subplot_titles=titles)
    for column, (_, rows) in enumerate(predictions.groupby("label", sort=False), 1):
        figure.add_scatter(
            x=rows["prediction"], y=rows["score"], mode="markers", marker_size=3, row=1, col=column
        )
    figure.update_layout(showlegend=False).update_annotations(font_size=13)
    figure.update_xaxes(title="prediction", nticks=4, tickangle=0)
    note = "Each panel has the best probe for that label, and its cross-validated Spearman."
    return styled(figure, "Label controls", "prediction", "label", about(scores, note))


def nonlinear(heads: pd.DataFrame) -> go.Figure:
    """Each head's `mlp` probe against its `linear` one."""
    unit = "head" if "head" in heads else "layer"
    figure = go.Figure(by_layer_points(heads.assign(head=heads.get("head", 0)), "linear", "mlp"))
    figure.add_shape(type="line", x0=0, y0=0, x1=1, y1=1, line={"color": GREY, "dash": "dot"})
    title = f"Cross-validated Spearman of each {unit}"
    return styled(
        figure, title, "linear probe", "one hidden layer", about(heads, "On the dotted line they tie.")
    )


def confounds(checks: pd.DataFrame) -> go.Figure:
    """Each `check`'s `spearman`, with its interval from `low` to `high`."""
    bars = {"array": checks["high"] - checks["spearman"], "arrayminus": checks["spearman"] - checks["low"]}
    figure = go.Figure(
        go.Scatter(x=checks["spearman"], y=checks["check"].map(plain), error_x=bars, mode="markers")
    )
    figure.add_vline(0, line={"color": GREY, "dash": "dot"}).update_yaxes(autorange="reversed")
    note = "Bars are 95% intervals over groups of rows."
    return styled(figure, "What else could explain the result?", "held-out Spearman", "", about(checks, note))


def overlaps(pairs: pd.DataFrame) -> go.Figure:
    """The `overlap` of each two fits by `template_a` and `template_b`, above what `chance` would give."""
    templates = [
        wrapped(f"{a} and {b}", 40) for a, b in zip(pairs["template_a"], pairs["template_b"], strict=True)
    ]
    figure = go.Figure(go.Scatter(x=pairs["overlap"], y=templates, mode="markers", marker_opacity=0.6))
    figure.add_vline(pairs["chance"].iloc[0], line={"color": GREY, "dash": "dot"})
    note = "Each point compares two fits. The dotted line is what chance would give."
    figure.update_xaxes(range=[0, 1.05])
    return styled(figure, "Stability", "share of top probes in common", "templates", about(pairs, note))
