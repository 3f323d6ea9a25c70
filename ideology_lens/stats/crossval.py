"""Cross-validation of every head, and of ensembles of the best."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
from einops import einsum
from jaxtyping import Float, Int
from torch import Tensor

from .ranks import r_squared, unit_ranks
from .ridge import Fits, Solution, ridge, ridge_streamed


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


class Scorer:
    """Means over the folds of scores on their test rows. A fold whose true scores are equal is left out."""

    def __init__(self, y: Float[Tensor, "row target"], folds: Fits) -> None:
        self.truths = [y[test].T.contiguous() for _, test in folds]
        counted = torch.stack([(truth != truth[:, :1]).any(1) for truth in self.truths])
        if not counted.any(0).all():
            raise ValueError(
                "The scores are constant within every test fold. Use fewer folds, or more groups."
            )
        self.weights = counted / counted.sum(0)
        self.used = counted.any(1).nonzero().flatten().tolist()
        self.ranks = {fold: unit_ranks(self.truths[fold]) for fold in self.used}

    def spearman(
        self, predicted: Sequence[Float[Tensor, "*batch target row"]]
    ) -> Float[Tensor, "*batch target"]:
        """From each fold's predictions."""
        return self._mean(
            predicted, lambda p, fold: (unit_ranks(p) * self.ranks[fold].to(p)).sum(-1) * _varies(p)
        ).clamp(-1, 1)

    def r2(self, predicted: Sequence[Float[Tensor, "*batch target row"]]) -> Float[Tensor, "*batch target"]:
        """From each fold's predictions."""
        return self._mean(predicted, lambda p, fold: r_squared(p, self.truths[fold].to(p)))

    def _mean(self, predicted: Sequence[Tensor], score: Callable[[Tensor, int], Tensor]) -> Tensor:
        scores = torch.stack([score(predicted[fold], fold) for fold in self.used], -2)
        weights = self.weights[self.used].to(scores)
        return (scores * weights).where(weights > 0, 0).sum(-2)


def cross_validate(
    x: Float[Tensor, "row head d_head"],
    y: Float[Tensor, " row"],
    l2: Sequence[float],
    folds: Fits,
    intercept: bool,
) -> CrossValidation:
    """Fit every fold and all rows."""
    y = y.to(x.device)
    keep = partial(_parts, dtype=torch.promote_types(x.dtype, torch.float32))
    return _scored(ridge(x, y[:, None], l2, _with_refit(folds, len(y)), keep, intercept=intercept), y, folds)


def cross_validate_streamed(
    read: Callable[[Tensor], Iterable[Float[Tensor, "row head d_head"]]],
    y: Float[Tensor, " row"],
    l2: Sequence[float],
    folds: Fits,
    intercept: bool,
) -> CrossValidation:
    """The same, where `read` gives the rows asked for in chunks: once all rows, and once the test rows."""
    fits = _with_refit(folds, len(y))
    blocks = ridge_streamed(read(torch.arange(len(y))), y[:, None], l2, fits, intercept=intercept)
    coef, offset = (
        torch.cat([getattr(b, name)[:, :, :, 0] for b in blocks], 2) for name in ("coef", "intercept")
    )
    predicted = [coef.new_empty(len(l2), coef.shape[2], len(test), dtype=torch.float32) for _, test in folds]
    for fold, (_, test) in enumerate(folds):
        start = 0
        for x in read(test):
            dots = einsum(x.to(coef), coef[:, fold], "row head d_head, l2 head d_head -> l2 head row")
            predicted[fold][..., start : start + len(x)] = dots + offset[:, fold, :, None]
            start += len(x)
    sizes = [block.coef.shape[2] for block in blocks]
    by_block = zip(*(p[:, :, None].split(sizes, 1) for p in predicted), strict=True)
    parts = [
        _parts(replace(b, predicted=[*p, p[0]]), torch.float32) for b, p in zip(blocks, by_block, strict=True)
    ]
    return _scored(parts, y.to(coef.device), folds)


def score_targets(
    x: Float[Tensor, "row head d_head"],
    y: Float[Tensor, "row target"],
    l2: float,
    folds: Fits,
    intercept: bool,
    *,
    r2: bool = False,
) -> Float[Tensor, "metric head target"]:
    """Each head's cross-validated Spearman, and its R² if asked, for many targets at once."""
    scorer = Scorer(y.to(x.device), folds)

    def keep(block: Solution) -> Tensor:
        predicted = [p.to(torch.promote_types(x.dtype, torch.float32)) for p in block.predicted]
        return torch.cat([scorer.spearman(predicted), *([scorer.r2(predicted)] if r2 else [])])

    return torch.cat(ridge(x, y.to(x.device), [l2], folds, keep, intercept=intercept), 1)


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


def _with_refit(folds: Fits, n: int) -> Fits:
    return [*folds, (torch.arange(n), torch.arange(0))]


def _parts(block: Solution, dtype: torch.dtype) -> list[Tensor]:
    """The refit and the folds' predictions, each with heads on its second axis."""
    refit = (
        block.coef[:, -1, :, 0],
        block.intercept[:, -1, :, 0],
        block.variance[-1:],
        block.covariance[-1:, ..., 0],
    )
    return [part.to(dtype, copy=True) for part in (*refit, *block.predicted[:-1])]


def _scored(blocks: list[list[Tensor]], y: Tensor, folds: Fits) -> CrossValidation:
    coef, offset, variance, covariance, *predicted = (torch.cat(p, dim=1) for p in zip(*blocks, strict=True))
    scorer, tests = Scorer(y[:, None], folds), torch.cat([test for _, test in folds]).to(y.device)
    rows, slot, times = tests.unique(return_inverse=True, return_counts=True)
    pooled = coef.new_zeros(*coef.shape[:2], len(rows)).index_add_(2, slot, torch.cat(predicted, 3)[:, :, 0])
    return CrossValidation(
        spearman=scorer.spearman(predicted)[..., 0],
        r2=scorer.r2(predicted)[..., 0],
        rows=rows,
        predicted=pooled / times,
        coef=coef,
        intercept=offset,
        std=variance[0].sqrt(),
        slope=(covariance[0] / y.var(correction=0)).to(coef),
    )


def _varies(p: Tensor) -> Tensor:
    """Whether predictions differ by more than rounding, which would give a dead head a chance order."""
    low, high = p.amin(-1), p.amax(-1)
    return high - low > 8 * torch.finfo(p.dtype).eps * torch.maximum(low.abs(), high.abs())
