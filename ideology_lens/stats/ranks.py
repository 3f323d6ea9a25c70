"""Rank statistics as pure functions of tensors, batched over all axes but the last."""

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad


def rank(x: Float[Tensor, "*batch row"]) -> Float[Tensor, "*batch row"]:
    """Ranks from 0, where tied values share the mean of their ranks."""
    n = x.shape[-1]
    # NumPy sorts with vector instructions, which torch does not on a CPU.
    order = torch.from_numpy(x.numpy(force=True).argsort()) if x.is_cpu else x.argsort()
    ascending = x.gather(-1, order)
    ranks = torch.arange(n).to(x).repeat(x.numel() // n)

    # Ties are usually few, so only they are visited, by their places in the flattened batch.
    equals_next = pad(ascending[..., 1:] == ascending[..., :-1], (0, 1))
    tied = equals_next.flatten().nonzero()[:, 0]
    # Consecutive places less their own count are constant, which tells the runs of equal values apart.
    run_keys = tied - torch.arange(len(tied), device=tied.device)
    _, run, run_length = run_keys.unique_consecutive(return_inverse=True, return_counts=True)
    run_start = tied[run_length.cumsum(0) - run_length]
    mean_rank = (ranks[run_start] + run_length.to(x) / 2)[run]
    ranks[tied] = mean_rank
    ranks[tied + 1] = mean_rank
    return torch.empty_like(ascending).scatter_(-1, order, ranks.view(x.shape))


def unit_ranks(x: Float[Tensor, "*batch row"]) -> Float[Tensor, "*batch row"]:
    """Centred ranks of length 1, whose dot product is Spearman's correlation. Equal values give zeros."""
    centred = rank(x).sub_((x.shape[-1] - 1) / 2)
    return centred.div_(centred.norm(dim=-1, keepdim=True).clamp(min=1e-30))


def spearman(a: Float[Tensor, "*#batch row"], b: Float[Tensor, "*#batch row"]) -> Float[Tensor, "*batch"]:
    """Spearman's correlation. It is 0, not NaN, where one side is constant: that side orders nothing."""
    return (unit_ranks(a) * unit_ranks(b)).sum(-1).clamp(-1, 1)


def r_squared(
    predicted: Float[Tensor, "*batch row"], y: Float[Tensor, "*#batch row"]
) -> Float[Tensor, "*batch"]:
    """The share of the variance of `y` that is explained."""
    return 1 - (predicted - y).square().mean(-1) / y.var(-1, correction=0)
