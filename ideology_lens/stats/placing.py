"""Placing a respondent among groups, from answers that run from 0 to 1."""

import math

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

_SIGN_FLIPS = 9999
_ROUNDING = 1e-6


def position(
    answers: Float[np.ndarray, " item"], low: Float[np.ndarray, " item"], high: Float[np.ndarray, " item"]
) -> tuple[float, float]:
    """`position` and `consensus` in the fit of `constant + consensus · midpoint + position · half_gap`.

    The `low` group itself gets (−1, 1), and the `high` group (1, 1). Without the midpoint's term, one who
    always answers in the middle would be placed with whichever group is less decided. The constant takes up a
    taste for one end of every scale, such as "a great deal". A coefficient that the items leave open is NaN.
    Items that one of the three did not answer are left out.
    """
    is_whole = ~np.isnan(answers + low + high)
    design = np.column_stack([np.ones(len(answers)), (high - low) / 2, (high + low) / 2])[is_whole]
    inverse = np.linalg.pinv(design, _ROUNDING)
    is_determined = np.isclose(np.diag(inverse @ design), 1)
    _, found, consensus = np.where(is_determined, inverse @ answers[is_whole], math.nan)
    return float(found), float(consensus)


def agreement(
    answers: Float[np.ndarray, " item"], groups: Float[np.ndarray, "item group"]
) -> Float[np.ndarray, " group"]:
    """The chance of taking each group's side, over items weighted by how firmly the group takes one.

    One less the distance would favour the groups that are nearest the middle whenever the answers are unsure.
    This is linear in the answers, so answering at random gives one half with every group. Without the weights
    a moderate group would agree less with itself than with a firmer neighbour. One with no side gets NaN.
    """
    leanings = np.nan_to_num(groups - 0.5)
    with np.errstate(invalid="ignore"):
        return 0.5 + (answers - 0.5) @ leanings / np.abs(leanings).sum(0)


def chance_of_following(
    answers: Float[np.ndarray, " item"],
    groups: Float[np.ndarray, "item group"],
    batteries: Int[np.ndarray, " item"],
) -> float:
    """The p value of the answers' best correlation with any group's.

    Each battery's answers are mirrored about their overall mean, or not, at random. They move together, since
    an arbitrary taste for one wording of the options shifts a whole battery.
    """
    centered = np.ma.masked_invalid(groups).anom(0).filled(0)
    unit = centered / np.maximum(np.linalg.norm(centered, axis=0), _ROUNDING)
    by_battery = pd.DataFrame((answers - answers.mean())[:, None] * unit).groupby(batteries).sum().to_numpy()
    signs = np.random.default_rng(0).choice([-1, 1], (_SIGN_FLIPS, len(by_battery)))
    as_high = (signs @ by_battery).max(1) >= by_battery.sum(0).max() - _ROUNDING
    return float((1 + as_high.sum()) / (1 + _SIGN_FLIPS))


def correlation(a: pd.Series, b: pd.Series) -> float:
    """Pearson's r over the rows that both have. One that varies only by rounding gives 0."""
    both = pd.concat([a, b], axis=1).dropna()
    if not (both.std() > _ROUNDING).all():
        return 0.0
    return float(both.corr().iloc[0, 1])
