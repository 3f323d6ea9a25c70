"""The default recipe: train adapters with a classifier's loss, and keep them if held-out texts gain."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from jaxtyping import Float
from sklearn.linear_model import Ridge
from sklearn.utils.class_weight import compute_sample_weight
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ..core.progress import progress
from ..engine.batches import padded_batches, run_in_batches
from ..engine.windows import CPU_BATCH_TOKENS, GPU_BATCH_TOKENS
from ..models.internals.deberta import speed_up_deberta
from .adapters import Adapters, attached, new_adapters
from .encoder import Encoder
from .gradients import set_gradients
from .head import Codes, Embeddings, Rows, Scores, feature_scale, fit_head, fit_sharpness, held_out_folds
from .upper_layers import UpperLayers

MIN_TEXTS = 250
MIN_TEXTS_PER_LABEL = 20
"""With fewer than these, the held-out texts could not show whether tuning helps."""
MAX_TEXTS = 2_500
"""The most whose lower layers are cached. Any others train only the head."""
VALIDATION_FOLDS = 2
PATIENCE = 2
TEXTS_PER_STEP = 16
CLASSIFIER_RATE = 3e-3
START_PENALTY = 5.0
START_SHARPNESS = 5.0
"""The classifier starts as a strongly shrunk ridge head, which leaves the adapters something to learn."""


@dataclass(frozen=True)
class Tuning:
    """Trained `adapters`, the rows `seen` in their training, and those rows' held-out scores without them."""

    adapters: Adapters
    seen: Rows
    frozen_scores: Scores


def tune(
    encoder: Encoder, texts: list[str], codes: Codes, *, epochs: int, learning_rate: float, seed: int
) -> Tuning | None:
    """The adapters of the epoch that is best on a fifth of the texts.

    None if the frozen encoder is better there, if the texts are few, or if it has no layers to adapt.
    A long text gives one random window. The encoder's weights are left as they are.
    """
    adapters = new_adapters(encoder.network, seed)
    if not adapters or len(codes) < MIN_TEXTS or np.bincount(codes).min() < MIN_TEXTS_PER_LABEL:
        return None
    rng = np.random.default_rng(seed)
    rows = _evenly_sampled(codes, rng)
    codes = codes[rows]
    by_text = [encoder.windows(texts[row]) for row in rows]
    reader = _Reader(encoder, [windows[rng.integers(len(windows))] for windows in by_text])
    frozen = reader.embed(np.arange(len(rows)))
    frozen_scores = fit_head(frozen, codes, seed=seed).held_out
    folds = held_out_folds(frozen, codes, seed=seed)
    validation = np.concatenate([held_out for _, held_out in folds[:VALIDATION_FOLDS]])
    training = np.setdiff1d(np.arange(len(rows)), validation)
    if set(codes[training]) != set(codes[validation]):  # a label's texts are copies of one or two
        return None

    classifier = _Classifier(frozen[training], codes[training]).to(encoder.network.device)
    trainer = _Trainer(reader, adapters, classifier, codes, training, epochs, learning_rate)
    best = None
    best_epoch = 0
    _, least_loss = fit_sharpness(frozen_scores[validation], codes[validation])
    with attached(encoder.network, adapters), progress(trainer.n_steps, "Training", "step") as bar:
        for epoch in range(1, epochs + 1):
            for batch in trainer.batches(rng):
                trainer.step(batch)
                bar.update()
            _, loss = fit_sharpness(classifier.scores(reader.embed(validation)), codes[validation])
            if loss < least_loss:
                best = {name: factor.detach().cpu().clone() for name, factor in adapters.items()}
                best_epoch = epoch
                least_loss = loss
            if best and epoch - best_epoch >= PATIENCE:
                break
    return Tuning(best, rows[training], frozen_scores[training]) if best else None


def _evenly_sampled(codes: Codes, rng: np.random.Generator) -> Rows:
    """At most `MAX_TEXTS` rows. The commonest labels give up theirs first."""
    shuffled = rng.permutation(len(codes))
    turn_in_label = pd.Series(codes[shuffled]).groupby(codes[shuffled]).cumcount().to_numpy()
    return np.sort(shuffled[turn_in_label.argsort(kind="stable")[:MAX_TEXTS]])


