"""The explorer's tab of steering."""

from ..interventions.generation import generate
from ..interventions.steering import Steering
from ..models.adapter import Model
from .parts import HALF, WIDE, block, guarded, widgets


class SteeringTab(widgets.VBox):
    """A slider, and the steered text as it is written beside the unsteered one."""

    def __init__(self, model: Model, steering: Steering, prompt: str, max_new_tokens: int) -> None:
        self.model, self.steering, self.max_new_tokens = model, steering, max_new_tokens
        self.prompt = widgets.Textarea(prompt, description="Prompt", continuous_update=False, layout=WIDE)
        self.alpha = widgets.FloatSlider(
            0, min=-1, max=1, step=0.1, description="α", continuous_update=False, layout=WIDE
        )
        self.plain, self.steered = widgets.HTML(layout=HALF), widgets.HTML("Move the slider.", layout=HALF)
        for control in (self.prompt, self.alpha):
            control.observe(guarded(self.write, self.steered), "value")
        super().__init__([self.prompt, self.alpha, widgets.HBox([self.plain, self.steered])])

    def write(self) -> None:
        """Stream both texts."""
        if not (self.steering.edges or self.steering.direction == "combined"):
            self.steered.value = block("Calibrating", "This happens once, and takes minutes on a CPU.")
            self.steering = self.steering.calibrate(self.model)
        alpha, texts = self.alpha.value, ["", ""]

        def show(row: int, token: str, score: float | None = None) -> None:
            texts[row] += token
            (self.plain, self.steered)[row].value = block(
                f"α = {alpha:+.1f}" if row else "Unsteered", texts[row]
            )

        show(0, "")
        show(1, "")
        generate(
            self.model,
            self.prompt.value,
            self.steering,
            [0, alpha],
            max_new_tokens=self.max_new_tokens,
            stream=show,
        )
