"""Activations, scores and folds, as every check of a tensor takes them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from torch import Tensor

from ...stats.crossval import score_targets
from ..inputs import as_activations, as_layers, as_penalties, as_scores, by_head, make_folds


class Problem:
    """The options are those of `HeadProbes`, with one λ, and the `layers` of its `fit`."""

    def __init__(
        self,
        z: Float[Tensor, "prompt layer head d_head"],
        y: Any,
        groups: Any,
        *,
        l2: float = 1.0,
        intercept: bool = False,
        cv: Any = 2,
        seed: int = 42,
        layers: Sequence[int] | None = None,
    ) -> None:
        z = as_activations(z)
        if len(as_penalties(l2)) > 1:
            raise ValueError(f"A check takes one l2, not {l2!r}. Choose it before looking at the scores.")
        self.x, self.y = by_head(z), as_scores(y, len(z))[0]
        self.l2, self.intercept, self.rng = as_penalties(l2)[0], intercept, np.random.default_rng(seed)
        self.folds = make_folds(cv, self.y, groups, seed)
        heads = pd.MultiIndex.from_product([as_layers(layers, z.shape[1]), range(z.shape[2])])
        self.heads = heads.to_frame(index=False, name=["layer", "head"])

    def score(
        self, targets: Float[Tensor, "row target"], *, r2: bool = False
    ) -> Float[Tensor, "metric head target"]:
        """Each head's cross-validated Spearman, and its R² if asked."""
        return score_targets(self.x, targets, self.l2, self.folds, self.intercept, r2=r2).cpu()
