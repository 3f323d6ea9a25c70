"""The progress bar of long work."""

import os
from collections.abc import Collection, Iterator
from typing import TypeVar

from tqdm.auto import tqdm

T = TypeVar("T")


def progress(total: int, label: str | None, unit: str) -> tqdm:
    """A bar that appears after two seconds and is gone when done. `TQDM_DISABLE=1` or no label hides it."""
    # tqdm reads the variable itself, but not in a notebook.
    hidden = label is None or bool(os.environ.get("TQDM_DISABLE"))
    return tqdm(disable=hidden, total=total, desc=label, unit=unit, delay=2, leave=False, mininterval=0.5)


def progress_over(items: Collection[T], label: str, unit: str) -> Iterator[T]:
    """The items, counted by such a bar."""
    with progress(len(items), label, unit) as bar:
        for item in items:
            yield item
            bar.update()
