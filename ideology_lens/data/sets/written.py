"""Read the model-written tables that ship with the package in two fixed halves."""

import pandas as pd

from ...core.arguments import check_choice
from .statements import ORIGIN, TEXTS


def read_half(file: str, split: str | None) -> pd.DataFrame:
    """The rows of one half, or of both. `attrs["origin"]` says who wrote them."""
    check_choice("split", split, [None, "train", "test"])
    table = pd.read_csv(TEXTS / file, sep="\t", dtype=str)
    table.attrs["origin"] = ORIGIN
    if split is None:
        return table
    return table[table["split"] == split].reset_index(drop=True)
