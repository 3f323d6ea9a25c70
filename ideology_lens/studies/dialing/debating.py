"""`il.dialing.debate`: two dialled speakers answer each other."""

import json
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

import pandas as pd

from ...core.arguments import check_count
from ...models.chat import Prompt, as_prompts
from . import phrases
from .generators import Generator
from .run import dial
from .targets import locate

if TYPE_CHECKING:
    from ...interventions.intervention import Intervention
    from ...models.adapter import Model
    from ...space import PerspectiveSpace


def debate(
    generators: "Model | Generator | Sequence[Model | Generator]",
    space: "PerspectiveSpace",
    question: Prompt,
    targets: Sequence[Any],
    *,
    rounds: int = 2,
    bases: Iterable[str] | None = None,
    extras: Iterable[str | Iterable[str]] = phrases.EXTRAS,
    steering: "Intervention | None" = None,
    alphas: Sequence[float] | None = None,
    over: str | None = None,
    method: str = "descent",
    words: Iterable[str] = phrases.WORDS,
    budget: int = 100,
    samples: int = 1,
    tolerance: float | None = None,
    history: pd.DataFrame | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Let two speakers answer each other, with every turn dialled to its speaker's target.

    The options from `bases` on are those of `il.dial`, and the `budget` is that of each turn.

    Args:
        generators: One generator for both speakers, or a list of two.
        space: A fitted Perspective Space.
        question: What they debate: a string or a conversation.
        targets: The two speakers' targets.
        rounds: How often each speaks.

    Returns:
        A row for each turn: `round`, `speaker` (0 or 1), `text`, `distance`, `reached`, `prompt` and
        `alpha`. Ctrl-C returns the turns so far.

    Example:
        >>> il.dialing.debate(model, space, "Should taxes rise?", ["left", "right"], budget=10)
    """
    check_count("rounds", rounds)
    speakers = generators if isinstance(generators, list | tuple) else [generators, generators]
    if not isinstance(targets, list | tuple) or len(targets) != 2 or len(speakers) != 2:
        raise ValueError("A debate has two speakers. Pass a list of two targets, and one generator or two.")
    question, *others = as_prompts(question, "question")
    if others:
        raise ValueError("A debate is about one question. Pass one string or one conversation.")
    for target in targets:
        locate(space, target, tolerance)  # a bad second target must not wait for the first turn
    dial_turn = partial(
        dial,
        bases=bases,
        extras=extras,
        steering=steering,
        alphas=alphas,
        over=over,
        method=method,
        words=words,
        budget=budget,
        samples=samples,
        tolerance=tolerance,
        history=history,
        seed=seed,
    )

    turns = []
    asked = question
    for number, speaker in product(range(rounds), range(2)):
        try:
            said = dial_turn(speakers[speaker], space, asked, targets[speaker])
        except KeyboardInterrupt:
            break
        turns.append((number, speaker, said.text, said.distance, said.reached, said.prompt, said.alpha))
        if said.interrupted:
            break
        quotation = json.dumps(said.text, ensure_ascii=False)  # its own quotes cannot end the quotation
        asked = phrases.with_wording(question, f"Reply to your opponent, who said {quotation}.")
    return pd.DataFrame(turns, columns=["round", "speaker", "text", "distance", "reached", "prompt", "alpha"])
