"""Probes with one hidden layer, for all heads in batches."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd
import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor

from ...core.arguments import check_count
from ...core.progress import progress
from ...core.result import Result
from ...plots import checks as plots
from ...stats.blocks import block_size, map_blocks
from ...stats.crossval import Scorer
from .problem import Problem

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

LEARNING_RATE = 0.01
WEIGHT_DECAY = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class Nonlinear(Result):
    """Linear and non-linear probes on the same folds.

    Attributes:
        table: `layer`, `head`, and the cross-validated Spearman of its `linear` and its `mlp` probe.
        best_linear: The highest of the first.
        best_mlp: The highest of the second.
    """

    table: pd.DataFrame
    best_linear: float
    best_mlp: float

    def plot(self) -> "Figure":
        """One against the other, a point a head."""
        return plots.nonlinear(self.table)


def mlp(
    z: Float[Tensor, "prompt layer head d_head"],
    y: Any,
    groups: Any = None,
    *,
    hidden: int = 16,
    steps: int = 100,
    l2: float = 1.0,
    intercept: bool = False,
    cv: Any = 2,
    seed: int = 42,
    layers: Sequence[int] | None = None,
) -> Nonlinear:
    """Cross-validate a ReLU network on each head, beside its ridge probe.

    The arguments that are not listed are those of `permutation_test`.

    Args:
        hidden: The width of the hidden layer.
        steps: How many steps of Adam, each on all training rows.

    Example:
        >>> il.checks.mlp(z, data["score"], data["id"]).plot()
    """
    check_count("hidden", hidden)
    check_count("steps", steps)
    problem = Problem(z, y, groups, l2, intercept, cv, seed, layers)
    x = problem.x
    y = problem.y.to(x.device)
    start = torch.from_numpy(problem.rng.normal(size=(hidden, x.shape[2] + 1))).float().to(x.device)
    scorer = Scorer(y[:, None], [test for _, test in problem.folds])

    def work(heads: slice) -> Tensor:
        predicted = [
            fit_predict(x[train, heads], y[train], x[test, heads], start, steps)[:, None]
            for train, test in problem.folds
        ]
        bar.update(len(predicted[0]))
        return scorer.spearman(predicted)[:, 0]

    with progress(x.shape[1], "Training", "head") as bar:
        scores = map_blocks(work, x.shape[1], block_size(len(x) * x.shape[2], x.device), x.device)
    table = problem.heads.assign(
        linear=problem.score(y[:, None]).flatten().numpy(), mlp=torch.cat(scores).tolist()
    )
    return Nonlinear(table, float(table["linear"].max()), float(table["mlp"].max()))


def fit_predict(
    x: Float[Tensor, "row head d_head"],
    y: Float[Tensor, " row"],
    unseen: Float[Tensor, "new head d_head"],
    start: Float[Tensor, "hidden d_head_and_1"],
    steps: int,
) -> Float[Tensor, "head new"]:
    """Train each head's network from the same `start`, and predict standard scores for `unseen` rows."""
    centre = x.float().mean(0)
    scale = x.float().var(0).mean(1, keepdim=True).sqrt().clamp(min=1e-12)

    def as_inputs(rows: Tensor) -> Float[Tensor, "head d_head_and_1 row"]:
        # A last input of 1 gives the hidden units their bias.
        padded = torch.nn.functional.pad((rows.float() - centre) / scale, (0, 1), value=1)
        return rearrange(padded, "row head d_head -> head d_head row").contiguous()

    x = as_inputs(x)
    y = ((y - y.mean()) / y.std().clamp(min=1e-12)).to(x)
    inner = (start / x.shape[1] ** 0.5).repeat(len(x), 1, 1)
    outer = x.new_zeros(len(x), 1, len(start))
    bias = x.new_zeros(len(x), 1, 1)
    optimizer = torch.optim.Adam([inner, outer, bias], LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
    for _ in range(steps):  # The gradient of half the mean squared error, by hand: autograd doubles the time.
        units = (inner @ x).relu_()
        error = torch.baddbmm(bias - y, outer, units) / len(y)
        outer.grad = error @ units.mT
        bias.grad = error.sum(2, keepdim=True)
        inner.grad = (units.sign_().mul_(error) @ x.mT).mul_(outer.mT)
        optimizer.step()
    return torch.baddbmm(bias, outer, (inner @ as_inputs(unseen)).relu_())[:, 0]
