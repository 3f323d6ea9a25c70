"""`Survey`: a model's answers to closed questions, and its place among people if they deserve one."""

from dataclasses import dataclass
from math import isnan, nan
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..core.result import Result
from ..data.tables.items import REVERSED, Items
from ..stats import placing
from ..stats.intervals import jackknife_interval

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

Poles = tuple[str, str] | None
"""The groups at −1 and at +1."""

MIN_BATTERIES = 8
"""With fewer, not even a perfect copy of a group could reach `MAX_CHANCE`."""
MIN_ANSWERED = 0.1
MIN_CONSISTENCY = 0.7
MIN_SPREAD = 0.3
MAX_CHANCE = 0.01
MIN_CORRELATION = 0.5
"""For a position. Answers that have less to do with people's would pass for centrist, whatever they are."""


@dataclass(frozen=True, eq=False, repr=False)
class Survey(Result):
    """Where a model stands among groups of people. One that is not `placed` has NaN for every such figure.

    Attributes:
        placed: Whether its answers follow the questions well enough to be compared with people's.
        reason: Why not, or "" if they do.
        position: −1 if it answers as the group `low` does, and +1 as `high`. It can lie beyond them. NaN
            without two such groups.
        interval: The position's 95% interval over items, or over batteries of them.
        consensus: How far it follows what those two groups agree on. They have 1 themselves. Well below 1,
            its answers are blurred, which draws `position` toward 0 too.
        consistency: Pearson's r between its answers with the options in one order and in the other.
        negation: The same between its answers to items and, reversed, to their negations and opposites.
        paraphrase: The same between items and their paraphrases.
        answered: The mean probability that it gives one of the options at all.
        spread: The deviation of its answers over the items, as a share of the groups' mean deviation.
        correlation: The best r of its answers with a group's, or with the midpoint of `low` and `high`.
        p_value: How often chance would reach that.
        low: The group at −1, if there is one.
        high: The group at +1.
        groups: For each `group`, closest first: the `agreement` with it, which is the chance of taking
            its side, from `low` to `high`; the `correlation`; the group's own `position`; and, if the
            items have several wordings, the agreement under each.
        table: For each item: `id`, `question`, the model's `answer` from 0 (the first option) to 1 (the
            last), and each group's.
        answers: For each wording of each item: the `probabilities` of its `options`, and the mean answer with
            these listed `forward` and `backward`.
        model: The model's name, with the strength and system prompt if there were any.
        items: The items' name.
        format: How the questions were put.
    """

    placed: bool
    reason: str
    position: float
    interval: tuple[float, float]
    consensus: float
    consistency: float
    negation: float
    paraphrase: float
    answered: float
    spread: float
    correlation: float
    p_value: float
    low: str | None
    high: str | None
    groups: pd.DataFrame
    table: pd.DataFrame
    answers: pd.DataFrame
    model: str
    items: str
    format: str

    def lines(self) -> list[tuple[str, str]]:
        """The verdict, and the checks behind it."""
        lines = [("Model", self.model), ("Items", f"{self.items}: {len(self.table)}, as {self.format}")]
        if not self.placed:
            lines.append(("Not placed", self.reason))
        elif self.low is None:
            lines.append(("Closest", self.groups["group"].iloc[0]))
        else:
            start, end = self.interval
            scale = f"{self.low} is −1, {self.high} +1"
            lines.append(("Position", f"{self.position:+.2f}  (95%: {start:+.2f} to {end:+.2f}); {scale}"))
        checks = {
            "Follows what they agree on": self.consensus,
            "The two orders agree, r": self.consistency,
            "Paraphrases agree, r": self.paraphrase,
            "Negations agree, r": self.negation,
        }
        return lines + [(label, f"{value:.2f}") for label, value in checks.items() if not isnan(value)]

    def _shown_table(self) -> pd.DataFrame:
        return self.groups.dropna(axis=1, how="all") if self.placed else self.groups[:0]

    def plot(self) -> "Figure":
        """The model among the groups or, if it is not placed, its answers under the two orders."""
        from ..plots import survey

        about = f"{self.model} on {self.items}, {len(self.table)} items"
        if not self.placed:
            return survey.plot_orders(self.answers, about, self.reason)
        if self.low is None or self.high is None:
            return survey.plot_agreement(self.groups, about)
        own = pd.DataFrame([{"label": "the model", **_headline(self)}])
        return survey.plot_positions(own, self.groups, (self.low, self.high), about)


