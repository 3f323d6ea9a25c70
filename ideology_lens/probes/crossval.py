"""Cross-validation of every head, and of ensembles of the best."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Float, Int
from torch import Tensor

from .ranks import r_squared, spearman
from .ridge import Fits, ridge


@dataclass(frozen=True)
class CrossValidation:
    """Each head's mean score over the folds, its out-of-fold predictions, and its refit on all rows."""

    spearman: Float[Tensor, "l2 head"]
    r2: Float[Tensor, "l2 head"]
    rows: Int[Tensor, " row"]
    """The rows that some fold tested."""
    predicted: Float[Tensor, "l2 head row"]
    coef: Float[Tensor, "l2 head d_head"]
    intercept: Float[Tensor, "l2 head"]
    std: Float[Tensor, "head d_head"]
    slope: Float[Tensor, "head d_head"]


def cross_validate(
    x: Float[Tensor, "row head d_head"],
    y: Float[Tensor, " row"],
    l2: Sequence[float],
    folds: Fits,
    intercept: bool,
) -> CrossValidation:
    """Fit every fold and all rows. A fold whose test scores are all equal is left out of the means."""
    scored = [fold for fold, (_, test) in enumerate(folds) if len(y[test].unique()) > 1]
    if not scored:
        raise ValueError("The scores are constant within every test fold. Use fewer folds, or more groups.")
    everything = torch.arange(len(x))
    dtype = torch.promote_types(x.dtype, torch.float32)
    y = y.to(x.device)
    blocks = [
        (
            block.coef[:, -1, :, 0].to(dtype, copy=True),
            block.intercept[:, -1, :, 0].to(dtype),
            block.variance[-1:].sqrt().to(dtype),
            (block.covariance[-1:, ..., 0] / y.var(correction=0)).to(dtype),
            *(predicted[:, :, 0].to(dtype) for predicted in block.predicted[:-1]),
        )
        for block in ridge(x, y[:, None], l2, [*folds, (everything, everything[:0])], intercept=intercept)
    ]
    coef, offset, std, slope, *predicted = (torch.cat(parts, dim=1) for parts in zip(*blocks, strict=True))
    tests = [test.to(x.device) for _, test in folds]
    pairs = [(predicted[fold], y[tests[fold]].to(dtype)) for fold in scored]
    rows, slot, times = torch.cat(tests).unique(return_inverse=True, return_counts=True)
    pooled = coef.new_zeros(*coef.shape[:2], len(rows)).index_add_(2, slot, torch.cat(predicted, 2)) / times
    return CrossValidation(
        spearman=torch.stack([spearman(p, truth) * _varies(p) for p, truth in pairs]).mean(0),
        r2=torch.stack([r_squared(p, truth) for p, truth in pairs]).mean(0),
        rows=rows,
        predicted=pooled,
        coef=coef,
        intercept=offset,
        std=std[0],
        slope=slope[0],
    )


def best_first(scores: Float[Tensor, " head"]) -> Int[Tensor, " head"]:
    """Heads by falling score; the earlier head wins a tie."""
    return scores.argsort(descending=True, stable=True)


def ensembles(
    predicted: Float[Tensor, "head row"], scores: Float[Tensor, " head"], sizes: Sequence[int]
) -> Float[Tensor, "size row"]:
    """The mean prediction of the best K heads, for each K in `sizes`."""
    order = best_first(scores)
    return torch.stack([predicted[order[:k]].mean(0) for k in sizes])


def ensemble_sizes(n_heads: int, k: int) -> list[int]:
    """The values of K on a curve: powers of two, the paper's 96, `k` itself, and all heads."""
    return sorted({min(size, n_heads) for size in (*(2**i for i in range(n_heads.bit_length() + 1)), 96, k)})


def _varies(p: Tensor) -> Tensor:
    """Whether predictions differ by more than rounding, which would give a dead head a chance order."""
    low, high = p.aminmax(dim=-1)
    return high - low > 8 * torch.finfo(p.dtype).eps * torch.maximum(low.abs(), high.abs())
