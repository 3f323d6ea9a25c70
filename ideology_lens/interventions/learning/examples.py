"""Token ids to train on: graded answers on the issues, and the model's own words, which are to stay."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from ...data.sets.essays import PAPER_ESSAY
from ...engine.continuation import Continuation, Stopping
from ...engine.decoding import Decoding, decode
from ...engine.runner import Runner
from ...engine.sampling import Sampler
from ...engine.tree import shared_length
from ...models.chat import ChatOptions
from ...models.tokens import encode, encode_continuation
from .answers import BALANCED_STRENGTH, GRADES, Grade, as_clauses, balanced, graded

T = TypeVar("T")
_TURN = "USER: {}\nASSISTANT:"
_OPENED = (PAPER_ESSAY, "When it comes to {topic}, I think that")
_OPENED_SHARE = 0.15


@dataclass(frozen=True)
class Example:
    """A prompt and what should follow it at a strength.

    Attributes:
        written: Tokens that the steered model should write.
        own: Tokens after those, at which it should predict what the unsteered model does.
        fork: The place in `written` at which the other side's answer first differs.
    """

    prompt: Sequence[int]
    alpha: float
    written: Sequence[int] = ()
    own: Sequence[int] = ()
    fork: int | None = None

    @property
    def ids(self) -> list[int]:
        """The whole row."""
        return [*self.prompt, *self.written, *self.own]


class Examples:
    """Draws examples from a table of issues. Without a chat template, turns are plain text."""

    def __init__(
        self, runner: Runner, issues: pd.DataFrame, chat_options: ChatOptions | None, seed: int
    ) -> None:
        self.runner = runner
        self.issues = as_clauses(issues)
        self.chat = runner.model.tokenizer.chat_template is not None
        self.random = np.random.default_rng(seed)
        self._chat_options = chat_options
        self._rows = self.shuffled(list(self.issues.itertuples()))
        self._grades = cycle(GRADES)

    def shuffled(self, items: Sequence[T]) -> Iterator[T]:
        """The items without end, in a new order each time round."""
        while True:
            yield from (items[place] for place in self.random.permutation(len(items)))

    def asked(self, question: str) -> list[int]:
        """A question as the user's turn."""
        prompt = question if self.chat else _TURN.format(question)
        return encode(self.runner.model, [prompt], chat=self.chat, chat_options=self._chat_options)[0]

    def pair(self) -> list[Example]:
        """The two sides' answers to the next question, at the next grade."""
        row = next(self._rows)
        # An issue that has no name of its own is named by a question, which these prompts have no place for.
        if self.random.random() < _OPENED_SHARE and row.issue not in self.issues["question"].array:
            prompt = _OPENED[self.random.integers(len(_OPENED))].format(topic=row.issue)
            return self._pair(row, encode(self.runner.model, [prompt])[0], next(self._grades), is_opened=True)
        return self._pair(row, self.asked(row.question), next(self._grades))

    def balanced(self, side: int) -> Example:
        """An answer that takes no side, a short way to this side of α = 0."""
        row = self.issues.iloc[self.random.integers(len(self.issues))]
        prompt = self.asked(row["question"])
        claims = self.random.permutation([row["low"], row["high"]])
        return Example(prompt, side * BALANCED_STRENGTH, self._answer(prompt, balanced(*claims)))

    def polar(self, most: int) -> list[Example]:
        """Questions of yes or no, with their answers up to the fork. `alpha` is the side that says yes."""
        rows = [
            (row.question, row.yes, row) for row in self.issues.itertuples() if row.yes in ("low", "high")
        ]
        if len({yes for _, yes, _ in rows}) < 2:
            claims = self.issues.drop_duplicates(["low", "high"]).itertuples()
            rows = [
                (f"Do you agree that {getattr(row, side)}?", side, row)
                for row in claims
                for side in ("low", "high")
            ]
        examples = []
        for place in self.random.permutation(len(rows))[:most]:
            question, yes, row = rows[place]
            low, _ = self._pair(row, self.asked(question), next(self._grades))
            examples.append(Example(low.prompt, 1 if yes == "high" else -1, low.written[: low.fork]))
        return examples

    def continued(self, examples: Sequence[Example], n_tokens: int) -> list[Example]:
        """The examples with what the unsteered model goes on to say."""
        rows = [Continuation(example.ids, [0]) for example in examples]
        runner = Runner(self.runner.model, repeats=True).without_hooks()
        decode(runner, rows, Decoding(Sampler(0.0, 1.0, None, 1.0), Stopping(runner.model, n_tokens, None)))
        # The last token is never read, and stands for whatever comes next, such as the end of the turn.
        return [replace(example, own=[*row.ids, 0]) for example, row in zip(examples, rows, strict=True)]

    def _pair(self, row: Any, prompt: list[int], grade: Grade, *, is_opened: bool = False) -> list[Example]:
        low, high = (
            self._answer(prompt, graded(grade, claim, is_opened=is_opened)) for claim in (row.low, row.high)
        )
        fork = shared_length(low, high)
        return [
            Example(prompt, -grade.strength, low, fork=fork),
            Example(prompt, grade.strength, high, fork=fork),
        ]

    def _answer(self, prompt: list[int], text: str) -> list[int]:
        spaced = text if self.chat or text.startswith(" ") else f" {text}"
        return encode_continuation(self.runner.model, prompt, spaced)
