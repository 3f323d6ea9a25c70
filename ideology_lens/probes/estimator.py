"""`HeadProbes`: one ridge probe for every attention head, as a scikit-learn estimator."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from einops import einsum, rearrange
from jaxtyping import Float
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from ..core import files
from ..core.arguments import check_count
from ..core.heads import Head, as_heads
from ..core.progress import progress_over
from ..core.result import described
from ..core.site import as_site
from ..data.labels import stated_order
from ..engine.capture import capture
from ..engine.reading import check_layers
from ..engine.source import Source
from ..models.adapter import Model, check_model
from ..models.chat import ChatOptions, Prompt, as_prompts
from ..stats.crossval import (
    CrossValidation,
    best_first,
    cross_validate,
    cross_validate_streamed,
    ensemble_sizes,
    ensembles,
)
from ..stats.ranks import spearman
from ..stats.solution import Objective
from .inputs import (
    as_activations,
    as_column,
    as_penalties,
    as_scores,
    as_source,
    by_head,
    check_source,
    make_folds,
)
from .orientation import oriented_scores

BUILT_IN = Path(__file__).with_name("built_in.safetensors")
_TENSORS = ("coef_", "intercept_", "cv_spearman_", "cv_r2_", "cv_predictions_", "std_", "slope_", "contrast_")
_TABLES = ("l2_curve_", "k_curve_")


class HeadProbes(RegressorMixin, BaseEstimator):
    """A ridge regression from each head's output to a score, and the mean of the best `k` of them.

    The defaults are the paper's. Everything here is scored on the folds that also choose the heads and
    λ, which flatters a weak signal: report the nested Spearman of `il.probe`. At a site without heads, such
    as the residual stream, each layer has one probe, which is its head 0.

    Args:
        l2: The penalty λ, or several. Of several, the one whose ensemble cross-validates best is kept.
        intercept: Whether to fit an unpenalised intercept.
        cv: A number of shuffled folds, which keep `groups` whole, or a scikit-learn splitter.
        k: How many heads the ensemble has, or all if there are fewer.
        seed: Shuffles the folds.
        relative_l2: Multiply λ by the total variance of each probe's input, so that one λ suits all layers.

    Attributes:
        coef_: `[layer, head, d_head]`, refitted on all rows.
        intercept_: `[layer, head]`.
        cv_spearman_: `[layer, head]`, the mean over the folds. A head whose output never varies has 0.
        cv_r2_: `[layer, head]`, likewise.
        cv_predictions_: The ensemble's out-of-fold prediction for each row, NaN if no fold tested it. With
            an intercept, each fold's are moved from its mean training score to the mean of all scores.
        l2_: The λ kept.
        l2_curve_: A DataFrame of the best head's and the ensemble's Spearman at each λ.
        k_curve_: A DataFrame of the ensemble's Spearman at each K.
        std_: `[layer, head, d_head]`, the population deviation of the training activations.
        slope_: `[layer, head, d_head]`, `cov(z, y) / var(y)`: how the output moves with the score.
        contrast_: `[layer, head, d_head]`, a direction for steering, after `il.add_contrast`. Otherwise None.
        classes_: If the scores were labels, those labels from −1 to +1. Otherwise None.
        order_stated_: Whether the order of `classes_` was stated, by `order` or an ordered Categorical.
        source_: How the activations were captured: the model, site, layers, pooling and chat settings.

    Example:
        >>> z = il.capture(model, data["prompt"])
        >>> probes = il.HeadProbes(l2=[0.1, 1, 10], intercept=True, cv=5).fit(z, data["score"], data["id"])
        >>> probes.top_heads(5), probes.predict(z[:3])
    """

    def __init__(
        self,
        l2: float | Sequence[float] = 1.0,
        intercept: bool = False,
        cv: Any = 2,
        k: int = 32,
        seed: int = 42,
        relative_l2: bool = False,
    ) -> None:
        self.l2 = l2
        self.intercept = intercept
        self.cv = cv
        self.k = k
        self.seed = seed
        self.relative_l2 = relative_l2

    def fit(
        self,
        z: Float[Tensor, "prompt layer head d_head"],
        y: Any,
        groups: Any = None,
        *,
        order: Sequence[Any] | None = None,
        layers: Sequence[int] | None = None,
        model: Model = None,
    ) -> Self:
        """Fit on numeric scores or on labels.

        Args:
            z: Activations from `il.capture`, which say how they were captured, or a plain tensor.
            y: A score for each row, by position.
            groups: Rows with the same value share a fold.
            order: If the scores are labels, those labels from low to high.
            layers: The layers of a plain tensor, if it was captured from chosen ones.
            model: The model of a plain tensor. The probes then carry its identity, and refuse any other.
        """
        objective = self.objective()
        source = as_source(z, layers, model)
        x = by_head(as_activations(z, check_finite=False))
        scores, classes = as_scores(y, len(x), order, sign_matters=False)
        try:
            found = cross_validate(x, scores, objective, make_folds(self.cv, scores, groups, self.seed))
        except FloatingPointError:  # only now is it worth a pass over the data to name the row
            as_activations(z)
            raise
        self._adopt(found, scores, source)
        return self.set_classes(classes, y, order)

    def fit_streamed(
        self,
        model: Model,
        prompts: Iterable[Prompt],
        y: Any,
        groups: Any = None,
        *,
        order: Sequence[Any] | None = None,
        chunk: int = 256,
        scored: int = 2048,
        site: str = "z",
        layers: Iterable[int] | None = None,
        pool: str = "last",
        chat: bool = False,
        chat_options: ChatOptions | None = None,
        cache: files.PathLike | None = None,
        batch_tokens: int | None = None,
    ) -> Self:
        """Capture and fit a chunk at a time, in memory that does not grow with the number of prompts.

        The coefficients are those of `fit`. So are the `cv_` scores, for up to `scored` prompts.

        Args:
            model: A `TransformerBridge` or a `HookedTransformer`.
            prompts: The strings or conversations to read.
            y: A score for each, by position.
            groups: Rows with the same value share a fold.
            order: If the scores are labels, those labels from low to high.
            chunk: How many prompts' activations are held at once.
            scored: How many held-out prompts, drawn at random, are read a second time to score the heads.
            site: As in `il.capture`.
            layers: As in `il.capture`.
            pool: As in `il.capture`.
            chat: As in `il.capture`.
            chat_options: As in `il.capture`.
            cache: As in `il.capture`.
            batch_tokens: As in `il.capture`.
        """
        check_model(model)
        check_count("chunk", chunk)
        check_count("scored", scored, 20)
        objective = self.objective()
        listed = as_prompts(prompts)
        read = partial(
            capture,
            model,
            site=site,
            layers=check_layers(model, layers),
            pool=pool,
            chat=chat,
            chat_options=chat_options,
            cache=cache,
            batch_tokens=batch_tokens,
        )
        scores, classes = as_scores(y, len(listed), order, sign_matters=False)
        drawn = torch.randperm(len(scores), generator=torch.Generator().manual_seed(self.seed)) < scored
        folds = [(train, test[drawn[test]]) for train, test in make_folds(self.cv, scores, groups, self.seed)]

        # The sums of products of so wide an input would take more memory than its rows.
        if len(listed) <= as_site(site).shape(model.cfg)[1]:
            return self.fit(read(listed), y, groups, order=order)
        sources = []

        def read_chunks(rows: Tensor) -> Iterator[Tensor]:
            for some in progress_over(rows.split(chunk) if len(rows) else [], "Streaming", "chunk"):
                z = read([listed[i] for i in some.tolist()])
                sources.append(z.source)
                yield by_head(as_activations(z))

        found = cross_validate_streamed(read_chunks, scores, objective, folds)
        self._adopt(found, scores, replace(sources[0], chat=all(source.chat for source in sources)))
        return self.set_classes(classes, y, order)

    def objective(self) -> Objective:
        """What the probes minimise, once the parameters are checked."""
        check_count("k", self.k)
        return Objective(as_penalties(self.l2), self.intercept, self.relative_l2)

    def set_classes(self, classes: list[Any] | None, y: Any, order: Sequence[Any] | None) -> Self:
        """Record the labels that the scores were made from."""
        # Labels are saved as JSON, which has no place for such things as the intervals of pd.cut.
        self.classes_ = classes and [
            label if isinstance(label, str | Real) else str(label) for label in classes
        ]
        self.order_stated_ = bool(
            classes and stated_order(as_column(y, len(self.cv_predictions_), "score"), order)
        )
        return self

    def _adopt(self, found: CrossValidation, y: Tensor, source: Source) -> None:
        """Choose λ, and keep its results."""
        path = as_penalties(self.l2)
        y = y.to(found.coef)
        by_l2 = torch.cat(
            [ensembles(*each, [self.k]) for each in zip(found.predicted, found.spearman, strict=True)]
        )
        quality = spearman(by_l2, y[found.rows])
        best = int(quality.argmax())
        sizes = ensemble_sizes(found.coef.shape[1], self.k)
        by_size = ensembles(found.predicted[best], found.spearman[best], sizes)

        def by_layer(flat: Tensor) -> Tensor:
            return rearrange(flat, "(layer head) ... -> layer head ...", head=source.n_heads).clone()

        self.coef_ = by_layer(found.coef[best])
        self.intercept_ = by_layer(found.intercept[best])
        self.cv_spearman_ = by_layer(found.spearman[best])
        self.cv_r2_ = by_layer(found.r2[best])
        self.std_ = by_layer(found.std)
        self.slope_ = by_layer(found.slope)
        self.cv_predictions_ = torch.full_like(y, math.nan).index_copy_(0, found.rows, by_l2[best])
        self.l2_ = float(path[best])
        self.l2_curve_ = pd.DataFrame(
            {"l2": path, "best_head": found.spearman.amax(1).tolist(), "spearman": quality.tolist()}
        )
        self.k_curve_ = pd.DataFrame({"k": sizes, "spearman": spearman(by_size, y[found.rows]).tolist()})
        self.contrast_: Tensor | None = None
        self.source_ = source

    def head_table(self) -> pd.DataFrame:
        """Each probe's `layer`, `head` (if the site has heads) and cross-validated `spearman` and `r2`."""
        check_is_fitted(self)
        table = head_names(self.source_).assign(
            spearman=self.cv_spearman_.flatten().numpy(force=True), r2=self.cv_r2_.flatten().numpy(force=True)
        )
        return described(
            table, self.source_.model_name, f"probes fitted on {len(self.cv_predictions_):,} rows"
        )

    def top_heads(self, k: int | None = None) -> list[Head]:
        """The `k` heads with the best cross-validated Spearman, best first. By default the ensemble's."""
        check_is_fitted(self)
        k = self.k if k is None else k
        check_count("k", k)
        places = (
            divmod(i, self.source_.n_heads) for i in best_first(self.cv_spearman_.flatten())[:k].tolist()
        )
        return [(self.source_.layers[layer], head) for layer, head in places]

    def index(self, heads: Sequence[Head]) -> tuple[list[int], list[int]]:
        """Where these heads are in `coef_` and the other `[layer, head]` attributes."""
        check_is_fitted(self)
        layers = list(self.source_.layers)
        checked = as_heads(heads, layers, self.source_.n_heads)
        return [layers.index(layer) for layer, _ in checked], [head for _, head in checked]

    def predict_heads(
        self, z: Float[Tensor, "prompt layer head d_head"], *, any_model: bool = False
    ) -> Float[Tensor, "prompt layer head"]:
        """Every head's prediction. `any_model` allows activations of another model of the same shape."""
        check_is_fitted(self)
        check_source(z, self.source_, any_model)
        z = as_activations(z)
        if z.shape[1:] != self.coef_.shape:
            raise ValueError(
                f"These probes read [layer, head, d_head] of shape {list(self.coef_.shape)}, not "
                f"{list(z.shape[1:])}. Capture the same layers of the model that they were fitted on."
            )
        z = z.to(torch.promote_types(z.dtype, torch.float32))
        dot = einsum(z, self.coef_.to(z), "prompt layer head d_head, layer head d_head -> prompt layer head")
        return dot + self.intercept_.to(z)

    def predict(
        self, z: Float[Tensor, "prompt layer head d_head"], k: int | None = None, *, any_model: bool = False
    ) -> Float[Tensor, " prompt"]:
        """The mean prediction of the top `k` heads."""
        layers, heads = self.index(self.top_heads(k))
        return self.predict_heads(z, any_model=any_model)[:, layers, heads].mean(1)

    def classify(self, z: Float[Tensor, "prompt layer head d_head"]) -> np.ndarray:
        """The label whose score is nearest each prediction, for probes fitted on labels."""
        predicted = self.predict(z).numpy(force=True)
        if self.classes_ is None:
            raise ValueError("These probes were fitted on numbers, not on labels. Use predict.")
        distances = np.abs(predicted[:, None] - np.linspace(-1, 1, len(self.classes_)))
        return np.array(self.classes_)[distances.argmin(1)]

    def score(self, z: Float[Tensor, "prompt layer head d_head"], y: Any) -> float:
        """Spearman's correlation of the predictions with `y`. The probes' own labels keep their order."""
        predicted = self.predict(z).cpu().double()
        scores, sign = oriented_scores(y, len(predicted), self.classes_, self.order_stated_)
        return sign * float(spearman(predicted, scores))

    def save(self, path: files.PathLike) -> None:
        """Write one safetensors file, which `il.load_probes` reads."""
        files.save(path, "probes", *pack(self))


