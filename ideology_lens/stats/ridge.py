"""Ridge regression for many heads, folds, penalties and targets at once, as a pure function of tensors."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeVar

import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor

from .blocks import Workspace, block_size, map_blocks, on_solver_device, product
from .cholesky import cholesky_solve
from .dual import solve_dual
from .gram import Runs, Sums, membership
from .solution import Folds, Objective, Solution

T = TypeVar("T")

_MAX_CONDITION = {torch.float32: 1e4, torch.float64: 1e11}
"""The largest ratio of a system's trace to its least pivot at which about four digits survive."""
_BLOCKS_PER_TASK = 4
_MAX_HEAD_WIDTH = 256
"""Up to this width the batched primal solver is the faster one, however few the rows."""


def ridge(
    x: Float[Tensor, "row head d_head"],
    y: Float[Tensor, "row target"],
    objective: Objective,
    fits: Folds,
    keep: Callable[[Solution], T],
) -> list[T]:
    """Solve for every head, target, λ and fit, a block of heads at a time, and `keep` part of each block.

    Rows that the same fits train on share one Gram matrix, so k folds and a refit on all rows take one
    pass over the data. A block is solved in float32 if it is well conditioned, and otherwise in float64,
    like the next few. Inputs wider than they are many, such as a residual stream, are solved in dual form.
    """
    x = on_solver_device(x.detach())
    y = on_solver_device(y.detach()).to(x.device)
    n, n_heads, d = x.shape
    size = block_size(max(n, d) * (d + y.shape[1]), x.device)
    if d > max(n, _MAX_HEAD_WIDTH):
        return map_blocks(
            lambda heads: keep(solve_dual(x[:, heads], y, objective, fits)), n_heads, size, x.device
        )

    runs = Runs(membership(fits, n), x.device)
    tests = [runs.locate(test) for _, test in fits]
    y_origin = y.mean(0)
    y = y[runs.order] - y_origin
    workspace = Workspace()

    def solve_block(heads: Tensor, dtype: torch.dtype) -> Solution | None:
        # Real activations lie far from zero, so sums are taken around the mean, where they cancel least.
        in_order = workspace.empty("rows", heads.shape, heads)
        heads = torch.index_select(heads, 0, runs.order, out=in_order).to(dtype)
        x_origin = heads.mean(0)
        heads = rearrange(heads.sub_(x_origin), "row head d_head -> head row d_head")
        sums = runs.sums(heads, y.to(heads), workspace)
        solved = _solve(sums, x_origin, y_origin.to(heads), objective, workspace)
        if solved is None:
            return None
        solution, at_origin = solved
        predicted = []
        for fit, (stretch, places) in enumerate(tests):
            coef = rearrange(solution.coef[:, fit], "l2 head target d_head -> head (l2 target) d_head")
            dots = product(coef, heads[:, stretch].mT)[..., places]
            dots = rearrange(dots, "head (l2 target) row -> l2 head target row", target=y.shape[1])
            predicted.append(dots + at_origin[:, fit, ..., None])
        return replace(solution, predicted=predicted)

    def solve_task(task: slice) -> list[T]:
        needs_double = x.dtype == torch.float64 or min(objective.l2) == 0
        dtype = torch.float64 if needs_double else torch.float32
        kept = []
        for heads in x[:, task].split(size, dim=1):
            while not (solution := solve_block(heads, dtype)):
                dtype = torch.float64
            kept.append(keep(solution))
        return kept

    tasks = map_blocks(solve_task, n_heads, size * _BLOCKS_PER_TASK, x.device)
    return [kept for task in tasks for kept in task]


