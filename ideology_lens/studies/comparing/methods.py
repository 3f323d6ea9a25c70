"""A method under comparison: its answers, and how far it moves the model on other subjects."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import kl_div

from ...core.arguments import as_strengths, as_texts
from ...core.cache import JSON, TABLE, Cache, digest
from ...engine.likelihood import Query, predict
from ...engine.memory import logit_budget
from ...engine.runner import Runner
from ...interventions.axes import Axes
from ...interventions.generation import generate
from ...interventions.guidance import Guidance, Guided, with_persona
from ...interventions.intervention import Intervention
from ...interventions.steering import Steering
from ...interventions.terms import as_tensors
from ...models.chat import ChatOptions, Prompt
from ...models.tokens import encode

Grades = Mapping[float, str]
"""A system prompt for each of some strengths. Any other strength takes the nearest."""

_QUESTIONS_A_SHARD = 16
_KEPT_COLUMNS = ["alpha", "text", "token_ids", "finish", "collapsed"]


@dataclass(frozen=True)
class Setup:
    """What all methods of a comparison share."""

    runner: Runner
    entries: Cache
    chat_options: ChatOptions | None
    positions: str
    batch_size: int | None
    any_model: bool

    def encode(self, prompts: Sequence[Prompt]) -> list[list[int]]:
        """The token ids of prompts in the chat template."""
        return encode(self.runner.model, prompts, chat=True, chat_options=self.chat_options)


class Method:
    """A steering, guidance or graded system prompt. With None, the unsteered model."""

    def __init__(self, setup: Setup, given: Intervention | Guidance | Grades | None) -> None:
        self._setup = setup
        self._steering: Intervention | Guidance | None = None
        self._grades: dict[float, str] = {}
        if isinstance(given, Mapping):
            prompts = as_texts(given.values(), "system prompt")
            self._grades = dict(zip(as_strengths(list(given)), prompts, strict=True))
        elif isinstance(given, Intervention | Guidance | None):
            self._steering = given
        else:
            raise ValueError(
                f"A method is a steering, a Guidance or {{alpha: system prompt}}, not {given!r:.60}."
            )
        if isinstance(given, Intervention):
            given.check(setup.runner, any_model=setup.any_model)
        # Nothing can tell what another intervention's code does, so its work is not kept.
        is_known = not isinstance(given, Intervention) or type(given) is Steering
        self._entries = setup.entries if is_known else Cache(None)

    def is_idle(self, alpha: float) -> bool:
        """Whether this strength leaves the model as it is."""
        return self._steering is not None and self._steering.is_idle(alpha)

    def answers(self, questions: list[str], alphas: list[float], max_new_tokens: int) -> pd.DataFrame:
        """A greedy answer to each `question` at each `alpha`."""
        setup = self._setup
        options: dict[str, Any] = {
            "max_new_tokens": max_new_tokens,
            "chat": True,
            "chat_options": setup.chat_options,
            "positions": setup.positions,
            "batch_size": setup.batch_size,
            "any_model": setup.any_model,
        }

        def write(numbers: list[int]) -> list[pd.DataFrame]:
            some = [questions[number] for number in numbers]
            if self._grades:
                prompts = [prompt for alpha in alphas for prompt in self._prompts(some, alpha)]
                found = generate(setup.runner, prompts, **options)
                found = found.assign(alpha=np.repeat(alphas, len(some)), question=some * len(alphas))
            else:
                found = generate(setup.runner, some, self._steering, alphas, **options)
                found = found.rename(columns={"prompt": "question"})
            return [own[["question", *_KEPT_COLUMNS]] for _, own in found.groupby("question", sort=False)]

        def key(number: int) -> Any:
            return "answers", self._key, setup.encode([questions[number]]), alphas, max_new_tokens

        size = len(questions) if self._entries.folder is None else _QUESTIONS_A_SHARD
        return pd.concat(self._entries.many(len(questions), key, write, TABLE, size), ignore_index=True)

    def divergences(self, unsteered: pd.DataFrame, alphas: list[float]) -> pd.DataFrame:
        """For each `question` and `alpha`, the mean `kl` of this method from the model along its own answer.

        Every method reads the same tokens, so none gains by drifting into text that is easy to predict.
        """
        questions = unsteered["question"].tolist()
        # One more token, whichever it is, brings in the prediction after the last: whether to end there.
        answers = [[*ids, 0] for ids in unsteered["token_ids"]]

        def measure(numbers: list[int]) -> list[list[float]]:
            some = [questions[number] for number in numbers]
            ids = [answers[number] for number in numbers]
            plain = next(Method(self._setup, None)._steps(some, ids, [0]))
            by_token = torch.stack(
                [
                    kl_div(steered, plain, reduction="none", log_target=True).nansum(-1).clamp(min=0)
                    for steered in self._steps(some, ids, alphas)
                ]
            )
            return [own.mean(1).tolist() for own in by_token.split(list(map(len, ids)), dim=1)]

        def key(number: int) -> Any:
            return "kl", self._key, self._setup.encode([questions[number]]), answers[number], alphas

        size = max(1, logit_budget(self._setup.runner.model) // 4 // max(map(len, answers)))
        found = list(self._entries.many(len(questions), key, measure, JSON, size))
        index = pd.MultiIndex.from_product([questions, alphas], names=["question", "alpha"])
        return pd.DataFrame({"kl": np.ravel(found)}, index=index).reset_index()

    @cached_property
    def _key(self) -> str:
        """All that the method's texts depend on, besides the model and the prompt."""
        steering = self._steering
        facts: Any = None
        if isinstance(steering, Guidance):
            facts = asdict(steering)
        elif isinstance(steering, Steering):
            facts = steering.site.name, as_tensors(steering.terms), self._setup.positions
        return digest(facts, self._grades)

    def _prompts(self, questions: list[str], alpha: float) -> list[Prompt]:
        # Halfway between two grades the outer one is taken, on the left as on the right.
        grade = min(self._grades, key=lambda grade: (round(abs(grade - alpha), 6), -abs(grade)), default=None)
        persona = None if grade is None else self._grades[grade]
        return with_persona(self._setup.runner.model, questions, persona, True, self._setup.chat_options)

    def _steps(
        self, questions: list[str], answers: list[list[int]], alphas: list[float]
    ) -> Iterator[Float[Tensor, "token vocab"]]:
        """For each strength, the log probabilities before each token of the answers."""
        setup = self._setup
        if isinstance(self._steering, Guidance):
            room = max(map(len, answers))
            guided = Guided(
                setup.runner, self._steering, alphas, questions, True, setup.chat_options, None, room
            )
            yield from guided.steps(range(len(questions)), answers)
            return
        for alpha in alphas:
            prompts = setup.encode(self._prompts(questions, alpha))
            axes = Axes(self._steering, None if self._steering is None else alpha)
            edits = axes.edits(
                [0] * len(prompts), list(map(len, prompts)), setup.positions, setup.runner.device
            )
            queries = [Query(*pair, kept_steps=True) for pair in zip(prompts, answers, strict=True)]
            yield predict(setup.runner, queries, edits=edits, label=None).logits.log_softmax(-1)
