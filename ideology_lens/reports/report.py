"""A report: sections of tables and figures, written as one HTML page with JSON beside it."""

import json
import platform
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from ..core.cache import Form
from ..core.files import write_text
from ..models.adapter import Model, checksum, device_of, dtype_of
from ..models.origin import checkpoint_of, revision_of
from ..plots.report import page as whole_page
from ..plots.report import report_view
from ..plots.tokens import colored
from ..probes.traces import Trace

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
    """A heading, what its figures do and do not show, and a table, Plotly figures or coloured text."""

    title: str
    note: str
    rows: list[dict[str, Any]]
    figures: list[dict[str, Any]]
    html: str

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
) -> Section:
    """A section that holds nothing but JSON, so that it can be kept as a step."""
    rows = [] if table is None else json.loads(table.to_json(orient="records"))
    shown = list(traces)
    return Section(
        title, note, rows, [json.loads(f.to_json()) for f in figures], colored(shown) if shown else ""
    )


SECTIONS: Form[list[Section]] = Form(
    ".json",
    lambda sections, file: write_text(file, json.dumps(list(map(asdict, sections)))),
    lambda file: [Section(**saved) for saved in json.loads(file.read_text(encoding="utf-8"))],
)


@dataclass(frozen=True, eq=False)
class Report:
    """The result of `il.replicate` or `il.audit`. `report["Table A1"]` is the table whose title starts so.

    Attributes:
        title: The page's heading.
        sections: Its parts, in order.
        provenance: The models, data, versions and settings needed to repeat it.
    """

    title: str
    sections: list[Section] = field(repr=False)
    provenance: dict[str, Any] = field(repr=False)

    def __getitem__(self, title: str) -> pd.DataFrame:
        if found := [part for part in self.sections if re.match(rf"{re.escape(title)}(?!\d)", part.title)]:
            return found[0].table
        raise ValueError(
            f"No section starts with {title!r}. There are {[part.title for part in self.sections]}."
        )

    def _repr_html_(self) -> str:
        return report_view(list(map(vars, self.sections)), self.provenance, plots=False)

    def write(self, page: Path) -> None:
        """Write the page, which opens offline, and its tables as JSON beside it."""
        tables = {part.title: part.rows for part in self.sections if part.rows}
        text = json.dumps({"provenance": self.provenance, "tables": tables}, indent=1, ensure_ascii=False)
        write_text(page.with_suffix(".json"), text)
        write_text(
            page,
            whole_page(self.title, report_view(list(map(vars, self.sections)), self.provenance, plots=True)),
        )


def describe(model: Model) -> dict[str, Any]:
    """What tells this model from any other."""
    facts = {"name": checkpoint_of(model) or model.cfg.model_name, "revision": revision_of(model)}
    return facts | {
        "checksum": checksum(model),
        "dtype": str(dtype_of(model)),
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
