"""Cross-validation of every head, and of ensembles of the best."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import torch
from einops import einsum
from jaxtyping import Float, Int
from torch import Tensor

from .blocks import on_solver_device
from .ranks import r_squared, unit_ranks
from .ridge import ridge, ridge_streamed
from .solution import Folds, Objective, Solution

_PAPER_ENSEMBLE = 96


@dataclass(frozen=True)
class CrossValidation:
    """Each head's mean score over the folds, its out-of-fold predictions, and its refit on all rows."""

    spearman: Float[Tensor, "l2 head"]
    r2: Float[Tensor, "l2 head"]
    rows: Int[Tensor, " row"]
    """The rows that some fold tested."""
    predicted: Float[Tensor, "l2 head row"]
    """With an intercept, these are moved from their fold's mean training score to the mean of all scores.
    The former is low where the fold's own scores are high, which would bias any pooled correlation."""
    coef: Float[Tensor, "l2 head d_head"]
    intercept: Float[Tensor, "l2 head"]
    std: Float[Tensor, "head d_head"]
    slope: Float[Tensor, "head d_head"]


class Scorer:
    """Means over the folds of scores on their test rows. A fold whose true scores are equal is left out."""

    def __init__(self, y: Float[Tensor, "row target"], tests: Sequence[Tensor]) -> None:
        self._truths = [y[test].T.contiguous() for test in tests]
        counted = torch.stack([(truth != truth[:, :1]).any(1) for truth in self._truths])
        if not counted.any():
            raise ValueError(
                "The scores are constant within every test fold. Use fewer folds, or more groups."
            )
        self._weights = counted / counted.sum(0).clamp(min=1)
        self._used = counted.any(1).nonzero().flatten().tolist()
        self._ranks = {fold: unit_ranks(self._truths[fold]) for fold in self._used}

    def spearman(
        self, predicted: Sequence[Float[Tensor, "*batch target row"]]
    ) -> Float[Tensor, "*batch target"]:
        """From each fold's predictions."""

        def of_fold(p: Tensor, fold: int) -> Tensor:
            return (unit_ranks(p) * self._ranks[fold].to(p)).sum(-1).where(_varies(p), 0)

        return self._mean(predicted, of_fold).clamp(-1, 1)

    def r2(self, predicted: Sequence[Float[Tensor, "*batch target row"]]) -> Float[Tensor, "*batch target"]:
        """From each fold's predictions."""
        return self._mean(predicted, lambda p, fold: r_squared(p, self._truths[fold].to(p)))

    def _mean(self, predicted: Sequence[Tensor], score: Callable[[Tensor, int], Tensor]) -> Tensor:
        scores = torch.stack([score(predicted[fold], fold) for fold in self._used], -2)
        weights = self._weights[self._used].to(scores)
        return (scores * weights).where(weights > 0, 0).sum(-2)


def cross_validate(
    x: Float[Tensor, "row head d_head"], y: Float[Tensor, " row"], objective: Objective, folds: Folds
) -> CrossValidation:
    """Fit every fold and all rows."""
    x = on_solver_device(x)
    summarize = _summarizer(y.to(x.device), objective, folds, torch.promote_types(x.dtype, torch.float32))
    return _joined(ridge(x, y[:, None], objective, _with_refit(folds, len(y)), summarize))


def cross_validate_streamed(
    read: Callable[[Tensor], Iterable[Float[Tensor, "row head d_head"]]],
    y: Float[Tensor, " row"],
    objective: Objective,
    folds: Folds,
) -> CrossValidation:
    """The same, where `read` gives the rows asked for in chunks: once all rows, and once the test rows."""
    blocks = ridge_streamed(read(torch.arange(len(y))), y[:, None], objective, _with_refit(folds, len(y)))
    coef = torch.cat([block.coef[:, :, :, 0] for block in blocks], dim=2)
    intercept = torch.cat([block.intercept for block in blocks], dim=2)
    predicted = []
    for fold, (_, test) in enumerate(folds):
        out = coef.new_empty(len(coef), coef.shape[2], 1, len(test), dtype=torch.float32)
        start = 0
        for x in map(on_solver_device, read(test)):
            dots = einsum(x.to(coef), coef[:, fold], "row head d_head, l2 head d_head -> l2 head row")
            out[:, :, 0, start : start + len(x)] = dots + intercept[:, fold]
            start += len(x)
        predicted.append(out)
    summarize = _summarizer(y.to(coef.device), objective, folds, torch.float32)
    sizes = [block.coef.shape[2] for block in blocks]
    by_block = zip(*(of_fold.split(sizes, dim=1) for of_fold in predicted), strict=True)
    return _joined(
        [summarize(replace(block, predicted=own)) for block, own in zip(blocks, by_block, strict=True)]
    )


