"""The perspectives of a space, and how alike each two of them should be."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

Label = str | int | float | bool
MAX_LABELS = 100
POLE_TO_MIDDLE = 0.35
"""The target of Perspective Dial for a neutral text and a partisan one."""


def as_labels(labels: Iterable[Any], n_texts: int) -> list[Label]:
    """One plain label for each text, in positional order, whatever index a Series has."""
    if isinstance(labels, str | pd.DataFrame) or not isinstance(labels, Iterable):
        raise ValueError(f"Expected labels but got a {type(labels).__name__}. Pass a list or one column.")
    listed = [_plain(label) for label in labels]
    if len(listed) != n_texts:
        raise ValueError(f"There are {n_texts} texts but {len(listed)} labels. Give one label for each text.")
    for row, label in enumerate(listed):
        if not isinstance(label, Label) or pd.isna(label) or not str(label).strip():
            raise ValueError(f"Row {row} has no usable label ({label!r:.60}). Fill in or drop that row.")
    return listed


def respelled(labels: Iterable[Any], known: Iterable[Any]) -> list[Any]:
    """Each label as the first of `known` that differs from it only in case or spacing, if there is one."""
    known = list(known)
    spelling = {_folded(label): label for label in reversed(known) if isinstance(label, str)}
    # A space that release 0.1 fitted may know both "left" and "Left".
    return [
        spelling.get(_folded(label), label) if isinstance(label, str) and label not in known else label
        for label in labels
    ]


def find_classes(labels: list[Label], order: Sequence[Any] | None) -> list[Label]:
    """The distinct labels, along `order` or else sorted. Each is spelled as there, or else as most often."""
    if order is not None:
        if isinstance(order, str | set | frozenset) or not isinstance(order, Iterable):
            raise ValueError(f"order is a {type(order).__name__}. Pass a list, such as ['left', 'right'].")
        order = [_plain(label) for label in order]
    commonest_first = [label for label, _ in Counter(labels).most_common()]
    spellings = _one_spelling_each([*(order or []), *commonest_first])
    counts = Counter(respelled(labels, spellings))
    are_strings = [isinstance(label, str) for label in counts]
    if any(are_strings) and not all(are_strings):
        raise ValueError("The labels mix strings and numbers. Use one kind throughout.")
    if len(counts) < 2:
        raise ValueError(f"Every text has the one label {labels[0]!r}. A space needs at least two labels.")
    if len(counts) > MAX_LABELS:
        raise ValueError(f"There are {len(counts)} labels, and the limit is {MAX_LABELS}. Merge or bin them.")
    if lone := [label for label, count in counts.items() if count < 2]:
        raise ValueError(f"The label {lone[0]!r} has only one text. Give each label at least two.")
    if order is None:
        return sorted(counts)
    classes = respelled(order, spellings)
    if missing := [label for label in counts if label not in classes]:
        raise ValueError(f"The label {missing[0]!r} is missing from order {classes}. Add it there.")
    if unused := [label for label in classes if label not in list(counts)]:
        raise ValueError(f"No text has the label {unused[0]!r}. Add such texts, or take it out of order.")
    if len(classes) != len(counts):
        raise ValueError(f"order {classes} names a label twice. Name each once.")
    return classes


def to_codes(labels: list[Label], classes: list[Label]) -> Int[np.ndarray, " text"]:
    """The place of each label among `classes`."""
    labels = respelled(labels, classes)
    code = {label: k for k, label in enumerate(classes)}
    if unknown := [label for label in labels if label not in code]:
        raise ValueError(f"The label {unknown[0]!r} is not one of this space's: {classes}. Fix or drop it.")
    return np.array([code[label] for label in labels])


def places(n_labels: int) -> Float[np.ndarray, " label"]:
    """Where each of so many ordered labels lies, from -1 to 1."""
    return np.linspace(-1, 1, n_labels)


def pair_targets(classes: list[Label], *, ordered: bool, table: Any) -> Float[np.ndarray, "label label"]:
    """The similarity that two texts should have, given their labels.

    Along an order it falls linearly from 1 to 0.35 at half the span, and on to 0 between the two ends.
    Unordered labels are all unlike each other. A user's `table` overrides both.
    """
    if table is not None:
        return _read_table(table, classes)
    if not ordered:
        return np.eye(len(classes))
    place = places(len(classes))
    gaps = abs(place[:, None] - place)
    return np.interp(gaps, [0, 1, 2], [1, POLE_TO_MIDDLE, 0])


def _read_table(table: Any, classes: list[Label]) -> Float[np.ndarray, "label label"]:
    try:
        frame = pd.DataFrame(table)
        frame = frame.set_axis(respelled(frame.index, classes)).set_axis(respelled(frame, classes), axis=1)
        targets = np.array([[frame.at[a, b] for b in classes] for a in classes], dtype=float)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"similarities must be a DataFrame of numbers with a row and a column for each of {classes}."
        ) from error
    if targets.shape != (len(classes), len(classes)) or not np.allclose(targets, targets.T):
        raise ValueError("similarities must be symmetric, with one value in every cell. Check the table.")
    between = targets[~np.eye(len(classes), dtype=bool)]
    if not np.allclose(targets.diagonal(), 1) or between.min() < -1 or between.max() >= 1:
        raise ValueError("similarities must be 1 on the diagonal, and elsewhere from -1 to below 1.")
    return targets


def _one_spelling_each(labels: list[Any]) -> list[str]:
    words = [label for label in labels if isinstance(label, str)]
    return list({_folded(word): word for word in reversed(words)}.values())


def _folded(label: str) -> str:
    return " ".join(unicodedata.normalize("NFC", label).casefold().split())


def _plain(label: Any) -> Any:
    return label.item() if isinstance(label, np.generic) else label
