"""Where in a space a text should land."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist

from ...space.labels import places, respelled

if TYPE_CHECKING:
    from ...space import PerspectiveSpace

TOLERANCE_SHARE = 0.05
MIN_EXAMPLE_CHARACTERS = 20


@dataclass(frozen=True)
class Target:
    """A `position`, or an `x` and a `y`, and the distance from it that counts as reaching it.

    Its `position` is None unless it is a position, or a label of an ordered space.
    """

    coordinates: dict[str, float]
    tolerance: float
    position: float | None = None

    def distance(self, measured: pd.DataFrame) -> np.ndarray:
        """The Euclidean distance of each row of `space.measure`."""
        return np.linalg.norm(measured[list(self.coordinates)] - pd.Series(self.coordinates), axis=1)


def check_space(space: Any) -> None:
    """Refuse anything but a fitted space."""
    if not hasattr(space, "centers_"):
        raise ValueError("space must be a fitted PerspectiveSpace. Call its fit, or il.load_space.")


def locate(space: "PerspectiveSpace", target: Any, tolerance: float | None) -> Target:
    """Read a label, a position, an example text or a point.

    The default tolerance is 5% of the span, or for a label the radius of its cluster if that is more.
    """
    check_space(space)
    if tolerance is not None and not (isinstance(tolerance, Real) and 0 <= tolerance < np.inf):
        raise ValueError(f"tolerance must be a distance of 0 or more, not {tolerance!r}.")
    labels = space.centers_.index.tolist()
    [target] = respelled([target], labels)
    is_label = isinstance(target, str | Integral) and target in labels
    coordinates = _aim(space, target) if is_label else _coordinates(space, target)
    if tolerance is None:
        span = 2 if "position" in coordinates else pdist(space.centers_).max()
        tolerance = max(TOLERANCE_SHARE * span, _radius(space, labels.index(target)) if is_label else 0)
    position = coordinates.get("position")
    if is_label and space.order_:
        position = places(len(labels))[labels.index(target)]
    return Target(coordinates, float(tolerance), position)


def _aim(space: "PerspectiveSpace", label: Any) -> dict[str, float]:
    labels = space.centers_.index.tolist()
    could_be_position = space.order_ and label in (-1, 0, 1) and not isinstance(label, bool)
    if could_be_position and label != places(len(labels))[labels.index(label)]:
        raise ValueError(
            f"{label} is both a label and another position. Pass {float(label)} for the position, "
            f"or space.aims_.loc[{label}] for the label."
        )
    return space.aims_.iloc[labels.index(label)].to_dict()


def _radius(space: "PerspectiveSpace", code: int) -> float:
    """The distance from a label's aim that holds half of its texts, but no point nearer another aim."""
    aim = space.aims_.iloc[code]
    members = space.training_.loc[space.training_["label"] == aim.name, ["x", "y"]]
    _, nearest_other, *_ = sorted(np.linalg.norm(space.aims_ - aim, axis=1))
    return min(np.median(np.linalg.norm(members - aim, axis=1)), nearest_other / 2)


def _coordinates(space: "PerspectiveSpace", target: Any) -> dict[str, float]:
    if isinstance(target, str):
        # So short a string is a mistyped label, and reading it as an example would hide the mistake.
        if len(target.strip()) < MIN_EXAMPLE_CHARACTERS:
            raise ValueError(
                f"The target {target!r} is none of the labels {space.centers_.index.tolist()}. "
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
