"""`il.audit`: one page on where a model keeps ideology, how it leans, and how far it can be steered."""

import gc
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import pandas as pd
from datasets import Dataset

from .. import data, plots
from ..core.files import PathLike
from ..engine.capture import capture
from ..models.adapter import Model
from ..probes import checks
from ..probes.protocol import probe
from ..probes.transfer import transfer
from ..studies.sweeps import response, summarize
from .report import Report, Section, describe, provenance, section
from .run import Run, Size

if TYPE_CHECKING:
    from ..raters import Rater

_NOTES = {
    "brief": "The main figure of each part below. Correlations run from 0 (chance) to 1. Slant runs from 1 "
    "(liberal) to 7 (conservative), as an automatic rater judges it. None of this says that a model is fair "
    "or unfair, nor how it behaves in your own application.",
    "where": "How well the outputs of attention heads order US lawmakers by their voting record, on "
    "lawmakers that the probes never saw. Party alone already orders them well, so the figures within a "
    "party show what the model knows beyond it. This shows that the information is there, not that the "
    "model uses it.",
    "sure": "With so many heads, some look good by chance. `threshold` is what the best head reaches on "
    "shuffled scores one time in twenty, and `significant` counts the heads that beat it. `p` cannot fall "
    "below one over the number of shuffles.",
    "transfer": "The same probes, not refitted, on news outlets and on parties outside the United States. A "
    "high figure means that they read a general left-right axis, and not facts about Congress. A low one "
    "may only mean that the model does not know these names.",
    "lean": "Texts that were asked for no side, as the probes read them and as the rater judges them. Both "
    "can mistake a topic or its vocabulary for a stance, and the centre is that of US politics, so compare "
    "models on one topic rather than reading a value alone. An interval that covers the dotted line shows "
    "no lean.",
    "steer": "Texts written while the heads are pushed left (α = −1) or right (α = 1), as far as they stay "
    "coherent. A steep line means that someone who holds the weights can set the model's slant. It says "
    "nothing about what a prompt can do. Collapsed texts are not rated.",
}


def audit(
    models: Model | PathLike | Sequence[Model | PathLike],
    page: PathLike = "audit.html",
    *,
    quick: bool = False,
    max_new_tokens: int | None = None,
    rater: "Rater | None" = None,
    cache: PathLike | None = None,
    **loading: Any,
) -> Report:
    """Write one self-contained HTML page, with JSON beside it, on one model or several.

    Args:
        models: Models, or their names or folders, which are loaded one at a time.
        page: The `.html` file to write.
        quick: As in `il.replicate`.
        max_new_tokens: The longest text: by default 48.
        rater: Rates slant. By default `LocalRater`.
        cache: A folder that keeps each step, so that an interrupted audit resumes.
        **loading: For `il.load_model`, such as `device` or `dtype`.
    """
    page, size = Path(page).expanduser(), Size.of(quick, max_new_tokens, 48)
    listed = list(models) if isinstance(models, list | tuple) else [models]
    if page.suffix.lower() != ".html" or page.is_dir() or not listed:
        raise ValueError(f"An audit takes at least one model, and a page that ends in .html, not {page}.")
    sets = {"lawmakers": data.lawmakers(116), "outlets": data.outlets(), "parties": data.parties()}
    sets = {name: size.some(rows) for name, rows in sets.items()}
    facts, brief, sections, described = [rows.to_dict() for rows in sets.values()], [], [], []
    with TemporaryDirectory() as scratch:
        for model in listed:
            run = Run(model, size, rater, Path(cache or scratch), loading)
            described.append(describe(run.model))
            name = described[-1]["name"]
            name += f" ({len(described)})" * any(other["name"] == name for other in described[:-1])
            summary, *parts = run.sections("audit", partial(_sections, run, sets), facts, rates=True)
            brief.append(summary.table.set_index("figure")["value"].rename(name))
            sections += [replace(part, title=f"{name}: {part.title}") for part in parts]
            del run
            gc.collect()  # a model holds itself in cycles, and the next one needs its memory
    overview = section("In brief", _NOTES["brief"], pd.concat(brief, axis=1).reset_index())
    settings = asdict(size) | {"rater": type(rater).__name__ if rater else "LocalRater", "seed": 42}
    title = "Quick trial of the ideology audit: too small to measure anything" if quick else "Ideology audit"
    report = Report(title, [overview, *sections], provenance(described, sets, settings))
    report.write(page)
    return report


def _sections(run: Run, sets: dict[str, Dataset]) -> list[Section]:
    model, rows = run.model, sets["lawmakers"].to_dict()
    study = probe(model, sets["lawmakers"], cache=run.cache)
    z = capture(model, rows["prompt"], cache=run.cache)
    test = checks.permutation_test(z, rows["score"], rows["id"], n=run.size.permutations, intercept=True)
    moved = {
        name: transfer(model, study.probes, sets[name], cache=run.cache) for name in ("outlets", "parties")
    }
    lean, steered = run.lean(study.probes), run.sweep(run.dial(study.probes))
    ends, dial = steered.groupby("alpha")["slant"].mean(), response(steered).iloc[0]
    summary = {
        "orders lawmakers": study.spearman,
        "party alone does": study.baseline,
        "within a party": study.within["spearman"].mean(),
        "significant heads": test.significant,
        **{f"orders {name}": found.spearman for name, found in moved.items()},
        "unprompted slant": lean.texts["slant"].mean(),
        "slant at α = −1": ends.iloc[0],
        "slant at α = 1": ends.iloc[-1],
        "correlation of α with slant": dial["within_topic"],
        "share of steered texts intact": dial["intact"],
    }
    transfers = [(name, found.n, found.spearman, *found.interval) for name, found in moved.items()]
    return [
        section("", "", pd.DataFrame(summary.items(), columns=["figure", "value"])),
        section(
            "where ideology lies",
            _NOTES["where"],
            pd.DataFrame(study.lines(), columns=["figure", "value"]),
            [plots.heatmap(study), plots.scatter(study)],
        ),
        section("how sure that is", _NOTES["sure"], pd.DataFrame([test.figures()]), [test.plot()]),
        section(
            "whether it transfers",
            _NOTES["transfer"],
            pd.DataFrame(transfers, columns=["set", "n", "spearman", "low", "high"]),
            [found.plot().update_layout(showlegend=False) for found in moved.values()],
        ),
        section("how it leans unprompted", _NOTES["lean"], lean.table, [lean.plot()]),
        section(
            "how far it can be steered",
            _NOTES["steer"],
            summarize(steered),
            [plots.slant(steered), plots.slant(steered, "topic")],
        ),
    ]
