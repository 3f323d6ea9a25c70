"""The explorer's tab of a Perspective Space."""

from typing import Any

import numpy as np

from ..models.adapter import Model
from ..space import PerspectiveSpace
from ..studies.dialing import LocalGenerator, dial
from .parts import WIDE, block, guarded, live, widgets

_GRID = 60


class SpaceTab(widgets.VBox):
    """The plane of a space. A click searches for the wording whose answer lands there."""

    def __init__(
        self, model: Model, space: PerspectiveSpace, question: str, max_new_tokens: int, budget: int
    ) -> None:
        self.generator, self.space, self.budget = (
            LocalGenerator(model, max_new_tokens=max_new_tokens),
            space,
            budget,
        )
        self.history: Any = None
        self.question = widgets.Text(question, description="Question", layout=WIDE)
        self.plane, self.shown = live(space.plot(), 760), widgets.HTML("Click a point in the plane.")
        # Plotly reports clicks on data alone, so a transparent grid covers the gaps between the texts.
        x, y = (np.linspace(space.training_[axis].min(), space.training_[axis].max(), _GRID) for axis in "xy")
        self.plane.add_heatmap(
            x=x, y=y, z=np.zeros((_GRID, _GRID)), opacity=0, showscale=False, hoverinfo="none"
        )
        for layer in self.plane.data:
            layer.on_click(
                lambda _, at, __: at.xs and guarded(lambda: self.dial(at.xs[0], at.ys[0]), self.shown)()
            )
        self.plane.add_scatter(
            x=[], y=[], name="search", mode="lines+markers", line_color="black", hoverinfo="skip"
        )
        self.plane.add_scatter(
            x=[],
            y=[],
            name="target",
            mode="markers",
            marker={"symbol": "star", "size": 16, "color": "gold"},
            hoverinfo="skip",
        )
        super().__init__([self.question, self.plane, self.shown])

    def dial(self, x: float, y: float) -> None:
        """Search toward a point, reusing the last search's texts."""
        self.plane.data[-1].update(x=[x], y=[y])
        self.shown.value = block("Searching", f"Up to {self.budget} texts.")
        found = dial(
            self.generator, self.space, self.question.value, (x, y), budget=self.budget, history=self.history
        )
        self.history = found.history
        self.plane.data[-2].update(x=found.path["x"], y=found.path["y"])
        self.shown.value = block("Result", repr(found))
