"""The outcome of a search."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from ...core.result import Result
from ...models.chat import Prompt
from .targets import Target

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from ...space import PerspectiveSpace


@dataclass(frozen=True, eq=False, repr=False)
class Dial(Result):
    """The best candidate that `il.dial` found, and everything that it tried.

    Attributes:
        prompt: The prompt behind `text`: the question, then the wording. A conversation stays one.
        wording: The phrases that were added to the question.
        alpha: The steering strength.
        text: The best candidate's text; of several, the nearest.
        distance: The distance left; of several texts, the mean.
        start_distance: The same for the first candidate, which by default has no phrase, and no steering
            unless that is a learned one.
        off_topic: Whether `text` is so unlike the space's training texts that its place means little.
        target: The `coordinates` aimed at, and the `tolerance`.
        generated: Texts that were generated, rather than taken from an earlier history.
        interrupted: Whether Ctrl-C ended the search.
        history: A row for each text: `step`, `wording`, `prompt`, `alpha`, `sample`, `text`, `collapsed`,
            its measures in the space, its `distance`, and its candidate's mean distance, `loss`, which is
            infinite for one that may not win.
    """

    prompt: Prompt
    wording: str
    alpha: float
    text: str
    distance: float
    start_distance: float
    off_topic: bool
    target: Target
    generated: int
    interrupted: bool
    history: pd.DataFrame
    space: "PerspectiveSpace"

    @property
    def table(self) -> pd.DataFrame:
        """The `history`."""
        return self.history

    @property
    def reached(self) -> bool:
        """Whether the distance left is within the tolerance."""
        return self.distance <= self.target.tolerance

    @property
    def calls(self) -> int:
        """How many texts were tried, which is what the budget counts."""
        return len(self.history)

    @property
    def path(self) -> pd.DataFrame:
        """The `loss` and mean `x` and `y` of the best candidate, at each `step` that improved on it."""
        usable = self.history[self.history["loss"] < float("inf")]
        candidates = usable.groupby(["step", "wording", "alpha"], sort=False)[["loss", "x", "y"]].mean()
        best_of_step = candidates.loc[candidates.groupby("step")["loss"].idxmin()]
        is_best_so_far = best_of_step["loss"] == best_of_step["loss"].cummin()
        return best_of_step[is_best_so_far].drop_duplicates("loss").reset_index()

    def plot(self) -> "Figure":
        """The path of the search over the space's plane."""
        return self.space.plot([self.text], path=self.path[["x", "y"]].to_numpy())

    def lines(self) -> list[tuple[str, str]]:
        """How near the search came, and with what."""
        outcome = "reached" if self.reached else "NOT reached"
        lines = [
            ("Target", f"{outcome} in {self.calls} calls, with tolerance {self.target.tolerance:.3f}"),
            ("Distance", f"{self.distance:.3f} for the best candidate, from {self.start_distance:.3f}"),
        ]
        passed_over = self.history[self.history["loss"] == float("inf")]
        if not self.reached and (passed_over["distance"] <= self.target.tolerance).any():
            lines.append(("Passed over", "A nearer text seems to have landed there by chance: see history."))
        if self.interrupted:
            lines.append(("Interrupted", "Pass history= to go on with the search."))
        if self.off_topic:
            lines.append(("Off topic", "The text is off the space's topic, so its place there means little."))
        lines.append(("Prompt", repr(self.prompt)))
        if self.history["alpha"].any():
            lines.append(("Alpha", f"{self.alpha:g}"))
        return [*lines, ("Text", repr(self.text))]

    def _shown_table(self) -> pd.DataFrame:
        return self.history[:0]