def score_targets(
    x: Float[Tensor, "row head d_head"],
    y: Float[Tensor, "row target"],
    objective: Objective,
    folds: Folds,
    *,
    r2: bool = False,
) -> Float[Tensor, "metric head target"]:
    """Each head's cross-validated Spearman at one λ, and its R² if asked, for many targets at once."""
    x = on_solver_device(x)
    scorer = Scorer(y.to(x.device), [test for _, test in folds])
    metrics = [scorer.spearman, scorer.r2] if r2 else [scorer.spearman]

    def keep(block: Solution) -> Tensor:
        predicted = [p.to(torch.promote_types(x.dtype, torch.float32)) for p in block.predicted]
        return torch.cat([metric(predicted) for metric in metrics])

    return torch.cat(ridge(x, y, objective, folds, keep), dim=1)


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
    powers = [2**exponent for exponent in range(n_heads.bit_length() + 1)]
    return sorted({min(size, n_heads) for size in (*powers, _PAPER_ENSEMBLE, k)})


def _with_refit(folds: Folds, n: int) -> Folds:
    return [*folds, (torch.arange(n), torch.arange(0))]


def _summarizer(
    y: Float[Tensor, " row"], objective: Objective, folds: Folds, dtype: torch.dtype
) -> Callable[[Solution], CrossValidation]:
    """A function that scores a block of heads whose last fit is the refit."""
    tests = [test for _, test in folds]
    rows, slot, times_tested = torch.cat(tests).to(y.device).unique(return_inverse=True, return_counts=True)
    shifts = [float(y.mean() - y[train].mean()) if objective.intercept else 0 for train, _ in folds]
    # When each fold holds one row, or one person, only all folds together have an order to score.
    scores_pooled = all(len(y[test].unique()) < 2 for test in tests)
    scorer = Scorer(y[:, None], [rows] if scores_pooled else tests)

    def summarize(block: Solution) -> CrossValidation:
        predicted = [of_fold.to(dtype) for of_fold in block.predicted[: len(folds)]]
        levelled = torch.cat(
            [of_fold + shift for of_fold, shift in zip(predicted, shifts, strict=True)], dim=3
        )
        pooled = (
            levelled.new_zeros(*levelled.shape[:3], len(rows)).index_add_(3, slot, levelled) / times_tested
        )
        scored = [pooled] if scores_pooled else predicted
        return CrossValidation(
            spearman=scorer.spearman(scored)[..., 0],
            r2=scorer.r2(scored)[..., 0],
            rows=rows,
            predicted=pooled[:, :, 0],
            coef=block.coef[:, -1, :, 0].to(dtype, copy=True),  # a view would keep every fold's alive
            intercept=block.intercept[:, -1, :, 0].to(dtype),
            std=block.variance[-1].sqrt().to(dtype),
            slope=(block.covariance[-1, ..., 0] / y.var(correction=0)).to(dtype),
        )

    return summarize


def _joined(blocks: list[CrossValidation]) -> CrossValidation:
    head_axes = {"spearman": 1, "r2": 1, "predicted": 1, "coef": 1, "intercept": 1, "std": 0, "slope": 0}
    joined = {
        name: torch.cat([getattr(block, name) for block in blocks], axis) for name, axis in head_axes.items()
    }
    return CrossValidation(rows=blocks[0].rows, **joined)


def _varies(predicted: Tensor) -> Tensor:
    """Whether predictions differ by more than rounding, which would give a dead head a chance order."""
    low = predicted.amin(-1)
    high = predicted.amax(-1)
    return high - low > 8 * torch.finfo(predicted.dtype).eps * torch.maximum(low.abs(), high.abs())
