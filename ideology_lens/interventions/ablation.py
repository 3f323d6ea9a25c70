"""What an ablated head outputs instead, and the hook functions that put it there."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from einops import einsum
from jaxtyping import Bool, Float, Int
from torch import Tensor

from ..core.arguments import as_texts, check_choice
from ..engine.reading import current_rows
from ..models.adapter import Hook, Model, depth_guard, hook_z
from ..models.tokens import encode
from ..probes.estimator import Head, HeadProbes
from ..probes.inputs import as_scores
from ..stats.ridge import ridge
from ..stats.solution import Objective, Solution
from .hooks import Positions, chosen_positions
from .reference import read_reference

_NEEDS = {
    "zero": (),
    "mean": ("reference", "model"),
    "resample": ("reference", "model"),
    "patch": ("reference", "model"),
    "direction": ("probes",),
    "erase": ("reference", "scores", "model"),
}


def ablation_hooks(
    heads: Iterable[Head],
    mode: str = "zero",
    *,
    positions: Positions = None,
    model: Model = None,
    reference: str | Iterable[str] | None = None,
    scores: Any = None,
    probes: HeadProbes | None = None,
    chat: bool = False,
    seed: int = 0,
    any_model: bool = False,
) -> list[Hook]:
    """Hook functions that ablate some heads, for `model.hooks(fwd_hooks=...)` and `run_with_hooks`.

    Args:
        heads: `(layer, head)` pairs.
        mode: What such a head outputs. `"zero"`: nothing. `"mean"`: its mean on `reference`. `"resample"`:
            its output on a reference prompt, drawn for each row. `"patch"`: its output on the reference
            prompt with the row's number. `"direction"`: its own output without the component along its
            probe; with `reference`, that component takes its mean instead of 0. `"erase"`: its own output
            after the least change that leaves no linear trace of `scores` on `reference` (LEACE).
        positions: Which positions of each forward pass to ablate, such as `-1` or `slice(5, None)`. By
            default all. The reference prompts are read at the same ones. Rows must not be padded.
        model: The model, which reads `reference`.
        reference: The reference prompts.
        scores: A score for each of them, for `"erase"`.
        probes: Fitted probes, for `"direction"`.
        chat: Put each reference prompt in the model's chat template.
        seed: Fixes the draws of `"resample"`.
        any_model: Use probes that were fitted on another model of the same shape.
    """
    listed = as_heads(heads, model)
    layers = sorted({layer for layer, _ in listed})
    ablation = Ablation(mode, layers, positions, model, reference, scores, probes, chat, seed, any_model)

    def apply(z: Tensor, hook: Any, layer: int) -> Tensor:
        at = [head for other, head in listed if other == layer]
        if max(at) >= z.shape[2]:
            raise ValueError(f"There is no head {(layer, max(at))}: a layer has heads 0 to {z.shape[2] - 1}.")
        chosen = chosen_positions(positions, z.shape[1])
        rows, total = current_rows.get() or (torch.arange(len(z)), len(z))
        ablation.check_pairs(dict.fromkeys(rows.tolist(), int(chosen.sum())), total)
        weight = torch.zeros(1, z.shape[2]).index_fill_(1, torch.tensor(at), 1)
        return ablation.apply(layer, z, weight, rows.cpu(), from_end(chosen)[None])

    guard = depth_guard(layers[-1]) if model is None else []
    return [*guard, *((hook_z(layer), partial(apply, layer=layer)) for layer in layers)]


class Ablation:
    """One mode, ready for these layers. The arguments are those of `ablation_hooks`."""

    def __init__(
        self,
        mode: str,
        layers: Sequence[int],
        positions: Positions = None,
        model: Model = None,
        reference: str | Iterable[str] | None = None,
        scores: Any = None,
        probes: HeadProbes | None = None,
        chat: bool = False,
        seed: int = 0,
        any_model: bool = False,
    ) -> None:
        check_choice("mode", mode, _NEEDS)
        given = {"reference": reference, "scores": scores, "probes": probes, "model": model}
        needs = {
            *_NEEDS[mode],
            *(("reference", "model") if mode == "direction" and reference is not None else ()),
        }
        if lacking := [name for name in given if name in needs and given[name] is None]:
            raise ValueError(
                f"mode={mode!r} needs {' and '.join(f'{name}=' for name in lacking)}. Pass that."
            )
        if idle := [
            name
            for name in ("reference", "scores", "probes")
            if name not in needs and given[name] is not None
        ]:
            raise ValueError(
                f"mode={mode!r} does not use {idle[0]}=. Choose another mode, or leave that out."
            )
        self.mode, self.positions, self.borrows = mode, positions, mode in ("resample", "patch")
        self.chat, self.any_model = chat, any_model
        self._outputs: dict[int, Tensor] = {}
        self._maps: dict[int, Tensor] = {}
        if reference is not None:
            rows = encode(model, as_texts(reference, "reference prompt"), chat=chat)
            y = None if scores is None else as_scores(scores, len(rows))[0]
            mean = mode in ("mean", "direction")
            self._outputs, self._counts = read_reference(model, rows, layers, positions, mean=mean)
            self._donors = torch.arange(len(rows))
            if mode == "resample":  # one cycle, so that a prompt that is its own reference never draws itself
                cycle = torch.from_numpy(np.random.default_rng(seed).permutation(len(rows)))
                self._donors[cycle] = cycle.roll(1)
            if y is not None:
                distinct, needed = len(self._outputs[max(layers)].unique(dim=0)), 2 * model.cfg.d_head
                if distinct < needed:  # with fewer, the eraser fits noise and throws new prompts far off
                    raise ValueError(
                        f"Erasure needs {needed} distinct reference tokens, not {distinct}. Add prompts."
                    )
                y = y.repeat_interleave(self._counts)
                self._maps = {layer: _eraser(self._outputs.pop(layer), y) for layer in layers}
        if probes is not None:
            if model is not None:
                probes.source_.check(model, any_model=any_model)
            for layer, at in zip(layers, probes.index([(layer, 0) for layer in layers])[0], strict=True):
                unit = torch.nn.functional.normalize(probes.coef_[at].float(), dim=-1, eps=1e-30)
                origin = self._outputs[layer][0].to(unit) if self._outputs else torch.zeros_like(unit)
                self._maps[layer] = torch.stack([origin, unit, unit])

    def check_pairs(self, counts: dict[int, int], total: int) -> None:
        """For patching, refuse some of `total` prompts unless their references have as many chosen tokens."""
        if self.mode != "patch":
            return
        if len(self._counts) not in (1, total):
            raise ValueError(
                f"{total} prompts and {len(self._counts)} references are unpaired. Give one each."
            )
        for row, own in counts.items():
            other = int(self._counts.expand(total)[row])
            if own != other:
                raise ValueError(
                    f"Prompt {row} and its reference are unpaired: they have {own} and {other} tokens to "
                    "patch. Give them equal lengths, or choose positions from the end, such as positions=-1."
                )

    def apply(
        self,
        layer: int,
        z: Float[Tensor, "row pos head d_head"],
        weight: Float[Tensor, "#row head"],
        prompts: Int[Tensor, " row"],
        places: Int[Tensor, "#row pos"],
    ) -> Tensor:
        """Move each head `weight` of the way to its ablated output, where `places` (see `from_end`) says."""
        new = torch.zeros_like(z)
        if layer in self._maps:
            origin, reads, writes = self._maps[layer] = self._maps[layer].to(z.device)
            if reads.shape != z.shape[2:]:
                raise ValueError("These probes are for heads of another shape. Fit probes on this model.")
            amount = einsum(z.float() - origin, reads, "row pos head d_head, head d_head -> row pos head")
            new = z - amount[..., None] * writes
        elif self.borrows:
            donors = self._donors[prompts % len(self._donors)][:, None]
            back = places.cpu().clamp(min=0).minimum(self._counts[donors] - 1)
            new = self._outputs[layer][self._counts.cumsum(0)[donors] - 1 - back]
        elif self._outputs:
            new = self._outputs[layer][0]
        share = weight.to(z)[:, None, :, None] * (places.to(z.device) >= 0)[..., None, None]
        return torch.lerp(z, new.to(z), share)


def from_end(chosen: Bool[Tensor, " pos"]) -> Int[Tensor, " pos"]:
    """Number the chosen positions from the last, which is 0. The others are −1."""
    return (chosen.sum() - chosen.cumsum(0)).where(chosen, -1)


def as_heads(heads: Iterable[Head], model: Model = None) -> list[Head]:
    """Distinct `(layer, head)` pairs, which the model has if one is given."""
    listed = [np.asarray(head) for head in heads]
    if not listed:
        raise ValueError("No heads were chosen. Give at least one (layer, head).")
    shape = (np.inf, np.inf) if model is None else (model.cfg.n_layers, model.cfg.n_heads)
    for head in listed:
        if head.shape != (2,) or head.dtype.kind not in "iu" or (head < 0).any() or (head >= shape).any():
            has = "" if model is None else ", of {} layers with {} heads each".format(*shape)
            raise ValueError(
                f"The head {head.tolist()} is out of range. Give (layer, head) pairs from 0{has}."
            )
    return list(dict.fromkeys((int(layer), int(head)) for layer, head in listed))


def _eraser(x: Float[Tensor, "token head d_head"], y: Tensor) -> Float[Tensor, "3 head d_head"]:
    """LEACE for one score (Belrose et al., 2023): `x − c βᵀ(x − μ) / βᵀc`, as `[μ, β / βᵀc, c]`.

    `c` is the covariance of `x` with the score, and `β` the least-squares probe.
    """

    def keep(block: Solution) -> Tensor:
        beta, c = block.coef[0, 0, :, 0], block.covariance[0, ..., 0]
        gain = (beta * c).sum(-1, keepdim=True)
        return torch.stack([(beta / gain).where(gain > 1e-12 * y.var().item(), 0), c])

    everything = [(torch.arange(len(x)), torch.arange(0))]
    blocks = ridge(x, y.to(x.device)[:, None], Objective([0], intercept=True), everything, keep)
    return torch.cat([x.mean(0)[None], torch.cat(blocks, 1).float()])
