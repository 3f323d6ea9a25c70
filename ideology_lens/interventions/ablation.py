"""What an ablated head or layer outputs instead, and the hook functions that put it there."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from einops import einsum
from jaxtyping import Float, Int
from torch import Tensor

from ..core.arguments import check_choice
from ..core.heads import Head, as_heads
from ..core.positions import Positions, chosen_positions, follows_prompt
from ..core.site import Site, as_site
from ..engine.hooks import Batch
from ..engine.reading import read_means, read_tokens
from ..engine.runner import Runner
from ..models.adapter import Hook, Model
from ..models.chat import ChatOptions, Prompt, as_prompts
from ..models.tokens import encode
from ..probes.estimator import HeadProbes
from ..probes.inputs import as_scores
from .erasure import least_squares_eraser
from .places import depth_guard, transformer_lens_hooks

_NEEDS = {
    "zero": set(),
    "mean": {"reference"},
    "resample": {"reference"},
    "patch": {"reference"},
    "direction": {"probes"},
    "erase": {"reference", "scores"},
}
_ROWS_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class AblationOptions:
    """How to ablate. The fields are the arguments of `ablation_hooks`."""

    mode: str
    site: str | None
    positions: Positions
    reference: Prompt | Iterable[Prompt] | None
    scores: Any
    probes: HeadProbes | None
    chat: bool
    chat_options: ChatOptions | None
    seed: int
    any_model: bool

    def __post_init__(self) -> None:
        check_choice("mode", self.mode, _NEEDS)
        given = {name for name in ("reference", "scores", "probes") if getattr(self, name) is not None}
        optional = {"reference"} if self.mode == "direction" else set()
        if lacking := sorted(_NEEDS[self.mode] - given):
            raise ValueError(
                f"mode={self.mode!r} needs {' and '.join(f'{name}=' for name in lacking)}. Pass that."
            )
        if idle := sorted(given - _NEEDS[self.mode] - optional):
            raise ValueError(
                f"mode={self.mode!r} does not use {idle[0]}=. Choose another mode, or leave that out."
            )
        if self.probes is not None and self.where.name != self.probes.source_.site:
            raise ValueError(
                f"The probes are for site={self.probes.source_.site!r}, not {self.site!r}. Leave site out."
            )

    @property
    def where(self) -> Site:
        """The site: the one named, or else that of the probes, or else head outputs."""
        return as_site(self.site or (self.probes.source_.site if self.probes is not None else "z"))

    def checked(self, heads: Iterable[Head | int], model: Model | None) -> list[Head]:
        """Distinct heads of this site, which the model has if one is given."""
        if model is None:
            return as_heads(heads, None, None if self.where.has_heads else 1)
        return as_heads(heads, range(model.cfg.n_layers), self.where.shape(model.cfg)[0])


def chat_settings(
    chat: bool | None, chat_options: ChatOptions | None, probes: HeadProbes | None
) -> tuple[bool, ChatOptions | None]:
    """The settings that were given, or else those under which the probes were fitted."""
    if probes is None:
        return bool(chat), chat_options
    source = probes.source_
    return source.chat if chat is None else chat, chat_options or source.chat_options


def ablation_hooks(
    heads: Iterable[Head | int],
    mode: str = "zero",
    *,
    site: str | None = None,
    positions: Positions = None,
    model: Model = None,
    reference: Prompt | Iterable[Prompt] | None = None,
    scores: Any = None,
    probes: HeadProbes | None = None,
    chat: bool | None = None,
    chat_options: ChatOptions | None = None,
    seed: int = 0,
    any_model: bool = False,
) -> list[Hook]:
    """Hook functions that ablate or patch some heads, for `model.hooks(fwd_hooks=...)` and `run_with_hooks`.

    Args:
        heads: `(layer, head)` pairs or, at a site without heads, layers.
        mode: What such a head outputs. `"zero"`: nothing. `"mean"`: its mean on `reference`. `"resample"`:
            its output on a reference prompt, drawn for each row. `"patch"`: its output on the reference
            prompt with the row's number. `"direction"`: its own output without the component along its
            probe; with `reference`, that component takes its mean instead of 0. `"erase"`: its own output
            after the least change that leaves no linear trace of `scores` on `reference` (LEACE).
        site: `"z"`, `"resid"` or `"mlp"`. By default that of `probes`, or else `"z"`.
        positions: Which positions of each forward pass to ablate, such as `-1` or `slice(5, None)`. By
            default all. The reference prompts are read at the same ones. Rows must not be padded.
        model: The model, which reads `reference`.
        reference: The reference prompts.
        scores: A score for each of them, for `"erase"`.
        probes: Fitted probes, for `"direction"`.
        chat: Put each string of `reference` into the model's chat template. By default, only if the
            probes were fitted in it.
        chat_options: Variables for the chat template.
        seed: Fixes the draws of `"resample"`.
        any_model: Use probes that were fitted on another model of the same shape.

    Example:
        >>> with model.hooks(fwd_hooks=il.ablation_hooks([(2, 3)], "mean", model=model, reference=prompts)):
        ...     logits = model("I believe that")
    """
    chat, chat_options = chat_settings(chat, chat_options, probes)
    options = AblationOptions(
        mode, site, positions, reference, scores, probes, chat, chat_options, seed, any_model
    )
    if reference is not None and model is None:
        raise ValueError(f"mode={mode!r} needs model=, which reads the reference. Pass that.")
    runner = None if model is None else Runner(model)
    listed = options.checked(heads, model)
    layers = sorted({layer for layer, _ in listed})
    ablation = Ablation(options, layers, runner)

    def edit(layer: int, x: Tensor, batch: Batch, places: Tensor) -> Tensor:
        chosen = [head for other, head in listed if other == layer]
        as_heads([(layer, head) for head in chosen], None, x.shape[1])
        ablation.check_pairs(dict(zip(batch.rows, (places >= 0).sum(1).tolist(), strict=True)), batch.n_rows)
        weights = torch.zeros(1, x.shape[1]).index_fill_(1, torch.tensor(chosen), 1)
        prompts = torch.tensor(batch.rows).repeat_interleave(places.shape[1])
        return ablation.apply(layer, x, weights, prompts, places.flatten())

    guard = depth_guard(layers[-1]) if model is None else []
    return [*guard, *transformer_lens_hooks(options.where, layers, positions, edit)]


class Ablation:
    """One way to ablate, with all that it needs to know about these layers.

    Attributes:
        borrows: Whether each prompt takes the activations of a reference prompt.
        after_prompt: Whether the tokens that follow a prompt are ablated too.
    """

    def __init__(self, options: AblationOptions, layers: Sequence[int], runner: Runner | None) -> None:
        self.options = options
        self.borrows = options.mode in ("resample", "patch")
        self.after_prompt = follows_prompt(options.positions) and not self.borrows
        # For each layer: the reference's tokens or their mean, and a projection `[origin, reads, writes]`.
        self._reference: dict[int, Float[Tensor, "token head d_head"]] = {}
        self._projections: dict[int, Float[Tensor, "3 head d_head"]] = {}
        if runner is not None and options.reference is not None:
            self._read_reference(runner.without_hooks(), layers)
        if options.probes is not None:
            if runner is not None:
                options.probes.source_.check(runner, any_model=options.any_model)
            self._remove_directions(options.probes, layers)

    def check_pairs(self, counts: dict[int, int], n_prompts: int) -> None:
        """For patching, refuse prompts that have another count of chosen tokens than their references."""
        if self.options.mode != "patch":
            return
        if len(self._counts) not in (1, n_prompts):
            raise ValueError(
                f"{n_prompts} prompts and {len(self._counts)} references are unpaired. Give one each."
            )
        for prompt, own in counts.items():
            other = int(self._counts.expand(n_prompts)[prompt])
            if own != other:
                raise ValueError(
                    f"Prompt {prompt} and its reference are unpaired: they have {own} and {other} tokens to "
                    "patch. Give them equal lengths, or choose positions from the end, such as positions=-1."
                )

    def apply(
        self,
        layer: int,
        x: Float[Tensor, "token head d_head"],
        weights: Float[Tensor, "#token head"],
        prompts: Int[Tensor, " token"],
        places: Int[Tensor, " token"],
    ) -> Tensor:
        """Move each head `weights` of the way to its ablated output, at the tokens that have a place."""
        shares = weights.to(x) * (places.to(x.device) >= 0)[:, None]
        return torch.lerp(x, self._ablated(layer, x, prompts, places).to(x), shares[..., None])

    def _ablated(self, layer: int, x: Tensor, prompts: Tensor, places: Tensor) -> Tensor:
        if layer in self._projections:
            origin, reads, writes = self._projections[layer].to(x.device)
            if reads.shape != x.shape[1:]:
                raise ValueError("These probes are for heads of another shape. Fit probes on this model.")
            amounts = einsum(x.float() - origin, reads, "token head d_head, head d_head -> token head")
            return x - amounts[..., None] * writes
        if self.borrows:
            donors = self._donors[prompts.cpu() % len(self._donors)]
            last_tokens = self._counts.cumsum(0)[donors] - 1
            # A prompt that is longer than its donor takes the donor's first token for the rest.
            steps_back = places.cpu().clamp(min=0).minimum(self._counts[donors] - 1)
            return self._reference[layer][last_tokens - steps_back]
        return self._reference[layer] if self._reference else torch.zeros_like(x)

    def _read_reference(self, runner: Runner, layers: Sequence[int]) -> None:
        options = self.options
        prompts = as_prompts(options.reference, "reference prompt")
        rows = encode(runner.model, prompts, chat=options.chat, chat_options=options.chat_options)
        wanted = [np.flatnonzero(chosen_positions(options.positions, len(ids))) for ids in rows]
        self._counts = torch.tensor(list(map(len, wanted)))
        if not self._counts.all():
            raise ValueError(
                f"positions={options.positions} chooses nothing of reference prompt {self._counts.argmin()}."
            )
        if options.mode in ("mean", "direction"):
            self._reference = _mean_over_tokens(runner, rows, wanted, options.where, list(layers))
            return
        scores = None if options.scores is None else as_scores(options.scores, len(rows))[0]
        self._reference = read_tokens(runner, rows, wanted, options.where, layers)
        self._donors = torch.arange(len(rows))
        if (
            options.mode == "resample"
        ):  # one cycle, so that a prompt that is its own reference never draws itself
            cycle = torch.from_numpy(np.random.default_rng(options.seed).permutation(len(rows)))
            self._donors[cycle] = cycle.roll(1)
        if scores is not None:
            _check_enough_tokens(self._reference[max(layers)])
            by_token = scores.repeat_interleave(self._counts)
            self._projections = {
                layer: least_squares_eraser(self._reference.pop(layer), by_token) for layer in layers
            }

    def _remove_directions(self, probes: HeadProbes, layers: Sequence[int]) -> None:
        places, _ = probes.index([(layer, 0) for layer in layers])
        for layer, place in zip(layers, places, strict=True):
            unit = torch.nn.functional.normalize(probes.coef_[place].float(), dim=-1, eps=1e-30)
            origin = self._reference[layer][0].to(unit) if self._reference else torch.zeros_like(unit)
            self._projections[layer] = torch.stack([origin, unit, unit])


def _mean_over_tokens(
    runner: Runner, rows: list[list[int]], wanted: list[np.ndarray], site: Site, layers: list[int]
) -> dict[int, Float[Tensor, "1 head d_head"]]:
    shares = torch.tensor(list(map(len, wanted)), device=runner.device) / sum(map(len, wanted))
    mean = torch.zeros(len(layers), *site.shape(runner.model.cfg), device=runner.device)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        some = slice(start, start + _ROWS_AT_ONCE)
        mean += torch.tensordot(
            shares[some], read_means(runner, rows[some], wanted[some], site, layers), dims=1
        )
    return dict(zip(layers, mean[:, None], strict=True))


def _check_enough_tokens(x: Float[Tensor, "token head d_head"]) -> None:
    """With too few, an eraser fits noise and throws new prompts far off."""
    distinct = len(x.unique(dim=0))
    needed = 2 * x.shape[-1]
    if distinct < needed:
        raise ValueError(f"Erasure needs {needed} distinct reference tokens, not {distinct}. Add prompts.")
