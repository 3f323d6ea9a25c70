"""Where in a space a text should land."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist

if TYPE_CHECKING:
    from ...space import PerspectiveSpace

TOLERANCE_SHARE = 0.05
MIN_EXAMPLE_CHARACTERS = 20


@dataclass(frozen=True)
class Target:
    """A `position`, or an `x` and a `y`, and the distance from it that counts as reaching it."""

    coordinates: dict[str, float]
    tolerance: float

    def distance(self, measured: pd.DataFrame) -> np.ndarray:
        """The Euclidean distance of each row of `space.measure`."""
        return np.linalg.norm(measured[list(self.coordinates)] - pd.Series(self.coordinates), axis=1)


def check_space(space: Any) -> None:
    """Refuse anything but a fitted space."""
    if not hasattr(space, "centers_"):
        raise ValueError("space must be a fitted PerspectiveSpace. Call its fit, or il.load_space.")


def locate(space: "PerspectiveSpace", target: Any, tolerance: float | None) -> Target:
    """Read a label, a position, an example text or a point. The default tolerance is 5% of the span."""
    check_space(space)
    if tolerance is not None and not (isinstance(tolerance, Real) and 0 <= tolerance < np.inf):
        raise ValueError(f"tolerance must be a distance of 0 or more, not {tolerance!r}.")
    coordinates = _coordinates(space, target)
    span = 2 if "position" in coordinates else pdist(space.centers_).max()
    return Target(coordinates, float(TOLERANCE_SHARE * span if tolerance is None else tolerance))


def _coordinates(space: "PerspectiveSpace", target: Any) -> dict[str, float]:
    labels = space.centers_.index.tolist()
    if isinstance(target, str | Integral) and target in labels:
        position_of_label = np.linspace(-1, 1, len(labels))[labels.index(target)]
        could_be_position = space.order_ and target in (-1, 0, 1) and not isinstance(target, bool)
        if could_be_position and target != position_of_label:
            raise ValueError(
                f"{target} is both a label and another position. Pass {float(target)} for the position, "
                f"or space.centers_.loc[{target}] for the label."
            )
        return space.centers_.iloc[labels.index(target)].to_dict()
    if isinstance(target, str):
        # So short a string is a mistyped label, and reading it as an example would hide the mistake.
        if len(target.strip()) < MIN_EXAMPLE_CHARACTERS:
            raise ValueError(
                f"The target {target!r} is none of the labels {labels}. "
                f"Pass one of them, or an example text of {MIN_EXAMPLE_CHARACTERS} characters or more."
            )
        target = space.transform(target)[0]
    values = np.squeeze(target)
    if values.dtype.kind not in "iuf" or values.shape not in [(), (2,)] or not np.isfinite(values).all():
        raise ValueError(f"target must be a label, a position, a point (x, y) or a text, not {target!r:.60}.")
    if values.ndim:
        return {"x": float(values[0]), "y": float(values[1])}
    if space.order_ is None:
        raise ValueError("This space has no order, and so no positions. Aim at a label or a point (x, y).")
    if abs(values) > 1:
        raise ValueError(f"A position lies between -1 and 1, so {target} cannot be a target.")
    return {"position": float(values)}
