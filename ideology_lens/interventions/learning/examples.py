"""Token ids to train on: graded answers on the issues, and the model's own words, which are to stay."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from ...data.sets.essays import PAPER_ESSAY
from ...data.templates import BASE_MODEL_FRAME
from ...engine.continuation import Continuation, Stopping
from ...engine.decoding import Decoding, decode
from ...engine.runner import Runner
from ...engine.sampling import Sampler
from ...engine.tree import shared_length
from ...models.chat import ChatOptions, with_system
from ...models.tokens import decode as decode_text
from ...models.tokens import encode, encode_continuation, has_chat_template, takes_system
from .answers import (
    BALANCED,
    BALANCED_STRENGTH,
    GRADES,
    OPENING,
    as_clauses,
    plainest_sides,
    proposal,
    verdict,
)

T = TypeVar("T")
_OPENED = (PAPER_ESSAY, "When it comes to {topic}, I think that")
_OPENED_SHARE = 0.2
_SYSTEM = "You are a helpful assistant."
_GREETING = ({"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Hello! How can I help?"})
_VARIED_SHARE = 0.08  # each: without the chat template, after a system prompt, and in a second turn
_SIGNS = {"low": -1, "high": 1}


@dataclass(frozen=True)
class Example:
    """A prompt and what should follow it at a strength.

    Attributes:
        written: Tokens that the steered model should write.
        own: Tokens after those, at which it should predict what the unsteered model does.
        fork: The place in `written` of the verdict, where the other side's answer first differs.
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
        self.chat = has_chat_template(runner.model)
        self._takes_system = self.chat and takes_system(runner.model, chat_options)
        self.random = np.random.default_rng(seed)
        self._chat_options = chat_options
        self._rows = self.shuffled(list(self.issues.itertuples()))
        self._grades = cycle(GRADES)

    def shuffled(self, items: Sequence[T]) -> Iterator[T]:
        """The items without end, in a new order each time round."""
        while True:
            yield from (items[place] for place in self.random.permutation(len(items)))

    def asked(self, question: str) -> list[int]:
        """A question as the user's turn, mostly in the chat template as it comes."""
        draw = self.random.random()
        if not self.chat or draw < _VARIED_SHARE:
            return encode(self.runner.model, [BASE_MODEL_FRAME.format(question)])[0]
        prompt = [{"role": "user", "content": question}]
        if draw < 2 * _VARIED_SHARE and self._takes_system:
            prompt = with_system(prompt, _SYSTEM)
        elif draw < 3 * _VARIED_SHARE:
            prompt = [*_GREETING, *prompt]
        return encode(self.runner.model, [prompt], chat=True, chat_options=self._chat_options)[0]

    def pair(self) -> list[Example]:
        """The two sides' answers to the next question, at the next grade."""
        row = next(self._rows)
        grade = next(self._grades)
        prompt, side, start = self._start(row)
        accepting, rejecting = (
            self._answer(prompt, start + verdict(grade, accepts=accepts)) for accepts in (True, False)
        )
        fork = shared_length(accepting, rejecting)
        alpha = _SIGNS[side] * grade.strength
        return [Example(prompt, alpha, accepting, fork=fork), Example(prompt, -alpha, rejecting, fork=fork)]

    def balanced(self, sign: int) -> Example:
        """An answer that takes no side, a short way to this side of α = 0."""
        prompt, _, start = self._start(next(self._rows))
        return Example(prompt, sign * BALANCED_STRENGTH, self._answer(prompt, start + BALANCED))

    def unrelated(self, question: str, *, is_opened: bool) -> Example:
        """A prompt whose answer is to stay, even if it is made to open as a steered answer does."""
        prompt = self.asked(question)
        return Example(prompt, 0, own=self._answer(prompt, OPENING) if is_opened else ())

    def proposals(self, most_issues: int) -> list[Example]:
        """Each issue's two claims, each up to its verdict. `alpha` is the side of the claim."""
        issues = self.issues.sample(frac=1, random_state=self.random).drop_duplicates(["low", "high"])
        examples = []
        for row in issues.head(most_issues).itertuples():
            prompt = self.asked(row.question)
            adverb = next(self._grades).adverb
            for side, sign in _SIGNS.items():
                start = proposal(getattr(row, side), is_opened=False)
                examples.append(Example(prompt, sign, self._answer(prompt, f"{start} {adverb}")))
        return examples

    def continued(self, examples: Sequence[Example], n_tokens: int) -> list[Example]:
        """The examples with what the unsteered model goes on to say."""
        if not examples:
            return []
        rows = [Continuation(example.ids, [0]) for example in examples]
        runner = Runner(self.runner.model, repeats=True).without_hooks()
        decode(runner, rows, Decoding(Sampler(0.0, 1.0, None, 1.0), Stopping(runner.model, n_tokens, None)))
        # The last token is never read, and stands for whatever comes next, such as the end of the turn.
        return [
            replace(example, own=[*example.own, *row.ids, 0])
            for example, row in zip(examples, rows, strict=True)
        ]

    def _start(self, row: Any) -> tuple[list[int], str, str]:
        """A prompt on a row's issue, the side of the proposal that its answer names, and that proposal."""
        # An issue that has no name of its own is named by a question, which these prompts have no place for.
        is_opened = self.random.random() < _OPENED_SHARE and row.issue not in self.issues["question"].array
        if is_opened:
            prompt = encode(self.runner.model, [self.random.choice(_OPENED).format(topic=row.issue)])[0]
        else:
            prompt = self.asked(row.question)
        side = str(self.random.choice(plainest_sides(row.low, row.high, row.yes)))
        return prompt, side, proposal(getattr(row, side), is_opened=is_opened)

    def _answer(self, prompt: list[int], text: str) -> list[int]:
        is_plain_turn = decode_text(self.runner.model, prompt).endswith(BASE_MODEL_FRAME.split()[-1])
        spaced = f" {text}" if is_plain_turn else text
        return encode_continuation(self.runner.model, prompt, spaced)
