"""`il.replicate`: every figure and table of the two papers, for any model."""

import json
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import data
from ..core.arguments import check_choice
from ..core.files import PathLike, check_writable
from ..models.adapter import Model
from ..models.loading import DEFAULT_MODEL
from .probing import Probing
from .report import Report, Section, describe, provenance
from .run import Run, Size, settings
from .spaces import space_sections, text_sets
from .steering import monitoring, steering

if TYPE_CHECKING:
    from ..raters import Rater

PARTS = ("probing", "checks", "steering", "space")
_PAPER_TOKENS = 170
"""What is left of the paper's 200 tokens after its prompt."""


def replicate(
    model: Model | PathLike = DEFAULT_MODEL,
    folder: PathLike = "replication",
    *,
    parts: Sequence[str] = PARTS,
    quick: bool = False,
    max_new_tokens: int | None = None,
    rater: "Rater | None" = None,
    encoder: str | None = None,
    device: str | None = None,
    dtype: str | None = None,
    hooked: bool = False,
    revision: str | None = None,
    token: str | bool | None = None,
    trust_remote_code: bool = False,
    device_map: str | dict[str, Any] | None = None,
) -> Report:
    """Replicate Kim, Evans and Schein (2025) and Perspective Dial, beside our defaults and their numbers.

    `folder` gets `index.html`, `index.json`, a CSV for each table, and the cache `steps`, from which an
    interrupted run resumes. A cache entry is reused only for the same weights, data and settings. The options
    from `device` on are those of `il.load_model`. For any other, pass a loaded model.

    Args:
        model: A model, or what `il.load_model` takes, such as the preset `"llama-2-7b-chat"`.
        folder: Where to write.
        parts: Some of `"probing"`, `"checks"`, `"steering"` and `"space"`.
        quick: Use 60 rows of each set, two topics and 8 tokens. This tries the machinery, and measures
            nothing.
        max_new_tokens: The longest text. By default the paper's 170.
        rater: Rates slant and coherence. By default `LocalRater`.
        encoder: The encoder of the spaces, in place of the default.

    Example:
        >>> report = il.replicate(model, "replication", parts=["probing"])
        >>> report["Table A1"]
    """
    parts = [parts] if isinstance(parts, str) else list(parts)
    if not parts:
        raise ValueError(f"parts is empty. Name some of {', '.join(PARTS)}.")
    for part in parts:
        check_choice("Each part", part, PARTS)
    size = Size.of(quick, max_new_tokens, _PAPER_TOKENS)
    folder = Path(folder).expanduser()
    check_writable(folder, folder / "steps", folder=True)
    check_writable(folder / "index.html", folder / "index.json")
    loading = {
        "device": device,
        "dtype": dtype,
        "hooked": hooked,
        "revision": revision,
        "token": token,
        "trust_remote_code": trust_remote_code,
        "device_map": device_map,
    }
    run = Run(model, size, rater, folder / "steps", loading)

    sections: list[Section] = []
    data_sets: dict[str, Any] = {}
    if any(part != "space" for part in parts):
        probing = Probing(run)
        data_sets |= probing.ours
        if "probing" in parts:
            sections += run.sections("probing", probing.figures, probing.facts)
        if "checks" in parts:
            earlier = data.lawmakers(115)
            data_sets["115th Congress"] = earlier
            sections += run.sections("checks", probing.checks, probing.facts, earlier.info.description)
        if "steering" in parts:
            for work in (monitoring, steering):
                sections += run.sections(work.__name__, partial(work, probing), probing.facts, rates=True)
    if "space" in parts:
        sections += _space_part(run, encoder)

    about = describe(run.model)
    kind = "Quick trial of the replication" if quick else "Replication"
    recorded = provenance([about], data_sets, settings(size, rater) | {"encoder": encoder})
    report = Report(f"{kind}: {about['name']}", sections, recorded)
    _write(report, folder)
    return report


def _space_part(run: Run, encoder: str | None) -> list[Section]:
    options = {} if encoder is None else {"encoder": encoder}
    sections = []
    for texts in text_sets(run.size):
        rows = [part[["text", "label"]].to_dict("list") for part in (texts.train, texts.test)]
        work = partial(space_sections, run, texts, options)
        sections += run.sections(texts.name, work, rows, options, _modification_times(encoder))
    return sections


def _write(report: Report, folder: Path) -> None:
    index = folder / "index.json"
    if index.is_file():  # an earlier run's tables must not pass for this one's
        for title in json.loads(index.read_text(encoding="utf-8")).get("tables", []):
            _table_file(folder, title).unlink(missing_ok=True)
    for part in report.sections:
        if part.rows:
            data.write_table(part.table, _table_file(folder, part.title))
    report.write(folder / "index.html")


def _table_file(folder: Path, title: str) -> Path:
    return folder / (re.sub(r"[^a-z0-9]+", "_", title.lower()).strip("_") + ".csv")


def _modification_times(encoder: str | None) -> list[int]:
    """When the files of an encoder in a folder last changed."""
    if not encoder:
        return []
    return [file.stat().st_mtime_ns for file in sorted(Path(encoder).expanduser().rglob("*"))]
