"""The raters that need no arguments, one in each file.

A file `NAME.py` that defines `NameRater` is a choice of every command's `--rater`, with no other edit.
"""

import pkgutil
from importlib import import_module
from typing import Any

RATER_NAMES = tuple(module.name for module in pkgutil.iter_modules(__path__))
"""Found without importing any rater, so that a command's help appears at once."""


def rater_class(name: str) -> Any:
    """The class of one of `RATER_NAMES`."""
    module = import_module(f"{__name__}.{name}")
    class_name = f"{name}rater".replace("_", "")
    return next(value for key, value in vars(module).items() if key.lower() == class_name)
