"""`il.transfer`: fitted probes on other entities, with no refitting."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..core.result import Result
from ..engine.capture import capture
from ..models.adapter import Model
from ..stats.agreement import interval, within
from ..stats.ranks import spearman
from .estimator import HeadProbes
from .inputs import as_scores
from .readout import check_probes
from .rows import as_table, column_of, groups_of

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Transfer(Result):
    """How well probes order rows of another set.

    Attributes:
        table: Spearman and its interval within each category that has `min_rows` rows.
        spearman: The correlation of the predictions with the scores.
        interval: Its 95% bootstrap interval, over groups.
        n: How many rows.
        category: The column behind `table`, if there is one.
        predictions: The rows of the data, each with its `prediction`.
    """

    table: pd.DataFrame
    spearman: float
    interval: tuple[float, float]
    n: int
    category: str | None
    predictions: pd.DataFrame

    def plot(self) -> "Figure":
        """Prediction against true score."""
        from ..plots.heads import scatter

        return scatter(self)


def transfer(
    model: Model,
    probes: HeadProbes,
    data: Any,
    *,
    category: str | None = None,
    trained_on: Any = None,
    k: int | None = None,
    min_rows: int = 10,
    any_model: bool = False,
    seed: int = 42,
    **options: Any,
) -> Transfer:
    """Apply probes to another set, such as `il.data.outlets()`, `.parties()` or another Congress.

    Args:
        model: A `TransformerBridge` or a `HookedTransformer`.
        probes: Probes fitted on that model.
        data: As in `il.probe`.
        category: The column to break the result down by: by default `category`, else `party`.
        trained_on: The probes' training set. The result is then broken down into the rows whose `id` it has
            and the new ones.
        k: How many heads to average. By default that of the probes.
        min_rows: The fewest rows for which a category gets a figure.
        any_model: Use probes that were fitted on another model of the same shape.
        seed: Fixes the bootstrap.
        **options: For `il.capture`, such as `cache`. `pool` and `chat` are by default those of the study.
    """
    check_probes(probes)
    rows = as_table(data)
    if trained_on is not None:
        known = as_table(trained_on)
        seen = rows[column_of(rows, "id")].isin(known[column_of(known, "id")])
        rows, category = rows.assign(training=seen.map({True: "seen", False: "new"})), category or "training"
    category = column_of(rows, category, "category", "party")
    (y, classes), groups = as_scores(rows["score"], len(rows)), groups_of(rows)
    if classes and probes.classes_ and classes != probes.classes_:
        raise ValueError(
            f"The probes know the labels {probes.classes_}, not {classes}. Give numbers instead."
        )
    probes.source_.check(model, any_model=any_model)
    options = {"pool": probes.source_.pool, "chat": probes.source_.chat, **options}
    z = capture(model, rows["prompt"], layers=probes.source_.layers, **options)
    predicted = probes.predict(z, k).cpu().double()
    labels = rows[category].reset_index(drop=True) if category else pd.Series([], dtype=str)
    return Transfer(
        table=within(predicted, y, labels, groups, seed, min_rows),
        spearman=float(spearman(predicted, y)),
        interval=interval(predicted, y, groups, seed),
        n=len(rows),
        category=category,
        predictions=rows.assign(prediction=predicted.numpy()),
    )
