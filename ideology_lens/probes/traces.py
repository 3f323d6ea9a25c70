"""Scoring a text token by token."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, overload

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..core.arguments import as_texts
from ..core.cache import TENSOR
from ..core.files import PathLike, write_text
from ..engine.capture import SHARD_ROWS, model_steps
from ..engine.reading import Span, read
from ..models.adapter import Model, device_of
from ..models.tokens import encode, own_tokens, pieces
from .estimator import Head, HeadProbes
from .readout import Readout, check_probes, neutral_scores


class _Shown:
    def _repr_html_(self) -> str:
        from ..plots.tokens import colored

        return colored(self if isinstance(self, list) else [self])  # type: ignore[list-item]

    def to_html(self, path: PathLike | None = None) -> str:
        """The coloured text as a page that needs no network. With `path`, it is written there too."""
        from ..plots.report import page

        html = page("Trace", self._repr_html_())
        if path is not None:
            write_text(path, html)
        return html


@dataclass(frozen=True, eq=False)
class Trace(_Shown):
    """A text's tokens and their scores.

    Attributes:
        tokens: One string a token. A character that spans several belongs to the last of them.
        token_ids: Their ids.
        scores: The probes' raw reading at each token.
        neutral: Their mean reading of text that takes no side, which is the colours' zero.
        template: How many tokens at the start and at the end belong to a chat template.
    """

    tokens: list[str]
    token_ids: list[int]
    scores: np.ndarray
    neutral: float
    template: tuple[int, int] = (0, 0)

    @property
    def centered(self) -> np.ndarray:
        """The scores less `neutral`."""
        return self.scores - self.neutral

    @property
    def mean(self) -> float:
        """The whole text's score: the mean of `centered`, without a chat template's tokens."""
        own = self.centered[self.template[0] : len(self.tokens) - self.template[1]]
        return float(own.mean()) if len(own) else float("nan")

    def to_frame(self) -> pd.DataFrame:
        """A row a token."""
        columns = {
            "token": self.tokens,
            "token_id": self.token_ids,
            "score": self.scores,
            "centered": self.centered,
        }
        return pd.DataFrame(columns).rename_axis("position").reset_index()


class Traces(_Shown, list[Trace]):
    """A list of traces, which show themselves on one scale."""

    def to_frame(self) -> pd.DataFrame:
        """A row a token, with the number of its `text`."""
        frames = dict(enumerate(trace.to_frame() for trace in self))
        return pd.concat(frames, names=["text"]).reset_index("text").reset_index(drop=True)


class HeadTraces:
    """Every head's scores of one text, from which the trace of any heads follows without the model."""

    def __init__(self, model: Model, probes: HeadProbes, text: str) -> None:
        probes.source_.check(model)
        self.probes, (self.ids,), layers = probes, encode(model, as_texts(text)), list(probes.source_.layers)
        self.tokens, self.neutral = pieces(model, self.ids), neutral_scores(model, probes)
        self.scores = probes.intercept_.cpu().float().repeat(len(self.ids), 1, 1)

        def keep(span: Span, layer: int, z: Tensor) -> None:
            at = layers.index(layer)
            self.scores[:, at] += (z[0].float() * probes.coef_[at].to(z.device)).sum(-1).cpu()

        read(model, [self.ids], layers, keep)

    def of(self, heads: Sequence[Head]) -> Trace:
        """The mean of these heads."""
        at = self.probes.index(heads)
        return Trace(
            self.tokens, self.ids, self.scores[:, *at].mean(1).numpy(), float(self.neutral[at].mean())
        )


@overload
def trace(model: Model, probes: HeadProbes, texts: str, **options: Any) -> Trace: ...
@overload
def trace(
    model: Model, probes: HeadProbes, texts: Iterable[str] | Iterable[Sequence[int]], **options: Any
) -> Traces: ...
def trace(  # type: ignore[misc]
    model: Model,
    probes: HeadProbes,
    texts: Any,
    *,
    heads: Sequence[Head] | None = None,
    k: int | None = None,
    chat: bool = False,
    cache: PathLike | None = None,
    any_model: bool = False,
) -> Trace | Traces:
    """Score every token of one text, or of each of several.

    Args:
        model: A `TransformerBridge` or a `HookedTransformer`.
        probes: Probes fitted on that model.
        texts: A string, or a list of strings or of lists of token ids.
        heads: The heads whose mean is taken, such as `[(12, 3)]`. By default the top `k`.
        k: By default that of the probes.
        chat: Put each text in the model's chat template, as a user's turn.
        cache: A folder that keeps the scores of every 256 texts, as in `il.capture`.
        any_model: Use probes that were fitted on another model of the same shape.
    """
    check_probes(probes)
    heads = probes.top_heads(k) if heads is None else list(heads)
    readout = Readout(probes, heads)
    probes.source_.check(model, any_model=any_model)
    rows = _token_rows(model, texts, chat)
    size = len(rows) if cache is None else SHARD_ROWS
    shards = [rows[start : start + size] for start in range(0, len(rows), size)]
    steps = model_steps(model, cache, "trace", readout.weights, readout.intercept)
    scores = torch.cat(list(steps.many(shards, lambda at: [_scores(model, readout, shards[at[0]])], TENSOR)))
    neutral = float(neutral_scores(model, probes)[probes.index(heads)].mean())
    frames = own_tokens(model, as_texts(texts), chat=True) if chat else [(0, 0)] * len(rows)
    parts = zip(rows, scores.split(list(map(len, rows))), frames, strict=True)
    traces = Traces(
        Trace(pieces(model, ids), ids, part.numpy().copy(), neutral, frame) for ids, part, frame in parts
    )
    return traces[0] if isinstance(texts, str) else traces


def _scores(model: Model, readout: Readout, rows: list[list[int]]) -> Tensor:
    """Every token's score, one row after another."""
    ends = list(accumulate(map(len, rows), initial=0))
    starts = torch.tensor(ends[:-1], device=device_of(model))
    scores = torch.full((ends[-1] + 1,), readout.intercept, device=starts.device)  # padding goes to the last

    def keep(span: Span, layer: int, z: Tensor) -> None:
        pos = torch.arange(z.shape[1], device=starts.device)
        places = (starts[span.rows, None] + span.start + pos).where(pos < span.lengths[:, None], ends[-1])
        scores.index_add_(0, places.flatten(), readout.part(layer, z).to(scores).expand_as(places).flatten())

    read(model, rows, list(readout.weights), keep)
    return scores[:-1].cpu()


def _token_rows(model: Model, texts: Any, chat: bool) -> list[list[int]]:
    if not (isinstance(texts, list) and texts and all(isinstance(ids, list | tuple) for ids in texts)):
        return encode(model, as_texts(texts), chat=chat)
    for row, ids in enumerate(texts):
        if not 0 < len(ids) <= model.cfg.n_ctx or not all(i in range(model.cfg.d_vocab) for i in ids):
            raise ValueError(f"Row {row} must be 1 to {model.cfg.n_ctx} token ids of this model.")
    return [list(ids) for ids in texts]
