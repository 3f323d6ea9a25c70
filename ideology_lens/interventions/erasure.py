"""Least-squares concept erasure (LEACE) of one score: Belrose et al., arXiv 2306.03819."""

import torch
from jaxtyping import Float
from torch import Tensor

from ..stats.ridge import ridge
from ..stats.solution import Objective, Solution


def least_squares_eraser(
    x: Float[Tensor, "token head d_head"], y: Float[Tensor, " token"]
) -> Float[Tensor, "3 head d_head"]:
    """The map `x − c βᵀ(x − μ) / βᵀc` for each head, as `[μ, β / βᵀc, c]`.

    `c` is the covariance of `x` with the score, and `β` the least-squares probe.
    """

    def keep(block: Solution) -> Tensor:
        beta = block.coef[0, 0, :, 0]
        covariance = block.covariance[0, ..., 0]
        explained = (beta * covariance).sum(-1, keepdim=True)
        # A head that explains none of the score has nothing to erase, and would divide by zero.
        reads = (beta / explained).where(explained > 1e-12 * y.var().item(), 0)
        return torch.stack([reads, covariance])

    all_rows = [(torch.arange(len(x)), torch.arange(0))]
    blocks = ridge(x, y[:, None], Objective([0], intercept=True), all_rows, keep)
    return torch.cat([x.mean(0)[None], torch.cat(blocks, 1).float().to(x.device)])
