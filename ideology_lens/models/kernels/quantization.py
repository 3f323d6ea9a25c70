"""Turning a network's linear layers into int8."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import cast

import torch
from torch import Tensor, nn

from ..internals.operators import LazyMatrix
from .int8 import Int8Matrix
from .linear import for_each_layer, linear_kernel


class Int8Linear(nn.Linear):
    """A linear layer on the CPU that multiplies in int8, and takes and gives float32.

    `weight` reads as the float32 matrix that the integers stand for, which is computed anew at each use and
    cannot be edited. `digest` identifies the integers.

    Args:
        layer: The layer to quantise, which is left as it is.
        balance: Scale each input by the size of its weights first. This halves the error of a layer whose
            weights are small where its inputs are large.

    Example:
        >>> Int8Linear(nn.Linear(64, 4))(torch.ones(3, 64)).shape
        torch.Size([3, 4])
    """

    def __init__(self, layer: nn.Linear, *, balance: bool = False) -> None:
        nn.Module.__init__(self)  # nn.Linear's own would draw random weights
        self.out_features, self.in_features = layer.weight.shape
        matrix = Int8Matrix(layer.weight.detach(), balance=balance)
        self.digest = matrix.digest
        self.is_exact = False
        self.weight = nn.Parameter(LazyMatrix(matrix), requires_grad=False)
        bias = None if layer.bias is None else nn.Parameter(layer.bias.detach().float(), requires_grad=False)
        self.register_parameter("bias", bias)
        self.train(layer.training)

    def forward(self, input: Tensor) -> Tensor:
        """Apply the layer."""
        return linear_kernel(self, exact=self.is_exact, cache={})(input.float()).to(input.dtype)


@contextmanager
def multiplying_exactly(modules: Iterable[nn.Module]) -> Iterator[None]:
    """Let the int8 layers among these leave their inputs in float32."""
    layers = [module for module in modules if isinstance(module, Int8Linear)]
    try:
        for layer in layers:
            layer.is_exact = True
        yield
    finally:
        for layer in layers:
            layer.is_exact = False


def quantize(network: nn.Module) -> None:
    """Swap each `nn.Linear` of a network on the CPU for an `Int8Linear`, and make the rest float32.

    Other kinds of layer, such as GPT-2's `Conv1D` and the stacked experts of a mixture, are not quantised.

    Example:
        >>> network = nn.Sequential(nn.Linear(64, 64), nn.LayerNorm(64))
        >>> quantize(network)
    """
    if devices := {str(weight.device) for weight in network.parameters() if not weight.is_cpu}:
        raise ValueError(
            f"dtype='int8' runs on the CPU alone, but there are weights on {', '.join(sorted(devices))}. "
            "Pass device='cpu', or dtype='bfloat16' on a GPU."
        )

    def swap(name: str) -> None:
        # A value projection all but ignores the outlier channels, which queries and keys rely on.
        balance = name.endswith("v_proj")
        layer = cast(nn.Linear, network.get_submodule(name))
        network.set_submodule(name, Int8Linear(layer, balance=balance))

    # Names and not modules, so that each layer's old weights are freed as soon as it is swapped.
    names = [name for name, module in network.named_modules() if type(module) is nn.Linear]
    for_each_layer(swap, names)
    for tensor in (*network.parameters(), *network.buffers()):
        if tensor.is_floating_point() and not isinstance(tensor, LazyMatrix):
            # Always a copy, since one tensor mapped from the checkpoint keeps all of it in memory.
            tensor.data = tensor.data.to(torch.float32, copy=True)
