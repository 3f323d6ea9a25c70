"""Which of two labels is the low end of a scale, and which the high."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

LABEL_COLUMN = "score_label"
"""Where `il.data.read` keeps labels whose stated order it has turned into numbers."""

# For each kind of scale, the usual words at its low end, in its middle and at its high end.
_SCALES = {
    "politics": (
        "left leftist leftwing liberal progressive socialist democrat democratic dem lib labour labor d l "
        "links gauche izquierda esquerda sinistra",
        "center centre centrist moderate neutral",
        "right rightist rightwing conservative republican rep gop con cons tory r "
        "rechts droite derecha direita destra",
    ),
    "support": (
        "no false anti con contra against oppose opposed disagree negative neg nay n",
        "neutral",
        "yes true pro for favor favour support agree positive pos yea aye y",
    ),
    "amount": ("low lower less", "medium mid", "high higher more"),
}
_FILLERS = {"the", "party", "wing", "lean", "leans", "leaning", "far", "in"}
_NEGATIONS = {"anti", "not", "non", "no", "against"}


class UsualOrder(NamedTuple):
    """Labels from low to high, and the kind of scale on which they lie."""

    labels: list[Any]
    scale: str


def usual_order(labels: Sequence[Any]) -> UsualOrder | None:
    """The order that the labels' words give, such as liberal before conservative. None if they give none."""
    words = [set(re.findall(r"[^\W_]+", str(label).casefold())) for label in labels]
    shared = set.intersection(*words)
    if shared & _NEGATIONS:  # "anti-left" is not the left
        return None
    distinct = [" ".join(own - shared - _FILLERS) for own in words]
    for scale, steps in _SCALES.items():
        step_of = {word: step for step, listed in enumerate(steps) for word in listed.split()}
        found = [step_of.get(word, step_of.get(word.removesuffix("s"), -1)) for word in distinct]
        if min(found) >= 0 and len(set(found)) == len(found):
            return UsualOrder([labels[i] for i in np.argsort(found)], scale)
    return None


def stated_order(column: pd.Series, order: Sequence[Any] | None = None) -> list[Any] | None:
    """The labels from low to high, as `order` or an ordered Categorical states them. Otherwise None."""
    if order is None:
        if not isinstance(column.dtype, pd.CategoricalDtype) or not column.cat.ordered:
            return None
        categories = column.cat.categories
        if categories.dtype.kind in "iuf" and categories.is_monotonic_increasing:
            return None  # the numbers say the same, and more
        order = categories.tolist()
    if isinstance(order, np.ndarray | pd.Index | pd.Series):
        order = order.tolist()
    if isinstance(order, str | set) or len(set(order)) < max(len(order), 2):
        raise ValueError(f"order must list the labels from low to high, each once, not {order!r}.")
    present = column.unique().tolist()
    if unlisted := [label for label in present if label not in list(order)]:
        raise ValueError(f"The label {unlisted[0]!r:.60} is not in order={list(order)}. List every label.")
    return [label for label in order if len(present) > 2 or label in present]


def label_scores(column: pd.Series, order: Sequence[Any]) -> np.ndarray:
    """The labels as evenly spaced numbers, from −1 for the first in `order` to 1 for the last."""
    steps = dict(zip(order, np.linspace(-1, 1, len(order)), strict=True))
    return np.array([steps[label] for label in column])


def class_labels(codes: Sequence[int], names: Sequence[str]) -> pd.Series:
    """A Dataset's `ClassLabel` column as an ordered Categorical.

    Its numbers are usually the labels' places in the alphabet, which the usual words then overrule.
    """
    labels = pd.Categorical.from_codes(codes, names, ordered=True)
    usual = usual_order(names)
    if usual and list(names) == sorted(names):
        labels = labels.reorder_categories(usual.labels)
    return pd.Series(labels)


def as_frame(dataset: Any, score: str = "score") -> pd.DataFrame:
    """A Dataset as a DataFrame, with the names of a `ClassLabel` score in place of its numbers."""
    table = dataset.to_pandas()
    names = getattr(getattr(dataset, "features", {}).get(score), "names", None)
    return table.assign(**{score: class_labels(table[score], names)}) if names else table
