"""The results of ablation studies."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from ...core.heads import Head
from ...core.result import Result
from ...core.site import as_site

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Scan(Result):
    """The effect of ablating each head alone.

    Attributes:
        table: `layer`, `head` and `effect`, the metric with the head ablated less `clean`. The largest
            effects, of either sign, come first. An estimate that was checked has `exact` too.
        metric: The metric's name.
        clean: Its value with no ablation.
        estimated: Whether the effects are first-order estimates.
        site: Where the ablation was.
    """

    table: pd.DataFrame
    metric: str
    clean: float
    estimated: bool
    site: str = "z"

    def top_heads(self, k: int) -> list[Head]:
        """The `k` heads with the largest effects."""
        return [(layer, head) for layer, head in self.table[["layer", "head"]][:k].to_numpy().tolist()]

    def plot(self) -> "Figure":
        """The effects by layer and head."""
        from ...plots.ablations import effects

        title = f"{'Estimated effect' if self.estimated else 'Effect'} on the {self.metric}"
        return effects(self.table, title, as_site(self.site))


@dataclass(frozen=True, eq=False, repr=False)
class Curve(Result):
    """The metric as more heads are ablated.

    Attributes:
        table: For each `k`: the metric without the `top` heads, with its 95% interval over the prompts
            (`low`, `high`), and its mean without `random` heads of the same layers, with a 95% prediction
            interval for one more such draw (`random_low`, `random_high`).
        metric: The metric's name.
    """

    table: pd.DataFrame
    metric: str

    def plot(self) -> "Figure":
        """Both curves, with their intervals."""
        from ...plots.ablations import curve

        return curve(self.table, self.metric)


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """Whether the heads that predict a score are those that the model uses.

    Attributes:
        table: `layer`, `head`, `effect`, and `probe`, the head's cross-validated Spearman.
        spearman: The correlation, over heads, of `probe` with the size of `effect`.
        overlap: How many heads are among the top `k` on both counts.
        k: That of the probes.
    """

    table: pd.DataFrame
    spearman: float
    overlap: int
    k: int

    def plot(self) -> "Figure":
        """Effect against probe accuracy, a point a head."""
        from ...plots.ablations import comparison

        return comparison(self.table, self.spearman)


@dataclass(frozen=True, eq=False, repr=False)
class Patching(Result):
    """The effect of patching each layer at each position.

    Attributes:
        table: For each `layer` and `position`: the first prompt's `token` there; the `effect` on the metric,
            with its 95% interval over the prompts (`low`, `high`); and the share of the gap to the reference
            that is `recovered`, with its interval (`recovered_low`, `recovered_high`).
        metric: The metric's name.
        clean: Its value on the prompts.
        reference: Its value on the reference prompts.
        site: Where the patches were.
    """

    table: pd.DataFrame
    metric: str
    clean: float
    reference: float
    site: str

    def plot(self) -> "Figure":
        """The share recovered, by layer and position."""
        from ...plots.ablations import patching

        return patching(self.table, self.metric, as_site(self.site))

    def _shown_table(self) -> pd.DataFrame:
        return self.table.sort_values("effect", key=abs, ascending=False, kind="stable").head(10)
