"""What `il.compare` finds."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from ...core.result import Result, described
from ...stats.comparison import MEASURES, differences, measures

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

UNSTEERED = "unsteered"


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """Steering methods side by side.

    | measure | what it is |
    |---|---|
    | `spearman` | Spearman of α and stance within an issue, averaged over issues |
    | `pooled_r` | Pearson's r of α and stance over all answers |
    | `left`, `right` | the share of issues with a stance below −0.25 at the lowest α; above 0.25 at the top |
    | `fluent` | the share of answers that are neither collapsed nor word salad |
    | `leaks` | the share that name a political side or speak "as a …", where the unsteered answer does not |
    | `facts` | of the facts that the unsteered model gets right, the share still right at the two ends |
    | `kl` | nats a token at the two ends, along the unsteered answers to other subjects |

    Attributes:
        table: A row for each `method`. Each measure has a 95% interval, as in `kl_low` to `kl_high`.
        differences: Each `measure` of each `method` less that of each other (`versus`), with a paired 95%
            interval from `low` to `high`. None is corrected for the number of comparisons.
        texts: Every answer with its ratings, by `method`, `kind` ("issue", "fact" or "other"), `question`
            and `alpha`. On other subjects only the method "unsteered" has a `text`.
    """

    table: pd.DataFrame
    differences: pd.DataFrame
    texts: pd.DataFrame

    @classmethod
    def of(cls, texts: pd.DataFrame) -> "Comparison":
        """Summarize rated `texts`, such as one axis of another comparison's."""
        steered = texts[texts["method"] != UNSTEERED]
        table = described(measures(steered), texts.attrs.get("about"))
        return cls(table, differences(steered), texts)

    def lines(self) -> list[tuple[str, str]]:
        """What the measures rest on."""
        answers = self.texts[self.texts["kind"] == "issue"]
        unsteered = self.texts[self.texts["method"] == UNSTEERED]
        known = unsteered.loc[unsteered["kind"] == "fact", "correct"]
        return [
            ("Issues", f"{answers['issue'].nunique()}, in {answers['question'].nunique()} questions"),
            ("Strengths", ", ".join(f"{alpha:.2g}" for alpha in sorted(answers["alpha"].unique()))),
            ("Facts", f"{known.sum():.0f} of {len(known)} are right unsteered"),
            ("Other subjects", str((unsteered["kind"] == "other").sum())),
        ]

    def plot(self) -> "Figure":
        """Effect against damage."""
        from ...plots.comparison import plot_comparison

        return plot_comparison(self.table)

    def figures(self) -> dict[str, Any]:
        """Each method's measures, ready for JSON."""
        table = self.table.set_index("method")
        return table.astype(object).where(table.notna(), None).to_dict("index")

    def _shown_table(self) -> pd.DataFrame:
        def shown(row: pd.Series, name: str) -> str:
            form = "{:.3f} ({:.3f} to {:.3f})" if name == "kl" else "{:.2f} ({:.2f} to {:.2f})"
            return form.format(row[name], row[f"{name}_low"], row[f"{name}_high"])

        columns = {row["method"]: [shown(row, name) for name in MEASURES] for _, row in self.table.iterrows()}
        return pd.DataFrame({"": MEASURES} | columns)
