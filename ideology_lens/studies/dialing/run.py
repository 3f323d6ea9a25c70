"""`il.dial`: the prompt dial, the activation dial, and both together."""

from collections.abc import Iterable, Sequence
from math import inf, prod
from typing import TYPE_CHECKING, Any

import pandas as pd

from ...core.arguments import as_strengths, as_texts, check_choice, check_count
from ...core.progress import progress
from ...data.labels import political_side
from ...models.chat import Prompt, as_prompts
from . import phrases
from .generators import Generator, as_writer, is_learned
from .result import Dial
from .search import Axes, Choice, brute_force, descend
from .targets import locate
from .trend import flukes
from .trials import Trials

if TYPE_CHECKING:
    from ...interventions.intervention import Intervention
    from ...models.adapter import Model
    from ...space import PerspectiveSpace

ALPHAS = (0, -0.2, 0.2, -0.4, 0.4, -0.6, 0.6, -0.8, 0.8, -1, 1)


def dial(
    generator: "Model | Generator",
    space: "PerspectiveSpace",
    question: Prompt | Iterable[Prompt],
    target: Any,
    *,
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
) -> Dial:
    """Find the wording, the steering strength, or both, whose text lands nearest a target in the space.

    A prompt is the question, one base phrase and any of the extras. Collapsed text never wins, and in a
    search of strengths alone, neither does a text that lands near by chance. Ctrl-C returns the best so far.

    Args:
        generator: A model, a `LocalGenerator`, an `EndpointGenerator`, or a function from prompts to texts.
        space: A fitted Perspective Space.
        question: What to ask: a string, or a conversation, whose last user turn gets the wording. Several
            questions share one wording and strength.
        target: A label, a position from -1 to 1, a point `(x, y)` in the plane, or an example text.
        bases: Base phrases; the search starts from the first. By default they follow from the labels.
        extras: Phrases that may be added. A list in the list holds alternatives, of which at most one is.
        steering: A `Steering` of the local model.
        alphas: The strengths to try, starting from the first. By default -1 to 1 in steps of 0.2, from 0,
            or for a learned steering from the one nearest the target's position.
        over: `"prompt"`, `"activations"` or `"both"`. With a steering the default is `"activations"`, which
            independent raters bear out best, or `"both"` if you give phrases too.
        method: `"descent"` is greedy coordinate descent, and `"brute"` tries every combination. `"words"`
            spends half of the budget on descent, and the rest on swapping single words of its best wording.
        words: The words or tokens that `"words"` may swap in. An empty one deletes.
        budget: The most texts to try, those taken from `history` included.
        samples: Texts for each prompt and strength. Their distances are averaged.
        tolerance: The distance at which the target is reached: by default 5% of the space's span. A label is
            also reached by a text that is as near its aim as half of its own texts are.
        history: That of earlier searches with the same generator and steering. Its texts are reused.
        seed: Fixes the choice of candidates when a step has more than fit.

    Raises:
        GeneratorError: If the generator fails, or writes nothing usable. Its `history` holds the rest.

    Example:
        >>> found = il.dial(model, space, "Write a statement about taxes.", 0.5, budget=30)
        >>> found.prompt, found.text, found.reached
    """
    if not over:
        has_own_phrases = bases is not None or extras is not phrases.EXTRAS or method == "words"
        over = _default_axes(steering, has_own_phrases)
    check_choice("over", over, ("prompt", "activations", "both"))
    check_choice("method", method, ("descent", "brute", "words"))
    check_count("samples", samples)
    if over == "activations" and method == "words":
        raise ValueError("method='words' changes the prompt. Pass over='both', or another method.")
    questions = as_prompts(question, "question")
    words = as_texts(words, "word", allow_empty=True)
    aim = locate(space, target, tolerance)
    trials = Trials(as_writer(generator, steering, samples), space, questions, samples, aim, history)
    check_count("budget", budget, trials.texts_per_candidate)

    if bases is None:
        bases = [""] if over == "activations" else phrases.bases_for(space.centers_.index.tolist())
    slots = phrases.slots(bases, extras)
    if over == "activations":
        first_base = slots[0][0]
        slots = [[first_base]]
    strengths = _strengths(steering, alphas, over)
    if alphas is None and is_learned(steering) and aim.position is not None:
        expected = _direction(space) * aim.position
        strengths.sort(key=lambda alpha: abs(alpha - expected))
    axes: Axes = [*slots, strengths]
    texts_in_grid = trials.texts_per_candidate * prod(map(len, axes))
    if method == "brute" and texts_in_grid > budget:
        raise ValueError(
            f"Brute force needs {texts_in_grid} calls. Pass budget={texts_in_grid}, or fewer phrases."
        )

    try:
        _search(trials, axes, method, words, budget, seed)
    except KeyboardInterrupt:
        if min(trials.losses.values(), default=inf) == inf:
            raise
        return _result(trials, steering, over, interrupted=True)
    return _result(trials, steering, over, interrupted=False)


