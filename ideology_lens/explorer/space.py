"""The explorer's tab of a Perspective Space."""

import pandas as pd

from ..models.adapter import Model
from ..space import PerspectiveSpace
from ..studies.dialing import Dial, LocalGenerator, dial
from .parts import WIDE, Canvas, Status, block, widgets


class SpaceTab(widgets.VBox):
    """The plane of a space. A click searches for the wording whose answer lands there."""

    def __init__(
        self, model: Model, space: PerspectiveSpace, question: str, max_new_tokens: int, budget: int
    ) -> None:
        self.generator = LocalGenerator(model, max_new_tokens=max_new_tokens)
        self.space = space
        self.budget = budget
        self.history: pd.DataFrame | None = None
        self.question = widgets.Text(question, description="Question", layout=WIDE)
        searching = f"Searching among up to {budget} texts"
        self.plane = Canvas(760, lambda x, y: self.status.run(searching, lambda: self.dial(x, y)))
        self.plane.show(space.plot())
        self.status = Status()
        self.status.say("Click anywhere in the plane.")
        self.shown = widgets.HTML()
        super().__init__([self.question, self.plane, self.status, self.shown])

    def dial(self, x: float, y: float) -> None:
        """Search toward a point, reusing the last search's texts."""
        star = {"symbol": "star", "size": 16, "color": "gold", "line_width": 1}
        target = {"x": [x], "y": [y], "name": "target", "mode": "markers", "marker": star}
        self.plane.show(self.space.plot().add_scatter(**target))
        self.shown.value = ""
        found = dial(
            self.generator, self.space, self.question.value, (x, y), budget=self.budget, history=self.history
        )
        self.history = found.history
        self.plane.show(
            found.plot().update_traces(name="answer", selector={"name": "texts"}).add_scatter(**target)
        )
        self.shown.value = _result(found)


def _result(found: Dial) -> str:
    outcome = "Reached the target" if found.reached else "Interrupted" if found.interrupted else "Fell short"
    summary = (
        f"The distance went from {found.start_distance:.2f} to {found.distance:.2f} in {found.calls} texts."
    )
    if found.off_topic:
        summary += " The answer is off the space's topic, so its place there means little."
    return block(outcome, summary) + block("Prompt", str(found.prompt)) + block("Answer (◇)", found.text)
