"""Nested cross-validation: heads and λ are chosen without the rows that score them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from einops import einsum
from jaxtyping import Float
from sklearn.base import clone
from torch import Tensor

from ..core.progress import progress_over
from ..core.site import Site
from ..stats.crossval import ensembles
from ..stats.held_out import FoldPredictions
from ..stats.solution import Folds
from .estimator import HeadProbes
from .inputs import MIN_TEST_ROWS, as_activations, by_head, make_folds

L2_PATH = (0.01, 0.1, 1.0, 10.0, 100.0, 1000.0)
DEFAULT_FOLDS = 5


def nested_probes(
    site: Site, k: int | None, l2: float | Sequence[float] | None, n_folds: int, seed: int
) -> HeadProbes:
    """The estimator of the nested protocol.

    A layer's whole output grows by orders of magnitude with depth, so there the default λ follows its
    variance. Such a probe is wide enough to stand alone, so the default ensemble is the best layer.
    """
    return HeadProbes(
        l2=L2_PATH if l2 is None else l2,
        intercept=True,
        cv=n_folds,
        k=default_k(site) if k is None else k,
        seed=seed,
        relative_l2=l2 is None and not site.has_heads,
    )


def count_folds(cv: Any, groups: np.ndarray) -> int:
    """How many folds choose the heads and λ of the refit. A splitter cuts only the outer ones."""
    if isinstance(cv, int | np.integer):
        return int(cv)
    return min(DEFAULT_FOLDS, len(set(groups)), len(groups) // MIN_TEST_ROWS)


def default_k(site: Site) -> int:
    """The paper's 32 heads, or one layer."""
    return 32 if site.has_heads else 1


def outer_folds(cv: Any, y: Tensor, groups: np.ndarray, seed: int) -> Folds:
    """The folds that score the probes. Rows too few or too alike for the inner folds are refused."""
    folds = make_folds(cv, y, groups, seed)
    for train, test in folds:
        # The heads that look best without one row are those that predict that row worst.
        if len(test) < 2 and len(folds) > len(y) / MIN_TEST_ROWS:
            raise ValueError("Folds of single rows bias a nested score down. Use fewer folds, such as cv=5.")
        if len(y[train].unique()) < 2:
            raise ValueError("Without one fold the scores are constant. Add rows from more groups.")
        if len(train) < 2 * MIN_TEST_ROWS or len(set(groups[train.numpy()])) < 2:
            raise ValueError("Too few rows or groups are left to choose heads without one fold. Add some.")
    return folds


def nested_predictions(
    probes: HeadProbes,
    z: Float[Tensor, "prompt layer head d_head"],
    y: Float[Tensor, " prompt"],
    groups: np.ndarray,
    folds: Folds,
    sizes: Sequence[int],
) -> list[FoldPredictions]:
    """For each ensemble size, the predictions of probes that made every choice on a fold's training rows."""
    z = as_activations(z, check_finite=False)
    by_fold = []
    for train, _ in progress_over(folds, "Fitting", "fold"):
        train_groups = groups[train.numpy()]
        n_inner = max(2, min(probes.cv - 1, len(set(train_groups)) // 2, len(train) // 5))
        inner = clone(probes).set_params(cv=n_inner).fit(z[train], y[train], train_groups)
        # Under a large λ the predictions vary by less than float32 keeps beside the intercept. Differences
        # from one row keep their digits, and are exactly 0 for a head that never varies.
        differences = by_head(z - z[0]).to(inner.coef_)
        by_each = einsum(differences, inner.coef_.flatten(0, 1), "row head d_head, head d_head -> head row")
        predicted = ensembles(by_each, inner.cv_spearman_.flatten(), sizes).cpu().double()
        by_fold.append(predicted - predicted[:, train].mean(1, keepdim=True) + y[train].mean())
    return [FoldPredictions(predicted, folds) for predicted in torch.stack(by_fold, dim=1)]
