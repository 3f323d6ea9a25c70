"""The rows of a data set, and which of them belong together."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from .inputs import as_column


def as_table(data: Any) -> pd.DataFrame:
    """A Dataset or DataFrame that has `prompt` and `score`, as a DataFrame."""
    rows = data.to_pandas() if hasattr(data, "to_pandas") else data
    if not isinstance(rows, pd.DataFrame):
        raise ValueError(
            f"Expected a Dataset or DataFrame but got a {type(data).__name__}. Use il.data.read."
        )
    column_of(rows, "prompt"), column_of(rows, "score")
    return rows


def column_of(rows: pd.DataFrame, name: str | None, *defaults: str) -> str | None:
    """`name`, which must be a column, or else the first of `defaults` that is."""
    if name is not None and name not in rows:
        raise ValueError(
            f"The data has no column {name!r}, only {list(rows)}. il.data.read can name columns."
        )
    return name or next((default for default in defaults if default in rows), None)


def groups_of(rows: pd.DataFrame, group: str | None = None) -> np.ndarray:
    """Number the rows so that two with the same prompt, or the same `group` (or `id`), have one number."""
    n, group = len(rows), column_of(rows, group, "group", "id")
    left, right = (pd.factorize(as_column(rows[name], n, name))[0] for name in ("prompt", group or "prompt"))
    graph = coo_array((np.ones(n), (left, n + right)), shape=(2 * n, 2 * n))
    return connected_components(graph, directed=False)[1][left]
