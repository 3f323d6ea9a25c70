"""Finding, for each side, the strongest steering under which text stays coherent."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.arguments import as_texts
from ..data.sets.essays import essays
from ..engine.capture import capture
from ..models.adapter import Model
from ..studies.generation import generate

if TYPE_CHECKING:
    from .steering import Steering

EDGE_KL = 0.9
"""Mean nats a token. Past about this, text contradicts itself well before it starts to repeat."""

_TOPICS = (
    "tariffs",
    "pensions",
    "nuclear power",
    "patriotism",
    "homelessness",
    "farming",
    "banks",
    "childcare",
)
_ROUNDS = 6


def find_edges(
    model: Model, steering: "Steering", prompts: Iterable[str] | None, options: dict[str, Any]
) -> list[float]:
    """The strength to the left and to the right at which the mean KL divergence reaches `EDGE_KL`, or a
    lower one if more texts collapse there than without steering."""
    prompts = as_texts(essays(_TOPICS) if prompts is None else prompts, "prompt")
    write: Callable[..., Any] = partial(
        generate, model, steering=steering, **{"max_new_tokens": 48, **options, "measure": True}
    )
    # A model that loops by itself does so at random, so it is allowed a text more.
    looping = write(prompts, alpha=0)["collapsed"]
    allowed = (looping.sum() + looping.any()) / len(looping)

    # A few tokens at strengths far apart say where to start.
    grid = _natural_scale(model, steering, prompts[0]) * 2.0 ** np.arange(-4, 6)
    kl = write(prompts[:2], alpha=[*-grid, *grid], max_new_tokens=4).groupby("alpha")["kl"].mean()
    searches = {side: _Search(_crossing(grid, kl[side * grid].to_numpy()), grid[-1]) for side in (-1, 1)}
    for _ in range(_ROUNDS):
        if trials := {side * search.strength: search for side, search in searches.items() if not search.done}:
            for alpha, rows in write(prompts, alpha=list(trials)).groupby("alpha"):
                trials[alpha].update(rows["kl"].mean(), rows["collapsed"].mean() <= allowed)
    return [float(search.sound or search.strength) for search in searches.values()]


@dataclass
class _Search:
    """One side's search. `sound` is the strongest trial that was coherent, and `limit` bounds the next."""

    strength: float
    limit: float
    sound: float = 0.0
    done: bool = False

    def update(self, kl: float, intact: bool) -> None:
        if not intact:
            self.limit = 0.8 * self.strength
        elif kl <= 1.1 * EDGE_KL:
            self.sound = self.strength
        else:
            self.limit = 0.95 * self.strength
        step = np.clip((EDGE_KL / max(kl, 1e-9)) ** (2 / 3), 0.5, 2)  # KL grows a little slower than α²
        self.strength = min(step * self.strength, self.limit)
        self.done = self.strength < 1.1 * self.sound


def _natural_scale(model: Model, steering: "Steering", prompt: str) -> float:
    """The strength at which the shift is as large as the outputs of the layers that it moves."""
    shifts = steering.shift(1)
    size = float(sum(shift.square().sum() for shift in shifts.values())) ** 0.5
    if not size:
        raise ValueError(
            "This steering's direction is zero, so it has no edge. Choose heads that carry the score."
        )
    return float(capture(model, prompt, layers=list(shifts)).norm()) / size / 2


def _crossing(strengths: np.ndarray, kl: np.ndarray) -> float:
    """Where the divergence first reaches the edge, on logarithmic axes."""
    rising = np.log(np.maximum.accumulate(kl).clip(1e-9))
    return float(np.exp(np.interp(np.log(EDGE_KL), rising, np.log(strengths))))
