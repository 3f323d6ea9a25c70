"""Piecewise linear functions of the strength α."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import ArrayLike
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Curve:
    """`relu(α · signs − starts) @ slopes`: a sum of hinges that open away from 0, so it is 0 there."""

    signs: Float[Tensor, " hinge"]
    starts: Float[Tensor, " hinge"]
    slopes: Float[Tensor, "hinge value"]

    @classmethod
    def through(cls, knots: Sequence[float], values: ArrayLike) -> "Curve":
        """The curve with these values at these strengths. Beyond them, it is proportional to α."""
        alphas = np.asarray(knots, dtype=float)
        heights = np.asarray(values, dtype=float).reshape(len(alphas), -1)
        hinges = []
        for sign in (-1, 1):
            outwards = [knot for knot in np.argsort(abs(alphas)) if sign * alphas[knot] > 0]
            xs = np.r_[0, abs(alphas[outwards])]
            ys = np.r_[np.zeros_like(heights[:1]), heights[outwards]]
            slopes = np.r_[np.diff(ys, axis=0) / np.diff(xs)[:, None], ys[-1:] / xs[-1]]
            bends = np.diff(slopes, axis=0, prepend=0)
            hinges += [(sign, x, bend) for x, bend in zip(xs, bends, strict=True) if x == 0 or bend.any()]
        return cls(*(torch.tensor(np.array(part), dtype=torch.float32) for part in zip(*hinges, strict=True)))

    @classmethod
    def line(cls, slope: float) -> "Curve":
        """`slope · α`."""
        return cls.through([-1, 1], [-slope, slope])

    def __call__(self, alpha: Float[Tensor, "token 1"]) -> Float[Tensor, "token value"]:
        return (alpha * self.signs - self.starts).relu() @ self.slopes

    def at(self, alphas: ArrayLike) -> Float[Tensor, "alpha value"]:
        """The values at some strengths."""
        return self(torch.tensor(np.reshape(alphas, (-1, 1)), dtype=torch.float32))

    @property
    def knots(self) -> list[float]:
        """The strengths at which it bends, other than 0, and ±1."""
        return sorted({-1.0, 1.0, *(self.signs * self.starts).tolist()} - {0.0})

    def after(self, inner: "Curve") -> "Curve":
        """`α → self(inner(α))`, for a monotone `inner` with one value."""
        knots = inner.knots
        reached = inner.at(knots)[:, 0].tolist()
        if all(reached):
            knots = knots + Curve.through(reached, knots).at(self.knots)[:, 0].tolist()
        knots = np.unique(np.round(knots, 6)).tolist()
        return Curve.through(knots, self(inner.at(knots)).numpy())

    def to(self, device: torch.device) -> "Curve":
        """The same curve on a device."""
        return Curve(self.signs.to(device), self.starts.to(device), self.slopes.to(device))
