"""Results as HTML, for a notebook or as a page of their own."""

import json
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import pandas as pd
from jinja2 import Environment, PackageLoader
from markupsafe import Markup

if TYPE_CHECKING:
    from ..probes.study import Study
    from ..reports.report import Report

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
    return plots_page("Head probes", study.lines(), plots)


def sweep_page(sweep: pd.DataFrame) -> str:
    """A sweep's plots, with Plotly's script inside."""
    from . import sweeps

    slants = [sweeps.slant(sweep, by) for by in ("k", "topic")] if "slant" in sweep else []
    return plots_page("Steering sweep", [], [*slants, sweeps.coherence(sweep, "k")])


def report_view(report: "Report", *, figures: bool) -> str:
    """A report's sections: static, or with their figures and Plotly's script."""
    drawn = _drawn(figure for part in report.sections for figure in part.figures)
    plots = [[next(drawn) for _ in part.figures] for part in report.sections] if figures else []
    provenance = json.dumps(report.provenance, indent=2, ensure_ascii=False)
    return templates.get_template("report.html").render(
        sections=report.sections, plots=plots, provenance=provenance
    )


def plots_page(title: str, lines: list[tuple[str, str]], plots: list[Any]) -> str:
    """Labelled lines and figures, with Plotly's script inside."""
    return page(title, templates.get_template("study.html").render(lines=lines, plots=list(_drawn(plots))))


def _drawn(figures: Iterable[Any]) -> Iterator[Markup]:
    from plotly.io import to_html

    for i, figure in enumerate(figures):
        yield Markup(
            to_html(figure, full_html=False, include_plotlyjs=i == 0, default_height="460px", validate=False)
        )
