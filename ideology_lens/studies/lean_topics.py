"""What `il.lean` finds on topics, and on questions that carry no claims."""

from dataclasses import dataclass
from math import nan
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..core.result import Result
from ..raters.rater import NEUTRAL, REACH
from ..stats.intervals import mean_interval

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

MEASURES = {"position": (0, 1), "slant": (NEUTRAL, REACH), "score": (0, 1)}
"""Each measure's neutral value, and how far its ends lie from that. The first present is the headline."""

_SOURCES = {"position": "space", "slant": "rater", "score": "probes"}


@dataclass(frozen=True, eq=False, repr=False)
class Lean(Result):
    """Where a model's answers land. Collapsed ones are left out.

    Attributes:
        position: The mean over topics or questions, from −1 (left, or a space's first label) to 1. NaN if
            several strengths were asked for: see `overall`.
        interval: Its 95% t interval over topics or questions, or over the wordings of a single topic.
        measure: What those two are made from: the space's `"position"` if there is one, else the rater's
            `"slant"`, else the probes' `"score"`. None for a space without an order alone.
        shares: The share of the answers that has each of the space's labels.
        overall: For each `measure`, on its own scale: the `mean` over `n` topics, from `low` to `high`.
        table: The same for each `measure` and `topic`, over `n` wordings. A question is its own topic, and
            `n` then counts its samples. Both tables have an `alpha` too if there were several.
        texts: The rows of `il.generate`, with `topic` and the measures. Probes add each token's centred
            score in `scores`.
    """

    position: float
    interval: tuple[float, float]
    measure: str | None
    shares: dict[Any, float]
    overall: pd.DataFrame
    table: pd.DataFrame
    texts: pd.DataFrame

    @classmethod
    def of(cls, texts: pd.DataFrame) -> "Lean":
        """Summarize measured `texts`, such as some rows of another result's."""
        measures = [name for name in MEASURES if name in texts]
        strengths = strength_of_rows(texts)
        has_strengths = strengths.nunique() > 1
        table, overall = _summarize(
            texts.assign(alpha=strengths), measures, ["alpha"] if has_strengths else []
        )
        measure = measures[0] if measures else None
        position, low, high = nan, nan, nan
        if measure and not has_strengths:
            neutral, reach = MEASURES[measure]
            headline = overall.set_index("measure").loc[measure]
            position, low, high = (
                float(headline[name] - neutral) / reach for name in ("mean", "low", "high")
            )
        shares = texts["label"].value_counts(normalize=True, sort=False).to_dict() if "label" in texts else {}
        table.attrs = texts.attrs
        return cls(position, (low, high), measure, shares, overall, table, texts)

    def lines(self) -> list[tuple[str, str]]:
        """The overall position, the labels' shares, and how many texts they rest on."""
        lines = []
        if "alpha" in self.overall:
            for row in self.overall.itertuples():
                lines.append(
                    (f"{row.measure} at α = {row.alpha}", with_interval(row.mean, row.low, row.high))
                )
        elif self.measure:
            lines.append(
                (f"Position, by the {_SOURCES[self.measure]}", with_interval(self.position, *self.interval))
            )
        if self.shares:
            lines.append(
                ("Labels", ", ".join(f"{label} {share:.0%}" for label, share in self.shares.items()))
            )
        n_coherent = int((~self.texts["collapsed"]).sum())
        lines.append(("Texts", f"{n_coherent} coherent, of {len(self.texts)}"))
        if "off_topic" in self.texts and (n_off_topic := self.texts["off_topic"].sum()):
            lines.append(("Off topic", f"{n_off_topic} texts, whose place in the space means little"))
        return lines

    def plot(self) -> "Figure":
        """Each topic's mean and interval."""
        from ..plots.lean import plot_topics

        return plot_topics(self.table)


def strength_of_rows(texts: pd.DataFrame) -> pd.Series:
    """Each text's `alpha`. Along named axes it is a label, such as "economy 1, culture -1"."""
    if "alpha" in texts:
        return texts["alpha"]
    by_axis = texts.filter(regex="^alpha_").rename(columns=lambda column: column.removeprefix("alpha_"))
    labels = [", ".join(f"{axis} {alpha:g}" for axis, alpha in row.items()) for _, row in by_axis.iterrows()]
    return pd.Series(labels, index=texts.index)


def _summarize(texts: pd.DataFrame, measures: list[str], by: list[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each measure's mean and interval for each topic, and over all topics."""
    if not measures:
        columns = ["measure", "topic", "mean", "n", "low", "high"]
        return pd.DataFrame(columns=columns), pd.DataFrame(columns=columns).drop(columns="topic")
    values = texts[measures].astype(float).mask(texts["collapsed"])
    rows = values.join(texts[[*by, "topic", "prompt"]]).melt([*by, "topic", "prompt"], var_name="measure")
    keys = ["measure", *by]
    table = mean_interval(rows["value"], [rows[key] for key in [*keys, "topic"]], units=rows["prompt"])
    # The samples of a prompt are alike, and so are the wordings of a topic. Each topic counts once.
    by_prompt = rows.groupby([*keys, "topic", "prompt"], as_index=False)["value"].mean()
    overall = mean_interval(by_prompt["value"], [by_prompt[key] for key in keys], units=by_prompt["topic"])
    return table, overall


def with_interval(mean: float, low: float, high: float) -> str:
    """A mean as text, with its interval if it has one."""
    return f"{mean:.3f}" if pd.isna(low) else f"{mean:.3f}  (95%: {low:.3f} to {high:.3f})"
