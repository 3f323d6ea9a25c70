"""A number with its interval, as a sentence or a table of an audit shows it."""

from math import isnan, nan
from typing import NamedTuple


class Estimate(NamedTuple):
    """A value and the ends of its 95% interval."""

    value: float
    low: float = nan
    high: float = nan

    @property
    def side(self) -> str:
        """The side of 0 on which the whole interval lies, "left" or "right", or else ""."""
        if self.high < 0:
            return "left"
        return "right" if self.low > 0 else ""

    def columns(self, name: str) -> dict[str, float]:
        """Three columns, which a page shows as one."""
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}

    def __format__(self, spec: str) -> str:
        value, low, high = (format(number, spec or "+.2f").replace("-", "−") for number in self)
        return value if isnan(self.low) else f"{value} (95%: {low} to {high})"
