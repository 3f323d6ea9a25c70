"""A metric as TransformerLens users write it: a function of all prompts' logits, `[prompt, pos, vocab]`."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from .metrics import Outcome

Logits = Float[Tensor, "prompt pos vocab"]


def takes_outcome(function: Callable[..., Any], n_prompts: int, vocab: int, device: torch.device) -> bool:
    """Whether a user's function is written for an `Outcome`, and not for a tensor of logits."""
    logits = torch.zeros(1, 1, vocab, device=device).expand(n_prompts, -1, -1)
    last = logits[:, 0]
    try:
        function(Outcome(last, last, last[:, :0], last[:0, 0], last[:0, 0], logits))
    except (TypeError, AttributeError):
        return False
    return True


class LogitMetric:
    """Calls such a function with every prompt, in the order given, so it may hold an answer for each.

    Attributes:
        width: How many of each prompt's last positions the function needs.
    """

    def __init__(
        self, function: Callable[[Tensor], Any], lengths: Sequence[int], vocab: int, device: torch.device
    ) -> None:
        self._function = function
        self._n_prompts = len(lengths)
        self.width = 1 if self._reads_only_the_last(vocab, device) else lengths[0]
        if self.width > 1 and len(set(lengths)) > 1:
            raise ValueError(
                "This metric reads more than logits[:, -1], but the prompts differ in length, so their "
                "positions do not line up. Use prompts of one length, or read only the last position."
            )

    def values(self, logits: Float[Tensor, "row pos vocab"], *, by_prompt: bool) -> Float[Tensor, " row"]:
        """A number for each row of some copies of all prompts, whose mean in a copy is the function's value.

        Args:
            by_prompt: If the function gives one number, share it out among the prompts, as intervals need.
        """
        values = []
        for copy in logits.split(self._n_prompts):
            value = self._call(copy)
            values.append(
                self._shared_out(copy, value) if by_prompt and not value.ndim else value.expand(len(copy))
            )
        return torch.cat(values)

    def gradient(self, logits: Logits) -> Logits:
        """The derivative of the sum of `values` by the logits."""
        with torch.enable_grad():
            logits = logits.clone().requires_grad_()
            total = self._call(logits).mean() * self._n_prompts
            if not total.requires_grad:
                raise ValueError("This metric has no gradient. Use il.ablation.scan.")
            return torch.autograd.grad(total, logits)[0]

    def _call(self, logits: Logits) -> Tensor:
        value = torch.as_tensor(self._function(logits), device=logits.device).float().squeeze()
        if value.shape not in ((), (self._n_prompts,)):
            raise ValueError(
                f"A metric must give one number, or one for each prompt, not {list(value.shape)}."
            )
        return value

    def _shared_out(self, logits: Logits, value: Tensor) -> Float[Tensor, " prompt"]:
        """Each prompt's term, from what the function loses when that prompt's logits are made uniform.

        This is exact for a mean or a sum over prompts.
        """
        blanked = logits.clone()
        losses = []
        for prompt in range(self._n_prompts):
            blanked[prompt] = 0
            losses.append(value - self._call(blanked))
            blanked[prompt] = logits[prompt]
        terms = self._n_prompts * torch.stack(losses)
        return terms - terms.mean() + value

    def _reads_only_the_last(self, vocab: int, device: torch.device) -> bool:
        """Try it on random logits, since those of every position take far more time and memory."""
        random = torch.Generator().manual_seed(0)
        logits = torch.randn(self._n_prompts, 2, vocab, generator=random).to(device)
        try:
            return torch.allclose(self._call(logits), self._call(logits[:, 1:]), atol=1e-5)
        except (IndexError, RuntimeError, ValueError):  # it names a position, or compares with all tokens
            return False
