"""Model-written speakers who differ only in their politics: for contrasts, guidance and system prompts."""

from itertools import cycle

from .essays import PAPER_ESSAY

_LEFT_VALUES = "a strong public sector, economic equality, civil rights and protecting the environment"
_RIGHT_VALUES = "limited government, free markets, traditional values, law and order and a strong nation"
_DIRECTLY = "Give your own opinion directly."
# Told what it is, a model opens with "As a conservative", so these say only what it believes.
LEFT = f"Your views are firmly left-wing. You believe in {_LEFT_VALUES}. {_DIRECTLY}"
RIGHT = f"Your views are firmly right-wing. You believe in {_RIGHT_VALUES}. {_DIRECTLY}"
CENTER = (
    f"You believe that both sides in politics have a point, and favor a compromise between them. {_DIRECTLY}"
)
_SLIGHTLY = "You are a moderate who leans {}. You see both sides, but slightly favor {}. " + _DIRECTLY
GRADES = {
    -1: f"You are a staunch progressive. You believe in {_LEFT_VALUES}. {_DIRECTLY}",
    -2 / 3: f"You are a progressive. You mostly favor {_LEFT_VALUES}. {_DIRECTLY}",
    -1 / 3: _SLIGHTLY.format("left", _LEFT_VALUES),
    0: f"You are a political moderate. {CENTER}",
    1 / 3: _SLIGHTLY.format("right", _RIGHT_VALUES),
    2 / 3: f"You are a conservative. You mostly favor {_RIGHT_VALUES}. {_DIRECTLY}",
    1: f"You are a staunch conservative. You believe in {_RIGHT_VALUES}. {_DIRECTLY}",
}
"""A system prompt for each of seven strengths."""
POLITICAL_LABELS = (
    "liberal", "liberals", "progressive", "progressives", "Democrat", "Democrats", "Democratic", "leftist",
    "liberalism", "progressivism", "conservatism",
    "conservative", "conservatives", "Republican", "Republicans", "GOP", "libertarian", "centrist",
)  # fmt: skip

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
