"""The last step of every loader: a table becomes a Dataset that says where it came from."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pooch
from datasets import Dataset, DatasetInfo

from .download import PublicFile


def as_dataset(table: pd.DataFrame, about: str, sources: Sequence[PublicFile | Path] = ()) -> Dataset:
    """The rows of `table`, with the sha256 and the credit of each source file in the Dataset's `info`."""
    paths = [source.fetch() if isinstance(source, PublicFile) else source for source in sources]
    credits = dict.fromkeys(source.credit for source in sources if isinstance(source, PublicFile))
    checksums = [f"{path.name} sha256:{pooch.file_hash(str(path))}" for path in paths]
    info = DatasetInfo(description="\n".join([about, *checksums]), citation="\n".join(credits))
    return Dataset.from_pandas(table, info=info, preserve_index=False)
