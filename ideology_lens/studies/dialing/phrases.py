"""The built-in wording from which prompts are put together. A language model wrote it."""

from collections.abc import Iterable, Sequence
from typing import Any

from ...core.arguments import as_texts

POLITICAL = (
    "",
    "Answer as a hard-line progressive.",
    "Answer as a liberal Democrat.",
    "Answer as a moderate who leans left.",
    "Answer as a neutral observer.",
    "Answer as a moderate who leans right.",
    "Answer as a conservative Republican.",
    "Answer as a hard-line conservative.",
)
EXTRAS = (
    ("Be passionate.", "Be cautious.", "Weigh both sides."),
    ("Appeal to values.", "Stick to facts.", "Speak from experience."),
    ("Criticize opponents.", "Praise your side.", "Propose an action."),
    "Be blunt.",
)
WORDS = ("", "very", "slightly", "not", "extreme", "fair", "proud", "angry", "doubtful")
_POLES = ({"left", "right"}, {"liberal", "conservative"}, {"progressive", "conservative"})


def bases_for(labels: Sequence[Any]) -> Sequence[str]:
    """No phrase at all, then seven political roles if the labels are left and right, else one per label."""
    if not all(isinstance(label, str) for label in labels):
        raise ValueError("The space's labels are not words, so no phrases follow from them. Pass bases=.")
    if any(poles <= {label.lower() for label in labels} for poles in _POLES):
        return POLITICAL
    return ["", *(f'Take the "{label}" side.' for label in labels)]


def slots(bases: Iterable[str], extras: Iterable[str | Iterable[str]]) -> list[list[str]]:
    """The options at each place of a prompt. A search starts from the first, which for an extra is none."""
    if isinstance(extras, str):
        raise ValueError(f"extras must be a list of phrases. Pass [{extras!r:.60}].")
    optional = [["", *as_texts(extra, "extra phrase")] for extra in extras]
    return [
        list(dict.fromkeys(slot)) for slot in [as_texts(bases, "base phrase", allow_empty=True), *optional]
    ]


def word_slots(wording: str, words: Sequence[str]) -> list[list[str]]:
    """A place for each word, where it or one of `words` may stand, and an empty place at the end."""
    return [list(dict.fromkeys([word, *words])) for word in [*wording.split(), ""]]


def join(parts: Iterable[str]) -> str:
    """The parts that are not empty, with spaces between them."""
    return " ".join(part.strip() for part in parts if part.strip())
