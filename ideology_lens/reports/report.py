"""A report: sections of tables and figures, written as one HTML page with JSON beside it."""

import json
import platform
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..core.cache import JSON, Codec
from ..core.files import PathLike, write_text
from ..core.result import Result
from ..engine.source import precision_of
from ..models.adapter import Model, device_of
from ..models.fingerprints import ModelState
from ..models.origin import checkpoint_of, revision_of
from ..plots.report import page as whole_page
from ..plots.report import report_view
from ..plots.tokens import colored
from ..probes.traces import Trace

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_PACKAGES = (
    "ideology-lens",
    "torch",
    "transformer-lens",
    "transformers",
    "sentence-transformers",
    "scikit-learn",
)


@dataclass(frozen=True)
class Section:
    """A heading, what its numbers do and do not show, and a table, Plotly figures or coloured text.

    Its `findings` are sentences that come first. A table that is `folded` opens on a click.
    """

    title: str
    note: str
    rows: list[dict[str, Any]]
    figures: list[dict[str, Any]]
    html: str = ""
    findings: list[str] = field(default_factory=list)
    folded: bool = False

    @property
    def table(self) -> pd.DataFrame:
        """The rows as a DataFrame."""
        return pd.DataFrame(self.rows)


def section(
    title: str,
    note: str,
    table: pd.DataFrame | None = None,
    figures: Iterable[Any] = (),
    traces: Iterable[Trace] = (),
    *,
    findings: Iterable[str] = (),
    folded: bool = False,
) -> Section:
    """A section that holds nothing but JSON, so that it can be cached."""
    shown = list(traces)
    return Section(
        title=title,
        note=note,
        rows=[] if table is None else json.loads(table.to_json(orient="records")),
        figures=[json.loads(figure.to_json()) for figure in figures],
        html=colored(shown) if shown else "",
        findings=list(findings),
        folded=folded,
    )


SECTIONS: Codec[list[Section]] = Codec(
    lambda sections: JSON.encode(list(map(asdict, sections))),
    lambda payload: [Section(**saved) for saved in JSON.decode(payload)],
)


@dataclass(frozen=True, eq=False, repr=False)
class Report(Result):
    """The result of `il.replicate` or `il.audit`. `report["Table A1"]` is the table whose title starts so.

    Attributes:
        title: The page's heading.
        sections: Its parts, in order.
        provenance: The models, data, versions and settings needed to repeat it.
    """

    title: str
    sections: list[Section]
    provenance: dict[str, Any]

    def __getitem__(self, title: str) -> pd.DataFrame:
        return self._section(title).table

    @property
    def table(self) -> pd.DataFrame:
        """The first section's table: for an audit or a whole replication, the results in brief."""
        return self.sections[0].table

    @property
    def findings(self) -> list[str]:
        """An audit's results in sentences."""
        return [finding for part in self.sections for finding in part.findings]

    def plot(self, title: str | None = None, number: int = 0) -> "Figure":
        """One of the report's figures.

        Args:
            title: How its section's title starts. By default the figures of all sections count.
            number: Its place among those figures, from 0.

        Example:
            >>> report.plot("Figure 4", 1)
        """
        from plotly.graph_objects import Figure

        sections = self.sections if title is None else [self._section(title)]
        figures = [figure for part in sections for figure in part.figures]
        if number not in range(len(figures)):
            raise ValueError(f"There are {len(figures)} figures there, and so none with the number {number}.")
        return Figure(figures[number])

    def lines(self) -> list[tuple[str, str]]:
        """The title, and then the first findings or what `table` is."""
        first = self.sections[0]
        summary = [(first.title, text) for text in first.findings or [first.note]]
        return [("Report", f"{self.title} ({len(self.sections)} sections)"), *summary]

    def write(self, page: PathLike) -> None:
        """Write the page, which opens offline, and its tables as JSON beside it."""
        tables = {part.title: part.rows for part in self.sections if part.rows}
        saved = {"findings": self.findings, "provenance": self.provenance, "tables": tables}
        text = json.dumps(saved, indent=1, ensure_ascii=False)
        write_text(Path(page).with_suffix(".json"), text)
        write_text(page, whole_page(self.title, self._view(plots=True)))

    def _section(self, title: str) -> Section:
        starts_so = re.compile(rf"{re.escape(title)}(?!\d)")  # "Figure A1" is not "Figure A10"
        for part in self.sections:
            if starts_so.match(part.title):
                return part
        titles = [part.title for part in self.sections]
        raise ValueError(f"No section starts with {title!r}. There are {titles}.")

    def _view(self, *, plots: bool) -> str:
        return report_view([vars(part) for part in self.sections], self.provenance, plots=plots)

    def _repr_html_(self) -> str:
        return self._view(plots=False)


def describe(model: Model) -> dict[str, Any]:
    """What tells this model from any other."""
    return {
        "name": checkpoint_of(model) or model.cfg.model_name,
        "revision": revision_of(model),
        "checksum": ModelState(model).checksum(),
        "dtype": precision_of(model),
        "device": str(device_of(model)),
    }


def provenance(
    models: list[dict[str, Any]], data: Mapping[str, Any], settings: Mapping[str, Any]
) -> dict[str, Any]:
    """The models, the data's checksums and credits, the versions and the settings."""
    return {
        "models": models,
        "data": {
            name: f"{rows.info.description}\n{rows.info.citation}".strip().splitlines()
            for name, rows in data.items()
        },
        "versions": {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES},
        "settings": dict(settings),
    }
