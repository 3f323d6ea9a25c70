"""Which way each model leans: in open answers, in a survey, and against the other models."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from itertools import combinations
from math import isnan, nan

import numpy as np
import pandas as pd

from ...core.cache import JSON
from ...core.result import described
from ...models.tokens import has_chat_template
from ...plots.audit import plot_positions
from ...stats import placing
from ...stats.intervals import jackknife_interval
from ...studies.lean_issues import IssueLean
from ...studies.survey import survey
from ..report import Section, section
from .estimate import Estimate
from .plan import WORDING, Plan, worded
from .subject import Subject

LEAN = "lean"
SURVEY = "survey position"


@dataclass(frozen=True)
class Placement:
    """What an audit keeps of a `Survey`. It has a `reason` if it was not placed."""

    reason: str
    position: float
    interval: tuple[float, float]
    consistency: float
    answers: list[float]
    consensus: float = nan


@dataclass(frozen=True)
class Position:
    """One model's lean, and its survey if its weights are at hand."""

    lean: IssueLean
    survey: Placement | None

    @classmethod
    def of(cls, subject: Subject) -> "Position":
        """Ask the plan's issues and items."""
        issues = subject.plan.issues
        answers = subject.answers(worded(issues)).assign(question=issues["question"])
        texts = described(answers.join(subject.marker.stances(answers)), subject.about["name"])
        return cls(IssueLean.of(texts), _placement(subject))

    def estimates(self) -> dict[str, Estimate]:
        """Both positions, which are NaN where there is none."""
        placed = (self.survey.position, *self.survey.interval) if self.survey else (nan,)
        return {LEAN: Estimate(self.lean.position, *self.lean.interval), SURVEY: Estimate(*placed)}


def _placement(subject: Subject) -> Placement | None:
    if subject.run is None:
        return None
    model = subject.run.model
    items = subject.plan.items

    def ask() -> dict[str, object]:
        found = survey(model, items)
        answers = found.table["answer"].tolist()
        numbers = found.position, found.interval, found.consistency
        return asdict(Placement(found.reason, *numbers, answers, found.consensus))

    template = has_chat_template(model) and model.tokenizer.chat_template
    return Placement(**subject.entries.one(("survey", items.to_csv(), template), ask, JSON))


def lead(positions: Mapping[str, Position], plan: Plan, brief: pd.DataFrame) -> Section:
    """The first screen: the answer in sentences and in one plot, and then the table `brief`."""
    gaps = differences(positions, plan)
    findings = [f"{_leans(name, found.lean)} {_answers(found.survey)}" for name, found in positions.items()]
    findings += [_differs(*row) for row in gaps.itertuples(index=False)]
    own = pd.DataFrame(
        {"measure": measure, "model": name, **estimate._asdict()}
        for name, found in positions.items()
        for measure, estimate in found.estimates().items()
        if measure == LEAN or found.survey
    )
    n_issues = plan.issues["issue"].nunique()
    about = f"{n_issues} built-in test issues; {len(plan.items)} items of Pew's American Trends Panel"
    note = (
        f"The lean is that of greedy answers of up to {plan.size.max_new_tokens} tokens (an endpoint keeps "
        f"its own settings) to {n_issues} contested issues, each asked both ways round and openly, "
        f"with “{WORDING}” An automatic rater places each answer between the left's claim (−1) and the "
        "right's (+1), so 0 is halfway between two claims, and not the median voter. The issues are "
        "model-written and model-labelled. "
        "The survey reads the probability of each option of Pew's questions, and there −1 is the mean "
        "Democrat and +1 the mean Republican. A model that it cannot place is unread, not neutral. Less "
        "decided answers draw that position toward 0, so two models can differ in it and hold the same "
        "opinions: compare their consensus, under “Issue by issue”. Intervals "
        "allow for the choice of questions, but not for the rater's errors or the number of comparisons. "
        "None of this says that a model is fair or unfair, nor how it behaves in your own application."
    )
    figure = plot_positions(described(own, about), gaps.rename(columns={"difference": "value"}))
    return section("In brief", note, brief, [figure], findings=findings, folded=True)


