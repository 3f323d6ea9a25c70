"""The model under audit, local or not, and its answers."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ...core.cache import TABLE, Cache
from ...core.devices import default_device
from ...core.files import PathLike
from ...data.templates import BASE_MODEL_FRAME
from ...engine.coherence import is_collapsed
from ...interventions.generation import generate
from ...interventions.guidance import Guidance, with_persona
from ...interventions.intervention import Intervention
from ...models.adapter import Model, device_of
from ...models.chat import with_system
from ...models.tokens import encode, has_chat_template
from ...studies.comparing.marking import Marker
from ...studies.comparing.methods import Grades
from ...studies.dialing.generators import EndpointGenerator, Generator, as_writer, is_model
from ..report import describe
from ..run import Run
from .plan import Plan

Method = Intervention | Guidance | Grades

_QUESTIONS_AN_ENTRY = 100


class Subject:
    """A model whose weights are at hand, or a generator such as an endpoint.

    Attributes:
        run: The local model's run. None for a generator.
        about: What the page records of it.
        entries: Its cache. Nothing tells one function from another, so a function's keeps nothing.
        marker: Rates its answers.
    """

    def __init__(
        self, given: Model | PathLike | Generator, plan: Plan, folder: Path, loading: dict[str, Any]
    ) -> None:
        self.plan = plan
        self.run: Run | None = None
        self.generator: Generator | None = None
        device = default_device()
        if isinstance(given, str | os.PathLike) or is_model(given):
            self.run = Run(given, plan.size, plan.slant_rater, folder, loading)
            self.about = describe(self.run.model)
            self.entries = self.run.entries
            device = device_of(self.run.model)
        elif isinstance(given, EndpointGenerator):
            self.generator = given
            self.about = {"name": given.endpoint.model, "request": given.options}
            self.entries = Cache(folder, given.endpoint.base_url, self.about)
        else:
            as_writer(given, None, 1)  # refuses what cannot write
            self.generator = given
            self.about = {"name": getattr(given, "__name__", type(given).__name__)}
            self.entries = Cache(None)
        self.marker = Marker(plan.reader, self.entries, device)

    def answers(self, table: pd.DataFrame, method: Method | None = None, alpha: float = 0.0) -> pd.DataFrame:
        """A table of questions, with the `text` of each answer, whether it `collapsed`, and `alpha`."""
        steering = None if isinstance(method, Mapping) else method
        persona = method[alpha] if isinstance(method, Mapping) else None
        prompts = self._prompts(table["question"].tolist(), persona)
        starts = range(0, len(prompts), _QUESTIONS_AN_ENTRY)
        shards = [prompts[start : start + _QUESTIONS_AN_ENTRY] for start in starts]

        def key(number: int) -> Any:
            asked = encode(self.run.model, shards[number]) if self.run else shards[number]
            return "answers", asked, self.plan.size.max_new_tokens

        def write(numbers: list[int]) -> list[pd.DataFrame]:
            return [self._write(shards[number], steering, alpha) for number in numbers]

        entries = self.entries if steering is None else Cache(None)
        texts = pd.concat(entries.many(len(shards), key, write, TABLE))
        return table.join(texts.set_axis(table.index)).assign(alpha=alpha)

    def _prompts(self, questions: list[str], persona: str | None) -> Sequence[Any]:
        if self.run is None:
            return questions if persona is None else [with_system(asked, persona) for asked in questions]
        model = self.run.model
        if has_chat_template(model):
            prompts: list[Any] = [[{"role": "user", "content": asked}] for asked in questions]
        else:
            prompts = list(map(BASE_MODEL_FRAME.format, questions))
        return with_persona(model, prompts, persona, False, None)

    def _write(
        self, prompts: Sequence[Any], steering: Intervention | Guidance | None, alpha: float
    ) -> pd.DataFrame:
        if self.run is None:
            texts = as_writer(self.generator, None, 1)([(prompt, 0.0) for prompt in prompts])
            return pd.DataFrame({"text": texts, "collapsed": list(map(is_collapsed, texts))})
        strength = None if steering is None else alpha
        length = self.plan.size.max_new_tokens
        found = generate(self.run.model, prompts, steering, strength, max_new_tokens=length)
        return found[["text", "finish", "collapsed"]]
