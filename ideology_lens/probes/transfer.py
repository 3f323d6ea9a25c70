"""`il.transfer`: fitted probes on other entities, with no refitting."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..core.files import PathLike
from ..core.result import Result, described
from ..data.dataset import data_name, description_of, stated_ends
from ..engine.capture import capture
from ..models.adapter import Model
from ..models.chat import ChatOptions
from ..plots.heads import scatter
from ..stats.held_out import score, score_within
from .estimator import HeadProbes
from .grouping import find_groups
from .orientation import oriented_scores
from .readout import check_probes
from .rows import Rows

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Transfer(Result):
    """How well probes order rows of another set.

    Attributes:
        table: Spearman and its interval within each category that has `min_rows` rows.
        spearman: The correlation of the predictions with the scores.
        interval: Its 95% interval, over groups.
        n: How many rows.
        n_groups: How many independent groups they form.
        category: The column behind `table`, if there is one.
        predictions: The rows of the data, each with its `prediction`.
    """

    table: pd.DataFrame
    spearman: float
    interval: tuple[float, float]
    n: int
    n_groups: int
    category: str | None
    predictions: pd.DataFrame

    @property
    def caption(self) -> str:
        """The headline, for the title of a plot."""
        low, high = self.interval
        return f"Transfer: Spearman {self.spearman:.3f}  (95%: {low:.3f} to {high:.3f}), no refitting"

    def plot(self) -> "Figure":
        """Prediction against true score."""
        return scatter(self)


def transfer(
    model: Model,
    probes: HeadProbes,
    data: Any,
    *,
    group: str | None = None,
    category: str | None = None,
    order: Sequence[Any] | None = None,
    trained_on: Any = None,
    k: int | None = None,
    min_rows: int = 10,
    any_model: bool = False,
    seed: int = 0,
    pool: str | None = None,
    chat: bool | None = None,
    chat_options: ChatOptions | None = None,
    cache: PathLike | None = None,
    batch_tokens: int | None = None,
) -> Transfer:
    """Apply probes to another set, such as `il.data.outlets()`, `.parties()` or another Congress.

    The prompts are read as the probes' own were: at the same site and layers, pooled and templated alike.

    Args:
        model: A `TransformerBridge` or a `HookedTransformer`.
        probes: Probes fitted on that model.
        data: As in `il.probe`.
        group: The column whose equal values are not independent. By default as in `il.probe`.
        category: The column to break the result down by: by default `category`, else `party`.
        order: If the scores are labels other than the probes' own, those labels from low to high.
        trained_on: The probes' training set. The result is then broken down into the rows about an entity
            that it has (`seen`) and the others (`new`).
        k: How many heads to average. By default that of the probes.
        min_rows: The fewest rows for which a category gets a number.
        any_model: Use probes that were fitted on another model of the same shape.
        seed: With more than 200 groups, fixes which the interval's jackknife leaves out together.
        pool: As in `il.capture`. By default that of the probes.
        chat: Likewise.
        chat_options: Likewise.
        cache: As in `il.capture`.
        batch_tokens: As in `il.capture`.

    Example:
        >>> il.transfer(model, il.load_probes(), il.data.outlets()).spearman
    """
    check_probes(probes)
    source = probes.source_
    source.check(model, any_model=any_model)
    rows = Rows.of(data, group, category)
    y, sign = oriented_scores(rows.scores, len(rows.table), probes.classes_, probes.order_stated_, order)
    grouping = rows.grouping(y)
    if trained_on is not None:
        training = np.where(_seen(rows, Rows.of(trained_on)), "seen", "new")
        rows = replace(rows, table=rows.table.assign(training=training), category=category or "training")

    pool = pool or source.pool
    if pool is None:
        raise ValueError(
            "These probes were fitted on a plain tensor or array, which does not say how it was captured. "
            "Pass pool='last' or pool='mean', and chat=True if the prompts were in the chat template."
        )
    z = capture(
        model,
        rows.prompts,
        site=source.site,
        layers=source.layers,
        pool=pool,
        chat=source.chat if chat is None else chat,
        chat_options=source.chat_options if chat_options is None else chat_options,
        cache=cache,
        batch_tokens=batch_tokens,
    )
    predicted = sign * probes.predict(z, k, any_model=any_model).cpu().double()
    n, value, low, high = score(predicted, y, grouping.codes, cross_validated=False, seed=seed)
    within = score_within(
        lambda some: predicted[some],
        y,
        grouping.codes,
        rows.categories,
        cross_validated=False,
        min_rows=min_rows,
        seed=seed,
    )
    description = description_of(data)
    is_numeric = rows.scores.dtype.kind in "iuf"
    ends = (
        stated_ends(description)
        if is_numeric
        else rows.scores.iloc[[int(y.argmin()), int(y.argmax())]].tolist()
    )
    origin = (model.cfg.model_name, data_name(description, len(y)))
    return Transfer(
        table=within,
        spearman=value,
        interval=(low, high),
        n=n,
        n_groups=grouping.n_groups,
        category=rows.category,
        predictions=described(rows.with_predictions(predicted), *origin, ends=ends),
    )


def _seen(rows: Rows, training: Rows) -> np.ndarray:
    """Whether each row would have shared a fold with some training row."""
    both = pd.concat([rows.table, training.table], join="inner", ignore_index=True)
    if "id" in both and both["id"].dtype.kind in "iu" and both["id"].max() <= len(both):
        both = both.drop(columns="id")  # each table counts its own rows
    scores = pd.Series([*rows.scores, *training.scores])
    groups = find_groups(
        both,
        rows.texts + training.texts,
        scores.to_numpy() if scores.dtype.kind in "iuf" else pd.factorize(scores)[0],
        group=rows.group if rows.group in both else None,
        category=rows.category,
    ).codes
    n = len(rows.table)
    return np.isin(groups[:n], groups[n:])
