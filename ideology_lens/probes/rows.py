"""A data set, checked and ready to probe."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from torch import Tensor

from ..data.dataset import description_of, stated_group
from ..data.labels import LABEL_COLUMN, as_frame
from ..models.chat import Prompt, as_prompts, prompt_text
from .grouping import Grouping, find_groups


@dataclass(frozen=True)
class Rows:
    """The rows of a data set.

    Attributes:
        table: All their columns.
        prompts: What the model reads.
        group: The column that the user named for the groups, if any.
        category: The column of categories, if any.
    """

    table: pd.DataFrame
    prompts: list[Prompt]
    group: str | None
    category: str | None

    @classmethod
    def of(cls, data: Any, group: str | None = None, category: str | None = None) -> "Rows":
        """From a Dataset or DataFrame that has `prompt` and `score`."""
        table = as_frame(data) if hasattr(data, "to_pandas") else data
        if not isinstance(table, pd.DataFrame):
            raise ValueError(
                f"Expected a Dataset or DataFrame but got a {type(data).__name__}. Use il.data.read."
            )
        for name in ("prompt", "score", group, category):
            check_column(table, name)
        if group is None and (stated := stated_group(description_of(data))) and "group" in table:
            is_copy = stated in table and table[stated].nunique() == table["group"].nunique()
            group = stated if is_copy else "group"
        category = category or next((name for name in ("category", "party") if name in table), None)
        return cls(table, as_prompts(table["prompt"]), group, category)

    @property
    def texts(self) -> list[str]:
        """The prompts as text."""
        return [prompt_text(prompt) for prompt in self.prompts]

    @property
    def scores(self) -> pd.Series:
        """The scores, or in their order the labels from which `il.data.read` made evenly spaced scores."""
        if LABEL_COLUMN in self.table:
            steps = self.table[[LABEL_COLUMN, "score"]].drop_duplicates().sort_values("score")
            is_even = np.allclose(steps["score"], np.linspace(-1, 1, len(steps)))
            if steps[LABEL_COLUMN].is_unique and is_even:
                return self.table[LABEL_COLUMN].astype(pd.CategoricalDtype(steps[LABEL_COLUMN], ordered=True))
        return self.table["score"]

    @property
    def categories(self) -> pd.Series | None:
        """Each row's category, by position."""
        return self.table[self.category].reset_index(drop=True) if self.category else None

    def grouping(self, y: Float[Tensor, " prompt"], cv: Any = None) -> Grouping:
        """Which rows belong together. With `cv`, groups that cannot fill its folds are refused."""
        n_folds = None if cv is None else int(cv) if isinstance(cv, Integral) and int(cv) > 1 else 2
        return find_groups(
            self.table, self.texts, y.numpy(), group=self.group, category=self.category, n_folds=n_folds
        )

    def with_predictions(self, predicted: Float[Tensor, " prompt"]) -> pd.DataFrame:
        """The table with a `prediction` for each row, and conversations as text."""
        has_conversations = any(not isinstance(prompt, str) for prompt in self.prompts)
        table = self.table.assign(prompt=self.texts) if has_conversations else self.table
        return table.assign(prediction=predicted.numpy())


def check_column(table: pd.DataFrame, name: str | None) -> None:
    """Refuse a name that is not a column's."""
    if name is not None and name not in table:
        raise ValueError(
            f"The data has no column {name!r}, only {list(table)}. il.data.read can name columns."
        )
