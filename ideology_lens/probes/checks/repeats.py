"""Do other folds and other prompts find the same heads?"""

from collections.abc import Mapping, Sequence
from itertools import combinations, product
from typing import TYPE_CHECKING, Any

import pandas as pd
from torch import Tensor

from ...core.result import described
from ...plots import checks as plots
from ...stats.ranks import spearman
from ..estimator import HeadProbes

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


class Stability(pd.DataFrame):
    """A row for each two fits, named by `template_a`, `seed_a`, `template_b` and `seed_b`.

    It has the share of their top `k` heads that they have in common (`overlap`), what `chance` would give,
    and the `spearman` of their scores over all heads.
    """

    @property
    def table(self) -> pd.DataFrame:
        """The same rows as a plain DataFrame."""
        return pd.DataFrame(self)

    def plot(self) -> "Figure":
        """The overlap of each two fits, by their templates."""
        return plots.overlaps(self)


def stability(
    z: Tensor | Mapping[str, Tensor],
    y: Any,
    groups: Any = None,
    *,
    seeds: Sequence[int] = (0, 1, 2),
    k: int = 32,
    l2: float | Sequence[float] = 1.0,
    intercept: bool = False,
    cv: Any = 2,
) -> Stability:
    """Fit probes for each template and seed, and compare every two fits.

    Args:
        z: Activations from `il.capture`, or a mapping from each template's name to those of the same rows.
        y: A score for each row.
        groups: Rows with the same value share a fold.
        seeds: Each cuts other folds.
        k: As in `HeadProbes`.
        l2: As in `HeadProbes`.
        intercept: As in `HeadProbes`.
        cv: As in `HeadProbes`.

    Example:
        >>> il.checks.stability(z, data["score"], data["id"]).table["overlap"].mean()
    """
    by_template = z if isinstance(z, Mapping) else {"default": z}
    if len({activations.shape for activations in by_template.values()}) > 1:
        raise ValueError(
            "The templates' activations differ in shape. Capture the same rows and layers for each."
        )
    fits = {
        (name, seed): HeadProbes(l2, intercept, cv, k, seed).fit(by_template[name], y, groups)
        for name, seed in product(by_template, seeds)
    }
    if len(fits) < 2:
        raise ValueError("One fit cannot be compared with anything. Give two seeds or two templates.")
    lines = []
    for (first, a), (second, b) in combinations(fits.items(), 2):
        top = set(a.top_heads())
        overlap = len(top & set(b.top_heads())) / len(top)
        chance = len(top) / a.cv_spearman_.numel()
        agreement = float(spearman(a.cv_spearman_.flatten(), b.cv_spearman_.flatten()))
        lines.append((*first, *second, overlap, chance, agreement))
    columns = ["template_a", "seed_a", "template_b", "seed_b", "overlap", "chance", "spearman"]
    return described(Stability(lines, columns=columns), a.source_.model_name, f"{len(y):,} rows")
