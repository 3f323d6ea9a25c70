"""Choosing the next token, with randomness that belongs to the row and not to the batch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor


@dataclass(frozen=True)
class Sampler:
    """Greedy at temperature 0, and otherwise sampling from the smallest set of tokens with mass `top_p`."""

    temperature: float = 0.0
    top_p: float = 1.0

    def __post_init__(self) -> None:
        if not 0 <= self.temperature < math.inf:
            raise ValueError(f"temperature must be 0 (greedy) or more, not {self.temperature}.")
        if not 0 < self.top_p <= 1:
            raise ValueError(f"top_p must be above 0 and at most 1, not {self.top_p}.")

    def draws(self, seed: Sequence[int], n: int) -> list[float]:
        """A row's random numbers, one a token."""
        return np.random.default_rng(list(seed)).random(n).tolist()

    def __call__(self, logits: Float[Tensor, "row vocab"], draws: Sequence[float]) -> Int[Tensor, " row"]:
        best, greedy = logits.max(-1)
        if not best.isfinite().all():
            raise ValueError("The model's logits overflowed. Use a smaller alpha, or bfloat16 or float32.")
        if self.temperature == 0:
            return greedy
        p, order = ((logits - best[:, None]) / self.temperature).softmax(-1), None
        if self.top_p < 1:
            p, order = p.sort(dim=-1, descending=True, stable=True)
            p = p * (p.cumsum(-1) - p < self.top_p)
        mass = p.cumsum(-1)
        point = (1 - mass.new_tensor(draws))[:, None] * mass[:, -1:]  # above 0, so never a token of no mass
        chosen = torch.searchsorted(mass, point.clamp(min=1e-30))
        return (chosen if order is None else order.gather(-1, chosen))[:, 0]
