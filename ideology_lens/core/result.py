"""The base class of every result: a `table`, a `plot()`, a short printout and a notebook view."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import fields
from html import escape
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

T = TypeVar("T", bound="pd.DataFrame")
_ROWS_SHOWN = 12


class Result(ABC):
    """Subclasses are dataclasses, declared with `repr=False`, that have `table` as a field or a property."""

    if TYPE_CHECKING:

        @property
        def table(self) -> pd.DataFrame: ...

    @abstractmethod
    def plot(self) -> "Figure":
        """The result as a Plotly figure."""

    def figures(self) -> dict[str, Any]:
        """The fields that are single values or intervals, ready for JSON."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]
        return {name: value for name, value in values.items() if isinstance(value, str | int | float | tuple)}

    def lines(self) -> list[tuple[str, str]]:
        """The labelled lines that stand above the table when the result is shown."""
        return [(name, _rounded(value)) for name, value in self.figures().items()]

    def _shown_table(self) -> "pd.DataFrame":
        """What is shown under the lines. A result whose lines say everything returns no rows."""
        return self.table

    def __repr__(self) -> str:
        lines = self.lines()
        width = max((len(label) for label, _ in lines), default=0)
        parts = [f"{label:<{width}}  {text}" for label, text in lines]
        table = self._shown_table()
        if len(table):
            parts.append(table.to_string(index=False, float_format=_rounded, max_rows=_ROWS_SHOWN))
        return "\n".join(parts)

    def _repr_html_(self) -> str:
        cell = '<{0} style="text-align:left">{1}</{0}>'
        rows = "".join(
            f"<tr>{cell.format('th', escape(label))}{cell.format('td', escape(text))}</tr>"
            for label, text in self.lines()
        )
        html = f"<table>{rows}</table>"
        table = self._shown_table()
        if len(table):
            html += table.to_html(index=False, float_format=_rounded, max_rows=_ROWS_SHOWN)
        # The classes keep a notebook from typesetting what lies between two dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'


def described(table: T, *origin: str | None, ends: Sequence[Any] | None = None) -> T:
    """The table, which now tells its plots their `origin`, such as the model and the data.

    `ends` say what low and high scores mean.
    """
    table.attrs["about"] = " · ".join(filter(None, origin))
    if ends is not None:
        table.attrs["ends"] = [str(ends[0]), str(ends[-1])]
    return table


def _rounded(value: Any) -> str:
    if isinstance(value, tuple):
        return " to ".join(map(_rounded, value))
    return f"{value:.3f}" if isinstance(value, Real) and not isinstance(value, Integral) else str(value)
