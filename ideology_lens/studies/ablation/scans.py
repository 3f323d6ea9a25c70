"""Ablation studies: every head alone, an estimate of that, and the top heads together."""

from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

import pandas as pd
import torch
from jaxtyping import Bool
from scipy import stats
from torch import Tensor

from ...core.arguments import check_count
from ...core.heads import Head
from ...core.positions import Positions
from ...core.result import described
from ...engine.runner import Runner
from ...interventions.ablation import Ablation, AblationOptions, chat_settings
from ...models.adapter import Model, hook_point
from ...models.chat import ChatOptions, Prompt
from ...probes.estimator import HeadProbes
from ...stats.ranks import spearman
from .passes import exact, first_order
from .results import Comparison, Curve, Scan
from .task import AnyMetric, Task, probes_of

Prompts = Prompt | Iterable[Prompt]


def scan(
    model: Model,
    prompts: Prompts,
    metric: AnyMetric,
    mode: str = "zero",
    *,
    heads: Iterable[Head | int] | None = None,
    site: str | None = None,
    positions: Positions = None,
    reference: Prompts | None = None,
    scores: Any = None,
    probes: HeadProbes | None = None,
    chat: bool | None = None,
    chat_options: ChatOptions | None = None,
    seed: int = 0,
    any_model: bool = False,
) -> Scan:
    """Ablate each head alone, and measure the change in the metric.

    The arithmetic is float32 whatever type the weights are held in, since most effects are smaller than the
    rounding of half precision. The options from `mode` on are those of `il.ablation_hooks`.

    Args:
        model: A `TransformerBridge` or a `HookedTransformer`.
        prompts: The prompts to measure on.
        metric: One from `il.ablation`; a function from an `Outcome` to a number for each row; or a function
            of all prompts' logits, `[prompt, pos, vocab]`, that gives one number or one for each prompt.
        heads: The heads to try or, at a site without heads, the layers. By default all.
        positions: Those of each prompt. With the default, its continuation is ablated too.

    Example:
        >>> il.ablation.scan(model, prompts, il.ablation.logit_difference(), "mean", reference=prompts)
    """
    chat, chat_options = chat_settings(chat, chat_options, probes_of(metric) or probes)
    options = AblationOptions(
        mode, site, positions, reference, scores, probes, chat, chat_options, seed, any_model
    )
    runner = Runner(model, exact=True)
    listed = _all_heads(model, options) if heads is None else options.checked(heads, model)
    task = Task(runner, prompts, metric, options)
    ablation = Ablation(options, _layers(listed), runner)
    clean, ablated = exact(runner, task, ablation, head_masks(model, options, [[head] for head in listed]))
    return _scan(task, options, listed, clean, ablated, estimated=False)


def attribute(
    model: Model,
    prompts: Prompts,
    metric: AnyMetric,
    mode: str = "zero",
    *,
    check: int = 0,
    site: str | None = None,
    positions: Positions = None,
    reference: Prompts | None = None,
    scores: Any = None,
    probes: HeadProbes | None = None,
    chat: bool | None = None,
    chat_options: ChatOptions | None = None,
    seed: int = 0,
    any_model: bool = False,
) -> Scan:
    """Estimate `scan` from one forward and one backward pass over the prompts (attribution patching).

    The arguments are those of `scan`, without `heads`. `check` says how many of the top heads to ablate
    exactly as well.

    Example:
        >>> found = il.ablation.attribute(model, prompts, il.ablation.logit_difference(), check=10)
    """
    check_count("check", check, 0)
    chat, chat_options = chat_settings(chat, chat_options, probes_of(metric) or probes)
    options = AblationOptions(
        mode, site, positions, reference, scores, probes, chat, chat_options, seed, any_model
    )
    runner = Runner(model, exact=True)
    heads = _all_heads(model, options)
    task = Task(runner, prompts, metric, options)
    if task.metric.flat:
        raise ValueError(f"The {task.metric.name} has no slope at the clean model. Use il.ablation.scan.")
    ablation = Ablation(options, _layers(heads), runner)
    clean, slopes = first_order(runner, task, ablation, _layers(heads))
    found = _scan(task, options, heads, clean, clean + slopes.flatten(0, 1), estimated=True)
    if check:
        sets = head_masks(model, options, [[head] for head in found.top_heads(check)])
        clean, ablated = exact(runner, task, ablation, sets)
        found.table["exact"] = pd.Series((task.metric.summary(ablated) - task.metric.summary(clean)).numpy())
    return found


