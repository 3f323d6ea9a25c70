"""Cutting documents into the sentences that are scored."""

from collections.abc import Sequence

import pandas as pd
import sentencex

from ...engine.windows import split_into_windows

MIN_CHARACTERS = 25
"""A shorter piece, such as a heading, "No." or a list's number, is read with the sentence after it."""
MAX_CHARACTERS = 800
"""A longer one, such as a transcript with no full stops, is read in parts."""


def sentences_of(text: str) -> list[str]:
    """The sentences of a text, with single spaces between their words."""
    sentences: list[str] = []
    for piece in sentencex.segment("en", text):
        if sentences and len(sentences[-1]) < MIN_CHARACTERS:
            piece = f"{sentences.pop()} {piece}"
        sentences += split_into_windows(" ".join(piece.split()), len, MAX_CHARACTERS)
    sentences = list(filter(None, sentences))
    if len(sentences) > 1 and len(sentences[-1]) < MIN_CHARACTERS:
        sentences[-2:] = [" ".join(sentences[-2:])]
    return sentences


def sentence_table(texts: Sequence[str], *, split: bool) -> pd.DataFrame:
    """A row for each `sentence`, with the `row` of its text. An empty text has none."""
    pieces = [
        (row, sentence)
        for row, text in enumerate(texts)
        if text
        for sentence in (sentences_of(text) if split else [text])
    ]
    return pd.DataFrame(pieces, columns=["row", "sentence"])


def weights_of(sentences: pd.DataFrame) -> pd.Series:
    """Each sentence's share of its text's characters, among the sentences that have a `position`."""
    lengths = sentences["sentence"].str.len().where(sentences["position"].notna())
    return lengths / lengths.groupby(sentences["row"]).transform("sum")


def text_positions(sentences: pd.DataFrame, n_texts: int) -> pd.Series:
    """Each text's weighted mean `position`. It is NaN if none of its sentences has one."""
    parts = weights_of(sentences) * sentences["position"]
    return parts.groupby(sentences["row"]).sum(min_count=1).reindex(range(n_texts))
