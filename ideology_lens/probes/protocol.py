"""`il.probe`: capture, fit and evaluate, in nested folds or as the paper did."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from ..core.arguments import as_texts, check_choice, check_count
from ..core.files import PathLike
from ..data import templates
from ..engine.capture import capture
from ..engine.reading import check_layers
from ..models.adapter import Model, check_model
from ..stats.agreement import category_baseline, interval, within
from ..stats.crossval import cross_validate
from ..stats.ranks import spearman
from .estimator import HeadProbes
from .inputs import as_scores, by_head, make_folds
from .nesting import L2_PATH, check_inner, held_out
from .rows import as_table, column_of, groups_of
from .study import Study


def probe(
    model: Model,
    data: Any,
    *,
    protocol: str = "nested",
    k: int = 32,
    l2: float | Sequence[float] | None = None,
    folds: int | None = None,
    group: str | None = None,
    category: str | None = None,
    layers: Iterable[int] | None = None,
    pool: str = "last",
    chat: bool = False,
    cache: PathLike | None = None,
    seed: int = 42,
) -> Study:
    """Find the heads whose output predicts `score` from `prompt`, and measure how well on held-out rows.

    Args:
        model: A `TransformerBridge` or a `HookedTransformer`.
        data: A set from `il.data`, or a DataFrame with `prompt` and `score`.
        protocol: `"nested"` chooses heads and λ inside each of five grouped folds. `"paper"` is that of
            Kim, Evans and Schein: two ungrouped folds that both choose and score the heads, λ = 1, no
            intercept and, for lawmakers with the default template, the paper's prompt and names.
        k: How many heads the ensemble has.
        l2: The penalty λ, or several to choose from. By default the protocol's.
        folds: How many folds. By default the protocol's.
        group: The column whose equal values share a fold: by default `group`, else `id`. Equal prompts
            always share one.
        category: The column behind the baseline and the within figures: by default `category`, else `party`.
        layers: As in `il.capture`.
        pool: As in `il.capture`.
        chat: As in `il.capture`.
        cache: As in `il.capture`.
        seed: Shuffles the folds and the bootstrap.
    """
    check_model(model)
    check_choice("protocol", protocol, ("nested", "paper"))
    check_count("k", k)
    nested = protocol == "nested"
    rows = as_table(data) if nested else _with_paper_prompts(as_table(data))
    group, category = column_of(rows, group, "group", "id"), column_of(rows, category, "category", "party")
    prompts, (y, _) = as_texts(rows["prompt"], "prompt"), as_scores(rows["score"], len(rows))
    groups = groups_of(rows, group)
    folds = (5 if nested else 2) if folds is None else folds
    probes = HeadProbes((L2_PATH if nested else 1.0) if l2 is None else l2, nested, folds, k, seed)
    check_count("folds", folds, 2)
    outer = make_folds(folds, y, groups if nested else None, seed)
    if nested:  # fail now, not after the capture
        check_inner(outer, y, groups)

    layers = check_layers(model, layers)
    z = capture(model, prompts, layers=layers, pool=pool, chat=chat, cache=cache)
    probes.fit(z, rows["score"], groups if nested else None, layers=layers, model=model)
    probes.source_ = replace(probes.source_, pool=pool, chat=chat)
    predicted, k_curve = probes.cv_predictions_.cpu().double(), probes.k_curve_
    if nested:
        sizes = k_curve["k"].tolist()
        by_size = held_out(probes, z, y, groups, outer, sizes)
        predicted = by_size[sizes.index(min(k, sizes[-1]))]
        k_curve = k_curve.assign(spearman=spearman(by_size, y).numpy())

    by_fold = cross_validate(by_head(z), y, [probes.l2_], outer, probes.intercept).predicted[0]
    labels = rows[category].reset_index(drop=True) if category else pd.Series([], dtype=str)
    info = getattr(data, "info", None)
    about = {name: getattr(info, name, "") for name in ("description", "citation")}
    return Study(
        spearman=float(spearman(predicted, y)),
        interval=interval(predicted, y, groups, seed),
        protocol=protocol,
        predictions=rows.assign(prediction=predicted.numpy()),
        probes=probes,
        head_predictions=by_fold.T.reshape(z.shape[:3]).cpu(),
        category=category,
        baseline=category_baseline(y, labels) if category else None,
        within=within(predicted, y, labels, groups, seed),
        k_curve=k_curve,
        settings={
            "folds": len(outer),
            "group": group if nested else None,
            "pool": pool,
            "chat": chat,
            "seed": seed,
            "data": about,
        },
    )


def _with_paper_prompts(rows: pd.DataFrame) -> pd.DataFrame:
    """Lawmakers as the paper prompted them, unless the user chose a template."""
    if not {"name", "paper_name"} <= set(rows):
        return rows
    if not all(
        p in (templates.LAWMAKER.format(name=n), templates.PAPER_LAWMAKER.format(name=n))
        for n, p in zip(rows["name"], rows["prompt"], strict=True)
    ):
        return rows
    return rows.assign(prompt=[templates.PAPER_LAWMAKER.format(name=name) for name in rows["paper_name"]])
