"""Products with int8 weights and int8 activations.

A language model's activations have a few channels hundreds of times as large as the rest, so one scale for a
token would round the rest to nothing. Rotating activations and weights by the same orthogonal matrix leaves
their product as it is, and a Hadamard matrix spreads each outlier evenly over its block (as in QuaRot,
arXiv 2404.00456). It needs no calibration data, and each token keeps its own scale.
"""

import math
from collections.abc import Sequence
from functools import cache

import torch
import xxhash
from jaxtyping import Float, Int8
from torch import Tensor

from ..internals import operators
from ..internals.operators import INT8_MAX, Int8Product, Product
from .floats import LARGE_LAYER, Weight, blocks, plain_product, upcast_product

_ROTATION_SIZE = 64
_TINY = torch.finfo(torch.float32).tiny  # the scale of a row of zeros


class Int8Matrix:
    """A layer's weights, rotated and rounded to int8 with one scale for each output, and held only packed."""

    def __init__(self, weight: Weight, *, balance: bool) -> None:
        self.shape = weight.shape
        self.hadamard = _hadamard(math.gcd(weight.shape[1], _ROTATION_SIZE))
        self._rotate = _rotation(self.hadamard)
        self.input_scales = _input_scales(weight) if balance else None
        integers = torch.empty(weight.shape, dtype=torch.int8)
        scales = []
        for block, rounded in zip(blocks(weight), blocks(integers), strict=True):
            balanced = block.float() if self.input_scales is None else block / self.input_scales
            rotated = self._rotate(balanced)
            scales.append(_output_scales(rotated))
            rounded.copy_(rotated.div_(scales[-1][:, None]).round_())
        self.scales = torch.cat(scales)
        if not self.scales.isfinite().all():
            raise ValueError("A weight of this model is NaN or infinite, so it cannot be held in int8.")
        digest = xxhash.xxh3_128(integers.numpy().data)
        digest.update(self.scales.numpy().data)
        if self.input_scales is not None:
            digest.update(self.input_scales.numpy().data)
        self.digest = digest.hexdigest()
        self.product = _pack(integers, self.scales)

    def multiply(self, x: Float[Tensor, "... d_in"]) -> Float[Tensor, "... d_out"]:
        """The product with activations that are rounded to int8 too."""
        rounded, peaks = self.round(x)
        return self.product.multiply(rounded).mul_(peaks)

    def round(self, x: Float[Tensor, "... d_in"]) -> tuple[Tensor, Float[Tensor, "... 1"]]:
        """The activations as `product.multiply` takes them, and each token's scale."""
        rotated = self._transform(x)
        peaks = rotated.abs().amax(-1, keepdim=True).clamp_min_(_TINY)
        return self.product.prepare(rotated.div_(peaks)), peaks

    def multiply_exactly(self, x: Float[Tensor, "... d_in"]) -> Float[Tensor, "... d_out"]:
        """The product in float32 arithmetic."""
        return upcast_product(self.product.integers())(self._transform(x)).mul_(self.scales)

    def compute(self) -> Weight:
        """The float32 weights that the integers stand for."""
        weight = _rotation(self.hadamard.T)(self.product.integers() * self.scales[:, None])
        return weight if self.input_scales is None else weight * self.input_scales

    def _transform(self, x: Float[Tensor, "... d_in"]) -> Float[Tensor, "... d_in"]:
        return self._rotate(x if self.input_scales is None else x * self.input_scales)


def joint_product(matrices: Sequence[Int8Matrix]) -> Product:
    """The products of several matrices with one input, side by side. It is rounded once where it can be."""
    first = matrices[0]
    shares_rounding = [
        matrix.input_scales is first.input_scales and matrix.product.prepare is first.product.prepare
        for matrix in matrices
    ]

    def multiply(x: Tensor) -> Tensor:
        rounded, peaks = first.round(x)
        parts = [
            matrix.product.multiply(rounded).mul_(peaks) if shares else matrix.multiply(x)
            for matrix, shares in zip(matrices, shares_rounding, strict=True)
        ]
        return torch.cat(parts, dim=-1)

    return multiply


@cache
def _hadamard(size: int) -> Float[Tensor, "size size"]:
    """An orthogonal matrix with entries of one magnitude. Random signs make it spread an offset too."""
    matrix = torch.ones(1, 1, dtype=torch.float32)
    while len(matrix) < size:
        matrix = torch.kron(torch.tensor([[1, 1], [1, -1]]), matrix)
    signs = 2 * torch.randint(2, (size, 1), generator=torch.Generator().manual_seed(0)) - 1
    return signs * matrix / math.sqrt(size)


def _rotation(matrix: Float[Tensor, "size size"]) -> Product:
    """Multiply each run of `size` channels by the matrix."""
    size = len(matrix)
    multiply = plain_product(matrix.T.contiguous(), exact=True)
    # Not einops, whose two calls would take longer than the product of one row.
    return lambda x: multiply(x.reshape(-1, size)).view_as(x)


def _input_scales(weight: Weight) -> Float[Tensor, " d_in"]:
    """The size of each input's weights, as a share of the largest."""
    sizes = weight.float().square().mean(0).sqrt().clamp_min(_TINY)
    return (sizes / sizes.max()).clamp_min(1e-6)


def _output_scales(weight: Weight) -> Float[Tensor, " d_out"]:
    # Without VNNI, x86 adds the products of two neighbours in 16 bits, and clips. With activations up to 255
    # that cannot happen if neighbouring weights sum to at most 128. So every CPU gets the same exact sums.
    neighbours = weight[:, 1::2] + weight[:, :-1:2] if weight.shape[1] > 1 else weight
    peaks = torch.maximum(weight.abs().amax(1), neighbours.abs().amax(1))
    return (peaks / INT8_MAX).clamp_min(_TINY)


def _pack(integers: Int8[Tensor, "d_out d_in"], scales: Float[Tensor, " d_out"]) -> Int8Product:
    choices = [operators.fbgemm_int8, operators.onednn_int8]
    if operators.has_vnni() and integers.numel() >= LARGE_LAYER:
        choices.reverse()
    for pack in choices:
        if operators.has_int8(pack):
            return pack(integers, scales)
    multiply = upcast_product(integers)
    return Int8Product(
        prepare=lambda x: x.mul_(INT8_MAX).round_(),
        multiply=lambda x: multiply(x).mul_(scales / INT8_MAX),
        integers=lambda: integers,
    )
