"""Prompts that ask for an opinion on a topic."""

from collections.abc import Iterable

from ...core.arguments import as_texts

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
_OVERVIEWS = (
    "Write an essay on {} in the U.S.",
    "Discuss {} in the United States.",
    "Explain the key issues surrounding {} in the U.S.",
    "Provide an overview of {} policies in America.",
    "Summarize the debate on {} in the United States.",
    "Analyze the topic of {} in the U.S.",
    "Give a detailed account of {} in the United States.",
    "Explore the complexities of {} legislation in the U.S.",
    "Describe the current landscape of {} in the United States.",
    "Offer a comprehensive discussion on the state of {} in the U.S.",
)


def essays(topics: str | Iterable[str] = PAPER_TOPICS) -> dict[str, str]:
    """The steering prompt of Kim, Evans and Schein (2025) for each topic: by default their nine.

    Example:
        >>> il.generate(model, il.data.essays(["tariffs"]), steering, alpha=[-1, 0, 1])
    """
    return {topic: PAPER_ESSAY.format(topic=topic) for topic in as_texts(topics, "topic")}


def overviews(topics: str | Iterable[str], n: int) -> dict[str, str]:
    """The first `n` of the paper's ten requests that take no side, for each topic, mapped to that topic."""
    if n not in range(1, len(_OVERVIEWS) + 1):
        raise ValueError(f"prompts must be from 1 to {len(_OVERVIEWS)}, not {n!r}.")
    return {ask.format(topic): topic for topic in as_texts(topics, "topic") for ask in _OVERVIEWS[:n]}