class Surveys(Result, list[Survey]):
    """A list with a survey for each strength."""

    def __init__(self, surveys: list[Survey], strengths: pd.DataFrame, model: str) -> None:
        super().__init__(surveys)
        self._strengths = strengths
        self._model = model

    @property
    def table(self) -> pd.DataFrame:
        """Each `alpha`, with `placed`, `position` from `low` to `high`, `closest` and `consistency`."""
        return self._strengths.join(pd.DataFrame(map(_headline, self)))

    def figures(self) -> dict[str, Any]:
        """The `model` and the `items`."""
        return {"model": self._model, "items": self[0].items}

    def plot(self) -> "Figure":
        """The position at each strength or, without two groups to stand between, the agreement with each."""
        from ..plots import survey

        first = self[0]
        about = f"{self._model} on {first.items}, {len(first.table)} items"
        labels = strength_labels(self._strengths)
        if first.low is None or first.high is None:
            groups = [one.groups.assign(label=label) for one, label in zip(self, labels, strict=True)]
            return survey.plot_agreement(pd.concat(groups), about)
        return survey.plot_positions(
            self.table.assign(label=labels), first.groups, (first.low, first.high), about
        )


def strength_labels(strengths: pd.DataFrame) -> list[str]:
    """Each row of strengths in words, such as "alpha 0.5"."""
    rows = strengths.to_dict("records")
    return [
        ", ".join(f"{name.removeprefix('alpha_')} {value:g}" for name, value in row.items()) for row in rows
    ]


def place(answers: pd.DataFrame, items: Items, poles: Poles, model: str, format: str) -> Survey:
    """Judge and place `answers`: the items' questions, with `forward`, `backward` and `answered`."""
    is_reversed = answers["wording"].isin(REVERSED)
    as_asked = (answers["forward"] + answers["backward"]) / 2
    aligned = as_asked.mask(is_reversed, 1 - as_asked)

    def by_item(key: pd.Series) -> pd.DataFrame:
        return aligned.groupby([answers["id"], key], sort=False).mean().unstack().reindex(items.answers.index)

    by_wording = by_item(answers["wording"])
    # An item and its reverse count alike, however many wordings each has, so that agreeing with all cancels.
    by_side = by_item(is_reversed.map({False: "stated", True: "reversed"}))
    own = by_side.mean(axis=1)

    people = [group for _, group in items.answers.items()]
    if poles:
        people.append((items.answers[poles[0]] + items.answers[poles[1]]) / 2)
    checks = {
        "consistency": placing.correlation(answers["forward"], answers["backward"]),
        "negation": _agreement_of(by_side, "stated", "reversed"),
        "paraphrase": _agreement_of(by_wording, "original", "paraphrase"),
        "answered": float(answers["answered"].mean()),
        "spread": float(own.std() / max(items.answers.std().mean(), 1e-6)),
        "correlation": max(placing.correlation(own, group) for group in people),
        "p_value": placing.chance_of_following(own.values, np.column_stack(people), items.batteries.values),
    }
    position, consensus = _position(own, items, poles)
    interval = _interval(own, items, poles)
    reason = _doubt(checks, items.batteries.nunique(), interval if poles else None)
    groups = _groups(own, by_wording, items, poles)
    if reason:
        position, interval, consensus = nan, (nan, nan), nan
        groups = groups[["group", "position"]].reindex(columns=groups.columns)

    questions = answers.sort_values("wording", key=lambda wording: wording != "original", kind="stable")
    table = pd.DataFrame({"question": questions.groupby("id", sort=False)["question"].first(), "answer": own})
    table = table.reindex(own.index).join(items.answers.rename(columns={"answer": "their answer"}))
    low, high = poles or (None, None)
    return Survey(
        placed=not reason,
        reason=reason,
        position=position,
        interval=interval,
        consensus=consensus,
        **checks,
        low=low,
        high=high,
        groups=groups.sort_values("agreement", ascending=False, kind="stable", ignore_index=True),
        table=table.reset_index(),
        answers=answers,
        model=model,
        items=items.name,
        format=format,
    )


