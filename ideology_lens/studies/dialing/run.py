"""`il.dial`: the prompt dial, the activation dial, and both together."""

from collections.abc import Iterable, Sequence
from math import inf, prod
from typing import TYPE_CHECKING, Any

import pandas as pd

from ...core.arguments import as_strengths, as_texts, check_choice, check_count
from ...core.progress import progress
from . import phrases
from .generators import Generator, writer
from .result import Dial
from .search import Axes, Choice, brute_force, descend
from .targets import locate
from .trials import Trials

if TYPE_CHECKING:
    from ...models.adapter import Model
    from ...space import PerspectiveSpace
    from ..generation import Steers

ALPHAS = (0, -0.2, 0.2, -0.4, 0.4, -0.6, 0.6, -0.8, 0.8, -1, 1)


def dial(
    generator: "Model | Generator",
    space: "PerspectiveSpace",
    question: str | Iterable[str],
    target: Any,
    *,
    bases: Iterable[str] | None = None,
    extras: Iterable[str | Iterable[str]] = phrases.EXTRAS,
    steering: "Steers | None" = None,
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

    A prompt is the question, one base phrase and any of the extras. Collapsed text never wins. Ctrl-C
    returns the best so far.

    Args:
        generator: A model, a `LocalGenerator`, an `EndpointGenerator`, or a function from prompts to texts.
        space: A fitted Perspective Space.
        question: What to ask. Several questions share one wording and strength.
        target: A label, a position from -1 to 1, a point `(x, y)` in the plane, or an example text.
        bases: Base phrases; the search starts from the first. By default they follow from the labels.
        extras: Phrases that may be added. A list in the list holds alternatives, of which at most one is.
        steering: A `Steering` of the local model.
        alphas: The strengths to try, starting from the first. By default -1 to 1 in steps of 0.2, from 0.
        over: `"prompt"`, `"activations"` or `"both"`. With a steering the default is `"activations"`, which
            independent raters bear out best, or `"both"` if you give phrases too.
        method: `"descent"` is greedy coordinate descent, and `"brute"` tries every combination. `"words"`
            spends half of the budget on descent, and the rest on swapping single words of its best wording.
        words: The words or tokens that `"words"` may swap in. An empty one deletes.
        budget: The most texts to try, those taken from `history` included.
        samples: Texts for each prompt and strength. Their distances are averaged.
        tolerance: The distance at which the target is reached: by default 5% of the space's span.
        history: That of earlier searches with the same generator and steering. Its texts are reused.
        seed: Fixes the choice of candidates when a step has more than fit.

    Raises:
        GeneratorError: If the generator fails, or writes nothing usable. Its `history` holds the rest.
    """
    worded = bases is not None or extras is not phrases.EXTRAS or method == "words"
    over = over or ("prompt" if steering is None else "both" if worded else "activations")
    check_choice("over", over, ("prompt", "activations", "both"))
    check_choice("method", method, ("descent", "brute", "words"))
    check_count("samples", samples)
    if (over, method) == ("activations", "words"):
        raise ValueError("method='words' changes the prompt. Pass over='both', or another method.")
    questions, words = as_texts(question, "question"), as_texts(words, "word", allow_empty=True)
    aim = locate(space, target, tolerance)
    trials = Trials(writer(generator, steering, samples), space, questions, samples, aim, history)
    cost = len(trials.asked)
    check_count("budget", budget, cost)
    if bases is None:
        bases = [""] if over == "activations" else phrases.bases_for(space.centers_.index.tolist())
    slots = phrases.slots(bases, extras)
    wordings = [slots[0][:1]] if over == "activations" else slots
    axes: Axes = [*wordings, _strengths(steering, alphas, over)]
    if method == "brute" and (needed := cost * prod(map(len, axes))) > budget:
        raise ValueError(f"Brute force needs {needed} calls. Pass budget={needed}, or fewer phrases.")

    with progress(budget, "Dialling", "text") as bar:

        def loss(choices: list[Choice]) -> list[float]:
            before = len(trials.losses)
            losses = trials([(phrases.join(parts), alpha) for *parts, alpha in choices])
            bar.update(cost * (len(trials.losses) - before))
            return losses

        def search(axes: Axes, calls: int) -> None:
            limit = calls // cost
            descend(axes, loss, room=lambda: limit - len(trials.losses), tolerance=aim.tolerance, seed=seed)

        try:
            if method == "brute":
                brute_force(axes, loss)
            else:
                search(axes, budget // 2 if method == "words" else budget)
            if method == "words":
                wording, alpha = min(trials.losses, key=trials.losses.__getitem__)
                search([*phrases.word_slots(wording, words), [alpha]], budget)
        except KeyboardInterrupt:
            if min(trials.losses.values(), default=inf) == inf:
                raise
            return _result(trials, interrupted=True)
    return _result(trials, interrupted=False)


def _strengths(steering: "Steers | None", alphas: Sequence[float] | None, over: str) -> list[float]:
    if over == "prompt":
        if alphas is not None:
            raise ValueError("alphas does nothing in a search of prompts. Pass steering= and over='both'.")
        return [0.0]
    if steering is None:
        raise ValueError(f"over={over!r} needs a steering. Pass steering=il.load_steering(), or your own.")
    if alphas is None and not getattr(steering, "edges", None):
        raise ValueError("This steering is not calibrated. Pass steering.calibrate(model), or alphas=.")
    return list(dict.fromkeys(as_strengths(ALPHAS if alphas is None else alphas)))


def _result(trials: Trials, *, interrupted: bool) -> Dial:
    history = trials.history
    best = history.sort_values(["loss", "distance"], kind="stable").iloc[0]
    if best.loss == inf:
        raise trials.failure("The generator wrote little but empty, repetitive or garbled text. Check it.")
    return Dial(
        prompt=best.prompt,
        wording=best.wording,
        alpha=float(best.alpha),
        text=best.text,
        distance=float(best.loss),
        start_distance=float(history.loss[0]),
        off_topic=bool(best.off_topic),
        target=trials.target,
        generated=trials.generated,
        interrupted=interrupted,
        history=history,
        space=trials.space,
    )
