"""`HeadProbes`: one ridge probe for every attention head, as a scikit-learn estimator."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from einops import einsum, rearrange
from jaxtyping import Float
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from ..core.arguments import as_texts, check_count
from ..core.files import PathLike
from ..core.progress import progress_over
from ..engine.capture import capture
from ..engine.identity import Source
from ..engine.reading import check_layers
from ..models.adapter import Model, check_model
from ..stats.crossval import (
    CrossValidation,
    best_first,
    cross_validate,
    cross_validate_streamed,
    ensemble_sizes,
    ensembles,
)
from ..stats.ranks import spearman
from .inputs import as_activations, as_layers, as_penalties, as_scores, by_head, make_folds

Head = tuple[int, int]
"""A layer, and a head in it, both counted from 0."""


class HeadProbes(RegressorMixin, BaseEstimator):
    """A ridge regression from each head's output to a score, and the mean of the best `k` of them.

    The defaults are the paper's. Everything here is scored on the folds that also choose the heads and
    λ, which flatters a weak signal: report the nested figure of `il.probe`.

    Args:
        l2: The penalty λ, or several. Of several, the one whose ensemble cross-validates best is kept.
        intercept: Whether to fit an unpenalised intercept.
        cv: A number of shuffled folds, which keep `groups` whole, or a scikit-learn splitter.
        k: How many heads the ensemble has, or all if there are fewer.
        seed: Shuffles the folds.

    Attributes:
        coef_: `[layer, head, d_head]`, refitted on all rows.
        intercept_: `[layer, head]`.
        cv_spearman_: `[layer, head]`, the mean over the folds. A head whose output never varies has 0.
        cv_r2_: `[layer, head]`, likewise.
        cv_predictions_: The ensemble's out-of-fold prediction for each row, NaN if no fold tested it.
        l2_: The λ kept.
        l2_curve_: A DataFrame of the best head's and the ensemble's Spearman at each λ.
        k_curve_: A DataFrame of the ensemble's Spearman at each K.
        std_: `[layer, head, d_head]`, the population deviation of the training activations.
        slope_: `[layer, head, d_head]`, `cov(z, y) / var(y)`: how the output moves with the score.
        contrast_: `[layer, head, d_head]`, a direction for steering, after `il.add_contrast`. Otherwise None.
        classes_: With two labels, the one scored −1 and the one scored +1. Otherwise None.
        source_: The layers read, the model's shape and, after `il.probe`, its identity.
    """

    def __init__(
        self,
        l2: float | Sequence[float] = 1.0,
        intercept: bool = False,
        cv: Any = 2,
        k: int = 32,
        seed: int = 42,
    ) -> None:
        self.l2 = l2
        self.intercept = intercept
        self.cv = cv
        self.k = k
        self.seed = seed

    def fit(
        self,
        z: Float[Tensor, "prompt layer head d_head"],
        y: Any,
        groups: Any = None,
        *,
        layers: Sequence[int] | None = None,
        model: Model = None,
    ) -> Self:
        """Fit on numeric scores or two labels.

        Args:
            z: Head outputs, from `il.capture`.
            y: A score for each row, by position.
            groups: Rows with the same value share a fold.
            layers: The layers of `z`, if it was captured from chosen ones.
            model: The model of `z`. The probes then carry its identity, and refuse any other.
        """
        path, z = self._path(), as_activations(z, finite=False)
        n, depth, n_heads, d_head = z.shape
        source = Source(as_layers(layers, depth), depth if layers is None else None, n_heads, d_head)
        source = source if model is None else source.of(model)
        y, classes = as_scores(y, n)
        try:
            cv = cross_validate(
                by_head(z), y, path, make_folds(self.cv, y, groups, self.seed), self.intercept
            )
        except FloatingPointError:  # only now is it worth a pass over the data to name the row
            as_activations(z)
            raise
        return self._adopt(cv, y, classes, source)

    def fit_streamed(
        self,
        model: Model,
        prompts: Iterable[str],
        y: Any,
        groups: Any = None,
        *,
        chunk: int = 256,
        scored: int = 2048,
        **options: Any,
    ) -> Self:
        """Capture and fit a chunk at a time, in memory that does not grow with the number of prompts.

        The coefficients are those of `fit`. So are the `cv_` scores, for up to `scored` prompts.

        Args:
            model: A `TransformerBridge` or a `HookedTransformer`.
            prompts: The texts to read.
            y: A score for each, by position.
            groups: Rows with the same value share a fold.
            chunk: How many prompts' activations are held at once.
            scored: How many held-out prompts, drawn at random, are read a second time to score the heads.
            **options: For `il.capture`, such as `pool`, `layers` or `cache`.
        """
        check_model(model)
        check_count("chunk", chunk)
        check_count("scored", scored, 20)
        path, texts = self._path(), as_texts(prompts, "prompt")
        options["layers"] = check_layers(model, options.get("layers"))
        how = {name: options[name] for name in ("pool", "chat") if name in options}
        source = Source(options["layers"], None, model.cfg.n_heads, model.cfg.d_head, **how).of(model)
        y, classes = as_scores(y, len(texts))
        drawn = torch.randperm(len(y), generator=torch.Generator().manual_seed(self.seed)) < scored
        folds = [(train, test[drawn[test]]) for train, test in make_folds(self.cv, y, groups, self.seed)]

        def read(rows: Tensor) -> Iterator[Tensor]:
            for some in progress_over(rows.split(chunk) if len(rows) else [], "Streaming", "chunk"):
                yield by_head(as_activations(capture(model, [texts[i] for i in some.tolist()], **options)))

        return self._adopt(cross_validate_streamed(read, y, path, folds, self.intercept), y, classes, source)

    def _path(self) -> list[float]:
        check_count("k", self.k)
        return as_penalties(self.l2)

    def _adopt(self, cv: CrossValidation, y: Tensor, classes: list[Any] | None, source: Source) -> Self:
        path, depth, n_heads = self._path(), len(source.layers), source.n_heads
        y = y.to(cv.coef)
        pooled = torch.cat(
            [ensembles(p, s, [self.k]) for p, s in zip(cv.predicted, cv.spearman, strict=True)]
        )
        quality = spearman(pooled, y[cv.rows])
        best, sizes = int(quality.argmax()), ensemble_sizes(depth * n_heads, self.k)
        by_size = spearman(ensembles(cv.predicted[best], cv.spearman[best], sizes), y[cv.rows])
        self.coef_, self.intercept_, self.cv_spearman_, self.cv_r2_, self.std_, self.slope_ = (
            rearrange(flat, "(layer head) ... -> layer head ...", head=n_heads).clone()
            for flat in (cv.coef[best], cv.intercept[best], cv.spearman[best], cv.r2[best], cv.std, cv.slope)
        )
        self.cv_predictions_ = torch.full_like(y, math.nan).index_copy_(0, cv.rows, pooled[best])
        self.l2_ = float(path[best])
        self.l2_curve_ = pd.DataFrame(
            {"l2": path, "best_head": cv.spearman.amax(1).tolist(), "spearman": quality.tolist()}
        )
        self.k_curve_ = pd.DataFrame({"k": sizes, "spearman": by_size.tolist()})
        self.classes_ = classes
        self.contrast_: Tensor | None = None
        self.source_ = source
        return self

    def top_heads(self, k: int | None = None) -> list[Head]:
        """The `k` heads with the best cross-validated Spearman, best first. By default the ensemble's."""
        check_is_fitted(self)
        k = self.k if k is None else k
        check_count("k", k)
        order = best_first(self.cv_spearman_.flatten())[:k].tolist()
        return [(self.source_.layers[i // self.source_.n_heads], i % self.source_.n_heads) for i in order]

    def index(self, heads: Sequence[Head]) -> tuple[list[int], list[int]]:
        """Where these heads are in `coef_` and the other `[layer, head]` attributes."""
        check_is_fitted(self)
        layers, n_heads = list(self.source_.layers), self.source_.n_heads
        if not len(heads):
            raise ValueError("No heads were chosen. Give at least one (layer, head).")
        for head in heads:
            if np.shape(head) != (2,) or head[0] not in layers or head[1] not in range(n_heads):
                raise ValueError(
                    f"There is no probe for the head {head}. Give (layer, head) pairs, with a layer "
                    f"among {layers} and a head from 0 to {n_heads - 1}."
                )
        if len({tuple(head) for head in heads}) < len(heads):
            raise ValueError("A head is listed twice. Name each once.")
        return [layers.index(layer) for layer, _ in heads], [int(head) for _, head in heads]

    def predict_heads(
        self, z: Float[Tensor, "prompt layer head d_head"]
    ) -> Float[Tensor, "prompt layer head"]:
        """Every head's prediction."""
        check_is_fitted(self)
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
        self, z: Float[Tensor, "prompt layer head d_head"], k: int | None = None
    ) -> Float[Tensor, " prompt"]:
        """The mean prediction of the top `k` heads."""
        layers, heads = self.index(self.top_heads(k))
        return self.predict_heads(z)[:, layers, heads].mean(1)

    def classify(self, z: Float[Tensor, "prompt layer head d_head"]) -> np.ndarray:
        """The label on each prediction's side of zero, for probes fitted on two labels."""
        positive = (self.predict(z) > 0).long().numpy(force=True)
        if self.classes_ is None:
            raise ValueError("These probes were fitted on numbers, not on two labels. Use predict.")
        return np.array(self.classes_)[positive]

    def score(self, z: Float[Tensor, "prompt layer head d_head"], y: Any) -> float:
        """Spearman's correlation of the predictions with `y`."""
        predicted = self.predict(z).cpu().double()
        return float(spearman(predicted, as_scores(y, len(predicted))[0]))

    def save(self, path: PathLike) -> None:
        """Write one safetensors file, which `il.load_probes` reads."""
        from .saved import save_probes

        save_probes(self, path)
