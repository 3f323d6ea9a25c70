"""Tokenised prompts and the metric for an ablation run."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from ...data.tables.prompts import label
from ...engine.hooks import NO_EDITS, Edits
from ...engine.likelihood import Query, encode_continuations, predict
from ...engine.runner import Runner
from ...interventions.ablation import AblationOptions
from ...models.chat import Prompt, as_prompts, prompt_text
from ...models.tokens import encode
from ...probes.estimator import HeadProbes
from ...probes.readout import readout_of
from .logit_metric import LogitMetric, takes_outcome
from .metrics import Metric, Outcome

AnyMetric = Metric | Callable[[Outcome], Tensor] | Callable[[Tensor], Any]


def probes_of(metric: AnyMetric) -> HeadProbes | None:
    """The probes that a metric reads, if any."""
    return metric.probes if isinstance(metric, Metric) else None


class Task:
    """What is measured, and on which prompts. A run of a prompt is one query for each continuation.

    Args:
        by_prompt: Whether each prompt's own value is needed, as it is for an interval.

    Attributes:
        origin: The model, the prompts and the mode, for plots.
        rows: Each prompt's token ids.
        queries: Each prompt's queries.
        on_logits: The user's function, if it is one of all prompts' logits.
    """

    def __init__(
        self,
        runner: Runner,
        prompts: Prompt | Iterable[Prompt],
        metric: AnyMetric,
        options: AblationOptions,
        *,
        by_prompt: bool = False,
    ) -> None:
        model = runner.model
        listed = as_prompts(prompts)
        self.rows = encode(model, listed, chat=options.chat, chat_options=options.chat_options)
        example = label(prompt_text(listed[0]))
        self.origin = (
            model.cfg.model_name,
            f"{len(listed):,} prompts such as “{example}”",
            f"mode: {options.mode}",
        )
        lengths = list(map(len, self.rows))
        self.on_logits: LogitMetric | None = None
        if not isinstance(metric, Metric):
            metric = self._as_metric(metric, runner, by_prompt)
        self.metric = metric
        if metric.scores is not None and len(metric.scores) != len(self.rows):
            raise ValueError(
                f"There are {len(self.rows)} prompts but {len(metric.scores)} scores. Give one each."
            )
        if metric.needs_loss and min(lengths) < 2:
            raise ValueError("A text of one token has no loss. Use longer texts.")
        self.readout = None
        if metric.probes is not None:
            metric.probes.source_.check(runner, any_model=options.any_model)
            self.readout = readout_of(metric.probes, metric.heads, runner.device)

        self.logit_width = self.on_logits.width if self.on_logits else 1
        whole = metric.needs_loss or self.logit_width > 1
        self.queries = []
        targets = encode_continuations(model, self.rows, [metric.continuations] * len(self.rows))
        for ids, continuations in zip(self.rows, targets, strict=True):
            first, *others = continuations or [[]]
            self.queries.append(
                [Query(ids, first, whole, self.logit_width), *(Query(ids, one) for one in others)]
            )

    def run(
        self,
        runner: Runner,
        prompts: Sequence[int],
        edits: Edits = NO_EDITS,
        *,
        clean: Float[Tensor, "prompt vocab"] | None = None,
        first_layer: int = 0,
    ) -> Outcome:
        """The outcome of these prompts, which may repeat. Without `clean`, it is the clean one itself."""
        queries = [query for prompt in prompts for query in self.queries[prompt]]
        each = len(self.queries[0])
        owners = [prompt for prompt in prompts for _ in range(each)]
        found = predict(
            runner,
            queries,
            edits=edits,
            readout=self.readout,
            owners=owners,
            first_layer=first_layer,
            label=None,
        )
        logits = found.logits.unflatten(0, (len(prompts), self.logit_width))
        log_probs = logits[:, -1].log_softmax(-1)
        nothing = log_probs.new_empty(0)
        predicted_tokens = log_probs.new_tensor([len(self.rows[prompt]) - 1 for prompt in prompts])
        return Outcome(
            log_probs=log_probs,
            clean=log_probs.detach() if clean is None else clean.repeat(len(prompts) // len(clean), 1),
            continuations=found.continuations.view(len(prompts), each)[:, : len(self.metric.continuations)],
            loss=-found.prompts[::each] / predicted_tokens if self.metric.needs_loss else nothing,
            reading=nothing if found.scores is None else found.scores[::each],
            logits=logits,
        )

    def values(self, outcome: Outcome) -> Float[Tensor, " row"]:
        """The metric of each row."""
        values = self.metric.value(outcome)
        if getattr(values, "shape", None) != outcome.log_probs.shape[:1]:
            raise ValueError("A metric must return a tensor with one number for each row of its Outcome.")
        return values

    def _as_metric(self, function: Any, runner: Runner, by_prompt: bool) -> Metric:
        if not callable(function):
            raise ValueError(
                f"Expected a metric but got a {type(function).__name__}. Pass one from il.ablation."
            )
        vocab = runner.model.cfg.d_vocab
        with torch.no_grad():
            if takes_outcome(function, len(self.rows), vocab, runner.device):
                return Metric("metric", function)
            on_logits = self.on_logits = LogitMetric(
                function, list(map(len, self.rows)), vocab, runner.device
            )
        return Metric("metric", lambda outcome: on_logits.values(outcome.logits, by_prompt=by_prompt))
