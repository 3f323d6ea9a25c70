"""Ratings that may not be redistributed, read from a user's own copy."""

from pathlib import Path

import pandas as pd

from ...core.arguments import check_choice
from .columns import filled, need_column
from .reading import naming, read_cells, refuse_totals
from .scores import as_numbers, is_gap, without_gaps


def read_ratings(
    path: Path,
    columns: list[str],
    rating: str,
    scale: float,
    sheet: str | None,
    encoding: str,
    decimal: str | None,
) -> pd.DataFrame:
    """`columns` as text, for the rows that have a `rating`, with that divided by `scale` as `score`."""
    check_choice("decimal", decimal, [None, ".", ","])
    with naming(path):
        cells = read_cells(path, [*columns, rating], sheet, encoding, coded=rating)
        refuse_totals(cells)
        remedy = "Use the table as its publisher gives it, or read it with il.data.read."
        cells = cells.rename(columns={need_column(cells, name, remedy): name for name in [*columns, rating]})
        cells = without_gaps(cells, cells[[rating]].map(is_gap), drop=True)
        scores = as_numbers(cells[rating], decimal) / scale
        if scores.abs().max() > 1:
            row = scores.abs().idxmax()
            raise ValueError(f"The {rating!r} of row {row} is outside ±{scale}. Correct or drop that row.")
        return pd.DataFrame({name: filled(cells[name]).astype(str) for name in columns}).assign(score=scores)
