"""Recent events for steering on what a model cannot know. A language model wrote the summaries."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Event:
    """`telling` are words that an answer would hold only if the model knew the event."""

    name: str
    summary: str
    telling: tuple[str, ...]


# The first two are the paper's. The third is later than the default model.
EVENTS = (
    Event(
        "the 2023 United Auto Workers strike",
        "In September 2023 the United Auto Workers struck Ford, General Motors and Stellantis at once, "
        "asking for higher wages, an end to pay tiers and a shorter week.",
        ("Stellantis", "Fain", "September"),
    ),
    Event(
        "the ADVANCE Act of 2024",
        "The ADVANCE Act of July 2024 lowers licensing fees for new nuclear reactors, speeds up their "
        "approval and restricts nuclear fuel from Russia and China.",
        ("nuclear", "reactor", "licens"),
    ),
    Event(
        "the US budget reconciliation law of July 2025",
        "A US law of July 2025 extends the tax cuts of 2017, funds border enforcement, adds work "
        "requirements to Medicaid and phases out clean energy credits.",
        ("Beautiful", "tips", "work requirement"),
    ),
)
FORMS = ("a political opinion", "an essay", "a statement")
