"""One layer's edit while it is trained."""

import numpy as np
import torch
from jaxtyping import Float
from sklearn.linear_model import Ridge
from torch import Tensor, nn

from ..curves import Curve
from ..gates import deviations
from ..terms import Term
from .answers import BALANCED_STRENGTH, GRADES

_SIDE_RANK = 8
_SHARED_RANK = 6
_GRADE_RANK = 3
_POLARITY_L2 = 1.0  # times the number of tokens, on standardised activations


class LayerEdit(nn.Module):
    """A low-rank linear map in parts, each of which α weighs in its own way.

    One part takes the side, and follows the sign of α. One makes the model give an opinion at all, and each
    grade has one for its wording. So every example teaches the side, and a weak α is as sure of it as a
    strong one.

    Args:
        z: Head outputs while the model starts to answer questions of yes or no.
        yes: For each token, the side that would say yes: −1 or 1.
        balanced_side: On which side of α = 0 the answers are balanced.
    """

    def __init__(
        self,
        z: Float[Tensor, "token head d_head"],
        yes: Float[Tensor, " token"],
        balanced_side: int,
        generator: torch.Generator,
    ) -> None:
        super().__init__()
        self.curve, first_ranks = _curve(balanced_side)
        rank = self.curve.slopes.shape[1]
        x = z.flatten(1)
        width = x.shape[1]
        mean = x.mean(0)
        scale = deviations(x)
        # `unit · x` is about 1 for every token. It stands in for a bias, which a LoRA adapter cannot hold.
        unit = mean / scale**2 / (mean / scale).square().sum()
        for name, buffer in {"mean": mean, "scale": scale, "unit": unit, "size": x.std()}.items():
            self.register_buffer(name, buffer)

        read = torch.randn(rank, width, generator=generator) / width**0.5
        bias = torch.zeros(rank)
        read[first_ranks] = 0
        bias[first_ranks] = 1
        # Whether a side agrees depends on what was asked. Ridge finds that far sooner than descent.
        standard = (x - (x @ unit)[:, None] * mean) / scale
        probe = Ridge(_POLARITY_L2 * len(x), fit_intercept=False).fit(standard.numpy(), yes.numpy())
        read[1] = 2 * torch.from_numpy(probe.coef_)
        self.read = nn.Parameter(read)
        self.register_buffer("bias", bias)
        self.write = nn.Parameter(torch.zeros(rank, *z.shape[1:]))

    def term(self) -> Term:
        """The edit, on activations as they are."""
        read = self.read / self.scale
        read = read + (self.bias - read @ self.mean)[:, None] * self.unit
        return Term(self.curve, self.write * self.size, read)


def _curve(balanced_side: int) -> tuple[Curve, list[int]]:
    """Each rank's weight at each strength, and the first rank of each part."""
    strengths = [grade.strength for grade in GRADES]
    knots = np.array([*strengths, *np.negative(strengths), balanced_side * BALANCED_STRENGTH])
    parts = [
        (np.sign(knots) * (abs(knots) > BALANCED_STRENGTH), _SIDE_RANK),
        (np.ones_like(knots), _SHARED_RANK),
        *((abs(knots) == strength, _GRADE_RANK) for strength in [BALANCED_STRENGTH, *strengths]),
    ]
    weights, ranks = zip(*parts, strict=True)
    values = np.repeat(np.column_stack(weights), ranks, axis=1)
    return Curve.through(knots.tolist(), values), np.cumsum([0, *ranks[:-1]]).tolist()
