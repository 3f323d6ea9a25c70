"""Running many ablations of one task: exactly, or to first order from a gradient."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from einops import rearrange
from jaxtyping import Bool, Float, Int
from torch import Tensor

from ...core.progress import progress
from ...core.site import RESID
from ...engine.batches import padded_batches, run_in_batches
from ...engine.hooks import Edits, Hooks, SiteHook, Tokens
from ...engine.memory import logit_budget, spare_bytes, token_budget
from ...engine.reading import read_tokens
from ...engine.runner import Runner
from ...interventions.ablation import Ablation
from ...interventions.places import Places, prompt_places
from .task import Task

_MAX_RUNS = 512
_MAX_PROMPTS = 32


def exact(
    runner: Runner,
    task: Task,
    ablation: Ablation,
    sets: Bool[Tensor, "set layer head"],
    only_places: Int[Tensor, " set"] | None = None,
) -> tuple[Float[Tensor, " prompt"], Float[Tensor, "set prompt"]]:
    """Each prompt's metric with no ablation, and with each set of heads ablated.

    Sets are rows of one batch, which share every token before the first that is ablated. They start from
    the clean residual stream below their lowest layer.

    Args:
        only_places: For each set, the one place at which it is ablated.
    """
    _check_pairs(task, ablation)
    clean = torch.empty(len(task.rows))
    ablated = torch.empty(len(sets), len(task.rows))
    lowest = sets.any(2).float().argmax(1)
    if task.readout is not None:
        lowest = lowest.clamp(max=min(task.readout.weights))
    prompts_at_once, sets_at_once = _block_shape(runner, task, ablation, sets.shape[2])

    def run_prompts(prompts: list[int]) -> None:
        outcome = task.run(runner, prompts)
        clean[prompts] = task.values(outcome).cpu()
        restart = _Restart(runner, task, prompts)

        def run_sets(numbers: list[int]) -> None:
            first_layer = int(lowest[numbers].min()) if restart.is_possible else 0
            weights = sets[numbers].repeat_interleave(len(prompts), dim=0)
            places = None if only_places is None else only_places[numbers].repeat_interleave(len(prompts))
            # A borrowed activation depends on the prompt. Any other is the same wherever the set is.
            kinds = np.arange(len(weights)) // (1 if ablation.borrows else len(prompts))
            runs = prompts * len(numbers)
            layers = weights.any(2).any(0).nonzero()[:, 0].tolist()
            edits = _edits(runner, task, ablation, runs, weights, layers, kinds, places)
            edits = Edits([*restart.hooks(first_layer), *edits.hooks], edits.variants)
            values = task.values(
                task.run(runner, runs, edits, clean=outcome.log_probs, first_layer=first_layer)
            )
            ablated[torch.tensor(numbers)[:, None], prompts] = values.view(len(numbers), -1).cpu()
            bar.update(len(runs))

        run_in_batches([part.tolist() for part in lowest.argsort(stable=True).split(sets_at_once)], run_sets)

    with progress(ablated.numel(), "Ablating", "run") as bar:
        for prompts in torch.arange(len(task.rows)).split(prompts_at_once):
            run_prompts(prompts.tolist())
    return clean, ablated


def clean_values(runner: Runner, task: Task) -> Float[Tensor, " prompt"]:
    """Each prompt's metric with no ablation."""
    parts = torch.arange(len(task.rows)).split(len(task.rows) if task.on_logits else _MAX_PROMPTS)
    return torch.cat([task.values(task.run(runner, prompts.tolist())).cpu() for prompts in parts])


def first_order(
    runner: Runner, task: Task, ablation: Ablation, layers: list[int]
) -> tuple[Float[Tensor, " prompt"], Float[Tensor, "layer head prompt"]]:
    """Each prompt's metric, and its derivative along the way from each head's output to its ablated one."""
    _check_pairs(task, ablation)
    cfg = runner.model.cfg
    shape = (cfg.n_layers, ablation.options.where.shape(cfg)[0])
    clean = torch.empty(len(task.rows))
    slopes = torch.empty(len(task.rows), *shape)
    if task.on_logits:  # the function needs all prompts at once, but its gradient can be taken in parts
        outcome = task.run(runner, range(len(task.rows)))
        clean = task.values(outcome).cpu()
        logit_gradient = task.on_logits.gradient(outcome.logits)
    recording = Runner(runner.model, gradients=True)

    def run(prompts: list[int]) -> None:
        weights = torch.zeros(len(prompts), *shape, device=runner.device, requires_grad=True)
        edits = _edits(runner, task, ablation, prompts, weights, layers, np.arange(len(prompts)), None)
        outcome = task.run(recording, prompts, edits)
        if task.on_logits:
            values = (outcome.logits * logit_gradient[prompts]).sum((1, 2))
        else:
            values = task.values(outcome)
            clean[prompts] = values.detach().cpu()
        if not values.requires_grad:
            raise ValueError("This metric has no gradient. Use il.ablation.scan.")
        slopes[prompts] = torch.autograd.grad(values.sum(), weights)[0].cpu()
        bar.update(len(prompts))

    # A backward pass keeps every layer's activations, where a GPU's budget allows for those of one.
    budget = token_budget(runner.model) // (2 if runner.device.type == "cpu" else cfg.n_layers)
    lengths = {prompt: _n_tokens(task, prompt) for prompt in range(len(task.rows))}
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        progress(len(lengths), "Attributing", "prompt") as bar,
    ):
        run_in_batches(padded_batches(lengths, budget), run)
    return clean, rearrange(slopes[:, layers], "prompt layer head -> layer head prompt")


