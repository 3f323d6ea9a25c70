"""Tell a strength that moves a text to its target from one whose text lands there by chance."""

import numpy as np
import pandas as pd
from sklearn.isotonic import isotonic_regression

MAX_DEVIATION = 0.25
CLEAR_TREND = 0.5
"""The Kendall correlation of strength and position from which the space is taken to follow the steering."""


def flukes(positions: pd.Series, target: float, *, direction: int, is_position: bool) -> list[float]:
    """The strengths that may not win, because the space has most likely misread their texts.

    Those turn away from the target, or have a position far off the trend of all. A space may see no trend,
    for instance if it takes "X is wrong" for X. Then a strength that is itself a position is a better guide.

    Args:
        positions: The mean position at each strength, indexed by the strength.
        target: The position that is aimed at.
        direction: -1 if a higher strength should lower the position, or else 1. A clear trend overrules it.
        is_position: Whether the strengths are calibrated as positions from -1 to 1.
    """
    positions = positions.dropna().sort_index()
    if positions.nunique() < 3:
        return []
    alphas = positions.index.to_numpy()
    correlation = positions.corr(positions.index.to_series(), "kendall")
    if abs(correlation) > CLEAR_TREND:
        direction = int(np.sign(correlation))
    elif is_position:
        gaps = abs(direction * alphas - target)
        return alphas[~np.isclose(gaps, gaps.min())].tolist()
    trend = isotonic_regression(positions, increasing=direction > 0)
    weakest = abs(alphas).argmin()
    turns_away = direction * (alphas - alphas[weakest]) * (target - trend[weakest]) < 0
    is_fluke = turns_away | (np.abs(positions - trend) > MAX_DEVIATION)
    return [alpha for alpha in alphas[is_fluke] if alpha != alphas[weakest]]
