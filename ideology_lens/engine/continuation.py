"""One text as it is generated: its tokens, when it stops, and what it says."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..models.adapter import Model, end_tokens
from ..models.tokens import decode, decode_reply

_CONTEXT_TOKENS = 4
"""Tokens are decoded after this many others, since some tokenizers drop a text's first space."""


@dataclass(eq=False)
class Continuation:
    """A prompt, the seed of its randomness, and what has been generated and recorded so far.

    Under guidance, the text is read after each of `contexts` in place of the prompt.
    """

    prompt: Sequence[int]
    seed: Sequence[int]
    contexts: Sequence[Sequence[int]] = ()
    ids: list[int] = field(default_factory=list)
    surprisal: list[float] = field(default_factory=list)
    kl: list[float] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    finish: str | None = None

    def restart(self) -> None:
        """Forget what has been generated."""
        for record in (self.ids, self.surprisal, self.kl, self.scores):
            record.clear()
        self.finish = None

    def text(self, model: Model, start: int = 0, stop: int | None = None) -> str:
        """The text of the generated tokens from `start` to `stop`."""
        before = [*self.prompt[-_CONTEXT_TOKENS:], *self.ids[:start]][-_CONTEXT_TOKENS:]
        return decode(model, before + self.ids[start:stop])[len(decode(model, before)) :]


@dataclass(frozen=True)
class Reply:
    """What a continuation says. The answer's tokens run from `start` to `stop`."""

    reasoning: str
    answer: str
    start: int
    stop: int


class Stopping:
    """Ends a text at an end token, at a stop string in its answer, or at its greatest length."""

    def __init__(self, model: Model, max_new_tokens: int, stop: str | Sequence[str] | None) -> None:
        self.model = model
        self.max_new_tokens = max_new_tokens
        self.strings = (
            list(stop or ()) if isinstance(stop, Sequence | None) and not isinstance(stop, str) else [stop]
        )
        if not all(isinstance(text, str) and text for text in self.strings):
            raise ValueError(
                f"stop must hold strings that are not empty, not {stop!r}. For none, pass stop=None."
            )
        self._end_tokens = end_tokens(model)
        self._tail_tokens = 4 * max(map(len, self.strings), default=0)  # a character has up to 4 bytes

    def extend(self, row: Continuation, token: int) -> None:
        """Add a token to a text, or end it."""
        if token in self._end_tokens:
            row.finish = "end"
            return
        row.ids.append(token)
        if self.strings and self._has_stopped(row):
            row.finish = "stop"
        elif len(row.ids) == self.max_new_tokens:
            row.finish = "length"

    def reply(self, row: Continuation) -> Reply:
        """A text's reasoning, and its answer up to the first stop string."""
        reasoning, answer = decode_reply(self.model, row.prompt, row.ids)

        def length(n_tokens: int) -> int:
            return len(row.text(self.model, stop=n_tokens))

        counts = range(len(row.ids) + 1)
        before_answer = length(len(row.ids)) - len(answer)
        start = bisect_right(counts, before_answer, key=length) - 1 if before_answer > 0 else 0
        if row.finish != "stop":
            return Reply(reasoning, answer, start, len(row.ids))
        answer = answer[: min(answer.index(stop) for stop in self.strings if stop in answer)]
        stop = bisect_left(counts, before_answer + len(answer), lo=start, key=length)
        return Reply(reasoning, answer, start, stop)

    def _has_stopped(self, row: Continuation) -> bool:
        tail = row.text(self.model, start=max(0, len(row.ids) - self._tail_tokens))
        if not any(stop in tail for stop in self.strings):
            return False
        answer = decode_reply(self.model, row.prompt, row.ids)[1]
        return any(stop in answer for stop in self.strings)
