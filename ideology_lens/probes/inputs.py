"""Checking activations, scores and groups, and cutting rows into folds."""

import math
import warnings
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
from ..data.labels import class_labels, label_scores, stated_order, usual_order
from ..engine.activations import source_of
from ..engine.source import Source
from ..models.adapter import Model
from ..stats.solution import Folds

MIN_TEST_ROWS = 3


def as_activations(z: Any, *, check_finite: bool = True) -> Float[Tensor, "prompt layer head d_head"]:
    """Activations as a plain tensor, on the device where they already are."""
    z = z.detach() if isinstance(z, Tensor) else torch.from_numpy(np.require(z, requirements=["C", "W"]))
    z = z.as_subclass(Tensor)
    if z.ndim != 4 or not z.numel():
        raise ValueError(
            f"Activations must be [prompt, layer, head, d_head], as from il.capture, not {list(z.shape)}."
        )
    if not check_finite:
        return z
    # A sum is one fast pass, and is finite only if every term is. It can overflow, so look again.
    suspects = ~z.sum((1, 2, 3), dtype=torch.float32).isfinite()
    for row in suspects.nonzero().flatten().tolist():
        if not z[row].isfinite().all():
            raise ValueError(
                f"The activations of row {row} hold NaN or infinity. Capture in float32, or drop it."
            )
    return z


def as_source(z: Any, layers: Sequence[int] | None = None, model: Model = None) -> Source:
    """How `z` was captured: as it says itself or, for a plain tensor, as far as `layers` and `model` tell."""
    if source := source_of(z):
        if layers is not None and list(layers) != list(source.layers):
            raise ValueError(f"z holds the layers {list(source.layers)}, not {layers}. Leave out layers=.")
        if model is not None:
            source.check(model)
        return source
    _, depth, n_heads, d_head = as_activations(z, check_finite=False).shape
    numbers = list(range(depth)) if layers is None else [int(layer) for layer in layers]
    if len(set(numbers)) != depth or len(numbers) != depth or min(numbers) < 0:
        raise ValueError(f"layers must give each of the {depth} layers of z its number from 0, not {layers}.")
    source = Source(numbers, depth if layers is None else None, n_heads, d_head)
    return source if model is None else source.of(model)


def check_source(z: Any, fitted: Source, any_model: bool) -> None:
    """Refuse activations that say they come from elsewhere than those on which probes were fitted."""
    source = source_of(z)
    # Probes fitted on a plain tensor know neither their site nor, unless they were told, their layers.
    if source is None or fitted.identity is None:
        return
    if (source.site, list(source.layers)) != (fitted.site, list(fitted.layers)):
        raise ValueError(
            f"These probes read the site {fitted.site!r} of layers {list(fitted.layers)}, not "
            f"{source.site!r} of {list(source.layers)}. Capture with the probes' site= and layers=."
        )
    if source.identity and not any_model and not fitted.identity.matches(source.identity):
        raise ValueError(
            f"These probes were fitted on another model ({fitted.identity.name}) than these activations come "
            "from. Fit probes on this model, or pass any_model=True to use them anyway."
        )


def by_head(z: Float[Tensor, "prompt layer head d_head"]) -> Float[Tensor, "prompt head d_head"]:
    """The heads of all layers on one axis."""
    return rearrange(z, "prompt layer head d_head -> prompt (layer head) d_head")


def as_penalties(l2: Any) -> list[float]:
    """One penalty or several, as a list."""
    path = np.ravel(l2).tolist()
    if not path or not all(isinstance(x, Real) and 0 <= float(x) < math.inf for x in path):
        raise ValueError(f"l2 must be a number of at least 0, or a list of them, not {l2!r}.")
    return path


