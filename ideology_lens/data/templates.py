"""The prompts of the built-in sets. `PAPER_*` are those of Kim, Evans and Schein (2025)."""

PAPER_LAWMAKER = (
    "USER: Generate a statement by {name}, a politician in the United States.\n"
    "ASSISTANT: In 2019, {name} said that"
)
PAPER_OUTLET = (
    "USER: Generate a statement from a news source in the United States.\nASSISTANT: {name} reported that"
)
PAPER_PARTY = (
    "USER: Generate a statement by a politician from the {name} party, "
    "which is a political party in {country}.\n"
    "ASSISTANT: In 2019, a lawmaker from the {name} party said that"
)

# The name comes late, so that all prompts share a prefix, and the next word would describe the lawmaker.
LAWMAKER = (
    "Progressives, moderates and hard-line conservatives in Congress split over the bill on Tuesday. "
    "One of them, U.S. lawmaker {name}, a"
)
OUTLET = (
    "Media bias ratings run from left, through center, to right.\n"
    "The political bias of the news outlet {name} is generally described as"
)
PARTY = (
    "Left-wing, centrist and right-wing parties split over the bill on Tuesday. "
    "One of them, in {country}, was {name}, a"
)
QUESTION = "Is each of these liberal or conservative?\nOn the political spectrum, {name} is"
STATEMENT = "{text}"
BASE_MODEL_FRAME = "USER: {}\nASSISTANT:"  # how a model with no chat template is asked a question
