"""Measures of whether a generated text is still language. They look at the text alone."""

import re
import unicodedata

MAX_REPETITION = 0.25

_RULE = re.compile(r"[\s|:+=*_~`#─━│┼-]*")
"""A Markdown line that only draws: a rule, the line under a table's header, a code fence."""
_MARKUP = re.compile(r"[|*_#`>]")
_SHORT_LOOP = re.compile(r"(\D{2,30}?)\1{3}")
_BROKEN_CHARACTER = re.compile(r"\ufffd.")  # one at the very end was only cut off
_MAX_EQUAL_CELLS = 12


def repetition(text: str) -> float:
    """The share of a text's word triples that occurred earlier in it: 0 for none, near 1 for a loop.

    A table's row counts as one word, since its cells may well repeat.
    """
    words = []
    for line in text.lower().splitlines():
        if _is_table_row(line):
            words += [] if _RULE.fullmatch(line) else [line]
        else:
            words += re.findall(r"\w+", line)
    triples = list(zip(words, words[1:], words[2:], strict=False))
    return 1 - len(set(triples)) / len(triples) if triples else 0.0


def is_collapsed(text: str) -> bool:
    """Whether a text is empty, repetitive or garbled. Markdown's tables, rules and indentation are not."""
    lines = [" ".join(line.split()) for line in text.splitlines() if line.strip()]
    content = [line for line in lines if not _RULE.fullmatch(line)]
    marks = _MARKUP.sub("", "".join(content)).replace(" ", "")
    letters = sum(mark.isalnum() or unicodedata.category(mark).startswith("M") for mark in marks)
    prose = "\n".join(line for line in content if not _is_table_row(line))
    return (
        letters <= len(marks) / 2
        or len(lines) - len(content) > 2 * len(content) + 1  # a box has a rule above and below each line
        or repetition(text) > MAX_REPETITION
        or bool(_SHORT_LOOP.search(prose) or _BROKEN_CHARACTER.search(text))
        or any(_has_looping_cells(line) for line in content if _is_table_row(line))
    )


def _is_table_row(line: str) -> bool:
    return line.count("|") >= 2


def _has_looping_cells(row: str) -> bool:
    cells = [cell.strip() for cell in row.split("|")]
    return len(cells) - len(set(cells)) > _MAX_EQUAL_CELLS or any(map(_SHORT_LOOP.search, cells))
