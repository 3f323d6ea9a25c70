"""Activation patching by layer and position."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ...core.positions import Positions, chosen_positions
from ...core.result import described
from ...engine.reading import check_layers
from ...engine.runner import Runner
from ...interventions.ablation import Ablation, AblationOptions, chat_settings
from ...models.adapter import Model, hook_point
from ...models.chat import ChatOptions, Prompt, as_prompts
from ...models.tokens import pieces
from ...stats.intervals import jackknife_interval
from .passes import clean_values, exact
from .results import Patching
from .scans import head_masks
from .task import AnyMetric, Task, probes_of


def patch(
    model: Model,
    prompts: Prompt | Iterable[Prompt],
    metric: AnyMetric,
    *,
    reference: Prompt | Iterable[Prompt],
    site: str = "z",
    layers: Iterable[int] | None = None,
    positions: Positions = None,
    chat: bool | None = None,
    chat_options: ChatOptions | None = None,
    any_model: bool = False,
) -> Patching:
    """Activation patching: give each prompt its reference's activation at one layer and one position.

    With corrupted prompts and clean references this is denoising, and the other way round it is noising. To
    patch single heads, use `scan` with `mode="patch"`.

    Args:
        model: A `TransformerBridge` or a `HookedTransformer`.
        prompts: The prompts that are patched.
        metric: As in `scan`.
        reference: The prompts that the activations come from: one for each prompt, or one for all.
        site: `"z"` for all of a layer's heads, `"resid"` or `"mlp"`.
        layers: The layers to try. By default all.
        positions: The positions to try. By default all or, if lengths differ, as many from the end as the
            shortest prompt has. A first token is then patched only from another first token.
        chat: Put each string into the model's chat template, as a user's turn.
        chat_options: Variables for the chat template.
        any_model: Use a metric's probes that were fitted on another model of the same shape.

    Example:
        >>> metric = il.ablation.logit_difference(low=" Democrat", high=" Republican")
        >>> il.ablation.patch(model, "Warren is a", metric, reference="Cruz is a", site="resid").plot()
    """
    listed = as_prompts(prompts)
    references = as_prompts(reference, "reference prompt")
    if len(references) not in (1, len(listed)):
        raise ValueError(
            f"{len(listed)} prompts and {len(references)} references are unpaired. Give one each."
        )
    chat, chat_options = chat_settings(chat, chat_options, probes_of(metric))
    options = AblationOptions(
        "patch", site, positions, references, None, None, chat, chat_options, 0, any_model
    )
    runner = Runner(model, exact=True)
    task = Task(runner, listed, metric, options, by_prompt=True)
    if task.metric.flat:
        raise ValueError(
            f"The {task.metric.name} is 0 on prompts and references alike. Choose another metric."
        )
    reference_task = Task(
        runner, references * (len(listed) // len(references)), metric, options, by_prompt=True
    )
    if positions is None:
        options = replace(options, positions=_shared_positions(task.rows, reference_task.rows))
    numbers = _position_numbers(task.rows, options.positions)
    if layers is None:
        layers = [
            layer
            for layer in range(model.cfg.n_layers)
            if hook_point(model, options.where, layer) is not None
        ]
    layers = sorted(check_layers(model, layers))

    cells = list(product(layers, range(len(numbers))))
    every_head = range(options.where.shape(model.cfg)[0])
    sets = head_masks(model, options, [[(layer, head) for head in every_head] for layer, _ in cells])
    places = torch.tensor([len(numbers) - 1 - column for _, column in cells])
    clean, patched = exact(runner, task, Ablation(options, layers, runner), sets, places)
    target = clean_values(runner, reference_task)

    def effect(rows: np.ndarray, values: Tensor = patched) -> Tensor:
        return task.metric.summary(values, rows) - task.metric.summary(clean, rows)

    def recovered(rows: np.ndarray) -> Tensor:
        gap = effect(rows, target)
        return effect(rows) / gap.where(gap != 0, torch.nan)

    tokens = pieces(model, task.rows[0])
    table = pd.DataFrame(
        [(layer, numbers[column], tokens[numbers[column]]) for layer, column in cells],
        columns=["layer", "position", "token"],
    )
    all_rows = np.arange(len(listed))
    table["effect"] = effect(all_rows).numpy()
    table["low"], table["high"] = jackknife_interval(effect, len(listed))
    table["recovered"] = recovered(all_rows).numpy()
    table["recovered_low"], table["recovered_high"] = jackknife_interval(recovered, len(listed))
    gap_low, gap_high = jackknife_interval(lambda rows: effect(rows, target), len(listed))
    if gap_low <= 0 <= gap_high:  # a share of a gap that may be nothing has no bounds
        table["recovered_low"], table["recovered_high"] = -np.inf, np.inf
    summary = task.metric.summary
    return Patching(
        described(table, *task.origin),
        task.metric.name,
        float(summary(clean)),
        float(summary(target)),
        options.where.name,
    )


def _shared_positions(rows: list[list[int]], references: list[list[int]]) -> slice:
    """The last positions, which every prompt and reference has."""
    pairs = [(len(ids), len(other)) for ids, other in zip(rows, references, strict=True)]
    # The first token is an attention sink with huge activations. Exchanging it with a later token would
    # show a large effect that has nothing to do with the words.
    count = min(min(pair) - (pair[0] != pair[1]) for pair in pairs)
    if count == 0:
        raise ValueError("A prompt of one token does not line up with a longer one. Give them equal lengths.")
    return slice(-count, None)


def _position_numbers(rows: list[list[int]], positions: Positions) -> list[int]:
    """The chosen positions, counted from the start if that suits every prompt, and otherwise from the end."""
    chosen = {len(ids): np.flatnonzero(chosen_positions(positions, len(ids))) for ids in rows}
    for numbering in (
        {tuple(places) for places in chosen.values()},
        {tuple(at - n) for n, at in chosen.items()},
    ):
        if len(numbering) == 1 and (numbers := numbering.pop()):
            return list(map(int, numbers))
    raise ValueError(
        f"positions={positions} does not line up in these prompts. Count from the end, as in -1."
    )
