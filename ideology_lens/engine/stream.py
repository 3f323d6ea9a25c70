"""Streaming an answer's tokens out of the decode loop."""

from collections.abc import Callable, Sequence
from typing import Any

from ..models.chat import REASONING_MARKERS
from ..models.tokens import decode, pieces
from .continuation import Continuation, Stopping

_MARKER_TOKENS = 12
"""The most tokens that a marker of reasoning and the space after it may take."""


class Stream:
    """Hands on tokens once they are final: scored, whole characters, and no part of a stop string."""

    def __init__(
        self,
        rows: Sequence[Continuation],
        stopping: Stopping,
        send: Callable[[int, str, float | None], Any],
        *,
        scored: bool,
    ) -> None:
        self._rows = rows
        self._stopping = stopping
        self._model = stopping.model
        self._send = send
        self._scored = scored
        self._next: dict[int, int] = {}
        """For each row whose answer has begun, its first token that has not been sent."""
        self._done: set[int] = set()
        self._special = set(self._model.tokenizer.all_special_ids)
        stop_starts = (stop[:length] for stop in stopping.strings for length in range(1, len(stop)))
        self._unfinished_endings = ("\ufffd", *stop_starts)

    def __call__(self, number: int) -> None:
        row = self._rows[number]
        if number in self._done or (number not in self._next and not self._find_answer(number)):
            return
        start = self._next[number]
        stop = len(row.ids)
        if row.finish:
            stop = self._stopping.reply(row).stop
            self._done.add(number)
        elif stop <= start or row.text(self._model).endswith(self._unfinished_endings):
            return
        shown = [place for place in range(start, stop) if row.ids[place] not in self._special]
        texts = pieces(self._model, [row.ids[place] for place in shown], [*row.prompt, *row.ids[:start]])
        text_at = dict(zip(shown, texts, strict=True))
        for place in range(start, stop):
            self._send(number, text_at.get(place, ""), row.scores[place] if self._scored else None)
        self._next[number] = stop

    def _find_answer(self, number: int) -> bool:
        """Note where a row's answer starts, once that is clear. Its reasoning is not sent."""
        row = self._rows[number]
        tail = decode(self._model, row.ids[-_MARKER_TOKENS:], special=True)
        has_closed = any(closing in tail for closing in REASONING_MARKERS.values())
        if not (row.finish or has_closed or len(row.ids) <= _MARKER_TOKENS):
            return False
        reply = self._stopping.reply(row)
        if not row.finish and any(opening.startswith(reply.answer.strip()) for opening in REASONING_MARKERS):
            return False
        self._next[number] = reply.start
        return True
