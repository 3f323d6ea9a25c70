"""Solving many small positive definite systems."""

import torch
from jaxtyping import Float
from torch import Tensor

_PANEL = 16


def cholesky_solve(
    system: Float[Tensor, "batch d d_and_target"], shift: Float[Tensor, " batch"]
) -> tuple[Float[Tensor, "batch d target"], Float[Tensor, " batch"]]:
    """Solve `(A + shift·I) θ = B` from `[A | B]`, with each system's least pivot, or 0 where it failed.

    LAPACK takes a batch one matrix at a time. Eliminating a panel of 16 unknowns at once leaves most of the
    work to batched products, which is twice as fast on a CPU.
    """
    d = system.shape[1]
    # With A = UᵀU, this holds U to the right of its diagonal panels, and beside it U⁻ᵀB.
    upper = torch.empty_like(system)
    panels = [(start, min(start + _PANEL, d)) for start in range(0, d, _PANEL)]
    inverses, pivots = [], []
    for start, stop in panels:
        width = stop - start
        done = upper[:, :start, start:]
        remainder = torch.baddbmm(system[:, start:stop, start:], done[..., :width].mT, done, alpha=-1)
        remainder.diagonal(dim1=1, dim2=2).add_(shift[:, None])
        factor, failure = torch.linalg.cholesky_ex(remainder[..., :width].mT)
        identity = torch.eye(width, dtype=system.dtype, device=system.device)
        inverse = torch.linalg.solve_triangular(factor, identity, upper=False)
        upper[:, start:stop, stop:] = inverse @ remainder[..., width:]
        inverses.append(inverse)
        pivots.append(factor.diagonal(dim1=1, dim2=2).amin(1).masked_fill(failure > 0, 0))

    theta = upper[..., d:].contiguous()
    for (start, stop), inverse in zip(reversed(panels), reversed(inverses), strict=True):
        remainder = torch.baddbmm(
            theta[:, start:stop], upper[:, start:stop, stop:d], theta[:, stop:], alpha=-1
        )
        theta[:, start:stop] = inverse.mT @ remainder
    return theta, torch.stack(pivots).amin(0).square()
