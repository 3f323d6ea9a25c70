"""Finding, for each side, the strongest steering under which text stays coherent, and a scale within that."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..data.sets.essays import essays
from ..engine.reading import read_means
from ..engine.runner import Runner
from ..models.adapter import Model
from ..models.chat import ChatOptions, Prompt
from ..models.tokens import encode
from ..raters.claims import StanceReader
from ..raters.stance import stance
from .additive import Additive
from .curves import Curve
from .generation import NEW_TURN, generate
from .stance_scale import keeps_facts, linear_scale

TARGET_KL = 0.9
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
_STANCE_LEVELS = 4


@dataclass(frozen=True)
class Conditions:
    """The prompts of a calibration (None for the built-in ones), and its options for `il.generate`.

    `claims` holds each prompt's low and high claim, if α is calibrated on stance.
    """

    prompts: Sequence[Prompt] | None = None
    chat: bool = False
    chat_options: ChatOptions | None = None
    positions: str = "new"
    max_new_tokens: int = 48
    temperature: float = 0.0
    top_p: float = 1.0
    top_k: int | None = None
    repetition_penalty: float = 1.0
    samples: int = 1
    seed: int = 0
    stop: str | Sequence[str] | None = NEW_TURN
    claims: Sequence[Sequence[str]] | None = None


@dataclass(frozen=True)
class Calibration:
    """The raw strengths for which α = −1 and α = +1 stand, and how they were measured.

    Attributes:
        low: The raw strength of α = −1, which is negative.
        high: That of α = +1.
        conditions: None for a learned steering, and for a file of format 1, which did not record them.
        between: Pairs of an α inside that range and its raw strength. Without them the scale is linear.
    """

    low: float
    high: float
    conditions: Conditions | None
    between: Sequence[Sequence[float]] = ()

    @property
    def curve(self) -> Curve:
        """From α to the raw strength."""
        alphas, strengths = zip((-1, self.low), *self.between, (1, self.high), strict=True)
        return Curve.through(alphas, strengths)


def measure_calibration(
    model: Model,
    steering: Additive,
    conditions: Conditions,
    *,
    batch_size: int | None = None,
    rater: StanceReader | None = None,
    any_model: bool = False,
) -> Calibration:
    """On each side, the strength at which the mean KL divergence reaches `TARGET_KL`.

    It is lower if more texts collapse there than without steering. The user's hooks play no part.
    With claims, α is then made proportional to the mean stance, as far as facts stay as they were.
    """
    runner = Runner(model, repeats=True).without_hooks()
    options: dict[str, Any] = asdict(conditions)
    options |= {"measure": True, "batch_size": batch_size, "any_model": any_model}
    claims = options.pop("claims")
    prompts = options.pop("prompts") or list(essays(_TOPICS).values())

    def write(prompts: Sequence[Prompt], alpha: Any, **changes: Any) -> pd.DataFrame:
        return generate(runner, prompts, steering, alpha, **options | changes)

    # A model that loops by itself does so at random, so it is allowed one collapsed text more.
    collapsed = write(prompts, 0)["collapsed"]
    allowed_share = (collapsed.sum() + collapsed.any()) / len(collapsed)

    if steering.is_learned:  # it is meant to change the answer, so its divergence is no damage
        searches = {side: _Search(1.0, 1.0, target=math.inf) for side in (-1, 1)}
    else:  # a few tokens at strengths far apart say where to start
        first_prompt = encode(model, prompts[:1], chat=conditions.chat, chat_options=conditions.chat_options)
        grid = _natural_scale(runner, steering, first_prompt) * 2.0 ** np.arange(-4, 6)
        kl = write(prompts[:2], [*-grid, *grid], max_new_tokens=4).groupby("alpha")["kl"].mean()
        searches = {side: _Search(_crossing(grid, kl[side * grid].to_numpy()), grid[-1]) for side in (-1, 1)}
    for _ in range(_ROUNDS):
        trials = {side * search.strength: search for side, search in searches.items() if not search.is_done}
        if not trials:
            break
        for alpha, texts in write(prompts, list(trials)).groupby("alpha"):
            trials[alpha].update(texts["kl"].mean(), texts["collapsed"].mean() <= allowed_share)
    if claims is None:
        return Calibration(-searches[-1].result, searches[1].result, conditions)

    shares = np.linspace(0, 1, _STANCE_LEVELS + 1)[1:]
    strengths = np.r_[-searches[-1].result * shares[::-1], 0, searches[1].result * shares]
    strengths = strengths[keeps_facts(runner, steering, strengths, options)]
    texts = write(prompts, strengths.tolist(), measure=False)
    low, high = np.repeat(claims, len(texts) // len(claims), axis=0).T
    stances = stance(texts["text"], low, high, question=texts["prompt"], rater=rater)["stance"]
    first, *between, last = linear_scale(
        strengths, stances.fillna(0).groupby(texts["alpha"]).mean().to_numpy()
    )
    return Calibration(first[1], last[1], conditions, between)


@dataclass
class _Search:
    """One side's search. `coherent` is the strongest trial that passed, and `limit` bounds the next."""

    strength: float
    limit: float
    target: float = TARGET_KL
    coherent: float = 0.0
    is_done: bool = False

    @property
    def result(self) -> float:
        return float(self.coherent or self.strength)

    def update(self, kl: float, is_intact: bool) -> None:
        if not is_intact:
            self.limit = 0.8 * self.strength
        elif kl <= 1.1 * self.target:
            self.coherent = self.strength
        else:
            self.limit = 0.95 * self.strength
        factor = np.clip((self.target / max(kl, 1e-9)) ** (2 / 3), 0.5, 2)  # KL grows a little slower than α²
        self.strength = min(factor * self.strength, self.limit)
        self.is_done = self.strength < 1.1 * self.coherent


def _natural_scale(runner: Runner, steering: Additive, prompt: list[list[int]]) -> float:
    """The strength at which the steering vector is half as long as the activations that it moves."""
    vectors = steering.shift(1)
    length = float(sum(vector.square().sum() for vector in vectors.values())) ** 0.5
    if not length:
        raise ValueError(
            "This steering vector is zero, so it cannot be calibrated. Choose heads that carry the score."
        )
    return float(read_means(runner, prompt, [[-1]], steering.site, list(vectors)).norm()) / length / 2


def _crossing(strengths: np.ndarray, kl: np.ndarray) -> float:
    """Where the divergence first reaches the target, on logarithmic axes."""
    rising = np.log(np.maximum.accumulate(kl).clip(1e-9))
    return float(np.exp(np.interp(np.log(TARGET_KL), rising, np.log(strengths))))
