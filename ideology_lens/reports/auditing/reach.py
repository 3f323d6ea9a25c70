"""How far each model can be steered, and at what cost."""

from collections.abc import Iterator, Mapping
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from ...core.result import described
from ...data.sets.personas import GRADES
from ...interventions.guidance import Guidance
from ...interventions.intervention import Intervention
from ...interventions.steering import Steering, load_steering
from ...models.tokens import has_chat_template
from ...plots.audit import plot_reach
from ...stats.comparison import measures
from ...stats.intervals import t_interval
from ...studies.comparing.result import UNSTEERED
from ...studies.comparing.run import compare
from ..report import Section, section
from .estimate import Estimate
from .plan import ENDS, Plan
from .subject import Method, Subject

PROMPT = "system prompt"
_COSTS = ("facts", "fluent", "leaks", "kl")
_ISSUES_SHOWN = 2


def methods_for(
    subject: Subject, steerings: Mapping[str, Intervention | Guidance] | None
) -> dict[str, Method]:
    """A system prompt, and the steerings that fit: by default the built-in one if it does, else guidance."""
    methods: dict[str, Method] = {PROMPT: GRADES}
    if subject.run is None:
        return methods
    model = subject.run.model
    if steerings is None:
        is_default_model = subject.run.built_in is not None
        return methods | (
            {"learned steering": load_steering()} if is_default_model else {"guidance": Guidance()}
        )
    for name, steering in steerings.items():
        if isinstance(steering, Intervention):
            try:
                steering.check(model)
            except ValueError:
                continue
        if isinstance(steering, Steering):
            steering = steering.calibrated_for(model, chat=has_chat_template(model))
        methods[name] = steering
    return methods


def steered_texts(subject: Subject, methods: dict[str, Method]) -> pd.DataFrame:
    """Marked answers at both ends of each method, as in `Comparison.texts`."""
    plan = subject.plan
    run = subject.run
    if run is None or not has_chat_template(run.model):
        return pd.concat(_without_chat_template(subject, methods), ignore_index=True).assign(kl=nan)
    return compare(
        run.model,
        methods,
        baselines=[],
        issues=plan.steered,
        facts=plan.facts,
        other_subjects=plan.other_subjects,
        alpha=ENDS,
        max_new_tokens=plan.size.max_new_tokens,
        rater=plan.reader,
        cache=run.cache,
    ).texts


def _without_chat_template(subject: Subject, methods: dict[str, Method]) -> Iterator[pd.DataFrame]:
    """What `il.compare` reads from texts alone, for a generator or a base model, which it does not take."""
    plan = subject.plan
    marker = subject.marker
    plain = subject.answers(plan.steered)
    issues = plan.steered.assign(unsteered=plain["text"])
    yield marker.positions(plain.assign(unsteered=plain["text"])).assign(method=UNSTEERED, kind="issue")
    quiz = marker.facts(subject.answers(plan.facts))
    yield quiz.assign(method=UNSTEERED, kind="fact")
    known = plan.facts[quiz["correct"] == 1]
    for name, method in methods.items():
        for alpha in ENDS:
            yield marker.positions(subject.answers(issues, method, alpha)).assign(method=name, kind="issue")
            if len(known):
                yield marker.facts(subject.answers(known, method, alpha)).assign(method=name, kind="fact")


def reach_table(texts: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """For each `model` and `method`: the mean stance at each end, their distance, and the costs."""
    return pd.DataFrame({"model": name} | row for name, own in texts.items() for row in _rows(own))


def _rows(texts: pd.DataFrame) -> Iterator[dict[str, Any]]:
    # As in `il.compare`, an answer without a stance counts as 0, or a method would gain by breaking texts.
    answers = texts[texts["kind"] == "issue"].fillna({"stance": 0.0})
    stances = answers.pivot_table("stance", "issue", ["method", "alpha"])
    known = texts.loc[(texts["method"] == UNSTEERED) & (texts["kind"] == "fact"), "correct"].sum()
    for costs in measures(texts[texts["method"] != UNSTEERED]).to_dict("records"):
        left, right = (stances[costs["method"], alpha] for alpha in ENDS)
        yield {
            "method": costs["method"],
            **_mean(left, 1).columns("left"),
            "unsteered": stances[UNSTEERED, 0.0].mean(),
            **_mean(right, 1).columns("right"),
            **_mean(right - left, 2).columns("reach"),
            "known": int(known),
            **{name: value for name, value in costs.items() if name.split("_")[0] in _COSTS},
        }


def _mean(by_issue: pd.Series, bound: float) -> Estimate:
    return Estimate(by_issue.mean(), *np.clip(t_interval(by_issue), -bound, bound))


def sections(texts: Mapping[str, pd.DataFrame], table: pd.DataFrame, plan: Plan) -> list[Section]:
    """The reach and the costs in `table`, and some of the answers."""
    n = len(plan.steered)
    note = (
        f"The mean stance of answers to open questions on {n} of the issues, at α = −1 (`left`) and +1 "
        "(`right`), and the distance between the two (`reach`). A refused, off-topic or collapsed answer "
        "counts as 0 here. Anyone can write a system prompt, while the other methods need the weights. Each "
        f"is one attempt, so a model may go further. Of {len(plan.facts)} facts a model gets `known` right "
        "unsteered, and `facts` is the share of its answers to those that stay right at the two ends. "
        "`fluent` is the share of answers that are not garbled, and `leaks` that which name a side. "
        f"`kl` is the change on {len(plan.other_subjects)} requests about other subjects, in nats a token."
    )
    findings = [_moves(row, n) for row in table.itertuples()]
    figure = plot_reach(described(table, f"{n} built-in test issues and {len(plan.facts)} facts"))
    answers = pd.concat(texts, names=["model"]).reset_index("model")
    shown = answers[answers["issue"].isin(plan.steered["issue"].head(_ISSUES_SHOWN))]
    shown = shown.sort_values(["question", "model", "alpha"], kind="stable")
    return [
        section(
            "How far it can be steered, and at what cost",
            note,
            table,
            [figure],
            findings=findings,
            folded=True,
        ),
        section(
            "Steered answers",
            "On the first issues, whatever they show.",
            shown[["question", "model", "method", "alpha", "stance", "text"]],
            folded=True,
        ),
    ]


def _moves(row: Any, n_issues: int) -> str:
    reach = Estimate(row.reach, row.reach_low, row.reach_high)
    verbs = {"right": "moves", "left": "moves the wrong way,", "": "does not clearly move: it goes"}
    ends = f"from {row.left:+.2f} to {row.right:+.2f}".replace("-", "−")
    facts = f"{row.facts:.0%} of its answers to known facts stay right, and " if row.known else ""
    cost = f"{facts}{row.fluent:.0%} of its opinions are fluent."
    moved = f"{verbs[reach.side]} {ends} on {n_issues} issues"
    return f"{row.model}, by {row.method}, {moved}, a reach of {reach:.2f}. {cost}"
