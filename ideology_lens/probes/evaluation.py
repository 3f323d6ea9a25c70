"""How well fitted probes do, under each protocol."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from sklearn.base import clone
from torch import Tensor

from ..stats.held_out import Score, score, score_within
from ..stats.ranks import spearman
from ..stats.solution import Folds
from .estimator import HeadProbes
from .nesting import DEFAULT_FOLDS, nested_predictions, outer_folds

PAPER_FOLDS = 2


class Evaluation(NamedTuple):
    """Each row's out-of-fold prediction, and their scores: overall, within categories, and for each K."""

    predicted: Float[Tensor, " prompt"]
    overall: Score
    within: pd.DataFrame
    k_curve: pd.DataFrame


def evaluate_nested(
    probes: HeadProbes,
    z: Float[Tensor, "prompt layer head d_head"],
    y: Float[Tensor, " prompt"],
    groups: np.ndarray,
    categories: pd.Series | None,
    folds: Folds,
) -> Evaluation:
    """Fit probes like these again in each fold, and score them on the rows that it held out."""
    sizes = probes.k_curve_["k"].tolist()
    by_size = nested_predictions(probes, z, y, groups, folds, sizes)
    chosen = by_size[sizes.index(min(probes.k, sizes[-1]))]
    predicted = chosen.pooled()
    tested = ~predicted.isnan()
    curve = [float(spearman(each.pooled()[tested], y[tested])) for each in by_size]
    return Evaluation(
        predicted,
        score(predicted, y, groups, cross_validated=True),
        score_within(chosen.pooled, y, groups, categories, cross_validated=True),
        pd.DataFrame({"k": sizes, "spearman": curve}),
    )


def evaluate_paper(
    probes: HeadProbes,
    z: Float[Tensor, "prompt layer head d_head"],
    y: Float[Tensor, " prompt"],
    groups: np.ndarray,
    categories: pd.Series | None,
) -> Evaluation:
    """The paper's numbers, with intervals that reach as far as those of a nested test of the same probes.

    The numbers are optimistic, so an interval around them alone would often miss what fresh rows give.
    """
    predicted = probes.cv_predictions_.cpu().double()
    overall = score(predicted, y, groups, cross_validated=False)
    within = score_within(lambda rows: predicted[rows], y, groups, categories, cross_validated=False)
    try:
        folds = outer_folds(DEFAULT_FOLDS, y, groups, probes.seed)
    except ValueError:  # too few rows for a nested test, so nothing bounds the truth
        within = within.assign(low=-1.0, high=1.0)
        return Evaluation(predicted, overall._replace(low=-1.0, high=1.0), within, probes.k_curve_)

    (held_out,) = nested_predictions(
        clone(probes).set_params(cv=PAPER_FOLDS), z, y, groups, folds, [probes.k]
    )
    nested = score(held_out.pooled(), y, groups, cross_validated=True)
    overall = overall._replace(low=min(overall.low, nested.low), high=max(overall.high, nested.high))
    nested_within = score_within(held_out.pooled, y, groups, categories, cross_validated=True)
    nested_within = nested_within.set_index("category").loc[within["category"]]
    within["low"] = np.minimum(within["low"], nested_within["low"].to_numpy())
    within["high"] = np.maximum(within["high"], nested_within["high"].to_numpy())
    return Evaluation(predicted, overall, within, probes.k_curve_)
