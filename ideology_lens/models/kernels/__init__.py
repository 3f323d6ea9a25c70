"""The fastest product for each linear layer, chosen by the CPU, the weights' type and the layer's size."""

from .linear import is_linear, joint_kernel, linear_kernel, pack_weights
from .quantization import Int8Linear, multiplying_exactly, quantize

__all__ = [
    "Int8Linear",
    "is_linear",
    "joint_kernel",
    "linear_kernel",
    "multiplying_exactly",
    "pack_weights",
    "quantize",
]
