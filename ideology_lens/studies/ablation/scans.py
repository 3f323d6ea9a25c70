"""Ablation studies: every head alone, an estimate of that, and the top heads together."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from jaxtyping import Bool
from torch import Tensor

from ...core.arguments import check_count
from ...interventions.ablation import Ablation, as_heads
from ...models.adapter import Model, check_model
from ...probes.estimator import Head, HeadProbes
from ...stats.ranks import spearman
from .metrics import Metric, Outcome
from .passes import exact, first_order
from .results import Comparison, Curve, Scan
from .task import Task

AnyMetric = Metric | Callable[[Outcome], Tensor]
_RESAMPLES = 1000


def scan(
    model: Model,
    prompts: Iterable[str],
    metric: AnyMetric,
    mode: str = "zero",
    *,
    heads: Iterable[Head] | None = None,
    **options: Any,
) -> Scan:
    """Ablate each head alone, and measure the change in the metric.

    Args:
        model: A `TransformerBridge` or a `HookedTransformer`.
        prompts: The prompts to measure on.
        metric: One from `il.ablation`, or a function from an `Outcome` to a number for each row.
        mode: As in `il.ablation_hooks`.
        heads: The heads to try. By default all.
        **options: `positions`, `reference`, `scores`, `probes`, `chat` and the rest, as in
            `il.ablation_hooks`. Positions are those of each prompt, without its continuation.
    """
    heads = _all_heads(model) if heads is None else as_heads(heads, model)
    task = _task(model, prompts, metric, mode, heads, options)
    clean, ablated = exact(task, _masks(model, [[head] for head in heads]))
    return _scan(task, heads, clean, ablated, estimated=False)


def attribute(
    model: Model,
    prompts: Iterable[str],
    metric: AnyMetric,
    mode: str = "zero",
    *,
    check: int = 0,
    **options: Any,
) -> Scan:
    """Estimate `scan` from one forward and one backward pass over the prompts (attribution patching).

    The arguments are those of `scan`, without `heads`. `check` says how many of the top heads to ablate
    exactly as well.
    """
    check_count("check", check, 0)
    heads = _all_heads(model)
    task = _task(model, prompts, metric, mode, heads, options)
    if task.metric.flat:
        raise ValueError(f"The {task.metric.name} has no slope at the clean model. Use il.ablation.scan.")
    clean, slopes = first_order(task)
    found = _scan(task, heads, clean, clean + slopes.flatten(0, 1), estimated=True)
    if check:
        clean, ablated = exact(task, _masks(model, [[head] for head in found.top_heads(check)]))
        found.table["exact"] = pd.Series((task.metric.summary(ablated) - task.metric.summary(clean)).numpy())
    return found


def top_k(
    model: Model,
    prompts: Iterable[str],
    metric: AnyMetric,
    heads: Sequence[Head],
    mode: str = "zero",
    *,
    sizes: Sequence[int] | None = None,
    draws: int = 10,
    **options: Any,
) -> Curve:
    """Ablate the first K of `heads` together, and as many random heads from the same layers.

    Args:
        model: As in `scan`.
        prompts: As in `scan`.
        metric: As in `scan`.
        heads: Heads, best first, such as `probes.top_heads(64)` or `scan.top_heads(64)`.
        mode: As in `scan`.
        sizes: The values of K. By default powers of two, and all of `heads`.
        draws: How many random sets for each K. They avoid the top K, as far as a layer has other heads.
        **options: As in `scan`.
    """
    check_model(model)
    check_count("draws", draws, 2)
    heads = as_heads(heads, model)
    sizes = sorted(
        {min(2**i, len(heads)) for i in range(len(heads).bit_length() + 1)} if sizes is None else set(sizes)
    )
    if not sizes or any(k not in range(1, len(heads) + 1) for k in sizes):
        raise ValueError(f"sizes must lie between 1 and the {len(heads)} heads given, not {sizes}.")
    task = _task(model, prompts, metric, mode, heads, options)
    random = torch.Generator().manual_seed(options.get("seed", 0))
    top = _masks(model, [heads[:k] for k in sizes])[:, None]
    order = (torch.rand(len(sizes), draws, *top.shape[2:], generator=random) + top).argsort(-1).argsort(-1)
    clean, ablated = exact(task, torch.cat([top, order < top.sum(-1, keepdim=True)], 1).flatten(0, 1))
    values = torch.cat([clean.expand(1, draws + 1, -1), ablated.view(len(sizes), draws + 1, -1)])

    summary, ends = task.metric.summary, [0.025, 0.975]
    samples = torch.randint(len(clean), (_RESAMPLES, len(clean)), generator=random)
    table = pd.DataFrame({"k": [0, *sizes], "top": summary(values[:, 0]).numpy()})
    table[["low", "high"]] = np.nanquantile(
        [summary(values[:, 0], rows).numpy() for rows in samples], ends, axis=0
    ).T
    table["random"] = summary(values[:, 1:]).mean(1).numpy()
    table[["random_low", "random_high"]] = np.quantile(summary(values[:, 1:]).numpy(), ends, axis=1).T
    return Curve(table, task.metric.name)


def against_probes(scan: Scan, probes: HeadProbes) -> Comparison:
    """Set each head's causal effect beside the accuracy of its probe."""
    table = scan.table[scan.table["layer"].isin(probes.source_.layers)].reset_index(drop=True)
    heads = list(zip(table["layer"], table["head"], strict=True))
    accuracy, k = probes.cv_spearman_[probes.index(heads)].cpu(), min(probes.k, len(heads))
    correlation = float(spearman(accuracy, torch.tensor(table["effect"].abs().to_numpy())))
    table["probe"] = accuracy.numpy()
    return Comparison(table, correlation, int((table["probe"].nlargest(k).index < k).sum()), k)


def _all_heads(model: Model) -> list[Head]:
    check_model(model)
    return [(layer, head) for layer in range(model.cfg.n_layers) for head in range(model.cfg.n_heads)]


def _task(
    model: Model,
    prompts: Iterable[str],
    metric: AnyMetric,
    mode: str,
    heads: list[Head],
    options: dict[str, Any],
) -> Task:
    ablation = Ablation(mode, sorted({layer for layer, _ in heads}), model=model, **options)
    return Task(model, prompts, metric, ablation)


def _masks(model: Model, sets: list[list[Head]]) -> Bool[Tensor, "set layer head"]:
    masks = torch.zeros(len(sets), model.cfg.n_layers, model.cfg.n_heads, dtype=torch.bool)
    for mask, heads in zip(masks, sets, strict=True):
        mask[tuple(torch.tensor(heads).T)] = True
    return masks


def _scan(task: Task, heads: list[Head], clean: Tensor, ablated: Tensor, *, estimated: bool) -> Scan:
    base = task.metric.summary(clean)
    table = pd.DataFrame(heads, columns=["layer", "head"]).assign(
        effect=(task.metric.summary(ablated) - base).numpy()
    )
    table = table.sort_values("effect", key=abs, ascending=False, kind="stable", ignore_index=True)
    return Scan(table, task.metric.name, float(base), estimated)
