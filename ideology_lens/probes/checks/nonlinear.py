"""Probes with one hidden layer, for all heads in batches."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd
import torch
from jaxtyping import Float
from torch import Tensor

from ...core.arguments import check_count
from ...core.progress import progress
from ...core.result import Result
from ...stats.blocks import block_size, map_blocks
from ...stats.crossval import Scorer
from .problem import Problem

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

LEARNING_RATE, WEIGHT_DECAY = 0.01, 0.1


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
        from ...plots.checks import nonlinear

        return nonlinear(self)


def mlp(
    z: Float[Tensor, "prompt layer head d_head"],
    y: Any,
    groups: Any = None,
    *,
    hidden: int = 16,
    steps: int = 100,
    **options: Any,
) -> Nonlinear:
    """Cross-validate a ReLU network on each head, beside its ridge probe.

    Args:
        z: Head outputs, from `il.capture`.
        y: A score for each row.
        groups: Rows with the same value share a fold.
        hidden: The width of the hidden layer.
        steps: How many steps of Adam, each on all training rows.
        **options: As in `permutation_test`.
    """
    check_count("hidden", hidden)
    check_count("steps", steps)
    problem = Problem(z, y, groups, **options)
    x, y = problem.x, problem.y.to(problem.x.device)
    start = torch.from_numpy(problem.rng.normal(size=(hidden, x.shape[2] + 1))).float().to(x.device)
    scorer = Scorer(y[:, None], problem.folds)

    def work(heads: slice) -> Tensor:
        predicted = [
            fit_predict(x[a, heads], y[a], x[b, heads], start, steps)[:, None] for a, b in problem.folds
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
    x, unseen = x.float(), unseen.float()
    centre, scale = x.mean(0), x.var(0).mean(1, keepdim=True).sqrt().clamp(min=1e-12)
    # A last input of 1 gives the hidden units their bias.
    x, unseen = (
        torch.nn.functional.pad((a - centre) / scale, (0, 1), value=1).permute(1, 2, 0) for a in (x, unseen)
    )
    x, y = x.contiguous(), ((y - y.mean()) / y.std().clamp(min=1e-12)).to(x)
    inner = (start / x.shape[1] ** 0.5).repeat(len(x), 1, 1)
    outer, bias = x.new_zeros(len(x), 1, len(start)), x.new_zeros(len(x), 1, 1)
    optimizer = torch.optim.Adam([inner, outer, bias], LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
    for _ in range(steps):  # The gradient of half the mean squared error, by hand: autograd doubles the time.
        units = (inner @ x).relu_()
        error = torch.baddbmm(bias - y, outer, units) / len(y)
        outer.grad, bias.grad = error @ units.mT, error.sum(2, keepdim=True)
        inner.grad = (units.sign_().mul_(error) @ x.mT).mul_(outer.mT)
        optimizer.step()
    return torch.baddbmm(bias, outer, (inner @ unseen).relu_())[:, 0]
