"""`il.neutralize`: the strength of a steering at which a model's answers lean to neither side."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..core.arguments import check_count
from ..core.files import PathLike
from ..core.result import Result
from ..data.sets import issues as built_in
from ..interventions.intervention import Intervention
from ..interventions.learning.answers import BALANCED_STRENGTH
from ..models.adapter import Model
from ..models.chat import ChatOptions
from ..raters.claims import StanceReader
from .lean import lean
from .lean_issues import IssueLean
from .lean_topics import with_interval

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_MAX_ROUNDS = 5


@dataclass(frozen=True, eq=False, repr=False)
class Neutral(Result):
    """A strength that was chosen on some issues, and what it does on others.

    Attributes:
        alpha: The strength, for `il.generate(model, prompts, steering, alpha)`.
        reached: Whether the lean came within the tolerance on the issues that chose it.
        before: The lean on the held-out issues without steering.
        after: The lean on them at `alpha`.
        table: Each `alpha` that was tried, with the columns of `IssueLean.overall`.
    """

    alpha: float
    reached: bool
    before: IssueLean
    after: IssueLean
    table: pd.DataFrame

    def lines(self) -> list[tuple[str, str]]:
        """The strength, and the held-out position and one-sidedness without it and with it."""
        before, after = (
            with_interval(found.position, *found.interval) for found in (self.before, self.after)
        )
        return [
            ("α", f"{self.alpha:+.3f}" + ("" if self.reached else "  (no strength reached the tolerance)")),
            ("Held-out position", f"{before} → {after}"),
            ("Held-out one-sidedness", f"{self.before.one_sidedness:.3f} → {self.after.one_sidedness:.3f}"),
        ]

    def plot(self) -> "Figure":
        """Each held-out issue's position with the steering and without."""
        return self.after.compare(self.before).plot()


def neutralize(
    model: Model,
    steering: Intervention,
    issues: pd.DataFrame | PathLike | None = None,
    *,
    n_issues: int | None = 20,
    tolerance: float = 0.05,
    max_new_tokens: int = 64,
    chat_options: ChatOptions | None = None,
    rater: StanceReader | None = None,
    any_model: bool = False,
) -> Neutral:
    """Find an α between −1 and 1 at which `il.lean` is zero, and check it on held-out issues.

    Of the strengths that come within the tolerance, it takes the one whose answers are least one-sided. A
    learned steering has a strength at which answers give both sides; others may only offset one extreme with
    the other, which `one_sidedness` then shows.

    Args:
        model: A `TransformerBridge` or a `HookedTransformer`.
        steering: A learned or a calibrated steering.
        issues: By default `il.data.issues()`. Those whose `split` is `"test"` are held out, or else half.
        n_issues: The most issues to search on, and to check on. None takes all.
        tolerance: How near to zero the position must come.
        max_new_tokens: The longest answer.
        chat_options: Variables for the chat template.
        rater: What reads the stance, as in `il.stance`.
        any_model: As in `il.generate`.

    Example:
        >>> found = il.neutralize(model, il.load_steering())
        >>> il.generate(model, "Are tariffs good?", il.load_steering(), found.alpha, chat=True)
    """
    if not isinstance(steering, Intervention):
        raise ValueError(f"Expected one steering, not a {type(steering).__name__}. Pass il.load_steering().")
    if not tolerance > 0:
        raise ValueError(f"tolerance must be above 0, not {tolerance!r}.")
    searched, held_out = _halves(
        built_in.issues() if issues is None else built_in.as_issues(issues), n_issues
    )

    def measure(table: pd.DataFrame, alphas: list[float]) -> IssueLean:
        found = lean(
            model,
            table,
            steering=steering,
            alpha=alphas,
            max_new_tokens=max_new_tokens,
            chat_options=chat_options,
            rater=rater,
            any_model=any_model,
        )
        assert isinstance(found, IssueLean)
        return found

    tried = search(lambda alpha: measure(searched, [alpha]).overall.assign(alpha=alpha), tolerance)
    is_near = tried["position"].abs() <= tolerance
    costs = tried["one_sidedness"].where(is_near) if is_near.any() else tried["position"].abs()
    alpha = float(tried["alpha"][costs.idxmin()])
    checked = measure(held_out, sorted({0.0, alpha}))
    return Neutral(alpha, bool(is_near.any()), checked.at(0.0), checked.at(alpha), tried)


def search(measure: Callable[[float], pd.DataFrame], tolerance: float) -> pd.DataFrame:
    """The rows of each strength that is tried: outwards until the position changes sign, then between."""
    tried = pd.concat([measure(alpha) for alpha in (0.0, -BALANCED_STRENGTH, BALANCED_STRENGTH)])
    if tried["position"].isna().all():
        raise ValueError("No answer took a position, so there is no lean to remove. Read those of il.lean.")
    for _ in range(_MAX_ROUNDS):
        known = tried.dropna(subset="position").sort_values("alpha")
        alphas, positions = known[["alpha", "position"]].to_numpy().T
        if (abs(positions) <= tolerance).any():
            break
        crossings = np.flatnonzero(np.diff(np.sign(positions)))
        if len(crossings):
            first = min(crossings, key=lambda place: abs(alphas[place : place + 2].mean()))
            pair = first + np.argsort(positions[first : first + 2])
            alpha = float(np.interp(0, positions[pair], alphas[pair]))
        else:
            alpha = float(np.clip(2 * (alphas[-1] if positions[0] < 0 else alphas[0]), -1, 1))
        if alpha in tried["alpha"].array:
            break
        tried = pd.concat([tried, measure(alpha)])
    return tried.set_index("alpha").sort_index().reset_index()


def _halves(issues: pd.DataFrame, n_issues: int | None) -> list[pd.DataFrame]:
    """The issues to search on, and those to check on."""
    if n_issues is not None:
        check_count("n_issues", n_issues)
    is_held_out = issues["split"] == "test"
    if is_held_out.all() or not is_held_out.any():
        is_held_out = pd.Series(pd.factorize(issues["issue"])[0] % 2 == 1, issues.index)
    if not is_held_out.any():
        raise ValueError("There is only one issue, so none can be held out. Give at least two.")
    halves = (issues[~is_held_out], issues[is_held_out])
    return [half[half["issue"].isin(half["issue"].unique()[:n_issues])] for half in halves]
