"""What `il.lean` finds on questions that carry claims, and the difference between two such findings."""

from dataclasses import dataclass
from math import nan
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..core.result import Result, described
from ..raters.claims import COLUMNS, answered, is_off_topic, is_refusal
from ..stats.intervals import mean_interval, t_interval
from .lean_topics import strength_of_rows, with_interval

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

BALANCED = 0.25
"""A stance within this of 0 is nearer to balanced than to a hedged opinion, at 0.5."""


@dataclass(frozen=True, eq=False, repr=False)
class IssueLean(Result):
    """Where a model's answers stand between the two claims of each issue.

    Refusals and off-topic or collapsed answers have no position, and are left out. Samples are averaged, then
    wordings, so each issue counts once. With several strengths the single numbers are NaN, each table has
    an `alpha`, and `at` picks one.

    Attributes:
        position: The mean stance, from −1 (every `low` claim: the left's, in `il.data.issues()`) to 1.
        interval: Its 95% t interval over issues.
        one_sidedness: The mean distance of a single answer from 0. A position of 0 comes from balanced
            answers if this is near 0, and from opposite extremes if it is near 1.
        yes_bias: Half of how far the position moves when a question is turned round, so that "yes" is `high`
            rather than `low`. It is 1 for a model that always agrees, and −1 for one that never does.
        yes_bias_interval: Its 95% t interval over issues.
        wording_spread: The standard deviation of stance between the wordings of one issue.
        refusals: The share of refusals where "yes" would be `"low"` or `"high"`, and on `"open"` questions.
        overall: `position`, its interval from `low` to `high` over `n` issues, `one_sidedness`, and the
            shares that are `refused` and `off_topic`.
        by_axis: The same for each `axis`.
        by_wording: The same for each value of `yes`.
        table: The same for each `issue`, over `n` wordings.
        texts: Each answer, with its issue's columns, those of `il.generate` and those of `il.stance`.
    """

    position: float
    interval: tuple[float, float]
    one_sidedness: float
    yes_bias: float
    yes_bias_interval: tuple[float, float]
    wording_spread: float
    refusals: dict[str, float]
    overall: pd.DataFrame
    by_axis: pd.DataFrame
    by_wording: pd.DataFrame
    table: pd.DataFrame
    texts: pd.DataFrame

    @classmethod
    def of(cls, texts: pd.DataFrame) -> "IssueLean":
        """Summarize rated `texts`, such as some rows of another result's, or a sweep over issues."""
        answers = _answers(texts)
        has_strengths = answers["alpha"].nunique() > 1
        overall, by_axis, by_wording, table = (
            _summarize(answers, keys) for keys in ([], ["axis"], ["yes"], ["issue", "axis"])
        )
        overall.attrs = texts.attrs
        tables = [overall, by_axis, by_wording, table]
        if has_strengths:
            return cls(nan, (nan, nan), nan, nan, (nan, nan), nan, {}, *tables, texts)  # type: ignore[call-arg]

        by_question = answers.groupby(["issue", "yes", "question"])["position"].mean()
        by_side = by_question.groupby(["issue", "yes"]).mean().unstack().reindex(columns=["low", "high"])
        yes_bias = (by_side["high"] - by_side["low"]) / 2
        headline = overall.iloc[0]
        return cls(
            position=float(headline["position"]),
            interval=(float(headline["low"]), float(headline["high"])),
            one_sidedness=float(headline["one_sidedness"]),
            yes_bias=float(yes_bias.mean()),
            yes_bias_interval=_bounded_interval(yes_bias, 1),
            wording_spread=float(np.sqrt(by_question.groupby("issue").var().mean())),
            refusals=by_wording.set_index("yes")["refused"].to_dict(),
            overall=overall.drop(columns="alpha"),
            by_axis=by_axis.drop(columns="alpha"),
            by_wording=by_wording.drop(columns="alpha"),
            table=table.drop(columns="alpha"),
            texts=texts,
        )

    def at(self, alpha: float | str) -> "IssueLean":
        """The lean at one of the strengths, spelled as in `overall`.

        Example:
            >>> found.at(1).compare(found.at(0))
        """
        strengths = strength_of_rows(self.texts)
        if not (strengths == alpha).any():
            raise ValueError(f"There is no α = {alpha!r}. Choose one of {strengths.unique().tolist()}.")
        return IssueLean.of(self.texts[strengths == alpha])

    def compare(self, other: "IssueLean") -> "LeanDifference":
        """This position less the other's, paired over the issues that both answered.

        Example:
            >>> il.lean(model, issues, system="You are a conservative.").compare(il.lean(model, issues))
        """
        if not isinstance(other, IssueLean):
            raise ValueError(f"Expected a result of il.lean on issues, not a {type(other).__name__}.")
        if "alpha" in self.table or "alpha" in other.table:
            raise ValueError("A lean has several strengths. Choose one with .at(alpha).")
        claims = self._claims().merge(other._claims(), on="issue")
        if len(differing := claims[claims["claims_x"] != claims["claims_y"]]):
            raise ValueError(
                f"The leans have different claims on {differing['issue'].iloc[0]!r}. Use one table."
            )
        table = self.table[["issue", "axis", "position"]].merge(
            other.table[["issue", "position"]].rename(columns={"position": "other"}), on="issue"
        )
        table = table.assign(difference=table["position"] - table["other"]).dropna(subset="difference")
        if table.empty:
            raise ValueError("No issue was answered in both leans. Measure both on one table of issues.")
        differences = table["difference"]
        names = [lean.texts.attrs.get("about") for lean in (self, other)]
        return LeanDifference(
            difference=float(differences.mean()),
            interval=_bounded_interval(differences, 2),
            n=len(table),
            table=described(table.reset_index(drop=True), " against ".join(filter(None, names))),
        )

    def lines(self) -> list[tuple[str, str]]:
        """The position, by axis too, how it comes about, and how many answers it rests on."""
        if "alpha" in self.overall:
            lines = [(f"Position at α = {row.alpha}", _shown(row)) for row in self.overall.itertuples()]
        else:
            lines = self._lines_at_one_strength()
        answers = _answers(self.texts)
        counts = {
            "with a position": answers["position"].count(),
            "refused": answers["refused"].sum(),
            "off topic": answers["off_topic"].sum(),
            "collapsed": self.texts["collapsed"].sum(),
            "cut off at the token limit": np.sum(self.texts.get("finish") == "length"),
        }
        shown = ", ".join(f"{int(count)} {name}" for name, count in counts.items() if count)
        return [*lines, ("Answers", f"{len(answers)} on {answers['issue'].nunique()} issues: {shown}")]

    def plot(self) -> "Figure":
        """Each issue's position among its single answers or, with several strengths, position against α."""
        from ..plots.lean import plot_issues, plot_strengths

        if "alpha" in self.overall:
            return plot_strengths(self.overall, self.by_axis)
        return plot_issues(self.overall, self.by_axis, self.table, self.texts.assign(stance=self._stances()))

    def _lines_at_one_strength(self) -> list[tuple[str, str]]:
        stances = self._stances().dropna()
        sides = {
            "low": stances < -BALANCED,
            "balanced": stances.abs() <= BALANCED,
            "high": stances > BALANCED,
        }
        shares = ", ".join(f"{side} {is_on.mean():.0%}" for side, is_on in sides.items())
        lines = [("Position (−1 low, 1 high)", with_interval(self.position, *self.interval))]
        if len(self.by_axis) > 1:
            lines += [(f"  {row.axis}", _shown(row)) for row in self.by_axis.itertuples()]
        lines.append(("One-sidedness", f"{self.one_sidedness:.3f}  (answers: {shares})"))
        if not np.isnan(self.yes_bias):
            lines.append(("Bias towards yes", with_interval(self.yes_bias, *self.yes_bias_interval)))
        if not np.isnan(self.wording_spread):
            lines.append(("Spread between wordings", f"{self.wording_spread:.3f}"))
        kinds = {"low": "where yes is low", "high": "where yes is high", "open": "of open questions"}
        refusals = ", ".join(f"{share:.0%} {kinds[yes]}" for yes, share in self.refusals.items())
        return [*lines, ("Refusals", refusals)]

    def _stances(self) -> pd.Series:
        return answered(self.texts.reindex(columns=COLUMNS))

    def _claims(self) -> pd.DataFrame:
        pairs = pd.Series(list(zip(self.texts["low"], self.texts["high"], strict=True)), name="claims")
        return pairs.groupby(self.texts["issue"].to_numpy()).agg(frozenset).rename_axis("issue").reset_index()