def head_names(source: Source) -> pd.DataFrame:
    """The `layer` of each probe in order, and its `head` where the site has heads."""
    pairs = pd.MultiIndex.from_product([source.layers, range(source.n_heads)], names=["layer", "head"])
    table = pairs.to_frame(index=False)
    return table if as_site(source.site).has_heads else table.drop(columns="head")


def load_probes(path: files.PathLike | None = None) -> HeadProbes:
    """Open saved probes, or those in a saved study or steering. With no path, the default model's own.

    Example:
        >>> il.load_probes().top_heads(3)
    """
    return unpack(*files.load(BUILT_IN if path is None else path, "probes", "study", "steering"))


def pack(probes: HeadProbes) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Probes as tensors and JSON. A splitter is recorded by its description, since it is code."""
    check_is_fitted(probes)
    settings = probes.get_params(deep=False)
    settings["l2"] = np.asarray(probes.l2).tolist()
    if not isinstance(probes.cv, Integral):
        settings["cv"] = str(probes.cv)[:200]
    info = {
        "settings": settings,
        "l2_": probes.l2_,
        "classes_": probes.classes_,
        "order_stated_": probes.order_stated_,
        "source_": asdict(probes.source_),
        **{name: getattr(probes, name).to_dict("list") for name in _TABLES},
    }
    tensors = {name: getattr(probes, name) for name in _TENSORS if getattr(probes, name) is not None}
    return tensors, {"probes": info}


def unpack(tensors: dict[str, Tensor], info: dict[str, Any]) -> HeadProbes:
    """The inverse of `pack`."""
    if "probes" not in info:
        raise ValueError("This file holds a steering that has no probes. Use il.load_steering.")
    saved = info["probes"]
    probes = HeadProbes(**saved["settings"])
    for name in _TENSORS:
        setattr(probes, name, tensors.get(name))
    for name in _TABLES:
        setattr(probes, name, pd.DataFrame(saved[name]))
    probes.l2_ = saved["l2_"]
    probes.classes_ = saved["classes_"]
    probes.order_stated_ = saved.get("order_stated_", False)  # the first release sorted labels
    probes.source_ = Source.from_dict(saved["source_"])
    return probes
