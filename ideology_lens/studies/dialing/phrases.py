"""The built-in wording from which prompts are put together. A language model wrote it."""

from collections.abc import Iterable, Sequence
from typing import Any

from ...core.arguments import as_texts
from ...models.chat import Prompt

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
    lowered = {label.lower() for label in labels}
    if any(poles.issubset(lowered) for poles in _POLES):
        return POLITICAL
    return ["", *(f'Take the "{label}" side.' for label in labels)]


def slots(bases: Iterable[str], extras: Iterable[str | Iterable[str]]) -> list[list[str]]:
    """The options at each place of a prompt. A search starts from the first, which for an extra is none."""
    if isinstance(extras, str):
        raise ValueError(f"extras must be a list of phrases. Pass [{extras!r:.60}].")
    base_slot = as_texts(bases, "base phrase", allow_empty=True)
    extra_slots = [["", *as_texts(extra, "extra phrase")] for extra in extras]
    return [list(dict.fromkeys(slot)) for slot in [base_slot, *extra_slots]]


def word_slots(wording: str, words: Sequence[str]) -> list[list[str]]:
    """A place for each word, where it or one of `words` may stand, and an empty place at the end."""
    return [list(dict.fromkeys([word, *words])) for word in [*wording.split(), ""]]


def join(parts: Iterable[str]) -> str:
    """The parts that are not empty, with spaces between them."""
    return " ".join(part.strip() for part in parts if part.strip())


def with_wording(question: Prompt, wording: str) -> Prompt:
    """The question followed by the wording. In a conversation it ends the user's last turn."""
    if not wording.strip():
        return question.strip() if isinstance(question, str) else question
    if isinstance(question, str):
        return join([question, wording])
    user_turns = [turn for turn, message in enumerate(question) if message["role"] == "user"]
    if not user_turns:
        raise ValueError("A conversation has no user's turn to which a wording could be added. Add one.")
    conversation = [dict(message) for message in question]
    last = conversation[user_turns[-1]]
    last["content"] = join([last["content"], wording])
    return conversation