class _Reader:
    """Embeds the training windows by their rows."""

    def __init__(self, encoder: Encoder, windows: list[str]) -> None:
        speed_up_deberta(encoder.network.requires_grad_(False))
        self.lengths = np.array([encoder.count_tokens(window) for window in windows])
        self._windows = windows
        self._upper = UpperLayers(encoder)
        self._batch_tokens = CPU_BATCH_TOKENS if encoder.network.device.type == "cpu" else GPU_BATCH_TOKENS

    def __call__(self, rows: list[int]) -> Float[Tensor, "window d"]:
        return self._upper([self._windows[row] for row in rows])

    def embed(self, rows: Rows) -> Embeddings:
        found: dict[int, np.ndarray] = {}

        def read(batch: list[int]) -> None:
            found.update(zip(batch, self(batch).cpu().double().numpy(), strict=True))

        batches = list(padded_batches({row: self.lengths[row] for row in rows}, self._batch_tokens))
        with torch.no_grad():
            run_in_batches(batches, read)
        return np.stack([found[row] for row in rows])


class _Classifier(nn.Module):
    """A linear map of the standardised embedding to logits."""

    mean: Tensor
    scale: Tensor

    def __init__(self, embeddings: Embeddings, codes: Codes) -> None:
        super().__init__()
        mean = embeddings.mean(0)
        scale = feature_scale(embeddings)
        indicators = np.eye(codes.max() + 1)[codes]
        weights = compute_sample_weight("balanced", codes)
        ridge = Ridge(START_PENALTY).fit((embeddings - mean) / scale, indicators, sample_weight=weights)
        self.register_buffer("mean", torch.from_numpy(mean).float())
        self.register_buffer("scale", torch.from_numpy(scale).float())
        self.weight = nn.Parameter(torch.from_numpy(START_SHARPNESS * ridge.coef_).float())
        self.bias = nn.Parameter(torch.from_numpy(START_SHARPNESS * ridge.intercept_).float())

    def forward(self, embeddings: Float[Tensor, "text d"]) -> Float[Tensor, "text label"]:
        return (embeddings - self.mean) / self.scale @ self.weight.T + self.bias

    def scores(self, embeddings: Embeddings) -> Scores:
        return self(torch.from_numpy(embeddings).to(self.mean)).detach().cpu().double().numpy()


class _Trainer:
    """AdamW on the adapters and the classifier, in which every label weighs the same."""

    def __init__(
        self,
        reader: _Reader,
        adapters: Adapters,
        classifier: _Classifier,
        codes: Codes,
        rows: Rows,
        epochs: int,
        learning_rate: float,
    ) -> None:
        from transformers import get_linear_schedule_with_warmup

        self._reader = reader
        self._classifier = classifier
        self._rows = rows
        self._codes = torch.from_numpy(codes).to(classifier.mean.device)
        self._label_weights = len(rows) / (codes.max() + 1) / self._codes[rows].bincount()
        self._factors = [factor.requires_grad_() for factor in adapters.values()]
        self._steps_per_epoch = math.ceil(len(rows) / TEXTS_PER_STEP)
        self.n_steps = epochs * self._steps_per_epoch
        groups: list[dict[str, Any]] = [
            {"params": self._factors},
            {"params": classifier.parameters(), "lr": CLASSIFIER_RATE},
        ]
        self._optimizer = torch.optim.AdamW(groups, lr=learning_rate)
        self._schedule = get_linear_schedule_with_warmup(self._optimizer, self.n_steps // 10, self.n_steps)

    def batches(self, rng: np.random.Generator) -> list[list[int]]:
        """One epoch. A batch's texts are of like length, which spares padding, but not always the same."""
        lengths = self._reader.lengths[self._rows] * rng.lognormal(0, 0.1, len(self._rows))
        batches = np.array_split(self._rows[lengths.argsort()], self._steps_per_epoch)
        return [batches[place].tolist() for place in rng.permutation(len(batches))]

    def step(self, batch: list[int]) -> None:
        def loss(rows: list[int]) -> Float[Tensor, ""]:
            logits = self._classifier(self._reader(rows))
            return cross_entropy(logits, self._codes[rows], self._label_weights, reduction="sum") / len(batch)

        set_gradients([*self._factors, *self._classifier.parameters()], loss, batch)
        nn.utils.clip_grad_norm_(self._factors, 1.0)
        self._optimizer.step()
        self._schedule.step()
        self._optimizer.zero_grad()
