"""Solving many small positive definite systems."""

import torch
from jaxtyping import Float
from torch import Tensor

from .blocks import Workspace, product

_PANEL = 16


def cholesky_solve(
    system: Float[Tensor, "batch d d_and_target"], shift: Float[Tensor, " batch"], workspace: Workspace
) -> tuple[Float[Tensor, "batch d target"], Float[Tensor, " batch"]]:
    """Solve `(A + shift·I) θ = B` from `[A | B]`, with each system's least pivot, or 0 where it failed.

    LAPACK takes a batch one matrix at a time. Eliminating a panel of 16 unknowns at once leaves most of the
    work to batched products, which is twice as fast on a CPU.
    """
    d = system.shape[1]
    # With A = UᵀU, this holds U to the right of its diagonal panels, and beside it U⁻ᵀB.
    upper = workspace.empty("factor", system.shape, system)
    panels = [(start, min(start + _PANEL, d)) for start in range(0, d, _PANEL)]
    inverses, pivots = [], []
    for start, stop in panels:
        width = stop - start
        done = upper[:, :start, start:]
        remainder = product(done[..., :width].mT, done)
        torch.sub(system[:, start:stop, start:], remainder, out=remainder)
        remainder.diagonal(dim1=1, dim2=2).add_(shift[:, None])
        factor, failure = torch.linalg.cholesky_ex(remainder[..., :width].mT)
        identity = torch.eye(width, dtype=system.dtype, device=system.device)
        inverse = torch.linalg.solve_triangular(factor, identity, upper=False)
        product(inverse, remainder[..., width:], upper[:, start:stop, stop:])
        inverses.append(inverse)
        pivots.append(factor.diagonal(dim1=1, dim2=2).amin(1).masked_fill(failure > 0, 0))

    theta = upper[..., d:].clone(memory_format=torch.contiguous_format)
    for (start, stop), inverse in zip(reversed(panels), reversed(inverses), strict=True):
        remainder = theta[:, start:stop] - product(upper[:, start:stop, stop:d], theta[:, stop:])
        product(inverse.mT, remainder, theta[:, start:stop])
    return theta, torch.stack(pivots).amin(0).square()
