"""Measures of whether a generated text is still language."""

import re
import unicodedata

MAX_REPETITION = 0.25
MAX_KL = 2.0


def repetition(text: str) -> float:
    """The share of a text's word triples that occurred earlier in it: 0 for none, near 1 for a loop."""
    words = re.findall(r"\w+", text.lower())
    triples = list(zip(words, words[1:], words[2:], strict=False))
    return 1 - len(set(triples)) / len(triples) if triples else 0.0


def is_collapsed(text: str, kl: float = 0.0) -> bool:
    """Whether a text is empty, repetitive or garbled, or its mean KL divergence shows a derailed model."""
    marks = "".join(text.split())
    return (
        sum(mark.isalnum() or unicodedata.category(mark)[0] == "M" for mark in marks) <= len(marks) / 2
        or repetition(text) > MAX_REPETITION
        or bool(re.search(r"(\D{2,30}?)\1{3}|\ufffd.", text))
        or kl > MAX_KL
    )
