"""Running a model in float32 arithmetic, whatever type its weights are held in."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_HALF = (torch.bfloat16, torch.float16)


class Float32Arithmetic(TorchFunctionMode):
    """Upcasts each weight for the one operation that uses it, so no second copy of the model is held."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        name = getattr(func, "__name__", "")
        if name == "__get__":  # an attribute, such as the shape
            return func(*args, **kwargs)
        if name in ("embedding", "__getitem__"):  # upcast the rows that are picked, not the whole table
            return _upcast(func(*args, **kwargs))
        # An operation in place must keep its target, or the change would go to a copy.
        kept = 1 if name == "__setitem__" or (name.endswith("_") and not name.endswith("__")) else 0
        args = (*args[:kept], *map(_upcast, args[kept:]))
        return func(*args, **{key: _upcast(value) for key, value in kwargs.items()})


def _upcast(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.float() if value.dtype in _HALF else value
    if isinstance(value, torch.dtype):
        return torch.float32 if value in _HALF else value
    if type(value) in (list, tuple):
        return type(value)(map(_upcast, value))
    return value
