"""Naming attention heads."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

Head = tuple[int, int]
"""A layer, and a head in it, both counted from 0. A site without heads has only head 0."""


def as_heads(
    heads: Iterable[Any], layers: Collection[int] | None = None, n_heads: int | None = None
) -> list[Head]:
    """Check that `heads` are distinct `(layer, head)` pairs, and return them as tuples of integers.

    Args:
        heads: The pairs.
        layers: The layers that may be named, if known.
        n_heads: How many heads a layer has, if known. Where it is 1, a layer's number alone will do.
    """
    checked = []
    for given in heads:
        pair = np.asarray(given)
        if pair.ndim == 0 and n_heads == 1:
            pair = np.append(pair, 0)
        if pair.shape != (2,) or pair.dtype.kind not in "iu":
            raise ValueError(f"The head {given!r} is not a (layer, head) pair of whole numbers.")
        layer, head = pair.tolist()
        if layer < 0 or (layers is not None and layer not in layers):
            allowed = "from 0" if layers is None else f"among {list(layers)}"
            raise ValueError(f"The head {(layer, head)} is out of range. Give a layer {allowed}.")
        if head < 0 or (n_heads is not None and head >= n_heads):
            allowed = "from 0" if n_heads is None else f"from 0 to {n_heads - 1}"
            raise ValueError(f"The head {(layer, head)} is out of range. Give a head {allowed}.")
        checked.append((layer, head))
    if not checked:
        raise ValueError("No heads were chosen. Give at least one (layer, head).")
    if len(set(checked)) < len(checked):
        raise ValueError("A head is listed twice. Name each once.")
    return checked
