"""`il.dialing.scored`: a space's positions as the scores of a probing data set."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import pandas as pd

from ... import data
from ...core.arguments import as_texts

if TYPE_CHECKING:
    from datasets import Dataset

    from ...space import PerspectiveSpace


def scored(space: "PerspectiveSpace", texts: Iterable[str], *, template: str = "{text}") -> "Dataset":
    """Texts scored by their position in the space, ready for `il.probe` on an axis that has no numbers.

    Example:
        >>> il.probe(model, il.dialing.scored(space, speeches["text"]), pool="mean")
    """
    listed = as_texts(texts)
    return data.read(pd.DataFrame({"text": listed, "score": space.position(listed)}), template=template)
