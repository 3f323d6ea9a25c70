"""Checking activations, labels and groups, and cutting rows into folds."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
import torch
from einops import rearrange
from jaxtyping import Float
from sklearn.model_selection import GroupKFold, KFold, check_cv
from torch import Tensor

from ..core.arguments import check_count
from ..stats.ridge import Fits

MIN_TEST_ROWS = 3


def as_activations(z: Any, *, finite: bool = True) -> Float[Tensor, "prompt layer head d_head"]:
    """A tensor of head outputs, on the device where it already is. `finite=False` skips that check."""
    z = z.detach() if isinstance(z, Tensor) else torch.from_numpy(np.require(z, requirements=["C", "W"]))
    if z.ndim != 4 or not z.numel():
        raise ValueError(
            f"Activations must be [prompt, layer, head, d_head], as from il.capture, not {list(z.shape)}."
        )
    if not finite:
        return z
    # A sum is one fast pass, and is finite only if every term is. It can overflow, so look again.
    for row in (~z.sum((1, 2, 3), dtype=torch.float32).isfinite()).nonzero().flatten().tolist():
        if not z[row].isfinite().all():
            raise ValueError(
                f"The activations of row {row} hold NaN or infinity. Capture in float32, or drop it."
            )
    return z


def by_head(z: Float[Tensor, "prompt layer head d_head"]) -> Float[Tensor, "prompt head d_head"]:
    """The heads of all layers on one axis."""
    return rearrange(z, "prompt layer head d_head -> prompt (layer head) d_head")


def as_layers(layers: Sequence[int] | None, depth: int) -> list[int]:
    """The numbers of a tensor's layers."""
    numbers = list(range(depth)) if layers is None else [int(layer) for layer in layers]
    if len(set(numbers)) != depth or len(numbers) != depth or min(numbers) < 0:
        raise ValueError(f"layers must give each of the {depth} layers of z its number from 0, not {layers}.")
    return numbers


def as_penalties(l2: Any) -> list[float]:
    """One penalty or several, as a list."""
    path = np.ravel(l2).tolist()
    if not path or not all(isinstance(x, Real) and 0 <= float(x) < math.inf for x in path):
        raise ValueError(f"l2 must be a number of at least 0, or a list of them, not {l2!r}.")
    return path


def as_column(values: Any, n: int, what: str) -> pd.Series:
    """One value a row, by position, with none missing."""
    if isinstance(values, Tensor):
        values = (values.double() if values.is_floating_point() else values).numpy(force=True)
    if getattr(values, "ndim", 1) != 1:
        raise ValueError(
            f"Expected one {what} a row, but got the shape {list(values.shape)}. Pass one column."
        )
    column = pd.Series(list(values))
    if len(column) != n:
        raise ValueError(f"There are {n} rows but {len(column)} {what}s. The lengths must be equal.")
    if (missing := column.isna() | column.isin([np.inf, -np.inf])).any():
        raise ValueError(f"The {what} of row {missing.idxmax()} is missing, NaN or infinite. Fix or drop it.")
    return column


def as_scores(y: Any, n: int) -> tuple[Float[Tensor, " prompt"], list[Any] | None]:
    """Numeric scores as they are, or two labels as −1 and +1 in sorted order, with those labels."""
    column = as_column(y, n, "score")
    if column.nunique() < 2:
        raise ValueError(f"The scores are constant: all are {column[0]!r}. A probe needs scores that differ.")
    if column.dtype.kind in "iuf":
        return torch.tensor(column.to_numpy(float)), None
    classes = sorted(column.unique().tolist(), key=str)
    if len(classes) > 2:
        raise ValueError(
            f"The scores are {len(classes)} different labels, such as {classes[:3]}. Give numbers, or two."
        )
    return torch.tensor(np.where(column == classes[1], 1.0, -1.0)), classes


def make_folds(cv: Any, y: Tensor, groups: Any, seed: int) -> Fits:
    """Training and test rows: shuffled folds that keep groups whole, or those of a scikit-learn splitter."""
    n = len(y)
    codes = None if groups is None else pd.factorize(as_column(groups, n, "group"))[0]
    if isinstance(cv, Integral):
        check_count("cv", cv, 2)
        if n < MIN_TEST_ROWS * int(cv):
            raise ValueError(f"Too few rows: {n} for {cv} folds. Use at least {MIN_TEST_ROWS} rows a fold.")
        if codes is not None and codes.max() + 1 < cv:
            raise ValueError(
                f"Too few groups: {codes.max() + 1} for {cv} folds. Add groups or use fewer folds."
            )
        cv = (KFold if codes is None else GroupKFold)(cv, shuffle=True, random_state=seed)
    rows = np.arange(n)
    splits = check_cv(cv).split(rows, y.numpy(force=True), codes)
    folds = [(torch.from_numpy(rows[train]), torch.from_numpy(rows[test])) for train, test in splits]
    if any(not len(train) or torch.isin(test, train).any() for train, test in folds):
        raise ValueError("A fold of cv has no training rows, or tests on rows that it trains on. Mend cv.")
    return folds
