"""What `il.scale` returns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from ...core.arguments import check_count
from ...core.result import Result, described
from ...stats.group_means import clustered_mean, corrected_means, group_means
from .corpus import Columns, columns_of, numbered, units_of
from .sentences import weights_of

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_PASSAGES = 20
"""Neighbouring sentences are alike, so a single document's interval is over this many runs of them."""


@dataclass(frozen=True)
class Agreement:
    """How well positions agree with people's codes that they were not learned from.

    Attributes:
        count: How many coded texts it rests on.
        spearman: The rank correlation of their held-out positions with their codes.
        interval: Its 95% interval.
        mean_error: The mean absolute difference between the two.
        unlearned: The rank correlation of the scorer's own scores with the codes.
    """

    count: int
    spearman: float
    interval: tuple[float, float]
    mean_error: float
    unlearned: float


@dataclass(frozen=True, eq=False, repr=False)
class Scaling(Result):
    """Texts on a scale, and their groups.

    Attributes:
        texts: Your rows in the order given, with each one's `position`. It is NaN for an empty text, and for
            one that the scorer could not place. With codes it is the held-out prediction, also in coded rows.
            A column of yours that has this name becomes `position_original`.
        sentences: Each `sentence`, with its `position` and the number of its text's `row`, from 0.
        validity: With codes, how well the positions agree with them, if ten or more are held out.
        by: The columns that make the groups.
        unit: The columns whose equal values are not independent.
        scorer: What scored the texts.
        ends: What low and high positions mean.
        codes: Each text's code as a number, NaN where it has none. None without codes.
        trained_on: How many of the texts trained the built-in scorer. `validity` leaves them out.
    """

    texts: pd.DataFrame
    sentences: pd.DataFrame
    validity: Agreement | None
    by: list[str]
    unit: list[str]
    scorer: str
    ends: tuple[str, str]
    codes: np.ndarray | None
    trained_on: int

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each group, or one for all texts: its mean `position`, from `low` to `high` at 95%.

        It also has the `standard_error`, and the `count` of texts with a position and of their `units`. With
        codes, `position` is corrected by the group's `coded` texts, and `uncorrected` is the plain mean.
        """
        groups = numbered(self.texts, self.by)
        units = units_of(self.texts, self.unit)
        positions = self.texts["position"].to_numpy()
        placed = ~np.isnan(positions)
        rows = pd.DataFrame({"position": positions, "unit": units})[placed]
        by_group = rows.groupby(groups[placed])
        counts = {"count": by_group.size()} | ({"units": by_group["unit"].nunique()} if self.unit else {})
        if self.codes is None:
            means = group_means(positions[placed], groups[placed], units[placed])
            for row, estimate in self._over_sentences(rows.index[by_group.transform("size") == 1]).items():
                means.loc[groups[row]] = pd.Series(estimate)
        else:
            means = corrected_means(positions[placed], self.codes[placed], groups[placed], units[placed])
            means["uncorrected"] = by_group["position"].mean()
            counts["coded"] = pd.Series(self.codes).groupby(groups).count()
        first_rows = np.unique(groups, return_index=True)[1]
        table = self.texts[self.by].iloc[first_rows].reset_index(drop=True).join(means)
        table = table.assign(**{name: n.reindex(table.index, fill_value=0) for name, n in counts.items()})
        return self._described(table)

    def _over_sentences(self, rows: pd.Index) -> dict[int, dict[str, float]]:
        """The estimate of each of these texts, whose group has no other, from the spread of its sentences."""
        sentences = self.sentences[self.sentences["row"].isin(rows)].dropna(subset="position")
        estimates = {}
        for row, own in sentences.assign(weight=weights_of(sentences)).groupby("row"):
            passages = np.arange(len(own)) * _PASSAGES // len(own)
            mean = clustered_mean(own["position"].to_numpy(), passages, own["weight"].to_numpy())
            estimates[row] = mean.estimate()
        return estimates

    def regroup(self, by: Columns = None, *, unit: Columns = None) -> Self:
        """The same positions in other groups, with no new reading. By default the `unit` stays."""
        units = self.unit if unit is None else columns_of(self.texts, unit, "unit")
        return replace(self, by=columns_of(self.texts, by, "by"), unit=units)

    def drivers(self, row: int = 0, n: int = 3) -> pd.DataFrame:
        """The `n` sentences that pull a text furthest down the scale, and the `n` that pull it furthest up.

        A sentence's `pull` is its share of the text times its distance from the text's position, so the
        pulls of a text sum to 0.

        Args:
            row: The text's number, from 0.
            n: How many sentences to give at each end.
        """
        check_count("row", row, 0)
        check_count("n", n)
        if row >= len(self.texts):
            raise ValueError(f"There is no row {row}. Give a number from 0 to {len(self.texts) - 1}.")
        own = self.sentences[self.sentences["row"] == row].reset_index(drop=True).dropna(subset="position")
        pull = weights_of(own) * (own["position"] - self.texts["position"].iloc[row])
        ranked = own[["sentence", "position"]].assign(pull=pull).sort_values("pull")
        return ranked if len(ranked) <= 2 * n else pd.concat([ranked.head(n), ranked.tail(n)])

    def sample(self, n: int, *, seed: int = 0) -> pd.DataFrame:
        """Draw `n` uncoded texts for people to code. Each is as likely as any, and each group gets its share.

        They come shuffled, with your index and without their positions, so that coders are not led.
        """
        check_count("n", n)
        is_open = np.isin(np.arange(len(self.texts)), self.sentences["row"])
        rows = np.flatnonzero(is_open if self.codes is None else is_open & np.isnan(self.codes))
        if n > len(rows):
            raise ValueError(f"Only {len(rows)} texts are left to code. Ask for no more than that.")
        random = np.random.default_rng(seed)
        rows = random.permutation(rows)
        by_group = rows[np.argsort(numbered(self.texts, self.by)[rows], kind="stable")]
        evenly_spaced = (random.integers(len(rows)) + np.arange(n) * len(rows)) // n
        return self.texts.iloc[random.permutation(by_group[evenly_spaced])].drop(columns="position")

    def figures(self) -> dict[str, Any]:
        """The scorer, its ends, how many texts and sentences there are, and any validity."""
        counts = {"texts": len(self.texts), "sentences": len(self.sentences)}
        return super().figures() | counts | {"validity": self.validity and vars(self.validity)}

    def lines(self) -> list[tuple[str, str]]:
        """What was scored and by what, how valid that is, and what the intervals are."""
        unplaced = self.texts["position"].isna().sum()
        texts = f"{len(self.texts):,}, in {len(self.sentences):,} sentences"
        lines = [
            ("Texts", f"{texts}; {unplaced:,} have no position" if unplaced else texts),
            ("Scale", f"from {self.ends[0]} to {self.ends[1]}, by {self.scorer}"),
        ]
        if found := self.validity:
            low, high = found.interval
            spearman = f"Spearman {found.spearman:.2f} [{low:.2f}, {high:.2f}] with {found.count:,} codes"
            before = "" if np.isnan(found.unlearned) else f"; {found.unlearned:.2f} before learning"
            lines.append(("Held out", spearman + before))
        if self.trained_on:
            lines.append(("Not held out", f"{self.trained_on:,} of the texts trained the built-in scorer"))
        return [*lines, ("Low, high", self._intervals())] if self._shows_groups else lines

    @property
    def _shows_groups(self) -> bool:
        return bool(self.by) or self.codes is not None

    def _intervals(self) -> str:
        over = f"95% intervals over {' and '.join(map(str, self.unit)) or 'texts'}"
        if self.codes is not None:
            return f"{over}, corrected by each group's codes"
        if (self.table["count"] == 1).any():
            over = f"{over}, or over a single text's sentences"
        return f"{over}, without the scorer's own error"

    def _shown_table(self) -> pd.DataFrame:
        if self._shows_groups:
            return self.table.drop(columns="standard_error")
        openings = self.sentences.groupby("row")["sentence"].first().str.slice(stop=80)
        return pd.DataFrame({"position": self.texts["position"].to_numpy()}).assign(text=openings)

    def _described(self, table: pd.DataFrame) -> pd.DataFrame:
        learned = "" if self.codes is None else f", with {np.isfinite(self.codes).sum():,} codes"
        about = f"{len(self.texts):,} texts, scaled by {self.scorer}{learned}"
        return described(table, about, ends=self.ends)

    def plot(self) -> "Figure":
        """Each group's position with its interval, over time if a column is a date or a year.

        Without groups, a histogram of the texts' positions.
        """
        from ...plots.scaling import plot_groups, plot_positions

        if not self.by:
            return plot_positions(self._described(self.texts[["position"]].copy()))
        return plot_groups(self.table, self.by, f"Error bars are {self._intervals()}.")
