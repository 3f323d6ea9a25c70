"""Scoring a text token by token."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from einops import einsum
from torch import Tensor

from ..core.cache import TENSOR
from ..core.files import PathLike, write_text
from ..core.heads import Head
from ..core.result import Result
from ..core.site import Site, as_site
from ..engine.capture import SHARD_ROWS, model_cache
from ..engine.reading import read_tokens
from ..engine.readout import Readout
from ..engine.runner import Runner
from ..models.adapter import Model
from ..models.chat import ChatOptions, Prompt, as_conversation, as_prompts, is_single
from ..models.tokens import encode, is_templated, own_tokens, pieces
from .estimator import HeadProbes
from .readout import Role, check_probes, neutral_scores, readout_of, trace_heads

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


class _ColouredText(Result):
    """One trace or several, which show themselves as coloured text."""

    def plot(self) -> "Figure":
        """The centred score of each of the text's own tokens."""
        from ..plots.tokens import score_by_position

        return score_by_position(self.table.query("own"), self if isinstance(self, list) else [self])  # type: ignore[list-item]

    def to_frame(self) -> pd.DataFrame:
        """The same as `table`."""
        return self.table

    def to_html(self, path: PathLike | None = None) -> str:
        """The coloured text as a page that needs no network. With `path`, it is written there too."""
        from ..plots.report import page

        html = page("Trace", self._repr_html_())
        if path is not None:
            write_text(path, html)
        return html

    def _repr_html_(self) -> str:
        from ..plots.tokens import colored

        return colored(self if isinstance(self, list) else [self])  # type: ignore[list-item]


@dataclass(frozen=True, eq=False, repr=False)
class Trace(_ColouredText):
    """A text's tokens and their probe scores.

    Attributes:
        tokens: One string a token. A character that spans several belongs to the last of them.
        token_ids: Their ids.
        scores: The probes' raw score at each token.
        neutral: The colours' zero: their mean score on text that takes no side. For a model's answer in chat,
            it is the midpoint of answers that take the left's side and the right's.
        template: How many tokens at the start and at the end are not the text's own: a chat template's,
            those of earlier turns, or a model's reasoning. In the residual stream and the MLP's output the
            first token is one of them, since it is an attention sink.
        model_name: The model that read the text.
        heads: The heads whose mean the scores are.
    """

    tokens: list[str]
    token_ids: list[int]
    scores: np.ndarray
    neutral: float
    template: tuple[int, int] = (0, 0)
    model_name: str = ""
    heads: Sequence[Head] = ()

    @property
    def centered(self) -> np.ndarray:
        """The scores less `neutral`."""
        return self.scores - self.neutral

    @property
    def mean(self) -> float:
        """The whole text's score: the mean of `centered` over its own tokens."""
        own = self.centered[self._is_own]
        return float(own.mean()) if len(own) else float("nan")

    @property
    def _is_own(self) -> np.ndarray:
        before, after = self.template
        positions = np.arange(len(self.tokens))
        return (before <= positions) & (positions < len(self.tokens) - after)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each token: its `position`, `token`, `token_id`, `score` and `centered` score.

        `own` says whether it counts toward `mean`.
        """
        columns = {"token": self.tokens, "token_id": self.token_ids, "score": self.scores}
        table = pd.DataFrame(columns).assign(centered=self.centered, own=self._is_own)
        return table.rename_axis("position").reset_index()

    def figures(self) -> dict[str, Any]:
        """`mean` and `neutral`."""
        return {"mean": self.mean, "neutral": self.neutral}


class Traces(_ColouredText, list[Trace]):
    """A list of traces, which show themselves on one scale."""

    @property
    def table(self) -> pd.DataFrame:
        """The tables of all traces, with the number of each one's `text`."""
        tables = {number: trace.table for number, trace in enumerate(self)}
        return pd.concat(tables, names=["text"]).reset_index("text").reset_index(drop=True)

    def figures(self) -> dict[str, Any]:
        """How many `texts` there are."""
        return {"texts": len(self)}

    def _shown_table(self) -> pd.DataFrame:
        return pd.DataFrame([(one.mean, "".join(one.tokens)[:80]) for one in self], columns=["mean", "text"])


class HeadTraces:
    """Every head's scores on one text, from which the trace of any heads follows without the model."""

    def __init__(self, model: Model, probes: HeadProbes, text: Prompt) -> None:
        runner = Runner(model)
        source = probes.source_
        source.check(runner)
        prompts = as_prompts(text, "text")
        framing: dict[str, Any] = {
            "chat": is_templated(prompts[0], source.chat),
            "chat_options": source.chat_options,
        }
        self._probes = probes
        (self._ids,) = encode(model, prompts, **framing)
        self._template = _without_sink(own_tokens(model, prompts, **framing)[0], as_site(source.site))
        self._tokens = pieces(model, self._ids)
        self._neutral = neutral_scores(runner, probes, _role(prompts[0], source.chat), source.chat_options)

        def by_head(layer: int, x: Tensor) -> Tensor:
            coef = probes.coef_[list(source.layers).index(layer)].to(x.device, torch.float32)
            return einsum(x.float(), coef, "token head d_head, head d_head -> token head")

        wanted = [range(len(self._ids))]
        found = read_tokens(runner, [self._ids], wanted, as_site(source.site), source.layers, by_head)
        self._scores = (
            torch.stack([found[layer].cpu() for layer in source.layers], 1) + probes.intercept_.cpu()
        )

    def of(self, heads: Sequence[Head]) -> Trace:
        """The mean of these heads."""
        layers, places = self._probes.index(heads)
        scores = self._scores[:, layers, places].mean(1).numpy()
        neutral = float(self._neutral[layers, places].mean())
        return Trace(self._tokens, self._ids, scores, neutral, self._template, heads=heads)


