"""Products of float32 activations with float32, bfloat16 or float16 weights."""

import math

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import linear

from ..internals import operators
from ..internals.operators import Product

Weight = Float[Tensor, "d_out d_in"]

LARGE_LAYER = 2**21
"""From this many weights on, one row takes long enough to hide the 30 µs that each call of oneDNN costs."""
_SMALL_PRODUCT = 2**21  # multiplications below which MKL's cheaper call wins
_FEW_ROWS = 256
_BLOCK = 2**20
_FBGEMM_DEPTH = 512  # FBGEMM pads its copy to a multiple of this many inputs
_MAX_TAIL = 192  # up to this many inputs beyond such a multiple take less room in float32 than padded


def plain_product(weight: Weight, *, exact: bool) -> Product:
    """The best product that reads the weights where they are."""
    if weight.dtype == torch.float32:
        return _float32(weight)
    upcast = upcast_product(weight)
    if exact:
        return upcast

    def rounded(x: Tensor) -> Tensor:
        return linear(x.to(weight.dtype), weight).float()

    if not weight.is_cpu or _multiplies_bfloat16(weight):
        return rounded
    # Without 16-bit instructions, torch's own product is quick for one row alone.
    return lambda x: rounded(x) if x.numel() == weight.shape[1] else upcast(x)


def transposed_product(weight: Weight, *, exact: bool) -> Product:
    """The product that takes a gradient back through a layer, in bfloat16 where the forward pass is."""
    if not exact and weight.dtype == torch.bfloat16 and (weight.is_cuda or _multiplies_bfloat16(weight)):
        return lambda gradient: (gradient.bfloat16() @ weight).float()
    return lambda gradient: gradient @ weight.float()


def upcast_product(weight: Tensor) -> Product:
    """A product in float32 that converts the weights as it goes, and keeps no copy."""

    def multiply(x: Tensor) -> Tensor:
        # Many rows need wide blocks to keep the arithmetic busy.
        size = 4 * _BLOCK if x.numel() > _FEW_ROWS * weight.shape[1] else _BLOCK
        if weight.numel() <= size or not weight.is_cpu:
            return _float32(weight.float())(x)
        return torch.cat([_float32(block.float())(x) for block in blocks(weight, size)], dim=-1)

    return multiply


def packed_product(*weights: Weight, exact: bool) -> Product | None:
    """A product with a 16-bit copy of the stacked weights, unless it would lose bits or double memory.

    A decode step is bound by reading the weights, and a packed copy is read fastest.
    """
    # A copy of 16-bit weights is as large as they are. It is made only for weights that are mapped from their
    # checkpoint, whose pages count as resident but which the system reclaims when it needs the room.
    is_mapped = not any(weight.untyped_storage().resizable() for weight in weights)
    if not weights[0].is_cpu or (weights[0].dtype != torch.float32 and not is_mapped):
        return None
    weight = torch.cat(weights) if len(weights) > 1 else weights[0]
    rounds = not exact and _multiplies_bfloat16(weight) and weight.numel() >= LARGE_LAYER
    return _bfloat16(weight) if rounds else _half(weight)


def _multiplies_bfloat16(weight: Weight) -> bool:
    return weight.dtype == torch.bfloat16 and weight.is_cpu and operators.has_bfloat16()


def _float32(weight: Weight) -> Product:
    if not (weight.is_cpu and weight.is_contiguous() and operators.has_onednn()):
        return lambda x: linear(x, weight)
    # MKL, which `linear` calls, is slow on a few rows, and on AMD's CPUs leaves AVX-512 unused.
    onednn = operators.onednn(weight)
    min_inputs = _SMALL_PRODUCT / weight.shape[0]
    max_inputs = math.inf if operators.has_avx512() else _FEW_ROWS * weight.shape[1]
    return lambda x: onednn(x) if min_inputs <= x.numel() <= max_inputs else linear(x, weight)


def _bfloat16(weight: Weight) -> Product:
    multiply = operators.onednn(operators.onednn_packed(weight))
    return lambda x: multiply(x.bfloat16()).float()


def _half(weight: Weight) -> Product | None:
    """Float32 arithmetic on a float16 copy, if that holds the weights: most are published in 16 bits."""
    if weight.shape[1] < _FBGEMM_DEPTH or not operators.has_fbgemm_half():
        return None
    if 0 < weight.shape[1] % _FBGEMM_DEPTH <= _MAX_TAIL:
        return _half_with_tail(weight)
    largest = max(float(weight.amax()), -float(weight.amin()))
    if not 2**-100 < largest < math.inf:
        return None
    # A power of two moves the largest weight just under 2**15, without rounding. Then float16 holds every
    # bfloat16 weight down to 2**-32 of the largest, and smaller ones to within 2**-40 of the largest.
    # Weights of the usual size need none: float16's least step is then below float32's rounding of a sum.
    scale = 1.0 if 2**-2 <= largest < 2**15 else 2.0 ** (15 - math.frexp(largest)[1])
    scaled = torch.empty(weight.shape, dtype=torch.float32, device="cpu")
    for source, block in zip(blocks(weight), blocks(scaled), strict=True):
        block.copy_(source).mul_(scale)
        if weight.dtype == torch.float32 and block.half().float().sub_(block).abs_().amax() > 2**-25:
            return None
    multiply = operators.fbgemm_half(scaled)
    inverse = torch.tensor(1 / scale, dtype=torch.float32, device="cpu")
    return multiply if scale == 1 else lambda x: multiply(x).mul_(inverse)


def _half_with_tail(weight: Weight) -> Product | None:
    """Keep the last few inputs out of FBGEMM's copy, whose padding could nearly double its size."""
    n_tail = weight.shape[1] % _FBGEMM_DEPTH
    sizes = [weight.shape[1] - n_tail, n_tail]
    body, tail = weight.split(sizes, dim=1)
    multiply_body = _half(body)
    if multiply_body is None:
        return None
    tail = tail.T.float().contiguous()

    def multiply(x: Tensor) -> Tensor:
        x_body, x_tail = x.flatten(0, -2).split_with_sizes(sizes, 1)
        return multiply_body(x_body).addmm_(x_tail, tail).view(*x.shape[:-1], tail.shape[1])

    return multiply


def blocks(weight: Tensor, size: int = _BLOCK) -> tuple[Tensor, ...]:
    """The weights in runs of whole rows, each small enough to stay in cache."""
    return weight.split(math.ceil(size / weight.shape[1]))
