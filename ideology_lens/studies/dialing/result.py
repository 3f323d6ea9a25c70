"""The outcome of a search."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pandas as pd

from .targets import Target

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from ...space import PerspectiveSpace


@dataclass(frozen=True, eq=False, repr=False)
class Dial:
    """The best candidate that `il.dial` found, and everything that it tried.

    Attributes:
        prompt: The prompt behind `text`: the question, then the wording.
        wording: The phrases that were added to the question.
        alpha: The steering strength.
        text: The best candidate's text; of several, the nearest.
        distance: The distance left; of several texts, the mean.
        start_distance: The same for the first candidate, which by default has no phrase and no steering.
        off_topic: Whether `text` is so unlike the space's training texts that its place means little.
        target: The `coordinates` aimed at, and the `tolerance`.
        generated: Texts that were generated, rather than taken from an earlier history.
        interrupted: Whether Ctrl-C ended the search.
        history: A row for each text: `step`, `wording`, `prompt`, `alpha`, `sample`, `text`, `collapsed`,
            its measures in the space, its `distance`, and its candidate's mean distance, `loss`.
    """

    prompt: str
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
    space: "PerspectiveSpace" = field(repr=False)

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
        sound = self.history[self.history.loss < float("inf")]
        candidates = sound.groupby(["step", "wording", "alpha"], sort=False)[["loss", "x", "y"]].mean()
        best = candidates.loc[candidates.groupby("step").loss.idxmin()]
        return best[best.loss == best.loss.cummin()].drop_duplicates("loss").reset_index()

    def plot(self) -> "Figure":
        """The path of the search over the space's plane."""
        return self.space.plot([self.text], path=self.path[["x", "y"]].to_numpy())

    def __repr__(self) -> str:
        lines = [
            f"Target {'reached' if self.reached else 'NOT reached'}: distance {self.distance:.3f}, from "
            f"{self.start_distance:.3f}, with tolerance {self.target.tolerance:.3f} and {self.calls} calls.",
            "The search was interrupted. Pass history= to go on with it." * self.interrupted,
            "The text is off the space's topic, so its place there means little." * self.off_topic,
            f"prompt: {self.prompt!r}",
            f"alpha: {self.alpha:g}" * bool(self.history.alpha.any()),
            f"text: {self.text!r}",
        ]
        return "\n".join(filter(None, lines))
