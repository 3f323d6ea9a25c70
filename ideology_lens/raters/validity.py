"""How well a rater agrees with people."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from math import nan

import numpy as np
import pandas as pd
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy.stats import spearmanr

from ..core.arguments import as_texts
from .rater import CONSERVATIVE, LIBERAL, Rater


@dataclass(frozen=True, eq=False)
class Validity:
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
    table: pd.DataFrame = field(repr=False)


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
    return Validity(
        icc=icc(both.to_numpy()),
        spearman=float(spearmanr(both.slant, both.human).statistic) if both.nunique().min() > 1 else nan,
        offset=float((both.slant - both.human).mean()),
        human_icc=icc(people.dropna().to_numpy()),
        n=len(both),
        n_missing=len(table) - len(both),
        table=table,
    )


def icc(x: Float[np.ndarray, "text rater"]) -> float:
    """ICC(A,1): two-way, absolute agreement, single rating. Shrout and Fleiss call it ICC(2,1)."""
    n, k = x.shape
    if n < 2 or k < 2 or np.ptp(x) == 0:
        return nan
    rows, columns = x.mean(axis=1, keepdims=True), x.mean(axis=0)
    ms_rows, ms_columns = k * rows.var(ddof=1), n * columns.var(ddof=1)
    ms_error = np.sum((x - rows - columns + x.mean()) ** 2) / ((n - 1) * (k - 1))
    return float((ms_rows - ms_error) / (ms_rows + (k - 1) * ms_error + k * (ms_columns - ms_error) / n))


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
