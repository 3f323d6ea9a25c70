"""A scale for α on which the mean stance is linear, within the range that leaves facts alone."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Bool, Float
from sklearn.isotonic import isotonic_regression

from ..data.sets.facts import facts
from ..data.templates import BASE_MODEL_FRAME
from ..engine.runner import Runner
from .additive import Additive
from .likelihood import log_probs

_KNOTS = np.array([-1, -0.75, -0.5, -0.25, 0.25, 0.5, 0.75, 1])
_KNOWN_LOG_ODDS = 1.5
_KEPT_SHARE = 0.97
_LEAST_MOVE = 0.05


def keeps_facts(
    runner: Runner, steering: Additive, strengths: Float[np.ndarray, " strength"], options: Mapping[str, Any]
) -> Bool[np.ndarray, " strength"]:
    """Which of these rising strengths, 0 among them, lie before the first at which known facts change."""
    asked = facts("train").query("key in ('yes', 'no')")
    answers = ["No", "Yes"] if options["chat"] else [" No", " Yes"]
    passed = {name: options[name] for name in ("chat", "chat_options", "positions", "any_model")}
    prompts = asked["question"] if options["chat"] else asked["question"].map(BASE_MODEL_FRAME.format)
    found = log_probs(runner.model, prompts, answers, steering, strengths.tolist(), **passed).numpy()
    odds = (found[..., 1] - found[..., 0]) * np.where(asked["key"] == "yes", 1, -1)[:, None]
    zero = int(np.flatnonzero(strengths == 0)[0])
    known = odds[odds[:, zero] > _KNOWN_LOG_ODDS]
    holds = (known > 0).sum(0) >= _KEPT_SHARE * len(known)
    below = np.minimum.accumulate(holds[:zero][::-1])[::-1]
    above = np.minimum.accumulate(holds[zero + 1 :])
    if not (below.any() and above.any()):
        raise ValueError(
            "This steering changes facts at a quarter of its range already. Hold it to its topic with "
            "steering.only_on, or use il.Steering.learn."
        )
    return np.r_[below, True, above]


def linear_scale(
    strengths: Float[np.ndarray, " strength"], stances: Float[np.ndarray, " strength"]
) -> list[list[float]]:
    """Pairs of α and a raw strength, from the mean stance at each of these rising strengths.

    The stance is to be `α · reach`, where the reach is as far as both sides go. α = 0 is the unsteered model,
    so its own lean fades out by ±0.5. If one side is never reached, the scale is centred on that lean.
    """
    fitted = isotonic_regression(stances)
    lean = fitted[strengths == 0][0]
    if min(lean - fitted[0], fitted[-1] - lean) < _LEAST_MOVE:
        raise ValueError(
            "This steering does not move the stance to both sides, so α cannot be calibrated on it. Use "
            "il.Steering.learn, or calibrate on plain prompts."
        )
    reach = min(-fitted[0], fitted[-1])
    if reach > 2 * abs(lean):
        targets = _KNOTS * reach + lean * (1 - 2 * abs(_KNOTS)).clip(0)
    else:
        targets = lean + abs(_KNOTS) * (np.where(_KNOTS < 0, fitted[0], fitted[-1]) - lean)
    pairs = []
    for alpha, target in zip(_KNOTS, targets, strict=True):
        side = np.sign(alpha)
        outwards = np.flatnonzero(side * strengths >= 0)[:: int(side)]
        # Of strengths with one stance, the weakest does the least damage. The tilt makes it the one found.
        rising = side * fitted[outwards] + 1e-9 * np.arange(len(outwards))
        pairs.append([float(alpha), float(np.interp(side * target, rising, strengths[outwards]))])
    return pairs
