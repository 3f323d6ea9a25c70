"""The last step of every loader: a table becomes a Dataset that says where it came from."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pooch
from datasets import Dataset, DatasetInfo

from .download import PublicFile

GROUPED_BY = "Grouped by: "
"""Begins the line of a description that records the `group=` of `il.data.read`."""
_RUNS_FROM = "Scores run from: "


def as_dataset(
    table: pd.DataFrame,
    about: str,
    sources: Sequence[PublicFile | Path] = (),
    *,
    ends: Sequence[str] = ("left", "right"),
) -> Dataset:
    """The rows of `table`, with the sha256 and the credit of each source file in the Dataset's `info`.

    The first line of `about` names the data in plots, and `ends` are what low and high scores mean, if known.
    """
    paths = [source.fetch() if isinstance(source, PublicFile) else source for source in sources]
    credits = dict.fromkeys(source.credit for source in sources if isinstance(source, PublicFile))
    lines = [about, *(f"{path.name} sha256:{pooch.file_hash(str(path))}" for path in paths)]
    if ends and "score" in table:
        lines.append(_RUNS_FROM + " to ".join(ends))
    info = DatasetInfo(description="\n".join(lines), citation="\n".join(credits))
    return Dataset.from_pandas(table, info=info, preserve_index=False)


def description_of(data: Any) -> str:
    """What a Dataset says of itself. A DataFrame says nothing."""
    return getattr(getattr(data, "info", None), "description", "")


def data_name(description: str, n_rows: int) -> str:
    """The data in a few words, for a plot."""
    title = description.partition("\n")[0].removesuffix(".")
    return f"{title} ({n_rows:,} rows)" if title else f"{n_rows:,} rows"


def stated_group(description: str) -> str | None:
    """The column that was named as `group=` when the data was read."""
    return _stated(description, GROUPED_BY)


def stated_ends(description: str) -> tuple[str, str]:
    """What low and high scores mean."""
    low, high = (_stated(description, _RUNS_FROM) or "low to high").split(" to ")
    return low, high


def _stated(description: str, start: str) -> str | None:
    lines = description.splitlines()
    return next((line.removeprefix(start) for line in lines if line.startswith(start)), None)
