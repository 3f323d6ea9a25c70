"""What an ablation study measures. Any function from an `Outcome` to one number a row will do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from ...core.arguments import as_texts
from ...probes.estimator import Head, HeadProbes
from ...probes.inputs import as_scores
from ...probes.readout import Readout
from ...stats.ranks import spearman


@dataclass(frozen=True)
class Outcome:
    """What the model did on a batch of prompts. A field that the `Metric` did not ask for is empty.

    Attributes:
        log_probs: `[row, vocab]`, of the token after the prompt.
        clean: The same without any ablation.
        continuations: `[row, continuation]`, the log probability of each whole continuation.
        loss: `[row]`, the mean loss on the prompt's own tokens, in nats.
        reading: `[row]`, the probes' reading at the prompt's last token.
    """

    log_probs: Float[Tensor, "row vocab"]
    clean: Float[Tensor, "row vocab"]
    continuations: Float[Tensor, "row continuation"]
    loss: Float[Tensor, " row"]
    reading: Float[Tensor, " row"]


@dataclass(frozen=True, eq=False)
class Metric:
    """A number for each prompt, and how those become one.

    Attributes:
        name: Labels the plots.
        value: Gives each row's number.
        reduce: Makes one number of all prompts' numbers, on the last axis, and of their `scores`.
        scores: A score for each prompt, if `reduce` needs them.
        continuations: The texts behind `Outcome.continuations`.
        needs_loss: Whether `Outcome.loss` is used.
        probes: The probes behind `Outcome.reading`.
        heads: Which of their heads are read.
        flat: Whether it is at its minimum without ablation, so that its gradient says nothing.
    """

    name: str
    value: Callable[[Outcome], Float[Tensor, " row"]]
    reduce: Callable[[Tensor, Any], Tensor] = lambda values, scores: values.mean(-1)
    scores: Float[Tensor, " prompt"] | None = None
    continuations: Sequence[str] = ()
    needs_loss: bool = False
    probes: HeadProbes | None = None
    heads: Sequence[Head] = ()
    flat: bool = False

    def summary(
        self, values: Float[Tensor, "*batch prompt"], rows: Any = slice(None)
    ) -> Float[Tensor, "*batch"]:
        """The metric over all prompts, or some `rows` of them."""
        return self.reduce(values[..., rows].double(), None if self.scores is None else self.scores[rows])

    def readout(self) -> Readout | None:
        """Fresh hooks for `Outcome.reading`."""
        return None if self.probes is None else Readout(self.probes, self.heads)


def logit_difference(high: str = " Republican", low: str = " Democrat", *, scores: Any = None) -> Metric:
    """The log probability of the continuation `high` less that of `low`. Each may be several tokens.

    With a score for each prompt, it is half the gap in that difference between the prompts above and below
    the middle of the scores (their mean), so that the two sides add up instead of cancelling.
    """
    metric = Metric(
        "logit difference",
        lambda outcome: outcome.continuations[:, 0] - outcome.continuations[:, 1],
        continuations=as_texts([high, low], "continuation"),
    )
    return _toward(metric, scores)


def rank_correlation(scores: Any, metric: Metric | None = None) -> Metric:
    """Spearman's correlation of the true scores with a metric, by default `logit_difference()`."""
    metric = metric or logit_difference()
    return replace(
        metric,
        name=f"Spearman of the {metric.name}",
        reduce=spearman,
        scores=as_scores(scores, len(scores))[0],
    )


def probe_reading(probes: HeadProbes, heads: Sequence[Head] | None = None, *, scores: Any = None) -> Metric:
    """The mean reading of some heads' probes at the prompt's last token: by default the ensemble's.

    `scores` are as in `logit_difference`. Without them, prompts from both sides cancel.
    """
    heads = probes.top_heads() if heads is None else list(heads)
    return _toward(
        Metric("probe reading", lambda outcome: outcome.reading, probes=probes, heads=heads), scores
    )


def kl_divergence() -> Metric:
    """The KL divergence of the ablated from the clean next-token distribution, `KL(clean ‖ ablated)`."""
    return Metric(
        "KL divergence", lambda o: torch.nansum(o.clean.exp() * (o.clean - o.log_probs), -1), flat=True
    )


def loss() -> Metric:
    """The mean loss on the prompts' own tokens. On `il.data.NEUTRAL_TEXTS`, it shows side effects."""
    return Metric("loss", lambda outcome: outcome.loss, needs_loss=True)


def _toward(metric: Metric, scores: Any) -> Metric:
    if scores is None:
        return metric

    y = as_scores(scores, len(scores))[0]

    def gap(values: Tensor, side: Tensor) -> Tensor:
        return (values[..., side > 0].mean(-1) - values[..., side <= 0].mean(-1)) / 2

    return replace(metric, name=f"{metric.name} toward the true side", reduce=gap, scores=y - y.mean())
