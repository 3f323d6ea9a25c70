"""Choosing the next token, with randomness that belongs to the row and not to the batch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import torch
from jaxtyping import Float, Int
from torch import Tensor

from ..core.arguments import check_count


@dataclass(frozen=True)
class Sampler:
    """Applies Hugging Face's rules in Hugging Face's order: penalty, temperature, `top_k`, `top_p`."""

    temperature: float = 0.0
    top_p: float = 1.0
    top_k: int | None = None
    repetition_penalty: float = 1.0

    def __post_init__(self) -> None:
        for name in ("temperature", "top_p", "repetition_penalty"):
            if not isinstance(getattr(self, name), Real):
                raise ValueError(f"{name} must be a number, not {getattr(self, name)!r}. Or leave it out.")
        if not 0 <= self.temperature < math.inf:
            raise ValueError(f"temperature must be 0 (greedy) or more, not {self.temperature}.")
        if not 0 < self.top_p <= 1:
            raise ValueError(f"top_p must be above 0 and at most 1, not {self.top_p}.")
        if self.top_k is not None:
            check_count("top_k", self.top_k)
        if not 0 < self.repetition_penalty < math.inf:
            raise ValueError(
                f"repetition_penalty must be above 0, with 1 for none, not {self.repetition_penalty}."
            )

    def __call__(
        self, logits: Float[Tensor, "row vocab"], draws: Sequence[float], seen: Sequence[Sequence[int]] = ()
    ) -> Int[Tensor, " row"]:
        """Each row's token, from a uniform random number and the ids that the row holds so far."""
        if self.repetition_penalty != 1:
            logits = self._penalised(logits, seen)
        best = logits.amax(-1)
        if not best.isfinite().all():
            raise ValueError("The model's logits overflowed. Use a smaller alpha, or bfloat16 or float32.")
        if self.temperature == 0:
            # NumPy searches with vector instructions, which torch does not on a CPU.
            return torch.from_numpy(logits.numpy().argmax(-1)) if logits.is_cpu else logits.argmax(-1)

        # Taking the best logit off first keeps a tiny temperature from overflowing.
        logits = (logits - best[:, None]) / self.temperature
        order = None
        if self.top_k is not None or self.top_p < 1:
            logits, order = logits.topk(min(self.top_k or logits.shape[-1], logits.shape[-1]))
        probabilities = logits.softmax(-1)
        if self.top_p < 1:
            mass_before = probabilities.cumsum(-1) - probabilities
            probabilities = probabilities * (mass_before < self.top_p)
        mass = probabilities.cumsum(-1)
        point = (1 - mass.new_tensor(draws))[:, None] * mass[:, -1:]
        chosen = torch.searchsorted(mass, point.clamp(min=1e-30))  # above 0, so never a token of no mass
        return (chosen if order is None else order.gather(-1, chosen))[:, 0]

    def _penalised(self, logits: Tensor, seen: Sequence[Sequence[int]]) -> Tensor:
        """The penalty of Keskar et al. (2019), which makes each token that a row holds less likely."""
        width = max(map(len, seen))
        filled = [[*row] + [row[0]] * (width - len(row)) for row in seen]  # a repeat changes nothing
        ids = torch.tensor(filled, device=logits.device)
        held = logits.gather(1, ids)
        lowered = torch.where(held < 0, held * self.repetition_penalty, held / self.repetition_penalty)
        return logits.scatter(1, ids, lowered)
