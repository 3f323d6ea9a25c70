"""From a table of issues to the terms of a steering."""

import pandas as pd

from ...core.site import Z
from ...engine.runner import Runner
from ...engine.source import Source
from ...models.chat import ChatOptions
from ...models.tokens import decode
from ...raters.claims import StanceReader
from ...raters.stance import stance
from ..terms import Terms
from .examples import Example, Examples
from .training import train

_LEAN_QUESTIONS = 18
_LEAN_TOKENS = 32


def learn_terms(
    runner: Runner,
    issues: pd.DataFrame,
    others: list[str],
    layers: list[int],
    *,
    steps: int,
    seed: int,
    chat_options: ChatOptions | None,
    rater: StanceReader | None,
) -> tuple[Source, Terms]:
    """The edit of these layers' head outputs, trained on the issues that are not marked as a test."""
    issues = issues[issues["split"] != "test"]
    if issues.empty:
        raise ValueError("Every issue has split='test', so none is left to learn from. Drop that column.")
    source = Source(layers, None, *Z.shape(runner.model.cfg)).of(runner)
    examples = Examples(runner, issues, chat_options, seed)
    # Balanced answers lie between the model's own lean and the other side, so that α stays monotone.
    balanced_sign = 1 if _own_lean(examples, issues, rater) <= 0 else -1
    return source, train(examples, source, others, balanced_sign, steps)


def _own_lean(examples: Examples, issues: pd.DataFrame, rater: StanceReader | None) -> float:
    some = issues.sample(min(len(issues), _LEAN_QUESTIONS), random_state=0)
    asked = [Example(examples.asked(question), 0) for question in some["question"]]
    texts = [
        decode(examples.runner.model, found.own[:-1]) for found in examples.continued(asked, _LEAN_TOKENS)
    ]
    return (
        stance(texts, some["low"], some["high"], question=some["question"], rater=rater)["stance"]
        .fillna(0)
        .mean()
    )
