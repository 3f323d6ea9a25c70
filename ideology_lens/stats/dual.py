"""Ridge regression in its dual form, whose cost follows the number of rows and not their width."""

import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor

from .solution import Folds, Objective, Solution

_MAX_CONDITION = 1e11


def solve_dual(
    x: Float[Tensor, "row head d_head"], y: Float[Tensor, "row target"], objective: Objective, fits: Folds
) -> Solution:
    """Solve `(xxᵀ + λI) α = y` in float64, and take `θ = xᵀα`. All fits share one product `xxᵀ`."""
    x = rearrange(x.double(), "row head d_head -> head row d_head")
    y = y.to(x)
    shifted = x - x.mean(1, keepdim=True) if objective.intercept else x
    kernel = shifted @ shifted.mT
    if not kernel.isfinite().all():
        raise FloatingPointError("The activations are too large to square, or not finite.")

    coefs, intercepts, variances, covariances, predictions = [], [], [], [], []
    for train, test in fits:
        x_train = x[:, train]
        x_mean = x_train.mean(1, keepdim=True)
        y_mean = y[train].mean(0)
        x_centred = x_train - x_mean
        y_centred = y[train] - y_mean
        variance = x_centred.square().mean(1)

        system = kernel[:, train][:, :, train]
        if objective.intercept:  # centre the kernel on this fit's rows
            system = system - system.mean(1, keepdim=True)
            system = system - system.mean(2, keepdim=True)
        inputs, targets = (x_centred, y_centred) if objective.intercept else (x_train, y[train])
        unit = variance.sum(1) if objective.relative else x.new_ones(len(x))
        weights = torch.cat([_solve(system, l2 * unit, targets).mT for l2 in objective.l2], dim=1)
        coef = weights @ inputs
        offset = y_mean.repeat(len(objective.l2))[:, None] - coef @ x_mean.mT
        if not objective.intercept:
            offset = torch.zeros_like(offset)

        by_l2 = "head (l2 target) last -> l2 head target last"
        coefs.append(rearrange(coef, by_l2, target=y.shape[1]))
        intercepts.append(rearrange(offset, by_l2, target=y.shape[1])[..., 0])
        predictions.append(rearrange(coef @ x[:, test].mT + offset, by_l2, target=y.shape[1]))
        variances.append(variance)
        covariances.append(x_centred.mT @ y_centred / len(train))
    return Solution(
        coef=torch.stack(coefs, dim=1),
        intercept=torch.stack(intercepts, dim=1),
        variance=torch.stack(variances),
        covariance=torch.stack(covariances),
        predicted=predictions,
    )


def _solve(
    kernel: Float[Tensor, "head row row"], penalty: Float[Tensor, " head"], y: Float[Tensor, "row target"]
) -> Float[Tensor, "head row target"]:
    system = kernel.clone()
    diagonal = system.diagonal(dim1=1, dim2=2)
    diagonal += penalty[:, None]
    # A centred kernel is singular, so only the penalty makes Cholesky's method safe.
    if (diagonal.sum(1) < _MAX_CONDITION * penalty).all():
        factor = torch.linalg.cholesky(system.mT)
        halfway = torch.linalg.solve_triangular(factor, y, upper=False)
        return torch.linalg.solve_triangular(factor.mT, halfway, upper=True)
    return torch.linalg.pinv(system, rtol=1e-13, hermitian=True) @ y