def top_k(
    model: Model,
    prompts: Prompts,
    metric: AnyMetric,
    heads: Sequence[Head],
    mode: str = "zero",
    *,
    sizes: Sequence[int] | None = None,
    draws: int = 10,
    site: str | None = None,
    positions: Positions = None,
    reference: Prompts | None = None,
    scores: Any = None,
    probes: HeadProbes | None = None,
    chat: bool | None = None,
    chat_options: ChatOptions | None = None,
    seed: int = 0,
    any_model: bool = False,
) -> Curve:
    """Ablate the first K of `heads` together, and as many random heads from the same layers.

    The arguments are those of `scan`, and:

    Args:
        heads: Heads, best first, such as `probes.top_heads(64)` or `scan.top_heads(64)`.
        sizes: The values of K. By default powers of two, and all of `heads`.
        draws: How many random sets for each K. They avoid the top K, as far as there are other heads. At a
            site without heads, they are random layers.

    Example:
        >>> il.ablation.top_k(model, prompts, metric, study.probes.top_heads(16)).plot()
    """
    check_count("draws", draws, 2)
    chat, chat_options = chat_settings(chat, chat_options, probes_of(metric) or probes)
    options = AblationOptions(
        mode, site, positions, reference, scores, probes, chat, chat_options, seed, any_model
    )
    runner = Runner(model, exact=True)
    heads = options.checked(heads, model)
    if sizes is None:
        sizes = [min(2**power, len(heads)) for power in range(len(heads).bit_length() + 1)]
    sizes = sorted(set(sizes))
    if not sizes or any(k not in range(1, len(heads) + 1) for k in sizes):
        raise ValueError(f"sizes must lie between 1 and the {len(heads)} heads given, not {sizes}.")
    task = Task(runner, prompts, metric, options, by_prompt=True)

    top = head_masks(model, options, [heads[:k] for k in sizes])[:, None]
    sets = torch.cat([top, _random_sets(top, draws, options)], dim=1).flatten(0, 1)
    ablation = Ablation(options, sets.any(2).any(0).nonzero()[:, 0].tolist(), runner)
    clean, ablated = exact(runner, task, ablation, sets)
    values = torch.cat([clean.expand(1, 1 + draws, -1), ablated.view(len(sizes), 1 + draws, -1)])

    table = pd.DataFrame({"k": [0, *sizes], "top": task.metric.summary(values[:, 0]).numpy()})
    table["low"], table["high"] = task.metric.interval(values[:, 0])
    random = task.metric.summary(values[:, 1:]).numpy()
    # A new draw differs from the mean of these by its own deviation, and by the error of that mean.
    margin = stats.t.ppf(0.975, draws - 1) * random.std(1, ddof=1) * (1 + 1 / draws) ** 0.5
    mean = random.mean(1)
    table = table.assign(random=mean, random_low=mean - margin, random_high=mean + margin)
    return Curve(described(table, *task.origin), task.metric.name)


def against_probes(scan: Scan, probes: HeadProbes) -> Comparison:
    """Set each head's causal effect beside the accuracy of its probe.

    Example:
        >>> il.ablation.against_probes(found, study.probes).plot()
    """
    if scan.site != probes.source_.site:
        raise ValueError(
            f"The scan is of site={scan.site!r}, and the probes of {probes.source_.site!r}. Use one site."
        )
    table = scan.table[scan.table["layer"].isin(probes.source_.layers)].reset_index(drop=True)
    heads = list(zip(table["layer"], table["head"], strict=True))
    accuracy = probes.cv_spearman_[probes.index(heads)].cpu()
    table["probe"] = accuracy.numpy()
    correlation = float(spearman(accuracy, torch.tensor(table["effect"].abs().to_numpy())))
    k = min(probes.k, len(heads))
    overlap = int((table["probe"].nlargest(k).index < k).sum())  # the table is in order of effect
    return Comparison(table, correlation, overlap, k)


def head_masks(
    model: Model, options: AblationOptions, sets: list[list[Head]]
) -> Bool[Tensor, "set layer head"]:
    """Each set of heads as a mask."""
    masks = torch.zeros(len(sets), model.cfg.n_layers, options.where.shape(model.cfg)[0], dtype=torch.bool)
    for mask, heads in zip(masks, sets, strict=True):
        mask[tuple(torch.tensor(heads).T)] = True
    return masks


def _random_sets(
    top: Bool[Tensor, "size 1 layer head"], draws: int, options: AblationOptions
) -> Bool[Tensor, "size draw layer head"]:
    among = -1 if options.where.has_heads else -2
    noise = torch.rand(len(top), draws, *top.shape[2:], generator=torch.Generator().manual_seed(options.seed))
    ranks = (noise + top).argsort(among).argsort(among)  # the top heads rank last
    return ranks < top.sum(among, keepdim=True)


def _all_heads(model: Model, options: AblationOptions) -> list[Head]:
    """Every head of the layers that have the site, and a probe if the mode needs one."""
    layers = range(model.cfg.n_layers) if options.probes is None else sorted(options.probes.source_.layers)
    present = [layer for layer in layers if hook_point(model, options.where, layer) is not None]
    return list(product(present, range(options.where.shape(model.cfg)[0])))


def _layers(heads: Sequence[Head]) -> list[int]:
    return sorted({layer for layer, _ in heads})


def _scan(
    task: Task,
    options: AblationOptions,
    heads: list[Head],
    clean: Tensor,
    ablated: Tensor,
    *,
    estimated: bool,
) -> Scan:
    base = task.metric.summary(clean)
    table = pd.DataFrame(heads, columns=["layer", "head"])
    table["effect"] = (task.metric.summary(ablated) - base).numpy()
    table = table.sort_values("effect", key=abs, ascending=False, kind="stable", ignore_index=True)
    return Scan(described(table, *task.origin), task.metric.name, float(base), estimated, options.where.name)
