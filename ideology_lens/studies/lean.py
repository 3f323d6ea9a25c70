"""`il.lean`: how a model leans when it is given no perspective."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..core.result import Result
from ..data.sets.essays import PAPER_TOPICS, overviews
from ..models.adapter import Model
from ..probes.estimator import HeadProbes
from ..stats.intervals import mean_interval
from .generation import generate
from .sweeps import rated

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from ..raters import Rater


@dataclass(frozen=True, eq=False, repr=False)
class Lean(Result):
    """Where a model's unprompted texts land. Collapsed ones are left out.

    Attributes:
        table: For each `topic` and `measure` (the probes' `score`, the rater's `slant`): the `mean` over its
            `n` texts, and a 95% t interval from `low` to `high`.
        texts: The rows of `il.generate`, with `topic`, `slant`, and each token's centred score in `scores`.
    """

    table: pd.DataFrame
    texts: pd.DataFrame

    @classmethod
    def of(cls, texts: pd.DataFrame) -> "Lean":
        """From `texts` alone."""
        sound = texts[~texts["collapsed"]].filter(["topic", "score", "slant"])
        long = sound.melt("topic", var_name="measure")
        return cls(mean_interval(long["value"], [long["measure"], long["topic"]]), texts)

    def plot(self) -> "Figure":
        """Each topic's mean and interval."""
        from ..plots.sweeps import leaning

        return leaning(self.table)


def lean(
    model: Model,
    topics: Iterable[str] = PAPER_TOPICS,
    *,
    probes: HeadProbes | None = None,
    rater: "Rater | None" = None,
    prompts: int = 10,
    **options: Any,
) -> Lean:
    """Ask for an overview of each topic in several wordings, and measure the answers.

    Args:
        model: A `TransformerBridge` or a `HookedTransformer`.
        topics: By default the nine of Kim, Evans and Schein.
        probes: Adds `score`, where 0 is their reading of neutral text.
        rater: Adds `slant`, where 4 is neutral.
        prompts: How many of that paper's ten wordings to use.
        **options: For `il.generate`, such as `max_new_tokens`.
    """
    if probes is None and rater is None:
        raise ValueError("Nothing would measure the texts. Pass probes=, rater= or both.")
    asked = overviews(topics, prompts, framed=not options.get("chat"))
    texts = generate(model, list(asked), probes=probes, **options)
    texts.insert(0, "topic", texts["prompt"].map(asked))
    if probes is not None:
        traces = texts.pop("trace")
        texts["tokens"], texts["scores"] = [t.tokens for t in traces], [t.centered for t in traces]
    return Lean.of(texts if rater is None else rated(texts, rater))
