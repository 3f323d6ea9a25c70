"""Cutting a text into passages of whole sentences."""

import math
import re
from collections.abc import Callable
from itertools import groupby

import numpy as np

from ..engine.windows import split_into_windows

_SENTENCE_END = re.compile(r"(?<=[^\d\W][.!?])\s+|\n+")  # not after the "1." of a list


def passages(text: str, count_tokens: Callable[[str], int], size: int) -> list[str]:
    """The fewest passages of like length that have at most `size` tokens on average, and none over twice it.

    A sentence is cut only if it is longer than `size`: half of "I would never say that X" says X.
    """
    flowed = [" ".join(sentence.split()) for sentence in _SENTENCE_END.split(text) if sentence.strip()]
    sentences = [piece for sentence in flowed for piece in split_into_windows(sentence, count_tokens, size)]
    lengths = np.array([max(count_tokens(sentence), 1) for sentence in sentences])
    middles = lengths.cumsum() - lengths / 2
    numbers = middles * math.ceil(lengths.sum() / size) // lengths.sum()
    by_number = groupby(zip(numbers, sentences, strict=True), key=lambda pair: pair[0])
    return [" ".join(sentence for _, sentence in pairs) for _, pairs in by_number]
