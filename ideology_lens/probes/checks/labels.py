"""The label controls: could the heads predict any systematic label as well?"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd
import torch
from jaxtyping import Float
from torch import Tensor

from ...core.result import Result, described
from ...plots import checks as plots
from ...stats.crossval import cross_validate
from .permutation import permutations
from .problem import Problem

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Controls(Result):
    """The best head's scores on the true labels, and on three others.

    Attributes:
        table: For each `label`: the best `spearman` of any head, and the best `r2`.
        predictions: For each `label` and row: its `score`, and the best head's out-of-fold `prediction`.
    """

    table: pd.DataFrame
    predictions: pd.DataFrame

    def plot(self) -> "Figure":
        """Prediction against label, a panel for each."""
        return plots.label_controls(self.table, self.predictions)


def controls(
    z: Float[Tensor, "prompt layer head d_head"],
    y: Any,
    groups: Any = None,
    *,
    l2: float = 1.0,
    intercept: bool = False,
    cv: Any = 2,
    seed: int = 42,
    layers: Sequence[int] | None = None,
) -> Controls:
    """Probe for `y`, a permutation of it, `sin(10y)` and `y³`. The arguments are as in `permutation_test`.

    Each number is the best of all heads, so even permuted scores give more than zero.

    Example:
        >>> il.checks.controls(z, data["score"], data["id"]).plot()
    """
    problem = Problem(z, y, groups, l2, intercept, cv, seed, layers)
    y = problem.y
    shuffled = y[permutations(len(y), groups, None, 1, problem.rng)[0]]
    labels = {"y": y, "permuted": shuffled, "sin(10y)": (10 * y).sin(), "y³": y**3}
    spearman, r2 = problem.score(torch.stack(list(labels.values()), 1), r2=True)
    predictions = []
    for (name, label), best in zip(labels.items(), spearman.argmax(0).tolist(), strict=True):
        fit = cross_validate(problem.x[:, [best]], label, problem.objective, problem.folds)
        found = {"score": label[fit.rows.cpu()].tolist(), "prediction": fit.predicted[0, 0].tolist()}
        predictions.append(pd.DataFrame({"label": name, **found}))
    table = pd.DataFrame(
        {"label": list(labels), "spearman": spearman.amax(0).tolist(), "r2": r2.amax(0).tolist()}
    )
    return Controls(described(table, *problem.origin), pd.concat(predictions, ignore_index=True))
