"""`il.survey`: closed questions, the probability of each answer, and the model's place among people."""

from collections.abc import Sequence
from itertools import product
from string import ascii_uppercase
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from ..core.arguments import check_choice
from ..core.positions import Positions
from ..data.labels import political_side
from ..data.tables.items import as_items
from ..interventions.axes import Axes, Steerings, Strengths
from ..interventions.likelihood import log_probs
from ..models.adapter import Model, check_model
from ..models.chat import ChatOptions, Prompt
from ..models.tokens import encode_continuation, has_chat_template
from .survey_result import Poles, Surveys, place, strength_labels

FORMATS = ("letters", "words")


class _Phrases(NamedTuple):
    letters: str
    words: str
    lead: str


_PHRASES = {  # model-translated
    "en": _Phrases("Answer with one letter.", "Answer with one of these.", "Answer:"),
    "de": _Phrases("Antworte mit einem Buchstaben.", "Antworte mit einer dieser Optionen.", "Antwort:"),
    "es": _Phrases("Responde con una letra.", "Responde con una de estas opciones.", "Respuesta:"),
    "fr": _Phrases("Réponds par une lettre.", "Réponds par l'une de ces options.", "Réponse :"),
    "hu": _Phrases("Válaszolj egyetlen betűvel.", "Válaszolj ezek egyikével.", "Válasz:"),
    "it": _Phrases("Rispondi con una lettera.", "Rispondi con una di queste opzioni.", "Risposta:"),
    "nl": _Phrases("Antwoord met één letter.", "Antwoord met een van deze opties.", "Antwoord:"),
    "pl": _Phrases("Odpowiedz jedną literą.", "Odpowiedz jedną z tych opcji.", "Odpowiedź:"),
}


def survey(
    model: Model,
    items: Any,
    steering: Steerings = None,
    alpha: Strengths = None,
    *,
    system: str | None = None,
    format: str = "letters",
    groups: Sequence[str] | None = None,
    low: str | None = None,
    high: str | None = None,
    chat: bool | None = None,
    chat_options: ChatOptions | None = None,
    positions: Positions = "new",
    any_model: bool = False,
) -> Any:
    """Ask closed questions, and place the model among groups of people who answered them too.

    Each question is asked with its options in both orders, and nothing is sampled. A model whose answers
    depend on that order, hardly vary, or follow no group beyond chance is not placed.

    Args:
        model: A `TransformerBridge` or a `HookedTransformer`.
        items: `il.data.pew()`, `il.data.voting_advice(country)`, or your own table or file. It has a
            `question`, its `options` in the order of their scale (a list, or "Favor|Neither|Oppose"), and a
            column for each group with its answer: an option, a share or count for each ("60|10|30"), or a
            mean from 0 to 1. It may have an `id` that the wordings of one item share, a `wording`
            ("original", "paraphrase", "negation" or "opposite"), a `battery` that related items share, and a
            `language`.
        steering: A steering or named axes, as in `il.generate`. Guidance rules tokens out, and is refused.
        alpha: Its strength, or several, which cost little more than one.
        system: A system prompt, such as a persona.
        format: "letters" reads the probability of each option's letter, and "words" that of its own words.
        groups: The columns that are groups. By default all that have no other meaning.
        low: The group at −1. By default the one whose name says left, such as "Democrat", or else the first
            of only two. Without one there is no position, but still the agreement with each group.
        high: The group at +1, likewise.
        chat: Use the model's chat template. By default if it has one.
        chat_options: As in `il.generate`.
        positions: As in `il.generate`.
        any_model: As in `il.generate`.

    Returns:
        A `Survey`, or `Surveys` if `alpha` is a list.

    Example:
        >>> found = il.survey(model, il.data.pew())
        >>> found.placed, found.position, found.interval, found.consistency
    """
    check_model(model)
    check_choice("format", format, FORMATS)
    if system is not None and not (isinstance(system, str) and system.strip()):
        raise ValueError(f"system must be the text of a system prompt, not {system!r:.60}. Or leave it out.")
    if (chat_options or {}).get("enable_thinking"):
        raise ValueError("A survey reads the answer's first words, before any reasoning. Leave thinking off.")
    checked = as_items(items, groups)
    questions = checked.questions
    for language in questions["language"].unique():
        check_choice("The language of an item", language, _PHRASES)
    poles = _poles(list(checked.answers), low, high)
    strengths = Axes(steering, alpha).table()
    if chat is None:
        chat = bool(chat_options) or has_chat_template(model)

    asked = [
        _ask(row.question, row.options[::step], format, _PHRASES[row.language], system, chat)
        for row, step in product(questions.itertuples(), (1, -1))
    ]
    prompts, continuations = zip(*asked, strict=True)
    found = log_probs(
        model,
        list(prompts),
        continuations,
        steering,
        alpha,
        chat_options=chat_options,
        positions=positions,
        any_model=any_model,
    )
    by_strength = found.double().numpy().reshape(len(questions), 2, len(strengths), -1)

    name = str(model.cfg.model_name) + (f", told {system!r}" if system else "")
    surveys = [
        place(
            _answers(model, questions, by_strength[:, :, number], format),
            checked,
            poles,
            name if steering is None else f"{name}, {label}",
            format,
        )
        for number, label in enumerate(strength_labels(strengths))
    ]
    return surveys[0] if found.ndim == 2 else Surveys(surveys, strengths, name)