def _edits(
    runner: Runner,
    task: Task,
    ablation: Ablation,
    prompts: Sequence[int],
    weights: Float[Tensor, "run layer head"],
    layers: Sequence[int],
    kinds: Int[np.ndarray, " run"],
    only_places: Int[Tensor, " run"] | None,
) -> Edits:
    """The edits for a run of each of `prompts`. Runs of one kind edit a token that they share alike."""
    each = len(task.queries[0])
    lengths = [len(task.rows[prompt]) for prompt in prompts for _ in range(each)]
    places = Places(ablation.options.positions, lengths, runner.device, after_prompt=ablation.after_prompt)
    prompt_of_run = torch.tensor(prompts, device=runner.device)
    weights_on_device = weights.to(runner.device)

    def edit(layer: int, x: Tensor, tokens: Tokens) -> Tensor:
        runs = tokens.rows // each
        own_places = places.of_tokens(tokens)
        if only_places is not None:
            own_places = own_places.where(own_places == only_places.to(runs)[runs], -1)
        return ablation.apply(layer, x, weights_on_device[runs, layer], prompt_of_run[runs], own_places)

    def variants(row: int, length: int) -> np.ndarray:
        own_places = places.of_row(row, length)
        is_edited = own_places >= 0 if only_places is None else own_places == int(only_places[row // each])
        return is_edited * (kinds[row // each] + 1)

    return Edits(
        [SiteHook(ablation.options.where, layer, partial(edit, layer)) for layer in layers], variants
    )


class _Restart:
    """The clean residual stream of some prompts, from which a pass can start part of the way up."""

    def __init__(self, runner: Runner, task: Task, prompts: list[int]) -> None:
        rows = [
            [*query.prompt, *query.continuation[:-1]] for prompt in prompts for query in task.queries[prompt]
        ]
        cfg = runner.model.cfg
        fits = 4 * sum(map(len, rows)) * cfg.n_layers * cfg.d_model < spare_bytes(runner.device) // 2
        # Through TransformerLens a layer may depend on those below in other ways, as in a hybrid model.
        self.is_possible = fits and not runner.is_hooked and runner.packed(Hooks()) is not None
        if self.is_possible:
            wanted = [range(len(ids)) for ids in rows]
            self._residuals = read_tokens(runner, rows, wanted, RESID, range(cfg.n_layers))
            self._starts = torch.tensor([0, *map(len, rows[:-1])], device=runner.device).cumsum(0)

    def hooks(self, first_layer: int) -> list[SiteHook]:
        """What sets this layer's input, in a pass over copies of the prompts."""

        def restore(x: Tensor, tokens: Tokens) -> Tensor:
            starts = self._starts[tokens.rows % len(self._starts)]
            return self._residuals[first_layer - 1][starts + tokens.positions].to(x)

        return [SiteHook(RESID, first_layer - 1, restore)] if first_layer else []


def _block_shape(runner: Runner, task: Task, ablation: Ablation, n_heads: int) -> tuple[int, int]:
    """How many prompts, and how many sets, are run together.

    Few sets start higher up, on average. But the tokens before the first ablated one are read again for
    each block, so there must be enough sets to outweigh those.
    """
    untouched = sum(
        int(np.argmax(prompt_places(ablation.options.positions, len(ids)) >= 0)) for ids in task.rows
    )
    touched = sum(_n_tokens(task, prompt) for prompt in range(len(task.rows))) - untouched
    n_sets = n_heads * max(1, math.ceil(4 * untouched / touched / n_heads))
    n_runs = max(1, min(_MAX_RUNS, logit_budget(runner.model) // task.logit_width))
    n_prompts = len(task.rows) if task.on_logits else max(1, min(_MAX_PROMPTS, n_runs // n_sets))
    return n_prompts, max(1, min(n_sets, n_runs // n_prompts))


def _n_tokens(task: Task, prompt: int) -> int:
    return len(task.rows[prompt]) + sum(len(query.continuation[:-1]) for query in task.queries[prompt])


def _check_pairs(task: Task, ablation: Ablation) -> None:
    counts = [int((prompt_places(ablation.options.positions, len(ids)) >= 0).sum()) for ids in task.rows]
    ablation.check_pairs(dict(enumerate(counts)), len(counts))
