"""Scoring predictions on rows that had no part in making them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from jaxtyping import Float
from torch import Tensor

from .intervals import correlation_interval
from .ranks import spearman, unit_ranks
from .solution import Folds


class Score(NamedTuple):
    """A number of rows, their Spearman, and the ends of its 95% interval."""

    n: int
    spearman: float
    low: float
    high: float


@dataclass(frozen=True)
class FoldPredictions:
    """What each fold's model predicts for every row, held out or not.

    The folds' held-out predictions cannot simply be pooled. A fold's intercept is the mean of the other
    folds' scores, so it is low where its own scores are high, and noise would score as low as −0.5. Folds
    that chose different penalties also predict on different scales. So each model's predictions are first
    given the same mean and scale, which takes no score of its held-out rows.
    """

    predicted: Float[Tensor, "fold row"]
    folds: Folds

    def pooled(self, rows: np.ndarray | None = None) -> Float[Tensor, " row"]:
        """The held-out prediction of each row, or NaN for one that no fold tests.

        Args:
            rows: Pool only these. The folds' models differ in their level for a category too.
        """
        tested = torch.zeros_like(self.predicted, dtype=torch.bool)
        for fold, (_, test) in enumerate(self.folds):
            tested[fold, test] = True
        chosen = slice(None) if rows is None else torch.as_tensor(rows)
        predicted = self.predicted[:, chosen]
        tested = tested[:, chosen]

        mean = predicted.mean(1, keepdim=True)
        centred = predicted - mean
        overall_spread = centred.square().mean(1).sqrt()
        held_out_spread = ((centred.square() * tested).sum(1) / tested.sum(1)).sqrt()
        # With few groups, the first alone leaves noise a little above zero, and the second alone blurs a
        # signal, since it hides that one fold's rows are more extreme than another's. Hence their mean.
        scale = (overall_spread * held_out_spread).sqrt()[:, None]
        # Scaling up a constant prediction's rounding errors would give it a chance order.
        standard = (centred / scale).where(scale > 1e-12 * mean.abs(), 0)
        held_out = (standard * tested).sum(0) / tested.sum(0)
        return mean.mean() + scale.nanmean() * held_out


def score(
    predicted: Float[Tensor, " row"],
    y: Float[Tensor, " row"],
    groups: np.ndarray,
    *,
    cross_validated: bool,
    seed: int = 0,
) -> Score:
    """Spearman's correlation over the rows that have a prediction, with its interval."""
    has_prediction = ~predicted.isnan()
    pairs = torch.stack([predicted, y])[:, has_prediction]
    n = pairs.shape[1]
    low, high = correlation_interval(
        lambda rows: unit_ranks(pairs[:, rows]).prod(0).sum().clamp(-1, 1),
        n,
        groups=groups[has_prediction.numpy()],
        cross_validated=cross_validated,
        seed=seed,
    )
    return Score(n, float(spearman(*pairs)), float(low), float(high))


def score_within(
    predict: Callable[[np.ndarray], Tensor],
    y: Float[Tensor, " row"],
    groups: np.ndarray,
    categories: pd.Series | None,
    *,
    cross_validated: bool,
    min_rows: int = 10,
    seed: int = 0,
) -> pd.DataFrame:
    """`score` in each category that has `min_rows` and scores that differ. `predict` is given its rows."""
    rows_of = {} if categories is None else categories.groupby(categories, observed=True).indices
    lines = []
    for category, rows in rows_of.items():
        predicted = predict(rows)
        scored = y[rows][~predicted.isnan()]
        if len(scored) >= min_rows and len(scored.unique()) > 1:
            lines.append(
                (
                    category,
                    *score(predicted, y[rows], groups[rows], cross_validated=cross_validated, seed=seed),
                )
            )
    return pd.DataFrame(lines, columns=["category", *Score._fields])


def category_baseline(y: Float[Tensor, " row"], categories: pd.Series, folds: Folds) -> float | None:
    """The Spearman of predicting each held-out row by its category's mean score among the training rows.

    A prediction is ranked among those of its own fold's model. Pooling the means themselves would break a
    category's ties by fold, against the scores. None if no held-out row's category occurs in training.
    """
    codes = pd.factorize(categories, use_na_sentinel=False)[0]
    scores = pd.Series(y.numpy())
    parts = []
    for train, test in folds:
        train_codes = codes[train.numpy()]
        means = scores.iloc[train.numpy()].groupby(train_codes).transform("mean")
        centred_ranks = (means.rank() - (len(train) + 1) / 2) / len(train)
        parts.append(centred_ranks.groupby(train_codes).first().reindex(codes[test.numpy()]))
    ranks = torch.tensor(pd.concat(parts).to_numpy())
    if ranks.isnan().all():
        return None
    ranks = ranks.nan_to_num(0)  # an unseen category is predicted to lie in the middle
    ranks -= ranks.mean()
    true_ranks = unit_ranks(y[torch.cat([test for _, test in folds])])
    return float(ranks @ true_ranks / ranks.norm().clamp(min=1e-12))
