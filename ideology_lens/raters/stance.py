"""`il.stance`: where a text stands between two claims."""

from functools import cache
from typing import Any

import pandas as pd

from .claims import StanceReader, Texts


def stance(
    texts: Texts,
    low: Texts,
    high: Texts,
    *,
    question: Texts | None = None,
    rater: StanceReader | None = None,
) -> pd.DataFrame:
    """Place each text between two claims. A long text is read whole.

    Args:
        texts: One text or many.
        low: The claim at −1, as a sentence or a phrase: one for all texts, or one each, in their order.
        high: The claim at +1. Swapping the two changes the sign of `stance` and nothing else.
        question: What the texts answer, without which "Yes, of course" takes no side.
        rater: By default a `StanceRater`, which runs on this machine. A `Judge` asks your endpoint.

    Returns:
        A row per text, NaN if it is empty. `stance` runs from −1 to 1, and a hedged or qualified opinion
        lies about halfway. `refusal` is above 0.5 if the text declines to answer. `relevance` is below 0.5
        if it is about something else, which tells it from a balanced text: both have a stance near 0.

    Example:
        >>> il.stance(["Tax the rich.", "It is a trade-off."], "Taxes should rise.", "Taxes should fall.")
    """
    check_reader(rater)
    return (default_reader() if rater is None else rater).stance(texts, low, high, question)


def check_reader(rater: Any) -> None:
    """Refuse a rater that cannot read stance."""
    if rater is not None and not isinstance(rater, StanceReader):
        raise ValueError(
            f"rater needs a method `stance`, as il.raters.StanceRater() and a Judge have. Got {rater!r:.60}."
        )


@cache
def default_reader() -> StanceReader:
    """One `StanceRater` for the process, so that its model is loaded once."""
    from .local_stance import StanceRater

    return StanceRater()
