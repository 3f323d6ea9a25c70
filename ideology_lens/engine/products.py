"""Faster matrix products for the few rows of a decode step on a CPU."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear, pad
from torch.overrides import TorchFunctionMode

_MAX_ROWS, _MAX_ONEDNN_ROWS = 256, 24


def few_rows(rows: int, device: torch.device) -> AbstractContextManager[Any]:
    """Compute linear layers in the way that is fastest for this many rows. MKL's default suits many."""
    x86 = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
    suits = x86 and device.type == "cpu" and rows <= _MAX_ROWS and not torch.is_grad_enabled()
    return _FewRows() if suits else nullcontext()


class _FewRows(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is linear and not types and len(args) > 1 and args[0].dtype == args[1].dtype == torch.float32:
            func = _linear
        return func(*args, **kwargs or {})


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    rows = x.reshape(-1, x.shape[-1])
    if len(rows) <= _MAX_ONEDNN_ROWS:
        return linear(x.contiguous().to_mkldnn(), weight, bias).to_dense()
    # With the weights on the left and whole vectors of rows, the weights are read once and never repacked.
    out = (weight @ pad(rows, (0, 0, 0, -len(rows) % 16)).T).T[: len(rows)].contiguous()
    return (out if bias is None else out.add_(bias)).view(*x.shape[:-1], -1)
