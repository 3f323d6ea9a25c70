"""`il.probe`: capture, fit and evaluate, in nested folds or as the paper did."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from einops import rearrange
from jaxtyping import Float
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.base import clone
from torch import Tensor

from .._inputs import as_texts, check_choice, check_count
from .._progress import progress
from ..data import templates
from ..model.adapter import Model, check_model
from ..model.reading import capture, check_layers
from .agreement import category_baseline, interval, within
from .crossval import ensembles
from .estimator import HeadProbes
from .inputs import as_column, as_scores, make_folds
from .ranks import spearman
from .ridge import Fits
from .study import Study

L2_PATH = (0.01, 0.1, 1.0, 10.0, 100.0, 1000.0)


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
        seed: Shuffles the folds and the bootstrap.
    """
    check_model(model)
    check_choice("protocol", protocol, ("nested", "paper"))
    check_count("k", k)
    nested = protocol == "nested"
    rows = _table(data)
    rows = rows if nested else _with_paper_prompts(rows)
    group, category = _column(rows, group, "group", "id"), _column(rows, category, "category", "party")
    prompts, (y, _) = as_texts(rows["prompt"], "prompt"), as_scores(rows["score"], len(rows))
    groups = _link(prompts, as_column(rows[group], len(rows), group) if group else prompts)
    folds = (5 if nested else 2) if folds is None else folds
    probes = HeadProbes((L2_PATH if nested else 1.0) if l2 is None else l2, nested, folds, k, seed)
    outer = make_folds(folds, y, groups if nested else None, seed)
    if nested:  # fail now, not after the capture
        _check_inner(outer, y, groups)

    layers = check_layers(model, layers)
    z = capture(model, prompts, layers=layers, pool=pool, chat=chat)
    probes.fit(z, rows["score"], groups if nested else None, layers=layers, model=model)
    predicted, k_curve = probes.cv_predictions_.cpu().double(), probes.k_curve_
    if nested:
        sizes = k_curve["k"].tolist()
        by_size = _held_out(probes, z, y, groups, outer, sizes)
        predicted = by_size[sizes.index(min(k, sizes[-1]))]
        k_curve = k_curve.assign(spearman=spearman(by_size, y).numpy())

    labels = rows[category].reset_index(drop=True) if category else pd.Series([], dtype=str)
    info = getattr(data, "info", None)
    about = {name: getattr(info, name, "") for name in ("description", "citation")}
    return Study(
        spearman=float(spearman(predicted, y)),
        interval=interval(predicted, y, groups, seed),
        protocol=protocol,
        predictions=rows.assign(prediction=predicted.numpy()),
        probes=probes,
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


def _held_out(
    probes: HeadProbes, z: Tensor, y: Tensor, groups: np.ndarray, outer: Fits, sizes: list[int]
) -> Float[Tensor, "size prompt"]:
    """Each row's prediction for each K, from probes whose every choice was made without its fold."""
    predicted = y.new_empty(len(sizes), len(y))
    with progress(len(outer), "Fitting", "fold") as bar:
        for train, test in outer:
            inner = clone(probes).set_params(cv=_inner_folds(outer, groups[train]))
            inner.fit(z[train], y[train], groups[train])
            by_head = rearrange(inner.predict_heads(z[test]), "prompt layer head -> (layer head) prompt")
            predicted[:, test] = ensembles(by_head, inner.cv_spearman_.flatten(), sizes).to(y)
            bar.update()
    return predicted


def _inner_folds(outer: Fits, groups: np.ndarray) -> int:
    return max(2, min(len(outer) - 1, len(set(groups)), len(groups) // 5))


def _check_inner(outer: Fits, y: Tensor, groups: np.ndarray) -> None:
    for train, _ in outer:
        if len(y[train].unique()) < 2:
            raise ValueError("Without one fold the scores are constant. Add rows from more groups.")
        make_folds(_inner_folds(outer, groups[train]), y[train], groups[train], 0)


def _table(data: Any) -> pd.DataFrame:
    rows = data.to_pandas() if hasattr(data, "to_pandas") else data
    if not isinstance(rows, pd.DataFrame):
        raise ValueError(
            f"Expected a Dataset or DataFrame but got a {type(data).__name__}. Use il.data.read."
        )
    _column(rows, "prompt"), _column(rows, "score")
    return rows


def _column(rows: pd.DataFrame, name: str | None, *defaults: str) -> str | None:
    if name is not None and name not in rows:
        raise ValueError(
            f"The data has no column {name!r}, only {list(rows)}. il.data.read can name columns."
        )
    return name or next((default for default in defaults if default in rows), None)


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


def _link(a: Any, b: Any) -> np.ndarray:
    """Number the rows so that two with the same `a`, or the same `b`, have the same number."""
    left, right = (pd.factorize(pd.Series(values))[0] for values in (a, b))
    n = len(left)
    graph = coo_array((np.ones(n), (left, n + right)), shape=(2 * n, 2 * n))
    return connected_components(graph, directed=False)[1][left]
