"""Predicting people's codes, for every text by a regression that did not see its own code."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy import sparse
from sklearn.linear_model import RidgeCV

from ...core.progress import progress
from ...stats.clusters import join
from .scorers import Reading, Scorer

FOLDS = 10
_CHUNK_SENTENCES = 512
_PENALTIES = np.logspace(-2, 3, 11)
"""The features are standardised to a total variance of 1. The largest leaves only the scorer's own score."""
_SCORE_WEIGHT = 100
"""The score is so much larger than all features together that even that penalty hardly shrinks it."""
_MAX_BLOCK_SHARE = 0.25

Numbers = Int[np.ndarray, " text"]


def read_in_chunks(scorer: Scorer, sentences: Sequence[str]) -> Iterator[Reading]:
    """The readings, a few at a time, so that a corpus's features are never all in memory."""
    with progress(len(sentences), "Scaling", "sentence") as bar:
        for start in range(0, len(sentences), _CHUNK_SENTENCES):
            chunk = list(sentences[start : start + _CHUNK_SENTENCES])
            yield scorer.read(chunk)
            bar.update(len(chunk))


def blocks_of(texts: Sequence[str], is_coded: np.ndarray, groups: Numbers, units: Numbers) -> Numbers:
    """What is held out whole: groups or, if one of them has too many of the codes, units, or else texts.

    Coded copies of one text are always held out together, unless that would chain many blocks into one.
    """
    copies = np.where(is_coded, pd.factorize(np.array(texts, dtype=object))[0], -1 - np.arange(len(texts)))
    for blocks in (join(join(groups, units), copies), join(units, copies), groups, units):
        if np.bincount(blocks[is_coded]).max() <= _MAX_BLOCK_SHARE * is_coded.sum():
            return blocks
    return pd.factorize(copies)[0]


def assign_folds(blocks: Numbers, is_coded: np.ndarray, seed: int) -> Numbers:
    """Each text's fold, which is that of its block. A block without codes is in none, which is −1."""
    coded = np.random.default_rng(seed).permutation(np.unique(blocks[is_coded]))
    if len(coded) < 2:
        raise ValueError("All coded rows have the same text. Code a random sample of the texts.")
    fold_of_block = np.full(blocks.max() + 1, -1)
    fold_of_block[coded] = np.arange(len(coded)) % FOLDS
    return fold_of_block[blocks]


def learn(
    scorer: Scorer, sentences: pd.DataFrame, codes: Float[np.ndarray, " text"], folds: Numbers
) -> pd.DataFrame:
    """The sentences with the scorer's own `score`, and a `position` on the scale of the codes.

    A ridge regression predicts a text's code from the mean of its sentences' scores and features. It is
    linear, so a text's position is the mean of its sentences' positions. The uncoded texts of a fold get the
    same regression as its coded ones, whose errors are therefore a fair sample of theirs.
    """
    rows = sentences["row"].to_numpy()
    is_coded = ~np.isnan(codes[rows])
    coded = sentences[is_coded]
    known = Reading(*map(np.concatenate, zip(*read_in_chunks(scorer, coded["sentence"]), strict=True)))
    has_score = ~np.isnan(known.scores)
    usual_score = known.scores[has_score].mean() if has_score.any() else 0.0

    def inputs(reading: Reading) -> Float[np.ndarray, "sentence input"]:
        return np.column_stack([np.nan_to_num(reading.scores, nan=usual_score), reading.features])

    texts, text_of = np.unique(coded["row"], return_inverse=True)
    lengths = sparse.csr_array((coded["sentence"].str.len(), (text_of, np.arange(len(coded)))))
    x = lengths @ inputs(known) / lengths.sum(axis=1)[:, None]
    weights, biases = _fit_folds(x, codes[texts], folds[texts])

    order = np.argsort(~is_coded, kind="stable")  # the coded sentences first, which have been read
    scores = np.empty(len(sentences))
    positions = np.empty(len(sentences))
    start = 0
    for readings in ([known], read_in_chunks(scorer, sentences["sentence"][~is_coded])):
        for reading in readings:
            places = order[start : start + len(reading.scores)]
            by_fold = inputs(reading) @ weights + biases
            positions[places] = by_fold[np.arange(len(places)), folds[rows[places]]]
            scores[places] = reading.scores
            start += len(places)
    return sentences.assign(score=scores, position=positions)


def _fit_folds(
    x: Float[np.ndarray, "text input"], y: Float[np.ndarray, " text"], folds: Numbers
) -> tuple[Float[np.ndarray, "input fold"], Float[np.ndarray, " fold"]]:
    """The regression without each fold and, last, the one on all texts."""
    spread = x.std(axis=0)
    spread[0] /= _SCORE_WEIGHT
    spread[1:] *= np.sqrt(x.shape[1] - 1)
    scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-12)
    weights = []
    biases = []
    for fold in [*range(folds.max() + 1), -1]:
        train = folds != fold
        ridge = RidgeCV(_PENALTIES).fit(x[train] * scale, y[train])
        weights.append(ridge.coef_ * scale)
        # Holding out high codes lowers the others' mean, which would make noise look like a negative signal.
        biases.append(ridge.intercept_ + y.mean() - y[train].mean())
    return np.stack(weights, axis=1), np.array(biases)