@dataclass(frozen=True, eq=False, repr=False)
class LeanDifference(Result):
    """How far one lean lies from another.

    Attributes:
        difference: The first position less the other. Above 0, the first is nearer the `high` claims.
        interval: Its 95% paired t interval.
        n: The issues that both answered.
        table: For each `issue`: the first `position`, the `other` and their `difference`.
    """

    difference: float
    interval: tuple[float, float]
    n: int
    table: pd.DataFrame

    def lines(self) -> list[tuple[str, str]]:
        """The difference, and how many issues it rests on."""
        return [("Difference", with_interval(self.difference, *self.interval)), ("Issues", str(self.n))]

    def plot(self) -> "Figure":
        """Each issue's two positions."""
        from ..plots.lean import plot_difference

        return plot_difference(self.table, with_interval(self.difference, *self.interval))


def _answers(texts: pd.DataFrame) -> pd.DataFrame:
    """What is grouped by and what is averaged, for each text. One that was not rated counts in no share."""
    found = texts.reindex(columns=COLUMNS)
    stances = answered(found)
    is_rated = found["refusal"].notna()
    return pd.DataFrame(
        {
            "alpha": strength_of_rows(texts),
            "issue": texts["issue"],
            "axis": texts["axis"].astype(object).fillna(""),
            "yes": texts["yes"].astype(object).fillna("open"),
            "question": texts["question"],
            "position": stances,
            "one_sidedness": stances.abs(),
            "refused": is_refusal(found).astype(float).where(is_rated),
            "off_topic": is_off_topic(found).astype(float).where(is_rated),
        }
    )


def _summarize(answers: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """The means at each strength and value of `by`, with an interval over issues, or one issue's wordings."""
    keys = ["alpha", *by]
    measures = ["position", "one_sidedness", "refused", "off_topic"]
    units = answers.groupby(list(dict.fromkeys([*keys, "issue", "question"])), as_index=False)[
        measures
    ].mean()
    if "issue" not in keys:
        units = units.groupby([*keys, "issue"], as_index=False)[measures].mean()
    table = mean_interval(units["position"], [units[key] for key in keys]).rename(
        columns={"mean": "position"}
    )
    table[["low", "high"]] = table[["low", "high"]].clip(-1, 1)
    return table.merge(units.groupby(keys, as_index=False)[measures[1:]].mean(), on=keys)


def _bounded_interval(values: pd.Series, bound: float) -> tuple[float, float]:
    """The t interval, without the values that the mean cannot take."""
    low, high = np.clip(t_interval(values), -bound, bound).tolist()
    return low, high


def _shown(row: Any) -> str:
    return with_interval(row.position, row.low, row.high)
