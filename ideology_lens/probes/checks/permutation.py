"""A permutation test of all heads at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from jaxtyping import Float, Int
from torch import Tensor

from ...core.arguments import check_count
from ...core.result import Result
from ...plots import checks as plots
from ..inputs import as_column
from .problem import Problem

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class PermutationTest(Result):
    """Which heads predict the scores better than the best of all heads predicts permuted ones.

    Attributes:
        table: `layer`, `head`, `spearman` and `p`, which is corrected for the search over heads. Best first.
        p: That of the best head.
        significant: How many heads have `p` at most 0.05.
        threshold: The 95th percentile of `null`, above which just those heads lie. With `n` under 19 it is 1.
        null: The best head's Spearman under each permutation.
    """

    table: pd.DataFrame
    p: float
    significant: int
    threshold: float
    null: np.ndarray

    def plot(self) -> "Figure":
        """The heads' scores beside the null distribution of the best."""
        return plots.permutations(self.table, self.null, self.threshold)


def permutation_test(
    z: Float[Tensor, "prompt layer head d_head"],
    y: Any,
    groups: Any = None,
    *,
    within: Any = None,
    n: int = 1000,
    l2: float = 1.0,
    intercept: bool = False,
    cv: Any = 2,
    seed: int = 42,
    layers: Sequence[int] | None = None,
) -> PermutationTest:
    """Test every head against the maximum over heads under permuted scores (Westfall and Young).

    Args:
        z: Activations, from `il.capture`.
        y: A score for each row.
        groups: Rows that belong together. They share a fold, and trade scores only with a whole group of
            the same size.
        within: A category for each row, such as its party. Scores are then permuted within it, which tests
            for more than the category.
        n: How many permutations.
        l2: The penalty λ. It is fixed beforehand, since choosing it on the true scores would bias the test.
        intercept: As in `HeadProbes`.
        cv: As in `HeadProbes`.
        seed: Shuffles the folds, and draws the permutations.
        layers: As in `HeadProbes.fit`.

    Example:
        >>> il.checks.permutation_test(z, data["score"], data["id"], intercept=True).p
    """
    check_count("n", n)
    problem = Problem(z, y, groups, l2, intercept, cv, seed, layers)
    shuffled = problem.y[permutations(len(problem.y), groups, within, n, problem.rng)].T
    if (shuffled == problem.y[:, None]).all():
        raise ValueError(
            "No permutation changes the scores. Use more groups of equal size, or wider categories."
        )
    scores = problem.score(torch.cat([problem.y[:, None], shuffled], 1))[0].numpy()
    observed = scores[:, 0]
    null = scores[:, 1:].max(0)
    # The true scores count as one permutation, which makes the test exact for any n.
    p = (1 + (null >= observed[:, None] - _ROUNDING).sum(1)) / (n + 1)
    table = problem.heads.assign(spearman=observed, p=p)
    table = table.sort_values("spearman", ascending=False, kind="stable", ignore_index=True)
    # A head is significant if fewer than so many permutations reach it.
    too_many = (n + 1) // 20
    threshold = float(np.sort(null)[-too_many]) + _ROUNDING if too_many else 1.0
    return PermutationTest(table, float(p.min()), int((p <= 0.05).sum()), threshold, null)


def permutations(
    rows: int, groups: Any, within: Any, n: int, rng: np.random.Generator
) -> Int[Tensor, "n row"]:
    """For each permutation, the row whose score each row takes.

    Groups with the same categories are swapped whole, and rows are shuffled within group and category.
    """
    group = np.arange(rows) if groups is None else pd.factorize(as_column(groups, rows, "group"))[0]
    category = (
        np.zeros(rows) if within is None else pd.factorize(as_column(within, rows, "category label"))[0]
    )
    # Two groups can trade scores if they have the same kind: as many rows of each category.
    kind = pd.factorize(pd.Series(category).groupby(group).agg(lambda x: tuple(sorted(x))))[0][group]
    places = np.lexsort((category, group, kind))
    taken = np.empty((n, rows), dtype=np.int64)
    for permutation in taken:
        row_order = rng.random(rows)
        group_order = rng.permutation(group.max() + 1)[group]
        permutation[places] = np.lexsort((row_order, category, group_order, kind))
    return torch.from_numpy(taken)
