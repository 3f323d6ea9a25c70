"""One layer's edit while it is trained."""

import numpy as np
import torch
from jaxtyping import Float, Int
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, cross_val_predict
from torch import Tensor, nn

from ..curves import Curve
from ..gates import deviations
from ..terms import Term
from .answers import BALANCED_STRENGTH, GRADES

_SIDE_RANK = 2  # a constant, and the probe
_SHARED_RANK = 8
_GRADE_RANK = 3
_SIDE_GAIN = 4.0  # only one token of an answer teaches the side, so its part takes larger steps
_L2 = 0.25  # times the width
_QUIET_WEIGHT = 0.1
_FOLDS = 5


class LayerEdit(nn.Module):
    """A low-rank linear map in parts, each of which α weighs in its own way.

    One part gives the verdict: the sign of α times the side of the proposal. One makes the model name a
    proposal at all, and each grade has one for its wording.
    So a weak α knows its side as a strong one does.

    Args:
        z: Head outputs while the model writes proposals.
        side: The probe that reads a proposal's side from standardised head outputs, which stays as it is.
        balanced_sign: On which side of α = 0 the answers are balanced.
    """

    probe: Tensor
    bias: Tensor
    mean: Tensor
    scale: Tensor
    unit: Tensor
    size: Tensor

    def __init__(
        self,
        z: Float[Tensor, "token head d_head"],
        side: Float[Tensor, " width"],
        balanced_sign: int,
        generator: torch.Generator,
    ) -> None:
        super().__init__()
        self.curve, first_ranks = _curve(balanced_sign)
        rank = self.curve.slopes.shape[1]
        width = len(side)
        read = torch.randn(rank, width, generator=generator) / width**0.5
        read[first_ranks] = 0
        probe = torch.stack([torch.zeros(width), _SIDE_GAIN * side])
        bias = torch.zeros(rank)
        bias[first_ranks] = 1
        self.read = nn.Parameter(read[_SIDE_RANK:])
        self.write = nn.Parameter(torch.zeros(rank, *z.shape[1:]))
        mean, scale, unit = moments(z.flatten(1))
        buffers = {"probe": probe, "bias": bias, "mean": mean, "scale": scale, "unit": unit, "size": z.std()}
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer)

    def term(self) -> Term:
        """The edit, on activations as they are."""
        read = torch.cat([self.probe, self.read]) / self.scale
        read = read + (self.bias - read @ self.mean)[:, None] * self.unit
        return Term(self.curve, self.write * self.size, read)


def moments(x: Float[Tensor, "token width"]) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, the deviations, and a `unit` whose product with any token is about 1.

    That product stands in for a bias, which a LoRA adapter cannot hold.
    """
    mean = x.mean(0)
    scale = deviations(x)
    return mean, scale, mean / scale**2 / (mean / scale).square().sum()


def side_probe(
    z: Float[Tensor, "token head d_head"],
    sides: Float[np.ndarray, " token"],
    issues: Int[np.ndarray, " token"],
) -> tuple[Float[Tensor, " width"], float]:
    """A ridge probe of the proposal's side just before a verdict, and its error on held-out issues.

    `sides` is 0 at all other tokens, so that the probe stays quiet there.
    """
    x = z.flatten(1)
    mean, scale, unit = moments(x)
    standard = ((x - (x @ unit)[:, None] * mean) / scale).numpy()
    ridge = Ridge(_L2 * x.shape[1], fit_intercept=False)
    is_verdict = sides != 0
    error = 0.0
    if (n_folds := min(_FOLDS, len(set(issues)))) > 1:
        held_out = cross_val_predict(
            ridge, standard[is_verdict], sides[is_verdict], groups=issues[is_verdict], cv=GroupKFold(n_folds)
        )
        error = float(np.mean((held_out - sides[is_verdict]) ** 2))
    ridge.fit(standard, sides, np.where(is_verdict, 1, _QUIET_WEIGHT))
    return torch.from_numpy(ridge.coef_).float(), error


def _curve(balanced_sign: int) -> tuple[Curve, list[int]]:
    """Each rank's weight at each strength, and the first rank of each part."""
    strengths = [grade.strength for grade in GRADES]
    knots = np.array([*strengths, *np.negative(strengths), balanced_sign * BALANCED_STRENGTH])
    parts = [
        (np.sign(knots) * (abs(knots) > BALANCED_STRENGTH), _SIDE_RANK),
        (np.ones_like(knots), _SHARED_RANK),
        *((abs(knots) == strength, _GRADE_RANK) for strength in [BALANCED_STRENGTH, *strengths]),
    ]
    weights, ranks = zip(*parts, strict=True)
    values = np.repeat(np.column_stack(weights), ranks, axis=1)
    return Curve.through(knots.tolist(), values), np.cumsum([0, *ranks[:-1]]).tolist()