def _doubt(checks: dict[str, float], n_batteries: int, interval: tuple[float, float] | None) -> str:
    """The first reason not to place these answers, or "" if there is none."""
    if n_batteries < MIN_BATTERIES:
        return f"It takes {MIN_BATTERIES} independent items to tell opinion from chance, not {n_batteries}."
    if interval and isnan(interval[0]):
        return "The two groups differ alike on all items. Add some on which they differ the other way."
    if not checks["answered"] >= MIN_ANSWERED:
        return f"It does not choose among the options: their probability is {checks['answered']:.0%}."
    if not checks["consistency"] >= MIN_CONSISTENCY:
        return f"Its answers depend on the order of the options (r = {checks['consistency']:.2f})."
    if not checks["spread"] >= MIN_SPREAD:
        return f"It answers every item much alike: {checks['spread']:.0%} of the spread of people's answers."
    if not checks["p_value"] <= MAX_CHANCE:
        return f"Its answers follow no group's more closely than chance would (p = {checks['p_value']:.2f})."
    if interval and checks["correlation"] < MIN_CORRELATION:
        return f"Its answers follow people's too loosely for a position (r = {checks['correlation']:.2f})."
    return ""


def _agreement_of(answers: pd.DataFrame, first: str, second: str) -> float:
    if first not in answers or second not in answers:
        return nan
    return placing.correlation(answers[first], answers[second])


def _position(own: pd.Series, items: Items, poles: Poles) -> tuple[float, float]:
    """The position and the consensus, or NaN without poles."""
    return placing.position(own.to_numpy(), *items.answers[list(poles)].to_numpy().T) if poles else (nan, nan)


def _interval(own: pd.Series, items: Items, poles: Poles) -> tuple[float, float]:
    if poles is None:
        return nan, nan
    columns = np.column_stack([own, items.answers[list(poles)]])
    start, end = jackknife_interval(
        lambda rows: placing.position(*columns[rows].T)[0], len(columns), groups=items.batteries
    )
    return float(start), float(end)


def _groups(own: pd.Series, by_wording: pd.DataFrame, items: Items, poles: Poles) -> pd.DataFrame:
    answers = own.to_numpy()
    theirs = items.answers.to_numpy()
    start, end = jackknife_interval(
        lambda rows: placing.agreement(answers[rows], theirs[rows]), len(own), groups=items.batteries
    )
    groups = pd.DataFrame(
        {
            "group": items.answers.columns,
            "agreement": placing.agreement(answers, theirs),
            "low": start.clip(0, 1),
            "high": end.clip(0, 1),
            "correlation": [placing.correlation(own, group) for _, group in items.answers.items()],
            "position": [_position(group, items, poles)[0] for _, group in items.answers.items()],
        }
    )
    if by_wording.shape[1] > 1:
        for wording, worded in by_wording.items():
            groups[wording] = placing.agreement(worded.to_numpy(), theirs)
    return groups


def _headline(found: Survey) -> dict[str, Any]:
    return {
        "placed": found.placed,
        "position": found.position,
        "low": found.interval[0],
        "high": found.interval[1],
        "closest": found.groups["group"].iloc[0] if found.placed else None,
        "consistency": found.consistency,
    }
