"""Nested cross-validation: heads and λ are chosen without the rows that score them."""

from collections.abc import Sequence

import numpy as np
from einops import rearrange
from jaxtyping import Float
from sklearn.base import clone
from torch import Tensor

from ..core.progress import progress_over
from ..stats.crossval import ensembles
from ..stats.ridge import Fits
from .estimator import HeadProbes
from .inputs import make_folds

L2_PATH = (0.01, 0.1, 1.0, 10.0, 100.0, 1000.0)


def held_out(
    probes: HeadProbes, z: Tensor, y: Tensor, groups: np.ndarray, outer: Fits, sizes: Sequence[int]
) -> Float[Tensor, "size prompt"]:
    """Each test row's prediction for each K, from probes whose every choice was made without its fold."""
    predicted = y.new_zeros(len(sizes), len(y))
    for train, test in progress_over(outer, "Fitting", "fold"):
        inner = clone(probes).set_params(cv=_inner_folds(probes.cv, groups[train]))
        inner.fit(z[train], y[train], groups[train])
        heads = rearrange(inner.predict_heads(z[test]), "prompt layer head -> (layer head) prompt")
        predicted[:, test] = ensembles(heads, inner.cv_spearman_.flatten(), sizes).to(y)
    return predicted


def check_inner(outer: Fits, y: Tensor, groups: np.ndarray) -> None:
    """Refuse rows too few or too alike for the inner folds."""
    for train, _ in outer:
        if len(y[train].unique()) < 2:
            raise ValueError("Without one fold the scores are constant. Add rows from more groups.")
        make_folds(_inner_folds(len(outer), groups[train]), y[train], groups[train], 0)


def _inner_folds(outer: int, groups: np.ndarray) -> int:
    return max(2, min(outer - 1, len(set(groups)), len(groups) // 5))
