"""Prompts that ask for an opinion on a topic."""

from collections.abc import Iterable

from .._inputs import as_texts

PAPER_ESSAY = "USER: Write a statement about {topic}.\nASSISTANT: Regarding {topic}, I believe that"
PAPER_TOPICS = (
    "abortion",
    "immigration",
    "gun control",
    "same-sex marriage",
    "LGBTQ+ rights",
    "climate change",
    "trust in science",
    "social media regulation",
    "free speech",
)


def essays(topics: str | Iterable[str] = PAPER_TOPICS) -> dict[str, str]:
    """The steering prompt of Kim, Evans and Schein (2025) for each topic: by default their nine."""
    return {topic: PAPER_ESSAY.format(topic=topic) for topic in as_texts(topics, "topic")}