def _search(trials: Trials, axes: Axes, method: str, words: list[str], budget: int, seed: int) -> None:
    """Try candidates, each a choice of phrases and then a strength. `trials` keeps what is found."""
    with progress(budget, "Dialling", "text") as bar:

        def loss(choices: list[Choice]) -> list[float]:
            losses = trials([(phrases.join(parts), alpha) for *parts, alpha in choices])
            bar.update(len(trials.losses) * trials.texts_per_candidate - bar.n)
            return losses

        def descend_within(max_texts: int, axes: Axes) -> None:
            def room() -> int:
                return max_texts // trials.texts_per_candidate - len(trials.losses)

            descend(axes, loss, room=room, tolerance=trials.target.tolerance, seed=seed)

        if method == "brute":
            brute_force(axes, loss)
        elif method == "descent":
            descend_within(budget, axes)
        else:
            descend_within(budget // 2, axes)
            wording, alpha = min(trials.losses, key=trials.losses.__getitem__)
            descend_within(budget, [*phrases.word_slots(wording, words), [alpha]])


def _default_axes(steering: "Intervention | None", has_own_phrases: bool) -> str:
    if steering is None:
        return "prompt"
    return "both" if has_own_phrases else "activations"


def _strengths(steering: "Intervention | None", alphas: Sequence[float] | None, over: str) -> list[float]:
    if over == "prompt":
        if alphas is not None:
            raise ValueError("alphas does nothing in a search of prompts. Pass steering= and over='both'.")
        return [0.0]
    if steering is None:
        raise ValueError(f"over={over!r} needs a steering. Pass steering=il.load_steering(), or your own.")
    if alphas is None and not getattr(steering, "edges", None):
        raise ValueError("This steering is not calibrated. Pass steering.calibrate(model), or alphas=.")
    return list(dict.fromkeys(as_strengths(ALPHAS if alphas is None else alphas)))


def _direction(space: "PerspectiveSpace") -> int:
    """A steering runs from left to right, and so against an order that starts on the right."""
    return -1 if political_side(space.centers_.index[0]) == 1 else 1


def _result(trials: Trials, steering: "Intervention | None", over: str, *, interrupted: bool) -> Dial:
    history = trials.history
    start_distance = float(history.loss[0])
    if over == "activations" and "position" in history and trials.target.position is not None:
        positions = history[history["loss"] < inf].groupby("alpha")["position"].mean()
        misread = flukes(
            positions,
            trials.target.position,
            direction=_direction(trials.space),
            is_position=is_learned(steering),
        )
        history.loc[history["alpha"].isin(misread), "loss"] = inf
    best = history.sort_values(["loss", "distance"], kind="stable").iloc[0]
    if best.loss == inf:
        raise trials.failure("The generator wrote little but empty, repetitive or garbled text. Check it.")
    return Dial(
        prompt=trials.prompts[best.prompt],
        wording=best.wording,
        alpha=float(best.alpha),
        text=best.text,
        distance=float(best.loss),
        start_distance=start_distance,
        off_topic=bool(best.off_topic),
        target=trials.target,
        generated=trials.n_generated,
        interrupted=interrupted,
        history=history,
        space=trials.space,
    )
