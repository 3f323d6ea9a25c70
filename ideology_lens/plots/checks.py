"""Figures of the checks."""

import plotly.graph_objects as go
from plotly.subplots import make_subplots

from ..probes.checks.labels import Controls
from ..probes.checks.nonlinear import Nonlinear
from ..probes.checks.permutation import PermutationTest
from .style import CV_SPEARMAN, GREY, by_layer_points, styled


def permutations(test: PermutationTest) -> go.Figure:
    """Every head's score, and the best head's under each permutation."""
    figure = go.Figure().update_layout(barmode="overlay").add_vline(test.threshold, line_dash="dot")
    for name, values in (("each head", test.table["spearman"]), ("best head, permuted", test.null)):
        figure.add_histogram(
            x=values, name=name, histnorm="probability", opacity=0.7, bingroup="all", nbinsx=60
        )
    return styled(
        figure, f"{test.significant} of {len(test.table)} heads have p ≤ 0.05", CV_SPEARMAN, "share"
    )


def label_controls(controls: Controls) -> go.Figure:
    """The best head's predictions of each label."""
    titles = [f"{row.label}: {row.spearman:.2f}" for row in controls.table.itertuples()]
    figure = make_subplots(cols=len(titles), subplot_titles=titles)
    for column, (_, rows) in enumerate(controls.predictions.groupby("label", sort=False), 1):
        figure.add_scatter(
            x=rows["prediction"], y=rows["score"], mode="markers", marker_size=3, row=1, col=column
        )
    return styled(figure.update_layout(showlegend=False), "Label controls", "prediction", "label")


def nonlinear(result: Nonlinear) -> go.Figure:
    """Each head's non-linear probe against its linear one."""
    figure = go.Figure(by_layer_points(result.table, "linear", "mlp"))
    figure.add_shape(type="line", x0=0, y0=0, x1=1, y1=1, line={"color": GREY, "dash": "dot"})
    return styled(figure, "Cross-validated Spearman of each head", "linear probe", "one hidden layer")
