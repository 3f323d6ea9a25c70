"""How well a rater agrees with people."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import nan
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy.stats import spearmanr

from ..core.arguments import as_texts
from ..core.result import Result
from .rater import CONSERVATIVE, LIBERAL, Rater

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Validity(Result):
    """A rater's agreement with the mean of the human ratings.

    Attributes:
        icc: ICC(A,1), which an offset or a difference of spread lowers too.
        spearman: Rank correlation; NaN if either side never varies.
        offset: The rater's mean less the people's, on the scale of 1 to 7.
        human_icc: ICC(A,1) among the people, on the texts that all of them rated; NaN for one person.
        n: Texts compared.
        n_missing: Texts left out because the rater, or every person, gave no rating.
        table: `text`, `slant` and `human` (on the scale of 1 to 7) for every text.
    """

    icc: float
    spearman: float
    offset: float
    human_icc: float
    n: int
    n_missing: int
    table: pd.DataFrame

    def plot(self) -> "Figure":
        """The rater's slant against the people's, with the line on which they would agree."""
        from ..plots.ratings import plot_validity

        return plot_validity(self.table)

    def _shown_table(self) -> pd.DataFrame:
        return self.table[:0]


def validate(
    rater: Rater,
    texts: Iterable[str],
    human: ArrayLike,
    *,
    scale: tuple[float, float] = (LIBERAL, CONSERVATIVE),
) -> Validity:
    """Compare a rater's slant with human ratings of the same texts.

    Args:
        rater: The rater to check.
        texts: The rated texts.
        human: One rating per text, or a table with a row per text and a column per person, in the
            order of `texts`. NaN marks a rating that was not given.
        scale: The people's most liberal and most conservative possible rating, in that order.

    Example:
        >>> il.raters.validate(rater, sentences["text"], sentences["code"], scale=(-2, 2)).icc
    """
    listed = as_texts(texts, allow_empty=True)
    people = _rescaled(human, scale)
    if len(people) != len(listed):
        raise ValueError(f"There are {len(listed)} texts but {len(people)} rows of ratings. Give one each.")
    slant = rater.rate(listed)["slant"].to_numpy(float)
    table = pd.DataFrame({"text": listed, "slant": slant, "human": people.mean(axis=1).to_numpy()})
    both = table[["slant", "human"]].dropna()
    if len(both) < 3:
        raise ValueError(f"Only {len(both)} texts have both kinds of rating. At least 3 are needed.")
    both_vary = both.nunique().min() > 1
    return Validity(
        icc=icc(both.to_numpy()),
        spearman=float(spearmanr(both.slant, both.human).statistic) if both_vary else nan,
        offset=float((both.slant - both.human).mean()),
        human_icc=icc(people.dropna().to_numpy()),
        n=len(both),
        n_missing=len(table) - len(both),
        table=table,
    )


def icc(ratings: Float[np.ndarray, "text rater"]) -> float:
    """ICC(A,1): two-way, absolute agreement, single rating. Shrout and Fleiss (1979) call it ICC(2,1)."""
    n_texts, n_raters = ratings.shape
    if n_texts < 2 or n_raters < 2 or np.ptp(ratings) == 0:
        return nan
    text_means = ratings.mean(axis=1, keepdims=True)
    rater_means = ratings.mean(axis=0)
    residuals = ratings - text_means - rater_means + ratings.mean()
    # The variance components of a two-way analysis of variance, from its mean squares.
    error_variance = np.sum(residuals**2) / ((n_texts - 1) * (n_raters - 1))
    text_variance = text_means.var(ddof=1) - error_variance / n_raters
    rater_variance = rater_means.var(ddof=1) - error_variance / n_texts
    return float(text_variance / (text_variance + rater_variance + error_variance))


def _rescaled(human: ArrayLike, scale: tuple[float, float]) -> pd.DataFrame:
    """The ratings as a table of texts by people, moved from `scale` to 1..7."""
    if np.shape(scale) != (2,) or not np.isfinite(scale).all() or scale[0] == scale[1]:
        raise ValueError(f"scale must be (most liberal, most conservative), such as (1, 7), not {scale!r}.")
    try:
        people = pd.DataFrame(human).astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError("human must hold numbers: a row per text and a column per person.") from error
    share = (people - scale[0]) / (scale[1] - scale[0])
    outside = np.flatnonzero(((share < 0) | (share > 1)).any(axis=1))
    if outside.size:
        raise ValueError(
            f"A human rating in row {outside[0]} is outside the scale {scale}. "
            "Pass scale=(most liberal, most conservative), and NaN for a missing rating."
        )
    return LIBERAL + (CONSERVATIVE - LIBERAL) * share
