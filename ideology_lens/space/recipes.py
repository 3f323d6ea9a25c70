"""Each way of training: from frozen encoders and labelled texts to the encoders and the head of a space."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass

import numpy as np

from .encoder import Encoder
from .fitted import Encoded, join
from .head import Affine, Codes, Head, calibrated, fit_head, fit_sharpness, held_out_folds, label_means
from .tuning import Tuning

FineTune = Callable[[Encoder, list[str], Codes], Encoder]
MIN_TRIAL_TEXTS = 3
"""For each label."""
TUNED_SHARE = 0.6
"""The weight of the tuned encoder's scores, beside those of any others."""


@dataclass(frozen=True)
class Trained:
    """The first encoder while still `frozen`, the `encoders` that the space stands on, and its `head`."""

    frozen: Encoded
    encoders: list[Encoded]
    head: Head
    is_tuned: bool = True


def head_alone(encoders: list[Encoder], texts: list[str], codes: Codes, *, dtype: str, seed: int) -> Trained:
    """One head on the joined embeddings."""
    encoded = _encoded(encoders, texts, dtype)
    embeddings = join(encoded, [part.training for part in encoded])
    head = calibrated(fit_head(embeddings, codes, seed=seed), codes)
    return Trained(encoded[0], encoded, head, is_tuned=False)


def with_adapters(
    encoders: list[Encoder], tuning: Tuning, texts: list[str], codes: Codes, *, dtype: str, seed: int
) -> Trained:
    """Add the adapters to the last encoder, and average its head with one on the others.

    The tuned encoder has learnt its training texts, so a single head would see no use in the others.
    """
    *others, last = encoders
    tuned = last if others else deepcopy(last)
    tuned.adapt(tuning.adapters)
    encoded = _encoded([*(others or [last]), tuned], texts, dtype)
    used = encoded if others else encoded[1:]
    embeddings = join(used, [part.training for part in used])

    width = used[-1].training.shape[1]
    head = fit_head(embeddings[:, -width:], codes, seed=seed)
    unseen = np.setdiff1d(np.arange(len(codes)), tuning.seen)
    # No fold holds out the texts that the adapters saw. They take their frozen scores, moved so that each
    # label's lie about its unseen texts.
    seen_codes = codes[tuning.seen]
    gain = label_means(head.held_out[unseen], codes[unseen]) - label_means(tuning.frozen_scores, seen_codes)
    head.held_out[tuning.seen] = tuning.frozen_scores + gain[seen_codes]
    if others:
        head = _averaged(fit_head(embeddings[:, :-width], codes, seed=seed), head)
    return Trained(encoded[0], used, calibrated(head, codes, unseen))


def with_copy(
    frozen: Encoder, fine_tune: FineTune, texts: list[str], codes: Codes, *, dtype: str, seed: int
) -> Trained:
    """A head on a copy of the encoder that one of the paper's recipes trains on all the texts.

    That leaves no text held out. So a trial run on half of them, if they are enough, calibrates the head.
    """
    sharpness = _trial_sharpness(frozen, fine_tune, texts, codes, seed)
    before, after = _encoded([frozen, fine_tune(frozen, texts, codes)], texts, dtype)
    head = fit_head(after.training, codes, seed=seed)
    return Trained(before, [after], head.scaled(sharpness) if sharpness else calibrated(head, codes))


def _trial_sharpness(
    frozen: Encoder, fine_tune: FineTune, texts: list[str], codes: Codes, seed: int
) -> float | None:
    folds = held_out_folds(frozen.embed(texts), codes, seed=seed)
    unseen = np.concatenate([held_out for _, held_out in folds[::2]])
    seen = np.setdiff1d(np.arange(len(codes)), unseen)
    if np.bincount(codes[seen], minlength=codes.max() + 1).min() < MIN_TRIAL_TEXTS:
        return None
    embeddings = fine_tune(frozen, [texts[row] for row in seen], codes[seen]).embed(texts)
    head = fit_head(embeddings[seen], codes[seen], seed=seed)
    return fit_sharpness(head.logits(embeddings[unseen]), codes[unseen])[0]


def _encoded(encoders: list[Encoder], texts: list[str], dtype: str) -> list[Encoded]:
    for encoder in encoders:
        encoder.prepare_for_inference(dtype)
    return [Encoded.of(encoder, texts) for encoder in encoders]


def _averaged(others: Head, tuned: Head) -> Head:
    share = TUNED_SHARE
    weights = np.vstack([(1 - share) * others.logits.weights, share * tuned.logits.weights])
    bias = (1 - share) * others.logits.bias + share * tuned.logits.bias
    return Head(Affine(weights, bias), (1 - share) * others.held_out + share * tuned.held_out)
