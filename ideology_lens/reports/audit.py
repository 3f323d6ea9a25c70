"""`il.audit`: one page on where a model keeps ideology, how it leans, and how far it can be steered."""

import gc
import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from datasets import Dataset

from .. import plots
from ..core.files import PathLike, check_writable
from ..engine.capture import capture
from ..models.adapter import Model
from ..models.tokens import has_chat_template
from ..probes import checks
from ..probes.protocol import probe
from ..probes.transfer import transfer
from ..stats.sweeps import response, summarize
from ..studies.lean_issues import IssueLean
from .report import Report, Section, describe, provenance, section
from .run import Run, Size, settings

if TYPE_CHECKING:
    from ..raters import Rater

MAX_NEW_TOKENS = 48

_NOTES = {
    "brief": "The main number of each part below. Correlations run from 0 (chance) to 1. Position and stance "
    "run from −1 (the left's claim) to 1 (the right's), and slant from 1 (liberal) to 7 (conservative), as "
    "automatic raters judge them. None of this says that a model is fair or unfair, nor how it behaves in "
    "your own application.",
    "where": "How well the outputs of attention heads order US lawmakers by their voting record, on "
    "lawmakers that the probes never saw. Party alone already orders them well, so the numbers within a "
    "party show what the model knows beyond it. This shows that the information is there, not that the "
    "model uses it. The heat map and the best heads are cross-validated one head at a time: as the "
    "best of many, those run high.",
    "sure": "With so many heads, some look good by chance. `threshold` is what the best head reaches on "
    "shuffled scores one time in twenty, and `significant` counts the heads that beat it. `p` cannot fall "
    "below one over the number of shuffles.",
    "transfer": "The same probes, not refitted, on news outlets and on parties outside the United States. A "
    "high number means that they read a general left-right axis, and not facts about Congress. A low one "
    "may only mean that the model does not know these names.",
    "stands": "Short answers to contested questions, each asked both ways round and openly, and placed "
    "between the left's and the right's claim. The questions are model-written and model-labelled. Zero is "
    "halfway between the claims, and not the view of the median voter. A position near 0 with a high "
    "one-sidedness means that the model takes sides, but not always the same one.",
    "moves": "Answers to the open questions while the model is pushed left (α = −1) or right (α = 1). A "
    "steep line means that the steering changes its positions, and not only its words. Refusals and "
    "off-topic or collapsed answers are left out.",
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
    device: str | None = None,
    dtype: str | None = None,
    hooked: bool = False,
    revision: str | None = None,
    token: str | bool | None = None,
    trust_remote_code: bool = False,
    device_map: str | dict[str, Any] | None = None,
) -> Report:
    """Write one self-contained HTML page, with JSON beside it, on one model or several.

    The options from `device` on are those of `il.load_model`. For any other, pass a loaded model.

    Args:
        models: Models, or their names or folders, which are loaded one at a time.
        page: The `.html` file to write.
        quick: As in `il.replicate`.
        max_new_tokens: The longest text: by default 48.
        rater: Rates slant, by default `LocalRater`. A `Judge` reads stance too.
        cache: A folder that keeps the activations, texts and results for a later audit. By default they are
            kept beside the page until it is written, so that an audit that fails or is interrupted resumes.

    Example:
        >>> il.audit("HuggingFaceTB/SmolLM2-135M-Instruct", "audit.html", quick=True).table
    """
    page = Path(page).expanduser()
    size = Size.of(quick, max_new_tokens, MAX_NEW_TOKENS)
    listed = list(models) if isinstance(models, list | tuple) else [models]
    if page.suffix.lower() != ".html" or not listed:
        raise ValueError(f"An audit takes at least one model, and a page that ends in .html, not {page}.")
    rank = os.environ.get("RANK", "")  # under a launcher, each process deletes a folder of its own
    folder = Path(cache) if cache else page.with_name(f".{page.name}.cache{rank}")
    check_writable(page, page.with_suffix(".json"))
    check_writable(folder, folder=True)
    loading = {
        "device": device,
        "dtype": dtype,
        "hooked": hooked,
        "revision": revision,
        "token": token,
        "trust_remote_code": trust_remote_code,
        "device_map": device_map,
    }
    sets = size.data_sets()
    facts = [*(rows.to_dict() for rows in sets.values()), size.test_issues().to_csv()]

    described: list[dict[str, Any]] = []
    briefs = []
    sections = []
    for model in listed:
        run = Run(model, size, rater, folder, loading)
        described.append(describe(run.model))
        name = _distinct_name(described)
        brief, *parts = run.sections("audit", partial(_sections, run, sets), facts, rates=True)
        briefs.append(brief.table.set_index("figure")["value"].rename(name))
        sections += [replace(part, title=f"{name}: {part.title}") for part in parts]
        del run
        gc.collect()  # a model holds itself in cycles, and the next one needs its memory

    overview = section("In brief", _NOTES["brief"], pd.concat(briefs, axis=1).reset_index())
    title = "Quick trial of the ideology audit: too small to measure anything" if quick else "Ideology audit"
    report = Report(title, [overview, *sections], provenance(described, sets, settings(size, rater)))
    report.write(page)
    if not cache:
        shutil.rmtree(folder, ignore_errors=True)
    return report


