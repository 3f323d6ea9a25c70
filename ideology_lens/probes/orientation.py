"""Matching the direction of fitted probes to that of new scores."""

from collections.abc import Sequence
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from ..data.labels import label_scores, stated_order, usual_order
from .inputs import as_column, as_scores


def oriented_scores(
    y: Any, n: int, classes: list[Any] | None, order_stated: bool, order: Sequence[Any] | None = None
) -> tuple[Float[Tensor, " prompt"], int]:
    """New scores as numbers, and the sign that makes the probes' predictions rise with them.

    Args:
        y: The new scores or labels.
        n: How many there must be.
        classes: The probes' labels from −1 to +1, or None if they were fitted on numbers.
        order_stated: Whether the user stated that order.
        order: The new labels from low to high, if the user states it.
    """
    column = as_column(y, n, "score")
    ours = usual_order(classes) if classes else None
    # Left is left in any data. Whether "yes" or "pro" is the low end depends on the question.
    is_political = ours is not None and ours.scale == "politics"
    order_decides = order is not None and not is_political and (order_stated or ours is not None)
    if classes and column.nunique() > 1 and set(column) <= set(classes) and not order_decides:
        return torch.tensor(label_scores(column, classes)), 1
    scores, labels = as_scores(column, n, order)
    if classes is None:
        return scores, 1

    theirs = usual_order(labels) if labels else None
    if ours and theirs and is_political and theirs.scale == ours.scale:
        return scores, 1 if (ours.labels == classes) == (theirs.labels == labels) else -1
    if labels and not stated_order(column, order):
        raise ValueError(
            f"The probes know the labels {classes}, not {labels}. Give numbers, or pass order= with the "
            f"label that corresponds to {classes[0]!r} first."
        )
    if order_stated or labels:
        return scores, 1
    if ours is None:
        raise ValueError(
            f"The probes were fitted on the labels {classes} in no stated order, so nothing says which goes "
            "with high numbers. Give the scores as those labels, or fit again with order=[low, high]."
        )
    return scores, 1 if ours.labels == classes else -1
