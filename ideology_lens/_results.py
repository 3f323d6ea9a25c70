"""What results that are mainly a table share."""

from dataclasses import dataclass, fields
from typing import Any

import pandas as pd
from scipy import stats

_ROWS_SHOWN = 12


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A table and a few figures, which show themselves as static text or HTML."""

    table: pd.DataFrame

    def figures(self) -> dict[str, Any]:
        """The fields that are single values or intervals, ready for JSON."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, str | int | float | tuple)}

    def __repr__(self) -> str:
        return "\n".join(part.to_string(**options) for part, options in self._parts())

    def _repr_html_(self) -> str:
        return "".join(part.to_html(**options) for part, options in self._parts())

    def _parts(self) -> list[tuple[pd.DataFrame, dict[str, Any]]]:
        figures = pd.DataFrame(
            {"": {name: _rounded(value) for name, value in self.figures().items()}}, dtype=str
        )
        table = {"index": False, "float_format": "{:.3f}".format, "max_rows": _ROWS_SHOWN}
        return [(figures, {"header": False})] * bool(len(figures)) + [(self.table, table)] * bool(
            len(self.table)
        )


def mean_interval(values: pd.Series, keys: list[pd.Series]) -> pd.DataFrame:
    """The `mean` for each combination of keys, with `n` and a 95% t interval from `low` to `high`."""
    found = values.astype(float).groupby(keys).agg(mean="mean", n="count", error="sem")
    margin = found.pop("error") * stats.t.ppf(0.975, found["n"] - 1)
    return found.assign(low=found["mean"] - margin, high=found["mean"] + margin).reset_index()


def _rounded(value: Any) -> str:
    if isinstance(value, tuple):
        return " to ".join(map(_rounded, value))
    return f"{value:.3f}" if isinstance(value, float) else str(value)
