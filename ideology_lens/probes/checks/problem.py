"""Activations, scores and folds, as every check of a tensor takes them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float
from torch import Tensor

from ...core.result import described
from ...stats.blocks import on_solver_device
from ...stats.crossval import score_targets
from ...stats.solution import Objective
from ..estimator import head_names
from ..inputs import as_activations, as_penalties, as_scores, as_source, by_head, make_folds


class Problem:
    """The arguments are those of `permutation_test`."""

    def __init__(
        self,
        z: Float[Tensor, "prompt layer head d_head"],
        y: Any,
        groups: Any,
        l2: float,
        intercept: bool,
        cv: Any,
        seed: int,
        layers: Sequence[int] | None,
    ) -> None:
        penalties = as_penalties(l2)
        if len(penalties) > 1:
            raise ValueError(f"A check takes one l2, not {l2!r}. Choose it before looking at the scores.")
        self.objective = Objective(penalties, intercept)
        self.x = on_solver_device(by_head(as_activations(z)))
        self.y, _ = as_scores(y, len(self.x), sign_matters=False)
        source = as_source(z, layers)
        self.origin = (source.model_name, f"{len(self.y):,} rows")
        self.heads = described(head_names(source), *self.origin)
        self.folds = make_folds(cv, self.y, groups, seed)
        self.rng = np.random.default_rng(seed)

    def score(
        self, targets: Float[Tensor, "row target"], *, r2: bool = False
    ) -> Float[Tensor, "metric head target"]:
        """Each head's cross-validated Spearman, and its R² if asked."""
        return score_targets(self.x, targets, self.objective, self.folds, r2=r2).cpu()
