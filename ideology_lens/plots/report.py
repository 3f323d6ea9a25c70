"""Results as HTML, for a notebook or as a page of their own."""

from typing import TYPE_CHECKING, Any

import pandas as pd
from jinja2 import Environment, PackageLoader
from markupsafe import Markup

if TYPE_CHECKING:
    from ..probes.study import Study

templates = Environment(
    loader=PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True
)


def page(title: str, body: str) -> str:
    """A whole page around HTML that one of these templates made."""
    return templates.get_template("page.html").render(title=title, body=Markup(body))


def study_view(study: "Study") -> str:
    """A study's figures and heat map as static HTML, which needs no script and survives export."""
    values = study.probes.cv_spearman_
    shades = (values / max(float(values.max()), 0.3)).clamp(0, 1)
    layers = sorted(
        zip(study.probes.source_.layers, values.tolist(), shades.tolist(), strict=True), reverse=True
    )
    return templates.get_template("study.html").render(lines=study.lines(), layers=layers)


def study_page(study: "Study") -> str:
    """A study's figures and all its plots, with Plotly's script inside."""
    from . import heads

    plots = [heads.heatmap(study), heads.heatmap(study, sort=True), heads.scatter(study)]
    plots += [heads.by_layer(study), heads.by_k(study), heads.by_l2(study)]
    return _plots_page("Head probes", study.lines(), plots)


def sweep_page(sweep: pd.DataFrame) -> str:
    """A sweep's plots, with Plotly's script inside."""
    from . import sweeps

    slants = [sweeps.slant(sweep, by) for by in ("k", "topic")] if "slant" in sweep else []
    return _plots_page("Steering sweep", [], [*slants, sweeps.coherence(sweep, "k")])


def _plots_page(title: str, lines: list[tuple[str, str]], plots: list[Any]) -> str:
    parts = [
        Markup(plot.to_html(full_html=False, include_plotlyjs=i == 0, default_height="460px"))
        for i, plot in enumerate(plots)
    ]
    return page(title, templates.get_template("study.html").render(lines=lines, plots=parts))
