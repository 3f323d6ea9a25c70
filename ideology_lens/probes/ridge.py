"""Ridge regression for many heads, folds, penalties and targets at once, as a pure function of tensors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor

Fits = Sequence[tuple[Tensor, Tensor]]
"""For each fit, the rows that it trains on and the rows that it predicts."""

_MAX_CONDITION = {torch.float32: 1e4, torch.float64: 1e11}
"""The largest ratio of a system's trace to its least pivot at which about four digits survive."""


@dataclass(frozen=True)
class Solution:
    """For a block of heads: the solutions, each fit's predictions for its test rows, and its moments."""

    coef: Float[Tensor, "l2 fit head target d_head"]
    intercept: Float[Tensor, "l2 fit head target"]
    predicted: list[Float[Tensor, "l2 head target row"]]
    variance: Float[Tensor, "fit head d_head"]
    covariance: Float[Tensor, "fit head d_head target"]


def ridge(
    x: Float[Tensor, "row head d_head"],
    y: Float[Tensor, "row target"],
    l2: Sequence[float],
    fits: Fits,
    *,
    intercept: bool,
) -> Iterator[Solution]:
    """Minimise `‖y − xθ − b‖² + λ‖θ‖²` for every head, target, λ and fit, a block of heads at a time.

    Rows that the same fits train on share one Gram matrix, so k folds and a refit on all rows take one
    pass over the data. Blocks are sized for the processor's cache. They are solved in float32 while they
    are well conditioned, and in float64 from the first that is not. With λ = 0 the solution is the one
    of least norm.
    """
    cells = _Cells(fits, len(x), x.device)
    footprint = max(len(x), x.shape[2]) * (x.shape[2] + len(l2) * y.shape[1])
    block = max(1, (2**21 if x.is_cpu else 2**27) // footprint)
    dtype = torch.float64 if x.dtype == torch.float64 or min(l2) == 0 else torch.float32
    for heads in x.split(block, dim=1):
        while not (solved := _solve(heads.index_select(0, cells.order).to(dtype), y, l2, cells, intercept)):
            dtype = torch.float64
        yield solved


class _Cells:
    """The rows, sorted into runs that the same fits train on."""

    def __init__(self, fits: Fits, n: int, device: torch.device) -> None:
        member = torch.zeros(n, len(fits), dtype=torch.bool)
        for fit, (train, _) in enumerate(fits):
            member[train, fit] = True
        uses, cell, sizes = member.unique(dim=0, return_inverse=True, return_counts=True)
        order = cell.argsort(stable=True)
        self.order, self.uses, self.sizes = order.to(device), uses.T.to(device), sizes.tolist()
        self.tests = []  # the run of sorted rows that holds a fit's test rows, and where in it they are
        for _, test in fits:
            places = order.argsort()[test]
            low, high = (int(places.min()), int(places.max()) + 1) if len(test) else (0, 0)
            self.tests.append((slice(low, high), (places - low).to(device)))

    def total(self, per_cell: list[Tensor]) -> Tensor:
        """Add up each fit's cells."""
        return torch.tensordot(self.uses.to(per_cell[0]), torch.stack(per_cell), dims=1)


def _solve(
    x: Float[Tensor, "row head d_head"], y: Tensor, l2: Sequence[float], cells: _Cells, intercept: bool
) -> Solution | None:
    """Solve a block, whose rows are a sorted copy, or return None if float32 is too coarse for it."""
    # Real activations lie far from the origin, so sums are taken around the mean, where they cancel least.
    x0, y0 = x.mean(0), y.mean(0)
    x = rearrange(x.sub_(x0), "row head d_head -> head row d_head")
    y, y0 = (y[cells.order] - y0).to(x), y0.to(x)
    y = torch.cat([y, torch.ones_like(y[:, :1])], dim=1)  # the last column sums x, and counts the rows
    xs, ys = x.split(cells.sizes, dim=1), y.split(cells.sizes)
    gram = cells.total([a.mT @ a for a in xs])
    sums = cells.total([b.T @ a for a, b in zip(xs, ys, strict=True)]).mT
    y_sums = cells.total([b.sum(0) for b in ys])[:, None, None]
    n, trace = y_sums[..., -1:], gram.diagonal(dim1=-2, dim2=-1).sum(-1)
    dx, dy = sums[..., -1:] / n, y_sums[..., :-1] / n
    gram.addcmul_(n * dx, dx.mT.contiguous(), value=-1)
    cross, x_mean, y_mean = sums[..., :-1] - n * dx * dy, dx + x0[..., None], dy + y0
    diagonal = gram.diagonal(dim1=-2, dim2=-1)
    squares = diagonal.clone()

    coefs, centres = [], []
    for penalty in l2:
        diagonal.copy_(squares + penalty)
        solved, pivot = _cholesky_solve(gram, torch.cat([cross, x_mean], dim=-1))
        theta, u = solved[..., :-1], solved[..., -1:]
        centre = y_mean.expand_as(theta[..., :1, :]).clone()  # the prediction at the mean of x
        if not intercept:  # The mean returns to the system as a term of rank one (Sherman and Morrison).
            miss = (y_mean - x_mean.mT @ theta) / (1 + n * x_mean.mT @ u)
            theta, centre = theta + n * u * miss, y_mean - miss
        unsafe = ~(trace < _MAX_CONDITION[x.dtype] * pivot)
        if unsafe.any():
            if x.dtype == torch.float32:
                return None
            weight = n * x_mean * (not intercept)
            inverse = torch.linalg.pinv((gram + weight * x_mean.mT)[unsafe], rtol=1e-14, hermitian=True)
            theta[unsafe] = inverse @ (cross + weight * y_mean)[unsafe]
            centre = centre if intercept else x_mean.mT @ theta
        coefs.append(theta.mT)
        centres.append((centre - dx.mT @ theta)[..., 0, :])
    coef, at_x0 = torch.stack(coefs), torch.stack(centres)
    predicted = []
    for fit, (run, places) in enumerate(cells.tests):
        dots = rearrange(coef[:, fit], "l2 head target d_head -> head (l2 target) d_head") @ x[:, run].mT
        dots = rearrange(
            dots[..., places], "head (l2 target) row -> l2 head target row", l2=len(l2), target=y.shape[1] - 1
        )
        predicted.append(dots + at_x0[:, fit, ..., None])
    offset = (at_x0 - (coef * x0[:, None]).sum(-1)) * intercept
    return Solution(coef, offset, predicted, squares.clamp(min=0) / n[..., 0], cross / n)


def _cholesky_solve(
    a: Float[Tensor, "fit head d d"], b: Float[Tensor, "fit head d target"]
) -> tuple[Tensor, Tensor]:
    """Solve `a θ = b`, and return θ with each system's least pivot, which is 0 where the solve failed.

    LAPACK takes a batch one matrix at a time. Eliminating 32 unknowns at once leaves most of the work to
    batched products, which is twice as fast on a CPU.
    """
    d, m = a.shape[-1], 32
    system = torch.cat([a, b], dim=-1).flatten(0, 1)
    steps, pivots = [], []
    for _ in range(0, d, m):
        factor, failed = torch.linalg.cholesky_ex(system[:, :m, : min(m, system.shape[1])])
        size = factor.shape[-1]
        inverse = torch.linalg.solve_triangular(factor, torch.eye(size).to(a), upper=False)
        w, left = inverse @ system[:, :m, size:], system.shape[1] - size
        system = torch.baddbmm(system[:, size:, size:], w[..., :left].mT, w, alpha=-1)
        steps.append((inverse, w[..., :left], w[..., left:]))
        pivots.append(factor.diagonal(dim1=-2, dim2=-1).amin(-1).square().masked_fill(failed > 0, 0))
    theta = system
    for inverse, w, h in reversed(steps):
        theta = torch.cat([inverse.mT @ (h - w @ theta), theta], dim=1)
    return theta.view_as(b), torch.stack(pivots).amin(0).view(a.shape[:2])
