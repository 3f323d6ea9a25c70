"""Rank statistics as pure functions of tensors, batched over all axes but the last."""

import torch
from jaxtyping import Float
from torch import Tensor


def rank(x: Float[Tensor, "*batch row"]) -> Float[Tensor, "*batch row"]:
    """Ranks from 0, where tied values share the mean of their ranks."""
    values, order = x.sort(dim=-1)
    n = x.shape[-1]
    place = torch.arange(n, device=x.device, dtype=torch.int32)
    differs, edge = values[..., 1:] != values[..., :-1], torch.ones_like(values[..., :1], dtype=torch.bool)
    first = (place * torch.cat([edge, differs], -1)).cummax(-1).values
    last = n - 1 - (place * torch.cat([edge, differs.flip(-1)], -1)).cummax(-1).values.flip(-1)
    return torch.empty_like(values).scatter_(-1, order, (first + last).to(values.dtype) / 2)


def spearman(a: Float[Tensor, "*#batch row"], b: Float[Tensor, "*#batch row"]) -> Float[Tensor, "*batch"]:
    """Spearman's correlation. It is 0, not NaN, where one side is constant: that side orders nothing."""
    middle = (a.shape[-1] - 1) / 2
    a, b = rank(a) - middle, rank(b) - middle
    return ((a * b).sum(-1) / (a.norm(dim=-1) * b.norm(dim=-1)).clamp(min=1e-30)).clamp(-1, 1)


def r_squared(
    predicted: Float[Tensor, "*batch row"], y: Float[Tensor, "*#batch row"]
) -> Float[Tensor, "*batch"]:
    """The share of the variance of `y` that is explained."""
    return 1 - (predicted - y).square().mean(-1) / y.var(-1, correction=0)
