"""Ridge regression for many heads, folds, penalties and targets at once, as a pure function of tensors."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import torch
from einops import rearrange
from jaxtyping import Bool, Float
from torch import Tensor

from .blocks import block_size, map_blocks
from .cholesky import cholesky_solve

T = TypeVar("T")
Fits = Sequence[tuple[Tensor, Tensor]]
"""For each fit, the rows that it trains on and the rows that it predicts."""

_MAX_CONDITION = {torch.float32: 1e4, torch.float64: 1e11}
"""The largest ratio of a system's trace to its least pivot at which about four digits survive."""
_BLOCKS_A_TASK = 4


@dataclass(frozen=True)
class Solution:
    """For a block of heads: each fit's solutions, its moments, and its predictions for its test rows."""

    coef: Float[Tensor, "l2 fit head target d_head"]
    intercept: Float[Tensor, "l2 fit head target"]
    variance: Float[Tensor, "fit head d_head"]
    covariance: Float[Tensor, "fit head d_head target"]
    predicted: Sequence[Float[Tensor, "l2 head target row"]] = ()


def ridge(
    x: Float[Tensor, "row head d_head"],
    y: Float[Tensor, "row target"],
    l2: Sequence[float],
    fits: Fits,
    keep: Callable[[Solution], T],
    *,
    intercept: bool,
) -> list[T]:
    """Minimise `‖y − xθ − b‖² + λ‖θ‖²` for every head, target, λ and fit, and `keep` part of each block.

    Rows that the same fits train on share one Gram matrix, so k folds and a refit on all rows take one
    pass over the data. A block is solved in float32 if it is well conditioned, and otherwise in float64,
    like the next few. With λ = 0 the solution is the one of least norm.
    """
    cells = _Cells(_membership(fits, len(x)), x.device)
    tests = [cells.find(test) for _, test in fits]
    y0 = y.mean(0)
    y = y[cells.order] - y0
    size = block_size(max(len(x), x.shape[2]) * (x.shape[2] + y.shape[1]), x.device)

    def solve(heads: Tensor, dtype: torch.dtype) -> Solution | None:
        # Real activations lie far from the origin, so sums are taken around the mean, where they cancel
        # least.
        heads = heads.index_select(0, cells.order).to(dtype)
        x0 = heads.mean(0)
        heads = rearrange(heads.sub_(x0), "row head d_head -> head row d_head")
        found = _solve(cells.sums(heads, y.to(heads)), x0, y0.to(heads), l2, intercept)
        if found is None:
            return None
        solution, at_x0 = found
        predicted = []
        for fit, (run, places) in enumerate(tests):
            coef = rearrange(solution.coef[:, fit], "l2 head target d_head -> head (l2 target) d_head")
            dots = (coef @ heads[:, run].mT)[..., places].unflatten(1, (len(l2), -1))
            predicted.append(dots.transpose(0, 1) + at_x0[:, fit, ..., None])
        return replace(solution, predicted=predicted)

    def work(task: slice) -> list[T]:
        dtype, kept = torch.float64 if x.dtype == torch.float64 or min(l2) == 0 else torch.float32, []
        for heads in x[:, task].split(size, dim=1):
            while not (solution := solve(heads, dtype)):
                dtype = torch.float64
            kept.append(keep(solution))
        return kept

    return [kept for task in map_blocks(work, x.shape[1], size * _BLOCKS_A_TASK, x.device) for kept in task]


def ridge_streamed(
    chunks: Iterable[Float[Tensor, "row head d_head"]],
    y: Float[Tensor, "row target"],
    l2: Sequence[float],
    fits: Fits,
    *,
    intercept: bool,
) -> list[Solution]:
    """The solutions of `ridge`, without predictions, from rows that come in order and are not kept."""
    member, y0, start = _membership(fits, len(y)), y.double().mean(0), 0
    totals: dict[int, list[Tensor]] = {}
    for x in chunks:
        rows, cells = slice(start, start + len(x)), _Cells(member[start : start + len(x)], x.device)
        if not start:
            x0, size = x.mean(0).double(), block_size(max(len(x), x.shape[2]) * x.shape[2], x.device)
        for at in range(0, x.shape[1], size):
            heads = (x[cells.order, at : at + size] - x0[at : at + size]).transpose(0, 1)
            sums = cells.sums(heads, (y[rows] - y0).to(heads)[cells.order])
            totals[at] = list(map(Tensor.add_, totals[at], sums) if start else sums)
        start = rows.stop
    solved = (_solve(totals.pop(at), x0[at : at + size], y0.to(x0), l2, intercept) for at in list(totals))
    return [found[0] for found in solved if found]