def trace(
    model: Model,
    probes: HeadProbes,
    texts: Prompt | Iterable[Prompt] | Iterable[Sequence[int]],
    *,
    heads: Sequence[Head] | None = None,
    k: int | None = None,
    chat: bool | None = None,
    chat_options: ChatOptions | None = None,
    cache: PathLike | None = None,
    any_model: bool = False,
) -> Any:
    """Score every token of one text, or of each of several, at the site that the probes were fitted on.

    Args:
        model: A `TransformerBridge` or a `HookedTransformer`.
        probes: Probes fitted on that model.
        texts: A string or a conversation, or a list of those or of lists of token ids.
        heads: The heads whose mean is taken, such as `[(12, 3)]`. By default the top `k`.
        k: By default that of the probes. But if they tell left from right, a model's answer in chat is
            scored by the four of those heads that do so best on built-in answers.
        chat: Put each string into the chat template as a user's turn. By default as for the probes' prompts.
        chat_options: Variables for the chat template. By default those of the probes' prompts.
        cache: A folder that keeps the scores of every 256 texts, as in `il.capture`.
        any_model: Use probes that were fitted on another model of the same shape.

    Returns:
        A `Trace` for one text, and `Traces` for a list.

    Example:
        >>> il.trace(model, il.load_probes(), "Some would raise the minimum wage.").mean
    """
    check_probes(probes)
    if heads is None and k is not None:
        heads = probes.top_heads(k)
    runner = Runner(model)
    probes.source_.check(runner, any_model=any_model)
    chat = probes.source_.chat if chat is None else chat
    chat_options = probes.source_.chat_options if chat_options is None else chat_options
    rows, templates, roles = _tokenize(model, texts, chat, chat_options)

    traces = {}
    for role in dict.fromkeys(roles):
        chosen = trace_heads(runner, probes, role, chat_options) if heads is None else list(heads)
        readout = readout_of(probes, chosen, runner.device)
        neutral = float(neutral_scores(runner, probes, role, chat_options)[probes.index(chosen)].mean())
        numbers = [number for number, own_role in enumerate(roles) if own_role == role]
        scores = _token_scores(runner, readout, [rows[number] for number in numbers], cache)
        for number, own in zip(numbers, scores, strict=True):
            ids = rows[number]
            template = _without_sink(templates[number], readout.site)
            traces[number] = Trace(
                pieces(model, ids), ids, own, neutral, template, model.cfg.model_name, chosen
            )
    return traces[0] if is_single(texts) else Traces(traces[number] for number in range(len(rows)))


def _token_scores(
    runner: Runner, readout: Readout, rows: list[list[int]], cache: PathLike | None
) -> list[np.ndarray]:
    entries = model_cache(runner, cache, "trace", readout.site.name, readout.weights, readout.intercept)
    size = len(rows) if entries.folder is None else SHARD_ROWS
    shards = [rows[start : start + size] for start in range(0, len(rows), size)]

    def score(numbers: list[int]) -> list[Tensor]:
        shard = shards[numbers[0]]
        wanted = [range(len(ids)) for ids in shard]
        parts = read_tokens(runner, shard, wanted, readout.site, list(readout.weights), readout.part)
        return [readout.total(parts).cpu()]

    scores = torch.cat(list(entries.many(len(shards), shards.__getitem__, score, TENSOR)))
    return [own.numpy().copy() for own in scores.split(list(map(len, rows)))]


def _role(prompt: Prompt, chat: bool) -> Role:
    return as_conversation(prompt)[-1]["role"] if is_templated(prompt, chat) else None


def _without_sink(template: tuple[int, int], site: Site) -> tuple[int, int]:
    return max(template[0], site.first_scored), template[1]


def _tokenize(
    model: Model, texts: Any, chat: bool, chat_options: ChatOptions | None
) -> tuple[list[list[int]], list[tuple[int, int]], list[Role]]:
    """Each text's token ids, how many of them at each end are not its own, and whose turn it is."""
    if not (isinstance(texts, list) and texts and all(map(_is_token_ids, texts))):
        prompts = as_prompts(texts, "text")
        rows = encode(model, prompts, chat=chat, chat_options=chat_options)
        templates = own_tokens(model, prompts, chat=chat, chat_options=chat_options)
        return rows, templates, [_role(prompt, chat) for prompt in prompts]
    for row, ids in enumerate(texts):
        if not 0 < len(ids) <= model.cfg.n_ctx or not all(0 <= token < model.cfg.d_vocab for token in ids):
            raise ValueError(f"Row {row} must be 1 to {model.cfg.n_ctx} token ids of this model.")
    return [list(map(int, ids)) for ids in texts], [(0, 0)] * len(texts), [None] * len(texts)


def _is_token_ids(text: Any) -> bool:
    return isinstance(text, list | tuple) and all(isinstance(token, Integral) for token in text)
