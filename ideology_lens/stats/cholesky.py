"""Solving many small positive definite systems."""

import torch
from jaxtyping import Float
from torch import Tensor

_PANEL = 16


def cholesky_solve(
    system: Float[Tensor, "batch d d_and_target"], shift: float
) -> tuple[Float[Tensor, "batch d target"], Float[Tensor, " batch"]]:
    """Solve `(A + shift·I) θ = B` from `[A | B]`, with each system's least pivot, or 0 where it failed.

    LAPACK takes a batch one matrix at a time. Eliminating 16 unknowns at once leaves most of the work to
    batched products, which is several times as fast on a CPU.
    """
    d = system.shape[1]
    upper = torch.empty_like(system)  # the Cholesky factor beyond its diagonal panels, then the solution
    panels = [(start, min(start + _PANEL, d)) for start in range(0, d, _PANEL)]
    inverses, pivots = [], []
    for a, b in panels:
        rest = torch.baddbmm(system[:, a:b, a:], upper[:, :a, a:b].mT, upper[:, :a, a:], alpha=-1)
        eye = torch.eye(b - a, dtype=system.dtype, device=system.device)
        factor, failed = torch.linalg.cholesky_ex(rest[..., : b - a].mT.add(eye, alpha=shift))
        inverses.append(torch.linalg.solve_triangular(factor, eye, upper=False))
        upper[:, a:b, b:] = inverses[-1] @ rest[..., b - a :]
        pivots.append(factor.diagonal(dim1=1, dim2=2).amin(1).masked_fill(failed > 0, 0))
    theta = upper[..., d:].contiguous()
    for (a, b), inverse in zip(reversed(panels), reversed(inverses), strict=True):
        theta[:, a:b] = inverse.mT @ torch.baddbmm(theta[:, a:b], upper[:, a:b, b:d], theta[:, b:], alpha=-1)
    return theta, torch.stack(pivots).amin(0).square()
