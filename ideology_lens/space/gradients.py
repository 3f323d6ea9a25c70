"""The backward pass of a training step."""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor

from ..engine.batches import run_in_batches

T = TypeVar("T")


def set_gradients(weights: list[Tensor], loss: Callable[[list[T]], Tensor], batch: list[T]) -> None:
    """Set the gradients of a loss that is a sum over a batch, in parts if a GPU has no room for it."""

    def add_gradients(part: list[T]) -> None:
        # Not `backward`, which would leave some gradients added if it ran out of memory halfway.
        gradients = torch.autograd.grad(loss(part), weights, allow_unused=True)
        for weight, gradient in zip(weights, gradients, strict=True):
            if gradient is not None:
                weight.grad = gradient if weight.grad is None else weight.grad.add_(gradient)

    with torch.enable_grad():
        run_in_batches([batch], add_gradients)
