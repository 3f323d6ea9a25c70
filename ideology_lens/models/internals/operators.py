"""Torch's private CPU operators for matrix products, and what the CPU offers them.

Inductor emits these same operators, but needs a compiler at run time. Each has a check that runs it once on a
small product, so one that a build of torch lacks or has changed is passed over.
"""

import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import torch
from jaxtyping import Float, Int8
from torch import Tensor
from torch.utils._pytree import tree_map_only

Product = Callable[[Float[Tensor, "... d_in"]], Float[Tensor, "... d_out"]]
"""A matrix product with fixed weights."""

INT8_MAX = 127
_ZERO_POINT = 128  # x86 multiplies unsigned activations by signed weights
_TYPICAL_ROWS = 64  # oneDNN picks a layout for this many, and then uses it for any number
_checking = threading.Lock()  # `catch_warnings` is not thread-safe


@cache
def is_x86() -> bool:
    """Whether this is an x86 CPU with AVX2 or more, which is what these operators are tuned for."""
    return torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


@cache
def has_avx512() -> bool:
    """Whether the CPU has AVX-512."""
    return torch.backends.cpu.get_cpu_capability() == "AVX512"


@cache
def has_bfloat16() -> bool:
    """Whether the CPU has instructions that multiply bfloat16, and oneDNN can use them."""
    return _has("_is_avx512_bf16_supported") and _works(
        lambda x, weight: onednn(onednn_packed(weight.bfloat16()))(x.bfloat16())
    )


@cache
def has_vnni() -> bool:
    """Whether the CPU has instructions for int8 dot products."""
    return _has("_is_vnni_supported")


@cache
def has_onednn() -> bool:
    """Whether `onednn` works in float32."""
    return _works(lambda x, weight: onednn(weight)(x))


@cache
def has_fbgemm_half() -> bool:
    """Whether `fbgemm_half` works."""
    return _works(lambda x, weight: fbgemm_half(weight)(x))


@cache
def has_int8(pack: Callable[[Tensor, Tensor], "Int8Product"]) -> bool:
    """Whether `fbgemm_int8` or `onednn_int8` works."""

    def multiply(x: Tensor, weight: Tensor) -> Tensor:
        product = pack(weight.to(torch.int8), torch.ones(len(weight)))
        if not torch.equal(product.integers().float(), weight):
            raise RuntimeError("The weights do not survive packing.")
        return product.multiply(product.prepare(x / INT8_MAX)) * INT8_MAX

    return _works(multiply)


def onednn(weight: Float[Tensor, "d_out d_in"], bias: Tensor | None = None) -> Product:
    """oneDNN's product, in the type of the weights. They may be plain or from `onednn_packed`."""
    linear = torch.ops.mkldnn._linear_pointwise.default
    return lambda x: linear(x, weight, bias, "none", [], "")


def onednn_packed(weight: Float[Tensor, "d_out d_in"]) -> Tensor:
    """A copy of the weights in the layout that oneDNN reads fastest."""
    return torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _TYPICAL_ROWS)


def fbgemm_half(weight: Float[Tensor, "d_out d_in"]) -> Product:
    """FBGEMM's product in float32 arithmetic, with a float16 copy of these float32 weights."""
    packed = torch.ops.quantized.linear_prepack_fp16(weight, None)
    linear = _without_python_dispatch(torch.ops.quantized.linear_dynamic_fp16.default)
    return lambda x: linear(x, packed)


@dataclass(frozen=True)
class Int8Product:
    """A product of int8 weights and float32 activations in [-1, 1], which are rounded to steps of 1/127."""

    prepare: Callable[[Tensor], Tensor]
    """Turns the activations into what `multiply` takes, and may overwrite them."""
    multiply: Product
    integers: Callable[[], Int8[Tensor, "d_out d_in"]]
    """Unpacks the weights."""


def fbgemm_int8(integers: Int8[Tensor, "d_out d_in"], scales: Float[Tensor, " d_out"]) -> Int8Product:
    """FBGEMM's int8 product. It rounds the activations itself, as it packs them."""
    zero_points = torch.zeros(len(scales), dtype=torch.long)
    weight = torch._make_per_channel_quantized_tensor(integers, scales.double(), zero_points, 0)
    packed = torch.ops.quantized.linear_prepack(weight, None)
    linear = _without_python_dispatch(
        torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32.default
    )
    return Int8Product(
        prepare=_unchanged,
        multiply=lambda x: linear(x, 1 / INT8_MAX, _ZERO_POINT, packed),
        integers=lambda: torch.ops.quantized.linear_unpack(packed)[0].int_repr(),
    )


