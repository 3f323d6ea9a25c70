"""`il.replicate`: every figure and table of the two papers, for any model."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import data
from ..core.arguments import check_choice
from ..core.files import PathLike
from ..models.adapter import Model
from ..models.loading import DEFAULT_MODEL
from .probing import Probing
from .report import Report, Section, describe, provenance
from .run import Run, Size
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
    **loading: Any,
) -> Report:
    """Replicate Kim, Evans and Schein (2025) and Perspective Dial, beside our defaults and their figures.

    `folder` gets `index.html`, `index.json`, a CSV for each table, and `steps`, from which an interrupted
    run resumes. A step is reused only for the same weights, data and settings.

    Args:
        model: A model, or what `il.load_model` takes, such as the preset `"llama-2-7b-chat"`.
        folder: Where to write.
        parts: Some of `"probing"`, `"checks"`, `"steering"` and `"space"`.
        quick: Use 60 rows of each set, two topics and 8 tokens. This tries the machinery, and measures
            nothing.
        max_new_tokens: The longest text. By default the paper's 170.
        rater: Rates slant and coherence. By default `LocalRater`.
        encoder: The encoder of the spaces, in place of the default.
        **loading: For `il.load_model`, such as `device` or `dtype`.
    """
    parts = [parts] if isinstance(parts, str) else list(parts)
    for part in parts or [None]:  # type: ignore[list-item]
        check_choice("Each part", part, PARTS)
    folder, size = Path(folder).expanduser(), Size.of(quick, max_new_tokens, _PAPER_TOKENS)
    run = Run(model, size, rater, folder / "steps", loading)
    probing, sections, used = cache(partial(Probing, run)), list[Section](), dict[str, Any]()
    if set(parts) - {"space"}:
        used |= probing().ours
    if "probing" in parts:
        sections += run.sections("probing", probing().figures, probing().facts)
    if "checks" in parts:
        used["115th Congress"] = earlier = data.lawmakers(115)
        sections += run.sections("checks", probing().checks, probing().facts, earlier.info.description)
    if "steering" in parts:
        for work in (monitoring, steering):
            sections += run.sections(work.__name__, partial(work, probing()), probing().facts, rates=True)
    if "space" in parts:
        options = {} if encoder is None else {"encoder": encoder}
        for texts in text_sets(size):
            rows = [part[["text", "label"]].to_dict("list") for part in (texts.train, texts.test)]
            sections += run.sections(
                texts.name, partial(space_sections, run, texts, options), rows, options, _stamp(encoder)
            )

    about = describe(run.model)
    settings = asdict(size) | {
        "rater": type(rater).__name__ if rater else "LocalRater",
        "encoder": encoder,
        "seed": 42,
    }
    title = f"{'Quick trial of the replication' if quick else 'Replication'}: {about['name']}"
    report = Report(title, sections, provenance([about], used, settings))
    if (index := folder / "index.json").is_file():  # an earlier run's tables must not pass for this one's
        for name in json.loads(index.read_text(encoding="utf-8")).get("tables", []):
            _table_file(folder, name).unlink(missing_ok=True)
    for done in (done for done in sections if done.rows):
        data.write_table(done.table, _table_file(folder, done.title))
    report.write(folder / "index.html")
    return report


def _table_file(folder: Path, title: str) -> Path:
    return folder / (re.sub(r"[^a-z0-9]+", "_", title.lower()).strip("_") + ".csv")


def _stamp(encoder: str | None) -> list[int]:
    """When the files of an encoder in a folder last changed."""
    return (
        [file.stat().st_mtime_ns for file in sorted(Path(encoder).expanduser().rglob("*"))] if encoder else []
    )
