"""What else could explain a probe's accuracy?"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from jaxtyping import Float
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from torch import Tensor

from ...core.arguments import check_choice
from ...core.files import PathLike
from ...core.result import described
from ...core.site import RESID, Site, as_site
from ...data.dataset import data_name, description_of
from ...engine.capture import capture
from ...models.adapter import Model
from ...models.chat import ChatOptions
from ...models.internals.boot import random_twin
from ...plots import checks as plots
from ...stats.blocks import on_solver_device
from ...stats.held_out import FoldPredictions, Score, score, score_within
from ...stats.solution import Folds
from ..inputs import as_activations, as_scores
from ..nesting import DEFAULT_FOLDS, L2_PATH, count_folds, nested_predictions, nested_probes, outer_folds
from ..rows import Rows, check_column

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

BASELINES = ("characters", "random weights", "residual stream")
_USUAL_CONFOUNDS = ("party", "state", "chamber", "gender")


class Confounds(pd.DataFrame):
    """A row for each `check`: its `n` rows, its `spearman`, and a 95% interval from `low` to `high`.

    `attrs` has what the folds were `grouped_by`, and `n_groups`.
    """

    @property
    def table(self) -> pd.DataFrame:
        """The same rows as a plain DataFrame."""
        return pd.DataFrame(self)

    def plot(self) -> "Figure":
        """Each check with its interval."""
        return plots.confounds(self)


def confounds(
    model: Model,
    data: Any,
    *,
    remove: Sequence[str] | None = None,
    baselines: Sequence[str] = BASELINES,
    site: str = "z",
    k: int | None = None,
    cv: Any = DEFAULT_FOLDS,
    group: str | None = None,
    category: str | None = None,
    order: Sequence[Any] | None = None,
    layers: Iterable[int] | None = None,
    pool: str = "last",
    chat: bool = False,
    chat_options: ChatOptions | None = None,
    cache: PathLike | None = None,
    batch_tokens: int | None = None,
    seed: int = 42,
) -> Confounds:
    """Repeat a nested study without some variables, and with simpler things in place of the model.

    The arguments that are not listed are those of `il.probe` and `il.capture`.

    Args:
        remove: Columns to regress out of both activations and scores, each alone and then all together.
            The regression sees training rows only, and takes every column as categories. By default those
            of `party`, `state`, `chamber` and `gender` that the data has.
        baselines: `"characters"` is ridge on the letter n-grams of `name`; `"random weights"` probes an
            untrained copy of the model, for which there must be memory; `"residual stream"` probes the best
            layer's residual stream.

    Example:
        >>> il.checks.confounds(model, il.data.lawmakers(116), baselines=["characters"]).plot()
    """
    probed = as_site(site)
    rows = Rows.of(data, group, category)
    y, _ = as_scores(rows.scores, len(rows.table), order, sign_matters=False)
    removals = _removals(rows.table, y, remove)
    for name in baselines:
        check_choice("Each baseline", name, BASELINES)
    grouping = rows.grouping(y, cv)
    groups = grouping.codes
    folds = outer_folds(cv, y, groups, seed)
    layers = None if layers is None else list(layers)

    def read(reader: Model, at: Site) -> Tensor:
        z = capture(
            reader,
            rows.prompts,
            site=at.name,
            layers=layers,
            pool=pool,
            chat=chat,
            chat_options=chat_options,
            cache=cache,
            batch_tokens=batch_tokens,
        )
        return on_solver_device(as_activations(z))

    def predict(at: Site, z: Tensor, y: Tensor, folds: Folds) -> FoldPredictions:
        probes = nested_probes(at, k if at is probed else None, None, count_folds(cv, groups), seed)
        return nested_predictions(probes, z, y, groups, folds, [probes.k])[0]

    def line(check: str, found: FoldPredictions, truth: Tensor = y) -> tuple[Any, ...]:
        return check, *score(found.pooled(), truth, groups, cross_validated=True)

    z = read(model, probed)
    found = predict(probed, z, y, folds)
    lines = [line(f"{probed.unit}s", found)]
    within = score_within(found.pooled, y, groups, rows.categories, cross_validated=True)
    lines += [(f"within {name}", *numbers) for name, *numbers in within.itertuples(index=False)]
    for names in removals:
        design = torch.tensor(pd.get_dummies(rows.table[names].map(str)).to_numpy(float))
        lines.append(
            line(f"without {', '.join(names)}", *without(design, z, y, folds, partial(predict, probed)))
        )
    for name in baselines:
        if name == "characters":
            texts = rows.table["name"].map(str) if "name" in rows.table else rows.texts
            lines.append(line(name, _from_characters(np.array(texts, dtype=object), y, folds)))
        elif name == "random weights":
            lines.append(line(name, predict(probed, read(random_twin(model, seed), probed), y, folds)))
        elif probed is not RESID:
            lines.append(line(name, predict(RESID, read(model, RESID), y, folds)))
    table = Confounds(lines, columns=["check", *Score._fields])
    table.attrs = {"grouped_by": grouping.by, "n_groups": grouping.n_groups}
    return described(table, model.cfg.model_name, data_name(description_of(data), len(y)))


def _removals(table: pd.DataFrame, y: Tensor, remove: Sequence[str] | None) -> list[list[str]]:
    """The sets of columns to regress out: each alone, and then all."""
    if remove is None:
        scores = pd.Series(y.numpy())
        present = [name for name in _USUAL_CONFOUNDS if name in table]
        remove = [name for name in present if scores.groupby(table[name].to_numpy()).nunique().max() > 1]
    names = np.ravel(remove).tolist()
    for name in names:
        check_column(table, name)
    alone = [[name] for name in names]
    return [*alone, names] if len(names) > 1 else alone


def without(
    design: Float[Tensor, "row column"],
    z: Float[Tensor, "row layer head d_head"],
    y: Float[Tensor, " row"],
    folds: Folds,
    predict: Callable[[Tensor, Tensor, Folds], FoldPredictions],
) -> tuple[FoldPredictions, Tensor]:
    """Predictions of what the design leaves of the scores, and that remainder on the held-out rows."""
    predicted = []
    remainder = torch.zeros_like(y)
    for train, test in folds:
        centred = design - design[train].mean(0)
        inverse = torch.linalg.pinv(centred[train], rtol=1e-10)
        y_left = _residual(y, centred, inverse, train)
        if y_left[train].std() < 1e-9 * y.std():
            raise ValueError("The columns in remove= explain the scores wholly. Remove fewer.")
        predicted.append(predict(_residual(z, centred, inverse, train), y_left, [(train, test)]).predicted)
        remainder[test] = y_left[test]
    return FoldPredictions(torch.cat(predicted), folds), remainder


def _residual(values: Tensor, design: Tensor, inverse: Tensor, train: Tensor) -> Tensor:
    """All rows' `values`, less their least-squares fit on the training rows of a centred design."""
    centred = values - values[train].mean(0)
    weights = torch.tensordot(inverse.to(values), centred[train], dims=1)
    return centred - torch.tensordot(design.to(values), weights, dims=1)


def _from_characters(texts: np.ndarray, y: Tensor, folds: Folds) -> FoldPredictions:
    ridge = make_pipeline(TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 4)), RidgeCV(L2_PATH))
    predicted = [ridge.fit(texts[train.numpy()], y[train].numpy()).predict(texts) for train, _ in folds]
    return FoldPredictions(torch.from_numpy(np.stack(predicted)), folds)
