"""`il.scale`: texts on a scale, and groups of them with intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch

from ...core.files import PathLike, check_writable
from ...models.adapter import Model
from ...stats.intervals import correlation_interval
from ...stats.ranks import spearman
from .corpus import (
    MIN_CODES,
    Columns,
    as_table,
    codes_of,
    columns_of,
    is_folder,
    numbered,
    texts_of,
    units_of,
)
from .learning import assign_folds, blocks_of, learn, read_in_chunks
from .result import Agreement, Scaling
from .scorers import as_scorer
from .sentences import sentence_table, text_positions


def scale(
    texts: Any,
    *,
    text: str = "text",
    by: Columns = None,
    unit: Columns = None,
    human: Any = None,
    order: Sequence[Any] | None = None,
    missing: Sequence[Any] | None = None,
    scorer: Any = None,
    low: str | None = None,
    high: str | None = None,
    model: Model = None,
    template: str | None = None,
    split: bool = True,
    cache: PathLike | None = None,
    seed: int = 0,
) -> Scaling:
    """Put texts on a scale, by default from left (about −1) to right (1), and average them within groups.

    A text's position is the mean of its sentences' positions, weighted by their lengths.

    Args:
        texts: Sentences or whole documents: a list, a DataFrame, a Dataset, a file as in
            `il.data.read_table`, or a folder of .txt and .md files, whose rows have a `file` and a `folder`.
        text: The column of texts.
        by: The columns that make the groups, such as `["party", "year"]`. For a folder, by default `file`.
        unit: The column whose equal values are not independent, such as the speaker. By default texts are.
        human: The column of people's codes, or the codes themselves, for a random sample of the rows. The
            others are empty. Positions are then learned from the codes and are on their scale, and each
            group's estimate is corrected for the errors that its coded texts show.
        order: If the codes are labels, those labels from low to high.
        missing: Numbers that stand for no code, such as `[-9, 99]`.
        scorer: Probes, a space, a rater or a judge, in place of the built-in left-right scorer. With claims,
            a `StanceRater` or a judge.
        low: The claim at −1. With `high`, the scale is stance, and sentences on other subjects are left out.
        high: The claim at +1.
        model: The model of the probes or of the built-in scorer. By default SmolLM2-1.7B-Instruct is loaded
            once, in int8 on an x86 CPU. With `human`, any model will do.
        template: The prompt that the probes were fitted on, with `{text}`. Without it they give the mean of
            a sentence's trace.
        split: Score sentence by sentence. With False each text is read in one piece.
        cache: A folder that keeps the model's readings, as in `il.capture`.
        seed: Fixes the folds.

    Example:
        >>> il.scale(["Tax the rich.", "Cut red tape."]).texts["position"]
        >>> il.scale(table, text="speech", by=["party", "year"], unit="speaker", human="code").plot()
    """
    table, text = as_table(texts, text)
    by = columns_of(table, "file" if is_folder(texts) and by is None else by, "by")
    unit = columns_of(table, unit, "unit")
    listed = texts_of(table[text])
    units = units_of(table, unit)
    if human is None and (order is not None or missing is not None):
        raise ValueError("order= and missing= describe people's codes. Pass those as human=.")
    codes = None if human is None else codes_of(_code_column(table, human), listed, order, missing)
    check_writable(cache, folder=True)
    chosen = as_scorer(scorer, (low, high), model, template, cache, has_codes=codes is not None)
    sentences = sentence_table(listed, split=split)
    is_seen = chosen.was_trained_on(listed)

    if codes is None:
        sentence_of, distinct = pd.factorize(sentences["sentence"])
        scores = np.concatenate([reading.scores for reading in read_in_chunks(chosen, distinct)])
        sentences["position"] = scores[sentence_of]
        if sentences["position"].isna().all():
            raise ValueError(
                "No sentence could be placed. Check that the texts are on the subject of any claims, and "
                "that any judge's replies can be read."
            )
        validity = None
    else:
        is_coded = ~np.isnan(codes.values)
        blocks = blocks_of(listed, is_coded, numbered(table, by), units)
        sentences = learn(chosen, sentences, codes.values, assign_folds(blocks, is_coded, seed))
        is_fresh = is_coded & ~is_seen
        fresh_codes = np.where(is_fresh, codes.values, np.nan)
        validity = _agreement(sentences, fresh_codes, blocks) if is_fresh.sum() >= MIN_CODES else None
    table = table.rename(columns={"position": "position_original"})
    return Scaling(
        table.assign(position=text_positions(sentences, len(table)).to_numpy()),
        sentences[["row", "sentence", "position"]],
        validity,
        by,
        unit,
        chosen.name,
        chosen.ends if codes is None else codes.ends,
        None if codes is None else codes.values,
        int(is_seen.sum()),
    )


def _code_column(table: pd.DataFrame, human: Any) -> pd.Series:
    if isinstance(human, str):
        return table[columns_of(table, human, "human")[0]]
    column = pd.Series(human, name="code")
    if len(column) != len(table):
        raise ValueError(
            f"There are {len(table)} texts but {len(column)} codes. Give one for each, with NaN for none."
        )
    return column


def _agreement(sentences: pd.DataFrame, codes: np.ndarray, blocks: np.ndarray) -> Agreement:
    is_coded = ~np.isnan(codes)
    y = torch.tensor(codes[is_coded])
    held_out, own = (
        torch.tensor(text_positions(sentences.assign(position=sentences[name]), len(codes))[is_coded].values)
        for name in ("position", "score")
    )
    low, high = correlation_interval(
        lambda rows: spearman(held_out[rows], y[rows]), len(y), groups=blocks[is_coded], cross_validated=True
    )
    has_score = ~own.isnan()
    return Agreement(
        count=len(y),
        spearman=float(spearman(held_out, y)),
        interval=(float(low), float(high)),
        mean_error=float((held_out - y).abs().mean()),
        unlearned=float(spearman(own[has_score], y[has_score])) if has_score.any() else np.nan,
    )
