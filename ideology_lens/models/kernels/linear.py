"""A linear layer as a function from float32 to float32."""

import ctypes
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor, nn

from ..internals.operators import LazyMatrix, Product
from .floats import packed_product, plain_product, transposed_product
from .int8 import joint_product

_FLOATS = (torch.float32, torch.bfloat16, torch.float16)
_MAX_WORKERS = 8  # each holds one layer in float32


def is_linear(module: nn.Module) -> bool:
    """Whether `linear_kernel` computes this module. Other libraries' quantised or adapted layers differ."""
    if not isinstance(module, nn.Linear):
        return False
    weight = module.weight
    if isinstance(weight, LazyMatrix):
        return True
    is_plain = type(weight) in (nn.Parameter, Tensor) and not weight.is_meta and weight.dtype in _FLOATS
    return type(module) is nn.Linear and is_plain


def linear_kernel(module: nn.Linear, *, exact: bool, cache: dict[str, Any], pack: bool = False) -> Product:
    """The fastest function that computes a linear layer, from float32 to float32.

    The choice rests on the CPU, the weights and the arguments, never on timing or on earlier calls, so a call
    gives the same numbers each time. The result is differentiable with respect to its input alone.

    Args:
        module: An `nn.Linear` in any floating type, or an `Int8Linear`. It is left as it is.
        exact: Compute in float32, whatever the weights are held in.
        cache: Holds this layer's packed weights. Drop it when the weights change.
        pack: Use a packed copy of the weights where there can be one. Making it takes as long as reading a
            hundred tokens or two, and pays where passes of few rows repeat, as in generation.

    Example:
        >>> kernel = linear_kernel(nn.Linear(8, 4), exact=False, cache={})
        >>> kernel(torch.ones(3, 8)).shape
        torch.Size([3, 4])
    """
    weight = module.weight
    product: Product | None = None
    if isinstance(weight, LazyMatrix):
        weight.check_unedited()
        product = weight.source.multiply_exactly if exact else weight.source.multiply
    elif pack:
        product = _packed([module], cache, exact=exact)
    multiply = product or plain_product(weight.detach(), exact=exact)
    bias = None if module.bias is None else module.bias.detach().float()

    def apply(x: Tensor) -> Tensor:
        if x.requires_grad and torch.is_grad_enabled():
            output = _InputGradient.apply(x, multiply, transposed_product(weight.detach(), exact=exact))
        else:
            output = multiply(x)
        return output if bias is None else output.add_(bias)

    return lambda x: apply(x) if x.ndim > 1 else apply(x[None])[0]  # FBGEMM takes no lone vector


def joint_kernel(modules: Sequence[nn.Linear], *, cache: dict[str, Any]) -> Product:
    """The outputs of layers that share an input, side by side, in few calls and with no gradient."""
    weights = [module.weight for module in modules]
    lazy = [weight for weight in weights if isinstance(weight, LazyMatrix)]
    for weight in lazy:
        weight.check_unedited()
    multiply = joint_product([weight.source for weight in lazy]) if lazy else _packed(modules, cache)
    if multiply is None:
        kernels = [linear_kernel(module, exact=False, cache={}) for module in modules]
        return lambda x: torch.cat([kernel(x) for kernel in kernels], dim=-1)
    if all(module.bias is None for module in modules):
        return multiply
    biases: list[Tensor] = [
        torch.zeros(module.out_features) if module.bias is None else module.bias for module in modules
    ]
    bias = torch.cat(biases).detach().float()
    return lambda x: multiply(x).add_(bias)


def pack_weights(layers: Iterable[tuple[Sequence[nn.Linear], dict[str, Any]]]) -> None:
    """Fill the cache of each layer, or of each group for `joint_kernel`, on several cores."""
    missing = [(modules, cache) for modules, cache in layers if "packed" not in cache]
    if missing:
        for_each_layer(lambda layer: _packed(*layer), missing)


def for_each_layer(pack: Callable[[Any], object], layers: Iterable[Any]) -> None:
    """Pack layers side by side, since FBGEMM packs each on one core."""
    with ThreadPoolExecutor(min(torch.get_num_threads(), _MAX_WORKERS)) as workers:
        list(workers.map(pack, layers))
    # glibc would keep the freed temporaries between the packed layers, which can be half as large as those.
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)


def _packed(modules: Sequence[nn.Linear], cache: dict[str, Any], *, exact: bool = False) -> Product | None:
    key = "exact" if exact else "packed"
    if key not in cache:
        weights = [module.weight.detach() for module in modules]
        cache[key] = None if isinstance(weights[0], LazyMatrix) else packed_product(*weights, exact=exact)
    return cache[key]


class _InputGradient(torch.autograd.Function):
    """The gradient of a kernel, which passes straight through any rounding and keeps no float32 weights."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, multiply: Product, multiply_back: Product) -> Tensor:
        ctx.multiply_back = multiply_back
        return multiply(x.detach()).detach()  # not a view, so that a hook may edit it in place

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        # Often only some tokens bear on what is differentiated.
        is_live = gradient.any(-1)
        live = ctx.multiply_back(gradient[is_live])
        before = gradient.new_zeros(*is_live.shape, live.shape[-1])
        before[is_live] = live
        return before, None, None