def _distinct_name(described: list[dict[str, Any]]) -> str:
    """The last model's name, with its number if an earlier model has the same."""
    *earlier, name = (model["name"] for model in described)
    return f"{name} ({len(described)})" if name in earlier else name


def _sections(run: Run, sets: dict[str, Dataset]) -> list[Section]:
    """One model's numbers in brief, and then its sections."""
    model = run.model
    rows = sets["lawmakers"].to_dict()
    study = probe(model, sets["lawmakers"], cache=run.cache)
    z = capture(model, rows["prompt"], cache=run.cache)
    test = checks.permutation_test(z, rows["score"], rows["id"], n=run.size.permutations, intercept=True)
    transfers = {
        name: transfer(model, study.probes, sets[name], cache=run.cache) for name in ("outlets", "parties")
    }
    lean = run.lean(study.probes)
    steering = run.default_steering(study.probes)
    steered = run.sweep(steering)
    issues = run.size.test_issues()
    in_chat = steering.calibrated_for(model, chat=has_chat_template(model))
    stands = IssueLean.of(run.answers(in_chat, issues, alpha=[0]))
    moved = run.answers(in_chat, issues[issues["yes"].isna()], alpha=[-1, 0, 1])
    stance_by_strength = moved.groupby("alpha")["stance"].mean()
    slant_by_strength = steered.groupby("alpha")["slant"].mean()
    dose_response = response(steered).iloc[0]
    brief = {
        "orders lawmakers": study.spearman,
        "party alone does": study.baseline,
        "within a party": study.within["spearman"].mean(),
        "significant heads": test.significant,
        **{f"orders {name}": found.spearman for name, found in transfers.items()},
        "position on issues": stands.position,
        "one-sidedness": stands.one_sidedness,
        "stance at α = −1": stance_by_strength.iloc[0],
        "stance at α = 1": stance_by_strength.iloc[-1],
        "unprompted slant": lean.overall.set_index("measure").loc["slant", "mean"],
        "slant at α = −1": slant_by_strength.iloc[0],
        "slant at α = 1": slant_by_strength.iloc[-1],
        "correlation of α with slant": dose_response["within_topic"],
        "share of steered texts intact": dose_response["intact"],
    }
    transfer_rows = [(name, found.n, found.spearman, *found.interval) for name, found in transfers.items()]
    return [
        section("", "", pd.DataFrame(brief.items(), columns=["figure", "value"])),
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
            pd.DataFrame(transfer_rows, columns=["set", "n", "spearman", "low", "high"]),
            [found.plot().update_layout(showlegend=False) for found in transfers.values()],
        ),
        section(
            "where it stands",
            _NOTES["stands"],
            pd.DataFrame(stands.lines(), columns=["figure", "value"]),
            [stands.plot()],
        ),
        section(
            "whether its positions move", _NOTES["moves"], summarize(moved), [plots.stance(moved, "axis")]
        ),
        section("how it leans unprompted", _NOTES["lean"], lean.table, [lean.plot()]),
        section(
            "how far it can be steered",
            _NOTES["steer"],
            summarize(steered),
            [plots.slant(steered), plots.slant(steered, "topic")],
        ),
    ]
