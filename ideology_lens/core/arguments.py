"""Checks of arguments that many functions share."""

from collections.abc import Collection, Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np


def as_texts(texts: str | Iterable[str], what: str = "text", *, allow_empty: bool = False) -> list[str]:
    """One string or many as a list in positional order, whatever index a Series has or keys a mapping."""
    if hasattr(texts, "columns") or hasattr(texts, "column_names") or not isinstance(texts, Iterable):
        raise ValueError(f"Expected {what}s but got a {type(texts).__name__}. Pass a list or one column.")
    listed = (
        [texts] if isinstance(texts, str) else list(texts.values() if isinstance(texts, Mapping) else texts)
    )
    if not listed:
        raise ValueError(f"No {what}s were given. Pass at least one.")
    for row, text in enumerate(listed):
        if not isinstance(text, str):
            raise ValueError(f"The {what} in row {row} is {text!r:.60}, not a string. Fix or drop that row.")
        if not allow_empty and not text.strip():
            raise ValueError(f"The {what} in row {row} is empty. Fill in or drop that row.")
    return [str(text) for text in listed]


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    """Refuse a value that is not one of `choices`."""
    if value not in list(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_count(name: str, value: Any, minimum: int = 1) -> None:
    """Refuse anything but a whole number of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")


def as_strengths(alpha: Any) -> list[float]:
    """One finite number or several, as a list."""
    try:
        values = np.ravel(np.asarray(alpha.tolist() if hasattr(alpha, "tolist") else alpha, dtype=float))
    except (TypeError, ValueError):
        values = np.array([])
    if not values.size or not np.isfinite(values).all():
        raise ValueError(f"alpha must be a finite number or a list of them, not {alpha!r}.")
    return values.tolist()
