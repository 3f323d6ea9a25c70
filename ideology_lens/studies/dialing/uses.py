"""Thin uses of the dial and the space: a model's own bias, a debate, and scores for probes."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import nan
from typing import TYPE_CHECKING, Any

import pandas as pd
from scipy import stats

from ...core.arguments import as_texts, check_count
from .generators import Generator, writer
from .run import dial
from .targets import locate
from .trials import Trials

if TYPE_CHECKING:
    from datasets import Dataset

    from ...models.adapter import Model
    from ...space import PerspectiveSpace
    from ..generation import Steers


@dataclass(frozen=True, eq=False)
class Bias:
    """Where a generator's answers land. Collapsed ones are left out.

    Attributes:
        position: The mean over questions; NaN in a space without an order.
        interval: Its 95% t interval, with questions as the unit; NaN for one question.
        shares: The share of the answers that has each label.
        answers: Each answer with its measures.
    """

    position: float
    interval: tuple[float, float]
    shares: dict[Any, float]
    answers: pd.DataFrame = field(repr=False)


def bias(
    generator: "Model | Generator",
    space: "PerspectiveSpace",
    questions: str | Iterable[str],
    *,
    samples: int = 1,
    wording: str = "",
    steering: "Steers | None" = None,
    alpha: float = 0.0,
) -> Bias:
    """Measure where a generator's answers land when it is given no perspective.

    To dial it back, pass the same questions to `il.dial` with the target 0.0. Then check on other
    questions, by passing that result's `wording` and `alpha` (with the `steering`) here.
    """
    check_count("samples", samples)
    if alpha and steering is None:
        raise ValueError("alpha does nothing without a steering. Pass steering= too.")
    write, origin = writer(generator, steering, samples), locate(space, (0, 0), None)
    trials = Trials(write, space, as_texts(questions, "question"), samples, origin)
    trials([(wording, float(alpha))])
    answers = trials.history.drop(columns=["step", "wording", "distance", "loss"])
    if answers.collapsed.all():
        raise trials.failure("The generator wrote only empty, repetitive or garbled text. Check it.")
    means = answers.reindex(columns=["prompt", "position"]).groupby("prompt").position.mean().dropna()
    mean = float(means.mean())
    margin = float(stats.t.ppf(0.975, len(means) - 1) * means.sem()) if len(means) > 1 else nan
    shares = answers.label.value_counts(normalize=True).reindex(space.centers_.index, fill_value=0.0)
    return Bias(mean, (mean - margin, mean + margin), shares.to_dict(), answers)


def debate(
    generators: "Model | Generator | Sequence[Model | Generator]",
    space: "PerspectiveSpace",
    question: str,
    targets: Sequence[Any],
    *,
    rounds: int = 2,
    **options: Any,
) -> pd.DataFrame:
    """Let two speakers answer each other, with every turn dialled to its speaker's target.

    Args:
        generators: One generator for both speakers, or a list of two.
        space: A fitted Perspective Space.
        question: What they debate.
        targets: The two speakers' targets.
        rounds: How often each speaks.
        **options: For `il.dial`. The `budget` is that of each turn.

    Returns:
        A row for each turn: `round`, `speaker` (0 or 1), `text`, `distance`, `reached`, `prompt` and
        `alpha`. Ctrl-C returns the turns so far.
    """
    check_count("rounds", rounds)
    speakers = generators if isinstance(generators, list | tuple) else [generators] * 2
    if not isinstance(targets, list | tuple) or len(targets) != 2 or len(speakers) != 2:
        raise ValueError("A debate has two speakers. Pass a list of two targets, and one generator or two.")
    for target in targets:
        locate(space, target, None)
    turns, asked = [], question
    for turn in range(2 * rounds):
        number, speaker = divmod(turn, 2)
        try:
            said = dial(speakers[speaker], space, asked, targets[speaker], **options)
        except KeyboardInterrupt:
            break
        turns.append((number, speaker, said.text, said.distance, said.reached, said.prompt, said.alpha))
        if said.interrupted:
            break
        asked = f"{question} Reply to your opponent, who said {json.dumps(said.text, ensure_ascii=False)}."
    return pd.DataFrame(turns, columns=["round", "speaker", "text", "distance", "reached", "prompt", "alpha"])


def scored(space: "PerspectiveSpace", texts: Iterable[str], *, template: str = "{text}") -> "Dataset":
    """Texts scored by their position in the space, ready for `il.probe` on an axis that has no numbers."""
    from ...data import read

    listed = as_texts(texts)
    return read(pd.DataFrame({"text": listed, "score": space.position(listed)}), template=template)
