"""Tell a strength that moves a text to its target from one whose text lands there by chance."""

import numpy as np
import pandas as pd
from sklearn.isotonic import isotonic_regression

MAX_DEVIATION = 0.25
CLEARLY_FALLING = -0.5
"""The Kendall correlation below which the steering is taken to run against the space's order."""


def flukes(positions: pd.Series, target: float) -> list[float]:
    """The strengths that turn away from the target, or whose position is far off the trend of all.

    Args:
        positions: The mean position at each strength, indexed by the strength.
        target: The position that is aimed at.
    """
    positions = positions.dropna().sort_index()
    if positions.nunique() < 3:
        return []
    alphas = positions.index.to_numpy()
    direction = -1 if positions.corr(positions.index.to_series(), "kendall") < CLEARLY_FALLING else 1
    trend = isotonic_regression(positions, increasing=direction > 0)
    weakest = abs(alphas).argmin()
    turns_away = direction * (alphas - alphas[weakest]) * (target - trend[weakest]) < 0
    is_fluke = turns_away | (np.abs(positions - trend) > MAX_DEVIATION)
    return [alpha for alpha in alphas[is_fluke] if alpha != alphas[weakest]]
