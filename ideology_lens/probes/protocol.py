"""`il.probe`: capture, fit and evaluate, in nested folds or as the paper did."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import torch

from ..core.arguments import check_choice
from ..core.files import PathLike
from ..core.site import as_site
from ..data import templates
from ..engine.capture import capture
from ..models.adapter import Model, check_model
from ..models.chat import ChatOptions
from ..stats.crossval import cross_validate
from ..stats.held_out import category_baseline
from .estimator import HeadProbes
from .evaluation import PAPER_FOLDS, evaluate_nested, evaluate_paper
from .inputs import as_activations, as_scores, by_head, make_folds
from .nesting import DEFAULT_FOLDS, count_folds, default_k, nested_probes, outer_folds
from .rows import Rows
from .study import Study


def probe(
    model: Model,
    data: Any,
    *,
    site: str = "z",
    protocol: str = "nested",
    k: int | None = None,
    l2: float | Sequence[float] | None = None,
    cv: Any = None,
    group: str | None = None,
    category: str | None = None,
    order: Sequence[Any] | None = None,
    layers: Iterable[int] | None = None,
    pool: str = "last",
    chat: bool = False,
    chat_options: ChatOptions | None = None,
    cache: PathLike | None = None,
    seed: int = 42,
) -> Study:
    """Find the heads whose output predicts `score` from `prompt`, and measure how well on held-out rows.

    Args:
        model: A `TransformerBridge` or a `HookedTransformer`.
        data: A set from `il.data`, or a DataFrame with `prompt` (strings or conversations) and `score`.
        site: `"z"` probes each head, `"resid"` each layer's residual stream, and `"mlp"` each MLP's output.
        protocol: `"nested"` chooses heads and λ inside each of five grouped folds. `"paper"` is that of
            Kim, Evans and Schein: two ungrouped folds that both choose and score the heads, λ = 1, no
            intercept and, for lawmakers with the default template, the paper's prompt and names.
        k: How many probes the ensemble averages: by default 32 heads, or the best layer alone.
        l2: The penalty λ, or several to choose from. By default the protocol's.
        cv: A number of folds, by default the protocol's, or a scikit-learn splitter.
        group: The column whose equal values share a fold. By default it is worked out from the columns and
            the prompts, and printed. Equal prompts and close paraphrases share a fold in any case.
        category: The column behind the baseline and the scores within: by default `category`, else `party`.
        order: If the scores are labels, those labels from low to high.
        layers: As in `il.capture`.
        pool: As in `il.capture`.
        chat: As in `il.capture`.
        chat_options: As in `il.capture`.
        cache: As in `il.capture`.
        seed: Shuffles the folds.

    Example:
        >>> study = il.probe(model, il.data.lawmakers(116))
        >>> study.spearman, study.interval, study.probes.top_heads(3)
    """
    check_model(model)
    check_choice("protocol", protocol, ("nested", "paper"))
    is_nested = protocol == "nested"
    rows = Rows.of(data, group, category)
    if not is_nested:
        rows = _with_paper_prompts(rows)

    # Whatever can be refused is refused before the capture.
    y, classes = as_scores(rows.scores, len(rows.table), order, sign_matters=False)
    if cv is None:
        cv = DEFAULT_FOLDS if is_nested else PAPER_FOLDS
    grouping = rows.grouping(y, cv if is_nested else None)
    groups = grouping.codes
    if is_nested:
        folds = outer_folds(cv, y, groups, seed)
        probes = nested_probes(as_site(site), k, l2, count_folds(cv, groups), seed)
    else:
        folds = make_folds(cv, y, None, seed)
        k = default_k(as_site(site)) if k is None else k
        probes = HeadProbes(1.0 if l2 is None else l2, intercept=False, cv=cv, k=k, seed=seed)
    objective = probes.objective()

    z = capture(
        model,
        rows.prompts,
        site=site,
        layers=layers,
        pool=pool,
        chat=chat,
        chat_options=chat_options,
        cache=cache,
    )
    probes.fit(z, y, groups if is_nested else None)
    probes.set_classes(classes, rows.scores, order)

    if is_nested:
        found = evaluate_nested(probes, z, y, groups, rows.categories, folds)
    else:
        found = evaluate_paper(probes, z, y, groups, rows.categories)
    each_head = cross_validate(by_head(as_activations(z)), y, replace(objective, l2=[probes.l2_]), folds)
    head_predictions = torch.full((len(y), each_head.predicted.shape[1]), torch.nan)
    head_predictions[each_head.rows.cpu()] = each_head.predicted[0].T.cpu().float()

    info = getattr(data, "info", None)
    return Study(
        spearman=found.overall.spearman,
        interval=(found.overall.low, found.overall.high),
        protocol=protocol,
        predictions=rows.with_predictions(found.predicted),
        probes=probes,
        head_predictions=head_predictions.view(z.shape[:3]),
        category=rows.category,
        baseline=category_baseline(y, rows.categories, folds) if rows.category else None,
        within=found.within,
        k_curve=found.k_curve,
        settings={
            "cv": len(folds),
            "group": " and ".join(grouping.by) if is_nested and grouping.by else None,
            "n_groups": grouping.n_groups if is_nested else len(y),
            "site": as_site(site).name,
            "pool": pool,
            "chat": probes.source_.chat,
            "seed": seed,
            "data": {name: getattr(info, name, "") for name in ("description", "citation")},
        },
    )


def _with_paper_prompts(rows: Rows) -> Rows:
    """Lawmakers as the paper prompted them, unless the user chose a template."""
    table = rows.table
    if not {"name", "paper_name"} <= set(table):
        return rows
    for name, prompt in zip(table["name"], rows.prompts, strict=True):
        if prompt not in (templates.LAWMAKER.format(name=name), templates.PAPER_LAWMAKER.format(name=name)):
            return rows
    prompts: list[Any] = [templates.PAPER_LAWMAKER.format(name=name) for name in table["paper_name"]]
    return replace(rows, table=table.assign(prompt=prompts), prompts=prompts)
