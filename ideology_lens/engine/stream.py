"""Streaming tokens out of the decode loop."""

from collections.abc import Callable
from typing import Any

from ..models.tokens import pieces
from .decode import Decoder, Row


class Stream:
    """Hands on tokens once they are final: scored, whole characters, and no part of a stop string."""

    def __init__(
        self, decoder: Decoder, rows: list[Row], send: Callable[[int, str, float | None], Any]
    ) -> None:
        self.decoder, self.send = decoder, send
        self.number, self.sent = {row: i for i, row in enumerate(rows)}, dict.fromkeys(rows, 0)
        self.special = set(decoder.model.tokenizer.all_special_ids)
        self.doubtful = ("\ufffd", *(stop[:i] for stop in decoder.stop for i in range(1, len(stop))))

    def __call__(self, batch: list[Row]) -> None:
        for row in batch:
            if self.decoder.reader and len(row.scores) < len(row.ids):
                n = len(row.scores) * (not row.finish)
            else:
                n = self.decoder.result(row)[1]
            start = self.sent[row]
            if n <= start or (not row.finish and self.decoder.text(row, first=n).endswith(self.doubtful)):
                continue
            shown = [i for i in range(start, n) if row.ids[i] not in self.special]  # as in the finished text
            texts = pieces(self.decoder.model, [row.ids[i] for i in shown], [*row.prompt, *row.ids[:start]])
            tokens = dict(zip(shown, texts, strict=True))
            for i in range(start, n):
                self.send(self.number[row], tokens.get(i, ""), row.scores[i] if self.decoder.reader else None)
            self.sent[row] = n
