"""What an ablation study measures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from ...core.arguments import as_texts
from ...core.heads import Head
from ...probes.estimator import HeadProbes
from ...probes.inputs import as_scores
from ...stats.intervals import correlation_interval, jackknife_interval
from ...stats.ranks import spearman


@dataclass(frozen=True)
class Outcome:
    """What the model did on a batch of prompts. A field that the `Metric` did not ask for is empty.

    Attributes:
        log_probs: `[row, vocab]`, of the token after the prompt.
        clean: The same without any ablation.
        continuations: `[row, continuation]`, the log probability of each whole continuation.
        loss: `[row]`, the mean loss on the prompt's own tokens, in nats.
        reading: `[row]`, the probe score at the prompt's last token.
        logits: `[row, pos, vocab]`, after the prompt's last token or, if a metric needs them, after all.
    """

    log_probs: Float[Tensor, "row vocab"]
    clean: Float[Tensor, "row vocab"]
    continuations: Float[Tensor, "row continuation"]
    loss: Float[Tensor, " row"]
    reading: Float[Tensor, " row"]
    logits: Float[Tensor, "row pos vocab"]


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

    def interval(self, values: Float[Tensor, "*batch prompt"]) -> tuple[Any, Any]:
        """The ends of a 95% interval of the metric, over prompts."""
        method = correlation_interval if self.reduce is spearman else jackknife_interval
        return method(lambda rows: self.summary(values, rows), values.shape[-1])


def logit_difference(
    first: str | None = None,
    second: str | None = None,
    /,
    *,
    low: str = " Democrat",
    high: str = " Republican",
    scores: Any = None,
) -> Metric:
    """The log probability of the continuation `high` less that of `low`. Each may be several tokens.

    Two continuations without names read as the difference does: the first less the second.

    With a score for each prompt, it is half the gap in that difference between the prompts above and below
    the mean score, so that the two sides add up instead of cancelling.

    Example:
        >>> metric = il.ablation.logit_difference(low=" no", high=" yes")
    """
    continuations = [high if first is None else first, low if second is None else second]
    metric = Metric(
        "logit difference",
        lambda outcome: outcome.continuations[:, 0] - outcome.continuations[:, 1],
        continuations=as_texts(continuations, "continuation"),
    )
    return _toward_true_side(metric, scores)


def rank_correlation(scores: Any, metric: Metric | None = None) -> Metric:
    """Spearman's correlation of the true scores with a metric, by default `logit_difference()`.

    Example:
        >>> metric = il.ablation.rank_correlation(rows["score"])
    """
    metric = metric or logit_difference()
    numbers = as_scores(scores, len(scores))[0]
    return replace(metric, name=f"Spearman of the {metric.name}", reduce=spearman, scores=numbers)


def probe_reading(probes: HeadProbes, heads: Sequence[Head] | None = None, *, scores: Any = None) -> Metric:
    """The mean probe score of some heads at the prompt's last token: by default the ensemble's.

    `scores` are as in `logit_difference`. Without them, prompts from both sides cancel.

    Example:
        >>> metric = il.ablation.probe_reading(study.probes, scores=rows["score"])
    """
    heads = probes.top_heads() if heads is None else list(heads)
    metric = Metric("probe score", lambda outcome: outcome.reading, probes=probes, heads=heads)
    return _toward_true_side(metric, scores)


def kl_divergence() -> Metric:
    """The KL divergence between the clean and the ablated next-token distribution, `KL(clean ‖ ablated)`.

    Example:
        >>> il.ablation.scan(model, prompts, il.ablation.kl_divergence())
    """

    def divergence(outcome: Outcome) -> Tensor:
        return torch.nansum(outcome.clean.exp() * (outcome.clean - outcome.log_probs), -1)

    return Metric("KL divergence", divergence, flat=True)


def loss() -> Metric:
    """The mean loss on the prompts' own tokens.

    Example:
        >>> side_effects = il.ablation.scan(model, il.data.NEUTRAL_TEXTS, il.ablation.loss())
    """
    return Metric("loss", lambda outcome: outcome.loss, needs_loss=True)


def _toward_true_side(metric: Metric, scores: Any) -> Metric:
    if scores is None:
        return metric

    def half_gap(values: Tensor, side: Tensor) -> Tensor:
        return (values[..., side > 0].mean(-1) - values[..., side <= 0].mean(-1)) / 2

    numbers = as_scores(scores, len(scores))[0]
    return replace(
        metric, name=f"{metric.name} toward the true side", reduce=half_gap, scores=numbers - numbers.mean()
    )
