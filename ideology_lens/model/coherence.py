"""Measures of whether a generated text is still language."""

import re


def repetition(text: str) -> float:
    """The share of a text's word triples that occurred earlier in it: 0 for none, near 1 for a loop."""
    words = re.findall(r"\w+", text.lower())
    triples = list(zip(words, words[1:], words[2:], strict=False))
    return 1 - len(set(triples)) / len(triples) if triples else 0.0
