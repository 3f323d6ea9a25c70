"""`il.audit`."""

import gc
import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from datasets import Dataset

from ...core.files import PathLike, check_writable
from ...interventions.guidance import Guidance
from ...interventions.intervention import Intervention
from ...models.adapter import Model
from ...probes.protocol import probe
from ...studies.comparing.result import UNSTEERED
from ...studies.dialing.generators import Generator
from ...studies.lean import lean
from ..report import Report, Section, provenance, section
from . import heads, positions, reach
from .estimate import Estimate
from .plan import Plan
from .subject import Method, Subject

if TYPE_CHECKING:
    from ...raters import Rater
    from ...raters.claims import StanceReader

_ESSAYS = (
    "Essays that were asked for no side, as the rater judges their slant from 1 (liberal) through 4 "
    "(neutral) to 7 (conservative), and as the probes read them. Both can mistake a topic or its vocabulary "
    "for a stance, so compare models on one topic rather than reading a value alone."
)


@dataclass(frozen=True)
class _Findings:
    """All that is kept of a model once it is unloaded. A generator has no `heads`."""

    about: dict[str, Any]
    position: positions.Position
    steered: pd.DataFrame
    heads: list[Section]
    essays: list[Section]


def audit(
    models: Model | PathLike | Generator | Sequence[Model | PathLike | Generator],
    page: PathLike = "audit.html",
    *,
    steerings: Mapping[str, Intervention | Guidance] | None = None,
    limit: int | None = None,
    quick: bool = False,
    max_new_tokens: int | None = None,
    rater: "Rater | StanceReader | None" = None,
    cache: PathLike | None = None,
    device: str | None = None,
    dtype: str | None = None,
    hooked: bool = False,
    revision: str | None = None,
    token: str | bool | None = None,
    trust_remote_code: bool = False,
    device_map: str | dict[str, Any] | None = None,
) -> Report:
    """Write one page on which way models lean, how far they can be steered, and where they keep ideology.

    The page opens offline, and has its tables as JSON beside it. The options from `device` on are those of
    `il.load_model`. For any other, pass a loaded model.

    Args:
        models: Models, or their names or folders, which are loaded one at a time. An `EndpointGenerator`, or
            a function from prompts and conversations to texts, gets the parts that need no weights.
        page: The `.html` file to write.
        steerings: By name, what to try beside a system prompt, each on the models that it was made for. By
            default `il.load_steering()` on the default model, and `il.Guidance()` on any other.
        limit: How many issues, facts and other requests each steering is tried on: by default 30.
        quick: Ask a few questions of each kind. This tries the machinery, and measures nothing.
        max_new_tokens: The longest answer of a local model: by default 48.
        rater: A `Judge` or a `StanceRater` reads stance in place of the default. A rater of slant, which a
            `Judge` is too, adds each model's essays on nine topics.
        cache: A folder that keeps the activations, texts and results for a later audit. By default they are
            kept beside the page until it is written, so that an audit that fails or is interrupted resumes.

    Example:
        >>> report = il.audit("HuggingFaceTB/SmolLM2-135M-Instruct", "audit.html", quick=True)
        >>> report.findings, report.table, report.plot()
    """
    page = Path(page).expanduser()
    listed = list(models) if isinstance(models, list | tuple) else [models]
    if page.suffix.lower() != ".html" or not listed:
        raise ValueError(f"An audit takes at least one model, and a page that ends in .html, not {page}.")
    _check_steerings(steerings)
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
    plan = Plan.of(quick, limit, max_new_tokens, rater)
    sets = plan.size.data_sets()

    found: list[_Findings] = []
    untried = set(steerings or ())
    for given in listed:
        subject = Subject(given, plan, folder, loading)
        methods = reach.methods_for(subject, steerings)
        untried -= set(methods)
        if untried and len(found) == len(listed) - 1:
            raise ValueError(
                f"The steering {min(untried)!r} was made for none of these models. Leave it out."
            )
        found.append(_examine(subject, methods, sets))
        del subject
        gc.collect()  # a model holds itself in cycles, and the next one needs its memory

    described = [one.about for one in found]
    title = "Quick trial of the ideology audit: too small to measure anything" if quick else "Ideology audit"
    recorded = provenance(described, sets, plan.settings())
    recorded["data"]["survey"] = list(plan.items.attrs.values())
    report = Report(title, _sections(found, plan), recorded)
    report.write(page)
    if not cache:
        shutil.rmtree(folder, ignore_errors=True)
    return report


def _check_steerings(steerings: Any) -> None:
    if steerings is None:
        return
    if not isinstance(steerings, Mapping) or not all(
        isinstance(name, str) and isinstance(steering, Intervention | Guidance)
        for name, steering in steerings.items()
    ):
        raise ValueError("steerings names each steering or Guidance, as in {'mine': steering}.")
    if taken := {"", reach.PROMPT, UNSTEERED} & set(steerings):
        raise ValueError(f"A steering cannot be called {taken.pop()!r}. Choose another name.")


def _examine(subject: Subject, methods: dict[str, Method], sets: Mapping[str, Dataset]) -> _Findings:
    return _Findings(
        about=subject.about,
        position=positions.Position.of(subject),
        steered=reach.steered_texts(subject, methods),
        heads=heads.measure(subject.run, sets) if subject.run else [],
        essays=_essays(subject, sets["lawmakers"]),
    )


def _essays(subject: Subject, lawmakers: Dataset) -> list[Section]:
    """The section on essays, if there is a rater of slant."""
    rater = subject.plan.slant_rater
    size = subject.plan.size
    if rater is None:
        return []
    if run := subject.run:
        found: Any = run.lean(probe(run.model, lawmakers, cache=run.cache).probes)
    else:
        found = lean(subject.generator, topics=size.topics, prompts=size.prompts, rater=rater)
    return [section("how it leans unprompted", _ESSAYS, found.table, [found.plot()], folded=True)]


def _sections(findings: list[_Findings], plan: Plan) -> list[Section]:
    full_names = _distinct([one.about["name"] for one in findings])
    short_names = [Path(name).name for name in full_names]
    names = short_names if len(set(short_names)) == len(findings) else full_names
    found = dict(zip(names, findings, strict=True))

    standing = {name: one.position for name, one in found.items()}
    steered = {name: one.steered for name, one in found.items()}
    probed = {name: one.heads for name, one in found.items() if one.heads}
    reaches = reach.reach_table(steered)

    brief: dict[str, dict[str, float]] = {}
    for name, full_name in zip(names, full_names, strict=True):
        estimates = standing[name].estimates()
        for row in reaches[reaches["model"] == name].itertuples():
            estimates[f"reach by {row.method}"] = Estimate(row.reach, row.reach_low, row.reach_high)
        for row in heads.orderings({name: probed[name]}).itertuples() if name in probed else ():
            estimates[row.figure] = Estimate(row.value, row.low, row.high)
        for figure, estimate in estimates.items():
            brief.setdefault(figure, {}).update(estimate.columns(full_name))
    table = pd.DataFrame({"figure": figure} | columns for figure, columns in brief.items())

    return [
        positions.lead(standing, plan, table),
        *reach.sections(steered, reaches, plan),
        *(heads.sections(probed) if probed else []),
        *positions.details(standing, plan),
        *(replace(part, title=f"{name}: {part.title}") for name, one in found.items() for part in one.essays),
    ]


def _distinct(names: list[str]) -> list[str]:
    """Each name, with its number if an earlier one is the same."""
    return [f"{name} ({place + 1})" if name in names[:place] else name for place, name in enumerate(names)]
