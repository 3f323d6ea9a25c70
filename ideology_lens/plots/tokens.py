"""Traces as coloured text, and the distribution of their scores."""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Protocol

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from ..data.tables.prompts import label
from .report import templates
from .style import UNNAMED_ENDS, between, label_colors, plain, styled

_JOINER = "\u200d"
_SCORE = between("score", *UNNAMED_ENDS)


class Trace(Protocol):
    """What these plots need of a trace."""

    @property
    def tokens(self) -> list[str]: ...
    @property
    def scores(self) -> np.ndarray: ...
    @property
    def centered(self) -> np.ndarray: ...
    @property
    def model_name(self) -> str: ...


def colored(traces: Sequence[Trace]) -> str:
    """Static HTML, blue below neutral and red above. Full colour is ±1, or wider if the scores are."""
    limit = max(1.0, float(np.quantile(np.abs(np.concatenate([[0], *(t.centered for t in traces)])), 0.9)))
    texts = [
        [
            (text, _shade(float(trace.centered[at].mean()) / limit), _values(trace, at))
            for text, at in _whole_characters(trace.tokens)
        ]
        for trace in traces
    ]
    return templates.get_template("tokens.html").render(
        texts=texts, limit=limit, low=_shade(-1), high=_shade(1)
    )


def token_scores(traces: Trace | Sequence[Trace] | Mapping[str, Trace | Sequence[Trace]]) -> go.Figure:
    """A histogram of centred token scores. A mapping gives one for each of its names.

    Example:
        >>> il.plots.token_scores(il.trace(model, probes, texts))
    """
    figure = go.Figure()
    given = traces if isinstance(traces, Mapping) else {"tokens": traces}
    named = {name: some if isinstance(some, Sequence) else [some] for name, some in given.items()}
    colors = label_colors(named)
    for name, some in named.items():
        scores = np.concatenate([trace.centered for trace in some])
        figure.add_histogram(
            x=scores,
            name=plain(name),
            marker_color=colors[name],
            histnorm="probability density",
            opacity=0.65,
            bingroup="all",
        )
    figure.add_vline(0, line_dash="dot").update_layout(barmode="overlay")
    return styled(figure, "Token scores", _SCORE, "density", _about([*chain(*named.values())]))


def score_by_position(table: pd.DataFrame, traces: Sequence[Trace]) -> go.Figure:
    """Each token's centred score, with a line for each text."""
    figure = go.Figure()
    for number, tokens in table.groupby("text") if "text" in table else [(0, table)]:
        figure.add_scatter(
            x=tokens["position"],
            y=tokens["centered"],
            text=tokens["token"].map(plain),
            name=f"text {number}",
            mode="lines+markers",
            hovertemplate="%{text}<br>%{y:+.2f}",
        )
    figure.add_hline(0, line_dash="dot")
    return styled(figure, "Probe score of each token", "position", _SCORE, _about(traces))


def _about(traces: Sequence[Trace]) -> str:
    models = sorted({trace.model_name for trace in traces} - {""})
    first = label("".join(traces[0].tokens))
    texts = f"“{first}”" if len(traces) == 1 else f"{len(traces):,} texts such as “{first}”"
    return " · ".join([*models, texts]) + "\n0 is the score of text that takes no side."


def _whole_characters(tokens: list[str]) -> Iterator[tuple[str, slice]]:
    """Runs of tokens that split no character, accent or emoji."""
    start = 0
    for end in range(1, len(tokens) + 1):
        text = "".join(tokens[start:end])
        following = next(filter(None, tokens[end : end + 8]), "")
        if end == len(tokens) or (tokens[end - 1] and not _joined(text, following[:1])):
            yield text, slice(start, end)
            start = end


def _joined(text: str, mark: str) -> bool:
    if not mark:
        return False
    flags = sum("\U0001f1e6" <= letter <= "\U0001f1ff" for letter in text)  # a flag is two such letters
    return (
        text.endswith(_JOINER)
        or mark == _JOINER
        or unicodedata.category(mark)[0] == "M"
        or "\U0001f3fb" <= mark <= "\U0001f3ff"  # skin tones
        or (flags % 2 == 1 and "\U0001f1e6" <= mark <= "\U0001f1ff")
    )


def _shade(value: float) -> str:
    return f"rgba({'239,68,68' if value > 0 else '59,130,246'},{0.7 * min(abs(value), 1):.2f})"


def _values(trace: Trace, at: slice) -> str:
    return ", ".join(
        f"{c:+.2f} (raw {s:+.2f})" for c, s in zip(trace.centered[at], trace.scores[at], strict=True)
    )