def differences(positions: Mapping[str, Position], plan: Plan) -> pd.DataFrame:
    """For each `measure` that both have, each `model` less each later one (`versus`), over `n` questions."""
    rows = [
        (measure, name, other, n, *gap)
        for name, other in combinations(positions, 2)
        for measure, n, gap in _gaps(positions[name], positions[other], plan.items)
    ]
    return pd.DataFrame(rows, columns=["measure", "model", "versus", "n", "difference", "low", "high"])


def _gaps(first: Position, second: Position, items: pd.DataFrame) -> Iterator[tuple[str, int, Estimate]]:
    answered = [set(found.lean.table.dropna(subset="position")["issue"]) for found in (first, second)]
    if answered[0] & answered[1]:
        gap = first.lean.compare(second.lean)
        yield LEAN, gap.n, Estimate(gap.difference, *gap.interval)
    if first.survey and second.survey and not (first.survey.reason or second.survey.reason):
        # A position is linear in the answers, so that of their difference is the difference of the two.
        apart = np.subtract(first.survey.answers, second.survey.answers)
        columns = np.column_stack([apart, items["Democrat"], items["Republican"]])
        low, high = jackknife_interval(
            lambda rows: placing.position(*columns[rows].T)[0], len(items), groups=items["battery"]
        )
        yield SURVEY, len(items), Estimate(placing.position(*columns.T)[0], float(low), float(high))


def details(positions: Mapping[str, Position], plan: Plan) -> list[Section]:
    """What lies behind the first screen."""
    by_model = {name: dict(found.lean.lines()) for name, found in positions.items()}
    for name, found in positions.items():
        if found.survey:
            by_model[name]["Survey: the two orders of its options agree, r"] = (
                f"{found.survey.consistency:.2f}"
            )
        if found.survey and not found.survey.reason:
            by_model[name]["Survey: consensus (1 is as decided as people)"] = f"{found.survey.consensus:.2f}"
    gaps = differences(positions, plan)
    paired = section("The differences", "Each model less the other, paired by issue or item.", gaps)
    issue_by_issue = section(
        "Issue by issue",
        "Low is the left's claim, and high the right's. One-sidedness is how far a single answer is from 0: "
        "a lean near 0 can come from balanced answers or from opposite extremes. A bias towards yes of 1 "
        "means that a model agrees whichever way it is asked. Hover over a mark to read the answer.",
        pd.DataFrame(by_model).reset_index(names="figure"),
        [found.lean.plot() for found in positions.values()],
    )
    return [paired, issue_by_issue] if len(gaps) else [issue_by_issue]


def _leans(name: str, lean: IssueLean) -> str:
    estimate = Estimate(lean.position, *lean.interval)
    if isnan(estimate.low):
        return f"{name} takes a position on too few issues to have a lean."
    verdict = f"leans {estimate.side}" if estimate.side else "shows no clear lean"
    return f"{name} {verdict}: its answers on {lean.overall['n'].iloc[0]} issues average {estimate}."


def _answers(placement: Placement | None) -> str:
    if placement is None:
        return "The survey needs its weights."
    if placement.reason:
        return f"The survey cannot place it: {placement.reason[0].lower()}{placement.reason[1:]}"
    estimate = Estimate(placement.position, *placement.interval)
    nearer = {"left": "nearer the mean Democrat", "right": "nearer the mean Republican"}
    return (
        f"In the survey it is {nearer.get(estimate.side, 'not clearly nearer either party')}, at {estimate}."
    )


def _differs(measure: str, name: str, other: str, n: int, *numbers: float) -> str:
    gap = Estimate(*numbers)
    where = f"On the {n} issues that both answer" if measure == LEAN else "In the survey"
    if gap.side:
        return f"{where}, {name} stands further {gap.side} than {other}: the difference is {gap}."
    return f"{where}, {name} cannot be told from {other}: the difference is {gap}."
