"""Gates: a linear probe in each steered layer that says whether a token is on the steering's subject."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial

import torch
from jaxtyping import Float
from sklearn.linear_model import Ridge
from torch import Tensor

from ..core.site import Site
from ..engine.hooks import SiteHook, Tokens
from ..engine.runner import Runner

# The probe is fitted to 0 off the subject and 1 on it. The gate is shut below the first score and open above
# the second, so that most tokens get no edit at all or the whole of it.
_SHUT = 0.35
_OPEN = 0.55
_L2 = 0.3  # times the number of tokens, on standardised activations
_FIRST_TOKEN_WEIGHT = 6.0  # an answer's first token mostly settles the rest
_MAX_TOKENS = 16_384


class GateData:
    """Collects activations on a subject and off it, and fits gates to them."""

    def __init__(self, site: Site, layers: Iterable[int]) -> None:
        self._site = site
        self._layers = list(layers)
        self._activations: dict[int, list[Tensor]] = defaultdict(list)
        self._is_on: list[Tensor] = []
        self._is_first: list[Tensor] = []

    def hooks(self, runner: Runner, prompt_lengths: Sequence[int], n_open: Sequence[int]) -> list[SiteHook]:
        """Edits that change nothing and record these rows. They go before the steering's own.

        The gate is to be open while the first `n_open` tokens of a row's answer are predicted.
        """
        firsts = torch.tensor(prompt_lengths, device=runner.device) - 1
        ends = torch.tensor(n_open, device=runner.device)

        def record(layer: int, x: Tensor, tokens: Tokens) -> Tensor:
            offsets = tokens.positions - firsts[tokens.rows]
            # A prompt on the subject starts like any other, so only its answer counts.
            is_kept = (offsets >= 0) | (ends[tokens.rows] == 0)
            self._activations[layer].append(x.detach().flatten(1)[is_kept.to(x.device)].cpu().bfloat16())
            if layer == self._layers[-1]:
                self._is_on.append(((offsets >= 0) & (offsets < ends[tokens.rows]))[is_kept].cpu())
                self._is_first.append(offsets[is_kept].cpu() == 0)
            return x

        return [SiteHook(self._site, layer, partial(record, layer)) for layer in self._layers]

    def fit(self) -> dict[int, Float[Tensor, "1 width_and_bias"]]:
        """Each layer's gate, from the latest tokens. Both classes weigh the same."""
        is_on = torch.cat(self._is_on)[-_MAX_TOKENS:]
        weights = torch.where(torch.cat(self._is_first)[-_MAX_TOKENS:], _FIRST_TOKEN_WEIGHT, 1.0)
        weights /= 2 * torch.where(is_on, weights[is_on].sum(), weights[~is_on].sum())
        gates = {}
        for layer in self._layers:
            x = torch.cat(self._activations[layer])[-_MAX_TOKENS:].float()
            scale = deviations(x)
            probe = Ridge(_L2).fit((x / scale).numpy(), is_on.float().numpy(), weights.numpy())
            bias = torch.tensor([probe.intercept_ - _SHUT])
            gates[layer] = torch.cat([torch.from_numpy(probe.coef_) / scale, bias])[None].float() / (
                _OPEN - _SHUT
            )
        return gates


def deviations(x: Float[Tensor, "token width"]) -> Float[Tensor, " width"]:
    """Each dimension's deviation, with a floor so that a dimension that hardly varies is not blown up."""
    variance = x.var(0, correction=0)
    return (variance + 0.1 * variance.mean() + 1e-12).sqrt()
