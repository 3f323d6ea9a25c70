"""Ridge regression for many heads, folds, penalties and targets at once, as a pure function of tensors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from einops import einsum, rearrange
from jaxtyping import Float
from torch import Tensor

Fits = Sequence[tuple[Tensor, Tensor]]
"""For each fit, the rows that it trains on and the rows that it predicts."""

_FLOAT32_CONDITION = 3e3
"""Up to this estimate of a system's condition, float32 gives coefficients to about four digits."""


@dataclass(frozen=True)
class Solution:
    """The ridge solutions of a block of heads, and each fit's predictions for its test rows."""

    coef: Float[Tensor, "l2 fit head target d_head"]
    intercept: Float[Tensor, "l2 fit head target"]
    predicted: list[Float[Tensor, "l2 head target row"]]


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
    member = torch.zeros(len(x), len(fits), dtype=torch.bool)
    for fit, (train, _) in enumerate(fits):
        member[train, fit] = True
    uses, cell, sizes = member.unique(dim=0, return_inverse=True, return_counts=True)
    order = cell.argsort(stable=True).to(x.device)
    place = order.argsort()
    cells = _Cells(sizes.tolist(), uses.to(x.device), [place[test.to(x.device)] for _, test in fits])

    footprint = max(len(x), x.shape[2]) * (x.shape[2] + len(l2) * y.shape[1])
    block = max(1, (2**21 if x.device.type == "cpu" else 2**27) // footprint)
    exact, y = x.dtype == torch.float64 or min(l2) == 0, y[order].double()
    for heads in x.split(block, dim=1):
        part = rearrange(heads, "row head d_head -> head row d_head").index_select(1, order)
        solution = None if exact else _solve(part.float(), y.float(), l2, cells, intercept)
        exact = solution is None
        yield solution or _solve(part.double(), y, l2, cells, intercept)  # type: ignore[misc]


@dataclass(frozen=True)
class _Cells:
    """Runs of rows that the same fits train on."""

    sizes: list[int]
    uses: Tensor  # [cell, fit]
    tests: list[Tensor]

    def total(self, per_cell: Sequence[Tensor]) -> Tensor:
        """Add up each fit's cells."""
        return einsum(self.uses.to(per_cell[0]), torch.stack(list(per_cell)), "cell fit, cell ... -> fit ...")


def _solve(
    x: Float[Tensor, "head row d_head"],
    y: Float[Tensor, "row target"],
    l2: Sequence[float],
    cells: _Cells,
    intercept: bool,
) -> Solution | None:
    """Solve the normal equations, or return None if float32 is too coarse for them."""
    x0, y0 = x.new_zeros(len(x), 1, x.shape[2]), y.new_zeros(y.shape[1])
    if intercept:  # An intercept makes the origin arbitrary. One amid the data keeps the sums small.
        x0, y0 = x.mean(1, keepdim=True), y.mean(0)
        x, y = x - x0, y - y0
    xs, ys = x.split(cells.sizes, dim=1), y.split(cells.sizes)
    gram = cells.total([a.mT @ a for a in xs])
    cross = cells.total([b.T @ a for a, b in zip(xs, ys, strict=True)]).mT
    scale = gram.diagonal(dim1=-2, dim2=-1).sum(-1)
    n = cells.total([y.new_tensor([len(b)]) for b in ys])
    x_mean = intercept * cells.total([a.sum(1) for a in xs]) / n[..., None]
    y_mean = intercept * cells.total([b.sum(0) for b in ys]) / n
    if intercept:
        weighted = (n[..., None] * x_mean)[..., None]
        gram.addcmul_(weighted, x_mean[..., None, :], value=-1)
        cross = cross - weighted * y_mean[:, None, None]

    coefs = []
    for penalty in l2:
        system = gram.clone() if len(l2) > 1 else gram
        system.diagonal(dim1=-2, dim2=-1).add_(penalty)
        theta, pivot = _cholesky_solve(system, cross)
        limit = _FLOAT32_CONDITION if x.dtype == torch.float32 else 1e11
        unsafe = ~(scale < limit * pivot) | (penalty == 0)
        if unsafe.any():
            if x.dtype == torch.float32:
                return None
            theta[unsafe] = torch.linalg.pinv(system[unsafe], rtol=1e-13, hermitian=True) @ cross[unsafe]
        coefs.append(theta)
    coef = rearrange(coefs, "l2 fit head d_head target -> l2 fit head target d_head")
    offset = y_mean[:, None] - (coef * x_mean[:, :, None]).sum(-1)
    predicted = [
        einsum(coef[:, fit], x.index_select(1, test), "l2 head t d, head row d -> l2 head t row")
        + (offset[:, fit] + y0)[..., None]
        for fit, test in enumerate(cells.tests)
    ]
    return Solution(coef, offset + y0 - (coef * x0).sum(-1), predicted)


def _cholesky_solve(a: Float[Tensor, "*batch d d"], b: Float[Tensor, "*batch d target"]) -> tuple[Tensor, Tensor]:
    """Solve `a θ = b`, and return θ with each system's least pivot, which is 0 where the solve failed.

    LAPACK takes a batch one matrix at a time. Eliminating 32 unknowns at once leaves most of the work to
    batched products, which is twice as fast on a CPU.
    """
    m = 32
    factor, failed = torch.linalg.cholesky_ex(a[..., :m, :m])
    pivot = factor.diagonal(dim1=-2, dim2=-1).amin(-1).square().masked_fill(failed > 0, 0)
    eye = torch.eye(factor.shape[-1], dtype=a.dtype, device=a.device)
    inverse = torch.linalg.solve_triangular(factor, eye, upper=False)
    h = inverse @ b[..., :m, :]
    if a.shape[-1] <= m:
        return inverse.mT @ h, pivot
    w = inverse @ a[..., :m, m:]
    rest, later = _cholesky_solve(a[..., m:, m:] - w.mT @ w, b[..., m:, :] - w.mT @ h)
    return torch.cat([inverse.mT @ (h - w @ rest), rest], dim=-2), torch.minimum(pivot, later)