def onednn_int8(integers: Int8[Tensor, "d_out d_in"], scales: Float[Tensor, " d_out"]) -> Int8Product:
    """oneDNN's int8 product, which keeps the weights packed only on a CPU with VNNI."""
    zero_points = torch.zeros(len(scales), dtype=torch.long)
    packed = torch.ops.onednn.qlinear_prepack(integers, [_TYPICAL_ROWS, integers.shape[1]])
    linear = torch.ops.onednn.qlinear_pointwise.default
    options: tuple[Any, ...] = (packed, scales, zero_points, None, 1.0, 0, torch.float32, "none", [], "")
    return Int8Product(
        prepare=_to_bytes,
        multiply=lambda x: linear(x, 1 / INT8_MAX, _ZERO_POINT, *options),
        integers=lambda: packed.to_dense().T,
    )


class _WatchedView(Tensor):
    """A view whose `.data` and further views share its version counter, so that every edit shows."""

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunctionSubclass():
            result = func(*args, **(kwargs or {}))
            is_view = type(result) is Tensor and (result._is_view() or func is Tensor.detach)
            return result.as_subclass(_WatchedView) if is_view else result

    @property
    def data(self) -> Tensor:
        """The same matrix."""
        return self.detach()

    @data.setter
    def data(self, value: Tensor) -> None:
        raise ValueError(_READ_ONLY)


class LazyMatrix(_WatchedView):
    """A read-only float32 matrix without storage. Any operation on it gets a fresh copy from its source."""

    def __new__(cls, source: Any) -> Self:
        """Wrap an object that has a `shape` and a method `compute()`."""
        with torch.inference_mode(False):
            return Tensor._make_wrapper_subclass(
                cls, source.shape, dtype=torch.float32, device=torch.device("cpu")
            )

    def __init__(self, source: Any) -> None:
        self.source = source

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        if func is torch.ops.aten.detach.default:
            return cls(args[0].source)
        if func._schema.is_mutable and isinstance(args[0], cls):
            raise ValueError(_READ_ONLY)
        # Torch treats the result of a view as this tensor's, which must not be an inference tensor.
        with torch.inference_mode(torch.is_inference_mode_enabled() and not func.is_view):
            args, kwargs = tree_map_only(cls, lambda lazy: lazy.source.compute(), (args, kwargs or {}))
            return func(*args, **kwargs)

    def check_unedited(self) -> None:
        """Refuse to go on after an edit of a view, which reached only a copy but moved the shared version."""
        if self._version:
            raise ValueError(_READ_ONLY)

    @property
    def data(self) -> Tensor:
        """The same matrix."""
        return self.detach()

    @data.setter
    def data(self, value: Tensor) -> None:
        if getattr(value, "source", None) is not self.source:  # `Module.to` assigns each weight to itself
            raise ValueError(_READ_ONLY)

    def __setitem__(self, index: Any, value: Any) -> None:
        raise ValueError(_READ_ONLY)

    def __deepcopy__(self, memo: Any) -> Self:
        return self


_READ_ONLY = (
    "An int8 model's weights cannot be edited, moved or cast. Load it in float32 or bfloat16 for that."
)


def _unchanged(x: Tensor) -> Tensor:
    return x


def _to_bytes(x: Tensor) -> Tensor:
    # The cast truncates, so adding a half rounds to the nearest.
    return x.mul_(INT8_MAX).add_(_ZERO_POINT + 0.5).to(torch.uint8)


def _without_python_dispatch(operator: Any) -> Callable[..., Tensor]:
    """Skip the search for fake tensors that precedes each call with a packed argument, and outlasts it."""
    return getattr(operator, "_op", operator)


def _has(instructions: str) -> bool:
    return is_x86() and getattr(torch.cpu, instructions, bool)()


def _works(multiply: Callable[[Tensor, Tensor], Tensor]) -> bool:
    """Whether an operator gets right a product of integers small enough to be exact in every type."""
    if not is_x86():
        return False
    x = torch.arange(3 * 32, dtype=torch.float32, device="cpu").view(3, 32) % 5 - 2
    weight = torch.arange(48 * 32, dtype=torch.float32, device="cpu").view(48, 32) % 7 - 3
    try:
        with _checking, warnings.catch_warnings(action="ignore"):  # FBGEMM's quantised tensors are deprecated
            return torch.allclose(multiply(x, weight).float(), x @ weight.T, atol=1e-3)
    except (AttributeError, RuntimeError, TypeError):
        return False