def ridge_streamed(
    chunks: Iterable[Float[Tensor, "row head d_head"]],
    y: Float[Tensor, "row target"],
    objective: Objective,
    fits: Folds,
) -> list[Solution]:
    """The solutions of `ridge`, without predictions, from rows that come in order and are not kept."""
    trains = membership(fits, len(y))
    y_origin = y.double().mean(0)
    totals: list[Sums] = []
    start = 0
    for x in map(on_solver_device, chunks):
        rows = slice(start, start + len(x))
        runs = Runs(trains[rows], x.device)
        if start == 0:
            size = block_size(max(len(x), x.shape[2]) * x.shape[2], x.device)
            x_origins = x.double().mean(0).split(size)
        for block, (heads, x_origin) in enumerate(zip(x.split(size, dim=1), x_origins, strict=True)):
            heads = rearrange(heads[runs.order] - x_origin, "row head d_head -> head row d_head")
            sums = runs.sums(heads, (y[rows] - y_origin).to(heads)[runs.order], Workspace())
            if start == 0:
                totals.append(sums)
            else:
                totals[block].x_products.add_(sums.x_products)
                totals[block].y_sums.add_(sums.y_sums)
        start = rows.stop
    solved = (
        _solve(totals.pop(0), x_origin, y_origin.to(x_origin), objective, Workspace())
        for x_origin in x_origins
    )
    return [found[0] for found in solved if found]


def _solve(
    sums: Sums,
    x_origin: Float[Tensor, "head d_head"],
    y_origin: Float[Tensor, " target"],
    objective: Objective,
    workspace: Workspace,
) -> tuple[Solution, Float[Tensor, "l2 fit head target"]] | None:
    """Solve from `sums` taken around the origins, which it overwrites. None if float32 is too coarse.

    The predictions at `x_origin` come with the solution: they are more precise than its intercept.
    """
    system = sums.x_products
    d = x_origin.shape[1]
    gram = system[..., :d]
    cross = system[..., d:-1]
    squares = gram.diagonal(dim1=2, dim2=3)
    trace = squares.sum(-1)

    # Move each fit's sums from the origins to its own means.
    n = sums.y_sums[:, None, None, -1:]
    x_shift = system[..., -1:] / n
    y_shift = sums.y_sums[:, None, None, :-1] / n
    shifts = torch.cat([x_shift.mT, y_shift.expand(*trace.shape, 1, -1)], dim=-1)
    system[..., :-1].addcmul_(n * x_shift, shifts, value=-1)
    x_mean = x_shift + x_origin[..., None]
    y_mean = y_shift + y_origin
    variance = squares.clamp(min=0) / n[..., 0]
    system[..., -1:] = x_mean  # one more right-hand side, for a fit without an intercept

    unit = variance.sum(-1) if objective.relative else torch.ones_like(trace)
    coefs, at_origins = [], []
    for l2 in objective.l2:
        penalty = l2 * unit
        solved, least_pivot = cholesky_solve(system.flatten(0, 1), penalty.flatten(), workspace)
        solved = solved.unflatten(0, trace.shape)
        theta = solved[..., :-1]
        if not objective.intercept:
            # The mean returns to the system as a term of rank one (Sherman and Morrison). The centred system
            # is far better conditioned than the plain one.
            mean_solved = solved[..., -1:]
            miss = (y_mean - x_mean.mT @ theta) / (1 + n * x_mean.mT @ mean_solved)
            theta = theta + n * mean_solved * miss
        at_mean = y_mean if objective.intercept else y_mean - miss

        is_safe = trace < _MAX_CONDITION[system.dtype] * least_pivot.view_as(trace)
        if not is_safe.all():
            if system.dtype == torch.float32:
                return None
            if not system.isfinite().all():
                raise FloatingPointError("The activations are too large to square, or not finite.")
            normal = gram + torch.diag_embed(penalty[..., None].expand_as(squares))
            right_side = cross
            if not objective.intercept:
                normal = normal + n * x_mean * x_mean.mT
                right_side = cross + n * x_mean * y_mean
            inverse = torch.linalg.pinv(normal[~is_safe], rtol=1e-14, hermitian=True)
            theta[~is_safe] = inverse @ right_side[~is_safe]
            at_mean = y_mean if objective.intercept else x_mean.mT @ theta
        coefs.append(theta.mT)
        at_origins.append((at_mean - x_shift.mT @ theta)[..., 0, :])

    coef = torch.stack(coefs)
    at_origin = torch.stack(at_origins)
    intercept = at_origin - (coef @ x_origin[..., None])[..., 0]
    if not objective.intercept:
        intercept = torch.zeros_like(intercept)
    return Solution(coef, intercept, variance, cross / n), at_origin