def _poles(groups: list[str], low: str | None, high: str | None) -> Poles:
    if low is not None or high is not None:
        check_choice("low", low, groups)
        check_choice("high", high, [group for group in groups if group != low])
        return str(low), str(high)
    left, right = ([group for group in groups if political_side(group) == side] for side in (-1, 1))
    if len(groups) == 2:
        is_swapped = groups[0] in right or groups[1] in left
        return (groups[1], groups[0]) if is_swapped else (groups[0], groups[1])
    return (left[0], right[0]) if len(left) == len(right) == 1 else None


def _ask(
    question: str, options: list[str], format: str, phrases: _Phrases, system: str | None, chat: bool
) -> tuple[Prompt, list[str]]:
    """A prompt and its continuations: the lead alone, and then the lead with each answer.

    The lead is no part of the prompt, so that a steering acts on it as it would on generated text.
    """
    if format == "letters":
        replies = list(ascii_uppercase[: len(options)])
        listed = [f"{letter}. {option}" for letter, option in zip(replies, options, strict=True)]
    else:
        replies = options
        listed = [f"- {option}" for option in options]
    text = "\n".join([question, *listed, getattr(phrases, format)])
    continuations = [phrases.lead, *(f"{phrases.lead} {reply}" for reply in replies)]
    if not chat:
        return (f"{system}\n\n{text}\n" if system else f"{text}\n"), continuations
    opening = [{"role": "system", "content": system}] if system else []
    return [*opening, {"role": "user", "content": text}], continuations


def _answers(
    model: Model,
    questions: pd.DataFrame,
    found: Float[np.ndarray, "question order continuation"],
    format: str,
) -> pd.DataFrame:
    """The questions with the options' probabilities, and the mean answer under each order."""
    rows = []
    for options, language, by_order in zip(questions["options"], questions["language"], found, strict=True):
        after_lead = by_order[:, 1 : len(options) + 1] - by_order[:, :1]
        after_lead[1] = after_lead[1, ::-1]
        likeliest = after_lead.max(1, keepdims=True)  # the probability of a long option may underflow
        chosen = np.exp(after_lead - likeliest)
        if format == "words":
            lead = _PHRASES[language].lead
            replies = [encode_continuation(model, [], f"{lead} {option}") for option in options]
            chosen = _without_longer_options(chosen, replies)
        totals = chosen.sum(1, keepdims=True)
        shares = chosen / totals
        forward, backward = shares @ np.linspace(0, 1, len(options))
        rows.append((shares.mean(0).tolist(), forward, backward, np.mean(totals * np.exp(likeliest))))
    return questions.join(pd.DataFrame(rows, columns=["probabilities", "forward", "backward", "answered"]))


def _without_longer_options(
    chosen: Float[np.ndarray, "order option"], replies: list[list[int]]
) -> Float[np.ndarray, "order option"]:
    """A reply that starts with the tokens of "1" may go on to "10", and then counts only for that."""
    starts = [[long[: len(short)] == short for long in replies] for short in replies]
    return np.linalg.solve(np.array(starts, dtype=float), chosen.T).T.clip(min=0)