def _membership(fits: Fits, n: int) -> Bool[Tensor, "row fit"]:
    member = torch.zeros(n, len(fits), dtype=torch.bool)
    for fit, (train, _) in enumerate(fits):
        member[train, fit] = True
    return member


class _Cells:
    """The rows, sorted into runs that the same fits train on."""

    def __init__(self, member: Bool[Tensor, "row fit"], device: torch.device) -> None:
        uses, cell, sizes = member.unique(dim=0, return_inverse=True, return_counts=True)
        order = cell.argsort(stable=True)
        self.order, self.uses, self.sizes = order.to(device), uses.T.to(device), sizes.tolist()
        self._places = order.argsort()

    def find(self, rows: Tensor) -> tuple[slice, Tensor | slice]:
        """The run of sorted rows that holds these rows, and where in it they are."""
        places = self._places[rows]
        low, high = (int(places.min()), int(places.max()) + 1) if len(rows) else (0, 0)
        whole = torch.equal(places, torch.arange(low, high))
        return slice(low, high), slice(None) if whole else (places - low).to(self.order.device)

    def sums(self, x: Float[Tensor, "head row d_head"], y: Float[Tensor, "row target"]) -> list[Tensor]:
        """Each fit's `xᵀ[x | y | 1]` and its sum of `[y | 1]`, from sorted rows."""
        y = torch.cat([y, torch.ones_like(y[:, :1])], dim=1)
        d, half = x.shape[2], x.shape[2] // 2
        products = x.new_empty(len(self.sizes), len(x), d, d + y.shape[1])
        for out, a, b in zip(products, x.split(self.sizes, dim=1), y.split(self.sizes), strict=True):
            out[:, :half, :d] = a[..., :half].mT @ a  # the lower left quarter mirrors the upper right
            out[:, half:, half:d] = a[..., half:].mT @ a[..., half:]
            out[:, half:, :half] = 0
            out[..., d:] = (b.T @ a).mT
        y_sums = torch.stack([b.sum(0) for b in y.split(self.sizes)])
        return [torch.tensordot(self.uses.to(x), cells, dims=1) for cells in (products, y_sums)]


def _solve(
    sums: list[Tensor],
    x0: Float[Tensor, "head d_head"],
    y0: Float[Tensor, " target"],
    l2: Sequence[float],
    intercept: bool,
) -> tuple[Solution, Float[Tensor, "l2 fit head target"]] | None:
    """Solve from `sums` around `x0` and `y0`, and give the prediction at `x0`. None if float32 is too coarse.

    Only the upper triangle of the Gram matrix is read.
    """
    (system, y_sums), d = sums, x0.shape[1]
    gram, cross, squares = system[..., :d], system[..., d:-1], system.diagonal(dim1=2, dim2=3)
    n, trace = y_sums[:, None, None, -1:], squares.sum(-1)
    dx, dy = system[..., -1:] / n, y_sums[:, None, None, :-1] / n
    x_mean, y_mean = dx + x0[..., None], dy + y0
    system[..., :-1].addcmul_(n * dx, torch.cat([dx.mT, dy.expand(*dx.shape[:2], 1, -1)], -1), value=-1)
    system[..., -1:] = x_mean

    coefs, centres = [], []
    for penalty in l2:
        solved, pivot = (
            part.unflatten(0, trace.shape) for part in cholesky_solve(system.flatten(0, 1), penalty)
        )
        theta, u = solved[..., :-1], solved[..., -1:]
        centre = y_mean.expand_as(theta[..., :1, :]).clone()  # the prediction at the mean of x
        if not intercept:  # The mean returns to the system as a term of rank one (Sherman and Morrison).
            miss = (y_mean - x_mean.mT @ theta) / (1 + n * x_mean.mT @ u)
            theta, centre = theta + n * u * miss, y_mean - miss
        unsafe = ~(trace < _MAX_CONDITION[system.dtype] * pivot)
        if unsafe.any():
            if system.dtype == torch.float32:
                return None
            if not system.isfinite().all():
                raise FloatingPointError("The activations are too large to square, or not finite.")
            weight = n * x_mean * (not intercept)
            whole = gram.triu() + gram.triu(1).mT + penalty * torch.eye(d).to(gram) + weight * x_mean.mT
            inverse = torch.linalg.pinv(whole[unsafe], rtol=1e-14, hermitian=True)
            theta[unsafe] = inverse @ (cross + weight * y_mean)[unsafe]
            centre = centre if intercept else x_mean.mT @ theta
        coefs.append(theta.mT)
        centres.append((centre - dx.mT @ theta)[..., 0, :])
    coef, at_x0 = torch.stack(coefs), torch.stack(centres)
    offset = (at_x0 - (coef @ x0[..., None])[..., 0]) * intercept
    return Solution(coef, offset, squares.clamp(min=0) / n[..., 0], cross / n), at_x0
