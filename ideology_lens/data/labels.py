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
        "center centre centrist moderate neutral independent",
        "right rightist rightwing conservative republican rep gop con cons tory r "
        "rechts droite derecha direita destra",
    ),
    "support": (
        "no false anti con contra against oppose opposed disagree negative neg nay n "
        "disapprove unfavorable unfavourable dissatisfied unlikely",
        "neutral undecided",
        "yes true pro for favor favour support agree positive pos yea aye y "
        "approve favorable favourable satisfied likely",
    ),
    "amount": ("low lower less", "medium mid", "high higher more"),
}
_FILLERS = {"the", "party", "wing", "lean", "leans", "leaning", "far", "in", "to"}
_NEGATIONS = {"anti", "not", "non", "no", "against"}
_UNQUALIFIED = 3
_DEGREES = {
    **dict.fromkeys(["slightly", "mildly", "lean", "leans", "leaning", "tend", "center", "centre"], 1),
    **dict.fromkeys(["somewhat", "moderately", "fairly", "rather", "mostly"], 2),
    **dict.fromkeys(["very", "strongly", "strong", "far"], 4),
    **dict.fromkeys(["extremely", "extreme", "completely", "totally"], 5),
}
_NUMBERED = re.compile(r"(-?\d+)(?:\s*[-–=.:)]\s*[^\W\d_]{2}.*)?|\D+\((-?\d+)\)")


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


def political_side(label: Any) -> int | None:
    """−1 if the label names the left, 0 the centre and 1 the right. None if it names none of them."""
    step = _likert_step(str(label), _SCALES["politics"])
    return None if step is None else int(np.sign(step))


def likert_scores(labels: Sequence[str]) -> dict[str, float] | None:
    """A number for each of three or more answers, such as "Strongly agree" or "1 - Very liberal".

    Answers that carry their numbers keep them, and the others are spaced evenly from −1 to 1 around the
    neutral one. None if the words leave the order open.
    """
    numbered = {label: _NUMBERED.fullmatch(label) for label in labels}
    if all(numbered.values()) and any(char.isalpha() for label in labels for char in label):
        return {label: float(found[1] or found[2]) for label, found in numbered.items() if found}
    for scale in _SCALES.values():
        steps = {label: step for label in labels if (step := _likert_step(label, scale)) is not None}
        if len(steps) == len(labels) and len(set(steps.values())) == len(set(map(str.casefold, labels))) > 2:
            degrees = sorted({0, *map(abs, steps.values())})
            return {
                label: np.sign(s) * degrees.index(abs(s)) / (len(degrees) - 1) for label, s in steps.items()
            }
    return None


def _likert_step(label: str, scale: Sequence[str]) -> int | None:
    """How strongly a label takes a side: below 0 for the scale's low end, and 0 for its middle."""
    words = re.findall(r"[^\W_]+", label.casefold())
    if words[:1] == ["neither"] or words == ["middle"] or "middle of the road" in " ".join(words):
        return 0
    degree = next((_DEGREES[word] for word in words if word in _DEGREES), _UNQUALIFIED)
    rest = " ".join(word for word in words if word not in _FILLERS and word not in _DEGREES)
    if not rest and words:  # "centre" alone is the middle, and no degree of a side
        rest = words[0]
    sides = [
        side for side, listed in enumerate(scale, -1) if {rest, rest.removesuffix("s")} & set(listed.split())
    ]
    return sides[0] * degree if sides else None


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