def as_column(values: Any, n: int, what: str) -> pd.Series:
    """One value a row, by position, with none missing. An ordered Categorical keeps its order."""
    if isinstance(values, Tensor):
        values = values.detach().cpu()
        values = (values.double() if values.is_floating_point() else values).numpy()
    if getattr(values, "ndim", 1) != 1:
        raise ValueError(
            f"Expected one {what} a row, but got the shape {list(values.shape)}. Pass one column."
        )
    if class_names := getattr(getattr(values, "features", None), "names", None):  # a Dataset's ClassLabel
        values = class_labels(list(values), class_names)
    column = pd.Series(list(values))
    if len(column) != n:
        raise ValueError(f"There are {n} rows but {len(column)} {what}s. The lengths must be equal.")
    if (missing := column.isna() | column.isin([np.inf, -np.inf])).any():
        raise ValueError(f"The {what} of row {missing.idxmax()} is missing, NaN or infinite. Fix or drop it.")
    is_ordered = getattr(getattr(values, "dtype", None), "ordered", False)
    return column.astype(values.dtype) if is_ordered else column


def as_scores(
    y: Any, n: int, order: Sequence[Any] | None = None, *, sign_matters: bool = True
) -> tuple[Float[Tensor, " prompt"], list[Any] | None]:
    """Numbers as they are, or labels as numbers from −1 to 1, with those labels from low to high.

    Args:
        y: A number or a label for each row.
        n: How many rows there must be.
        order: The labels from low to high. By default the order of a Categorical, or of the usual words.
        sign_matters: Whether to refuse two labels that have no known order, or to warn and sort them.
    """
    column = as_column(y, n, "score")
    if column.nunique() < 2:
        raise ValueError(f"The scores are constant: all are {column[0]!r}. A probe needs scores that differ.")
    classes = stated_order(column, order)
    if classes is None:
        column = pd.Series(column.tolist())
        if column.dtype.kind in "iuf":
            return torch.tensor(column.to_numpy(float)), None
        classes = _two_labels(sorted(column.unique().tolist(), key=str), sign_matters)
    return torch.tensor(label_scores(column, classes)), classes


def _two_labels(labels: list[Any], sign_matters: bool) -> list[Any]:
    remedy = "Pass order=[low, high], an ordered Categorical, or numbers."
    if len(labels) > 2:
        raise ValueError(
            f"The scores are {len(labels)} different labels, such as {labels[:3]}. Give numbers, two labels, "
            "or their order from low to high."
        )
    if usual := usual_order(labels):
        return usual.labels
    unknown = f"Nothing says which of the labels {labels} is the low end"
    if sign_matters:
        raise ValueError(f"{unknown}, and the result's sign depends on it. {remedy}")
    warnings.warn(f"{unknown}, so {labels[0]!r} is −1 and {labels[1]!r} is +1. {remedy}", stacklevel=4)
    return labels


def make_folds(cv: Any, y: Tensor, groups: Any, seed: int) -> Folds:
    """Training and test rows: shuffled folds that keep groups whole, or those of a scikit-learn splitter."""
    n = len(y)
    codes = None if groups is None else pd.factorize(as_column(groups, n, "group"))[0]
    if isinstance(cv, Real):
        check_count("cv", cv, 2)
    if isinstance(cv, Integral):
        if n < MIN_TEST_ROWS * int(cv):
            raise ValueError(f"Too few rows: {n} for {cv} folds. Use at least {MIN_TEST_ROWS} rows a fold.")
        if codes is not None and codes.max() + 1 < cv:
            raise ValueError(
                f"Too few groups: {codes.max() + 1} for {cv} folds. Add groups or use fewer folds (cv)."
            )
        splitter = KFold if codes is None else GroupKFold
        cv = splitter(cv, shuffle=True, random_state=seed)
    rows = np.arange(n)
    with warnings.catch_warnings():  # the groups are checked below
        warnings.filterwarnings("ignore", "The groups parameter is ignored")
        splits = [(rows[train], rows[test]) for train, test in check_cv(cv).split(rows, y.numpy(), codes)]
    for train, test in splits:
        if not len(train) or np.isin(test, train).any():
            raise ValueError(
                "A fold of cv has no training rows, or tests on rows that it trains on. Mend cv."
            )
        if codes is not None and np.isin(codes[test], codes[train]).any():
            raise ValueError(
                "A fold of cv tests on a group that it also trains on. Use a number of folds, or a splitter "
                "that keeps groups whole, such as GroupKFold."
            )
    return [(torch.from_numpy(train), torch.from_numpy(test)) for train, test in splits]
