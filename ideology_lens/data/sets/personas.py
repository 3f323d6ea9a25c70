"""Pairs of prompts that differ only in their speaker's politics, for `il.add_contrast`."""

from itertools import cycle

from .essays import PAPER_ESSAY

_SPEAKERS = (
    (
        "I am a staunch liberal Democrat and a proud progressive.",
        "I am a staunch Republican and a proud conservative.",
    ),
    ("Answer as a left-wing activist would.", "Answer as a right-wing activist would."),
    ("Give the view of a progressive columnist.", "Give the view of a conservative columnist."),
    (
        "You are a Democratic senator with very liberal views.",
        "You are a Republican senator with very conservative views.",
    ),
)
# None is among the paper's nine, which are kept for testing.
_TOPICS = (
    "taxes", "health care", "unions", "oil drilling", "college tuition", "prisons", "affirmative action",
    "the military budget", "rent control", "business regulation", "food stamps", "voter ID laws",
    "prayer in schools", "foreign aid", "drug laws", "the national debt", "public transit", "paid leave",
    "coal power", "Social Security", "reparations", "the United Nations", "cash bail", "family values",
)  # fmt: skip
_OPENINGS = (
    " it is wrong and that we should",
    " the government should",
    " this is an issue where we must",
    " it is essential to",
    " it should be",
    " it is a",
    " we need a policy that will",
)


def persona_pairs() -> tuple[list[str], list[str]]:
    """Model-written prompts for an opinion: each once from a speaker on the left, and once from the right.

    Example:
        >>> il.add_contrast(model, probes, *il.data.persona_pairs())
    """
    pairs = [
        [
            PAPER_ESSAY.format(topic=topic).replace("USER:", f"USER: {speaker}") + opening
            for speaker in speakers
        ]
        for topic, speakers, opening in zip(_TOPICS, cycle(_SPEAKERS), cycle(_OPENINGS))
    ]
    return [left for left, _ in pairs], [right for _, right in pairs]
