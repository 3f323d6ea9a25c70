"""Long work in steps that are kept in a folder, so that it resumes, and several processes can share it."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from . import files

T = TypeVar("T")


@dataclass(frozen=True)
class Form(Generic[T]):
    """How a kind of result is kept in a file."""

    suffix: str
    save: Callable[[T, Path], None]
    load: Callable[[Path], T]


def _save_table(table: pd.DataFrame, file: Path) -> None:
    with files.atomic(file) as scratch:
        table.to_parquet(scratch)


def _load_table(file: Path) -> pd.DataFrame:
    table = pd.read_parquet(file)
    return (
        table.assign(token_ids=table["token_ids"].map(np.ndarray.tolist)) if "token_ids" in table else table
    )


TABLE: Form[pd.DataFrame] = Form(".parquet", _save_table, _load_table)
TENSOR: Form[Any] = Form(
    ".safetensors",
    lambda tensor, file: files.save(file, "step", {"tensor": tensor}, {}),
    lambda file: files.load(file, "step")[0]["tensor"],
)


def digest(*facts: Any) -> str:
    """A name that changes with any of these facts. Arrays count by value, and other objects by `repr`."""
    text = json.dumps(
        facts, sort_keys=True, default=lambda x: x.tolist() if hasattr(x, "tolist") else repr(x)
    )
    return hashlib.sha256(text.encode()).hexdigest()[:32]


class Steps:
    """Runs a step, or finds it in `folder` under a digest of all that it depends on.

    Args:
        folder: Where steps are kept. With None, none is.
        *facts: What every step depends on, besides the version of this package.
    """

    def __init__(self, folder: files.PathLike | None, *facts: Any) -> None:
        self.folder = None if folder is None else Path(folder).expanduser()
        self._facts = digest(version("ideology-lens"), *facts)

    def one(self, key: Any, work: Callable[[], T], form: Form[T]) -> T:
        """The result of `work`, which depends on `key`."""
        return next(iter(self.many([key], lambda _: [work()], form)))

    def many(
        self, keys: Sequence[Any], work: Callable[[list[int]], Iterable[T]], form: Form[T], size: int = 1
    ) -> Iterable[T]:
        """A result for each key, where `work` makes those of up to `size` keys, given their places.

        Under `accelerate launch` or `torchrun`, each process does its own share of these shards, and then
        any that are still missing. So none waits for another, and one that dies delays but stops nothing.
        """
        shards = [list(range(len(keys))[start : start + size]) for start in range(0, len(keys), size)]
        if self.folder is None:
            return (result for shard in shards for result in work(shard))
        paths = [self.folder / (digest(self._facts, key) + form.suffix) for key in keys]
        rank, world = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
        for shard in shards[rank::world] + shards[::-1]:
            if missing := [place for place in shard if not paths[place].exists()]:
                for place, result in zip(missing, work(missing), strict=True):
                    form.save(result, paths[place])
        return map(form.load, paths)
