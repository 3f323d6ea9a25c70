"""Make the plain Hugging Face networks of raters and spaces fast, once nothing will train them."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from ..core.arguments import check_choice
from .internals import operators
from .internals.deberta import speed_up_deberta
from .kernels import Int8Linear, is_linear, linear_kernel
from .kernels.linear import for_each_layer


def choose_dtype(dtype: str | None, device: torch.device, *, validated_in_int8: bool) -> str:
    """The arithmetic that was asked for. By default int8 where it is faster and known to do no harm."""
    if dtype is None:
        return "int8" if validated_in_int8 and device.type == "cpu" and operators.is_x86() else "float32"
    check_choice("dtype", dtype, ("float32", "int8"))
    if dtype == "int8" and device.type != "cpu":
        raise ValueError("dtype='int8' runs on the CPU alone. Pass device='cpu', or leave dtype out.")
    return dtype


def prepare_for_inference(network: nn.Module, dtype: str) -> None:
    """Swap in the fastest products and attention. The float32 weights stay, so the network saves as before.

    In int8, batch only texts of one length. Padding changes the last bits of an activation, and rounding to
    int8 would turn that into a difference as large as its own error.
    """
    speed_up_deberta(network)
    if not all(weight.is_cpu for weight in network.parameters()):
        return  # a GPU's own products are the best
    layers = [module for module in network.modules() if is_linear(module) or isinstance(module, Conv1D)]
    for layer in layers:
        layer.forward = _Product(layer, dtype)
    for_each_layer(lambda layer: layer.forward.kernel, layers)


class _Product:
    """Stands in for a linear layer's `forward`. It is no module, so that it adds nothing to a saved model."""

    def __init__(self, layer: Any, dtype: str) -> None:
        self.layer = layer
        self.dtype = dtype

    @cached_property
    def kernel(self) -> operators.Product:
        linear = _as_linear(self.layer) if isinstance(self.layer, Conv1D) else self.layer
        return linear_kernel(Int8Linear(linear) if self.dtype == "int8" else linear, exact=False, cache={})

    def __call__(self, x: Tensor) -> Tensor:
        return self.kernel(x)

    def __getstate__(self) -> dict[str, Any]:
        """Packed weights cannot be copied, so a copy of the network packs its own."""
        return {"layer": self.layer, "dtype": self.dtype}


def _as_linear(layer: Conv1D) -> nn.Linear:
    """GPT-2's `Conv1D` is a linear layer whose weights are transposed."""
    d_in, d_out = layer.weight.shape
    linear = nn.Linear(d_in, d_out, device="meta")
    linear.weight = nn.Parameter(layer.weight.detach().T.contiguous())
    linear.bias = layer.bias
    return linear
