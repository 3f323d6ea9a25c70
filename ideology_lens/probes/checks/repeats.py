"""Do other folds and other prompts find the same heads?"""

from collections.abc import Mapping, Sequence
from itertools import combinations, product
from typing import Any

import pandas as pd
from torch import Tensor

from ...stats.ranks import spearman
from ..estimator import HeadProbes


def stability(
    z: Tensor | Mapping[str, Tensor],
    y: Any,
    groups: Any = None,
    *,
    seeds: Sequence[int] = (0, 1, 2),
    **options: Any,
) -> pd.DataFrame:
    """Fit probes for each template and seed, and compare every two fits.

    Args:
        z: Head outputs from `il.capture`, or a mapping from each template's name to those of the same rows.
        y: A score for each row.
        groups: Rows with the same value share a fold.
        seeds: Each cuts other folds.
        **options: For `HeadProbes`, such as `k`.

    Returns:
        A row for each two fits: `template_a`, `seed_a`, `template_b`, `seed_b`, the share of their top `k`
        heads that they have in common (`overlap`), what `chance` would give, and the `spearman` of their
        scores over all heads.
    """
    by_template = z if isinstance(z, Mapping) else {"default": z}
    if len({activations.shape for activations in by_template.values()}) > 1:
        raise ValueError(
            "The templates' activations differ in shape. Capture the same rows and layers for each."
        )
    fits = {
        (name, seed): HeadProbes(**options, seed=seed).fit(by_template[name], y, groups)
        for name, seed in product(by_template, seeds)
    }
    if len(fits) < 2:
        raise ValueError("One fit cannot be compared with anything. Give two seeds or two templates.")
    lines = []
    for (first, a), (second, b) in combinations(fits.items(), 2):
        top, scores = a.top_heads(), (a.cv_spearman_.flatten(), b.cv_spearman_.flatten())
        shares = len(set(top) & set(b.top_heads())) / len(top), len(top) / len(scores[0])
        lines.append((*first, *second, *shares, float(spearman(*scores))))
    return pd.DataFrame(
        lines, columns=["template_a", "seed_a", "template_b", "seed_b", "overlap", "chance", "spearman"]
    )
