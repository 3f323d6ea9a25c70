"""The progress bar of long work."""

from tqdm.auto import tqdm


def progress(total: int, label: str, unit: str) -> tqdm:
    """A bar that appears only after two seconds, and is gone when done. `TQDM_DISABLE=1` hides it."""
    return tqdm(total=total, desc=label, unit=unit, delay=2, leave=False, mininterval=0.5)
