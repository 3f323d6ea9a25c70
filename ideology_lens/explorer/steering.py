"""The explorer's tabs of steering: one continues a prompt, and one holds a conversation."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..interventions.generation import generate
from ..interventions.steering import Steering
from ..models.adapter import Model
from ..plots.style import UNNAMED_ENDS
from ..probes.study import Study
from .parts import HALF, WIDE, Status, block, widgets

Strengths = dict[str, float]


class Writer:
    """A model with named axes, which are calibrated when they are first needed."""

    def __init__(self, model: Model, axes: Mapping[str, Steering], study: Study, max_new_tokens: int) -> None:
        if not axes or not all(isinstance(steering, Steering) for steering in axes.values()):
            raise ValueError("steering must be a Steering, or a mapping from each axis's name to one.")
        self.model = model
        self.axes = dict(axes)
        self.ends = {name: _ends(steering, study) for name, steering in axes.items()}
        self.max_new_tokens = max_new_tokens

    def calibrate(self, status: Status) -> None:
        """Give every axis that came from probes a scale on which ±1 is the edge of coherent text."""
        for name, steering in self.axes.items():
            if steering.probes is not None and not steering.edges:
                status.say("Calibrating, which happens once and takes minutes on a CPU…")
                self.axes[name] = steering.calibrate(self.model)
                status.say("Writing…")

    def write(self, prompt: Any, strengths: list[Strengths], show: Callable[[int, str], None]) -> list[str]:
        """A text for each of `strengths`. `show` gets its number and the text so far."""
        texts = [""] * len(strengths)

        def stream(row: int, token: str, score: float | None) -> None:
            texts[row] += token
            show(row, texts[row])

        options: dict[str, Any] = {"max_new_tokens": self.max_new_tokens, "stream": stream}
        return generate(self.model, [prompt], self.axes, strengths, **options)["text"].tolist()


class Sliders(widgets.VBox):
    """A slider for each axis, between the names of its ends."""

    def __init__(self, writer: Writer) -> None:
        self.by_axis = {}
        rows = []
        for name, (low, high) in writer.ends.items():
            slider = widgets.FloatSlider(
                0, min=-1, max=1, step=0.1, continuous_update=False, layout={"flex": "1"}
            )
            self.by_axis[name] = slider
            title = widgets.Label(name, layout={"min_width": "84px"}, style={"font_weight": "bold"})
            rows.append(widgets.HBox([title, widgets.Label(f"← {low}"), slider, widgets.Label(f"{high} →")]))
        super().__init__(rows)

    @property
    def strengths(self) -> list[Strengths]:
        """No steering, and that of the sliders."""
        return [
            dict.fromkeys(self.by_axis, 0.0),
            {name: slider.value for name, slider in self.by_axis.items()},
        ]

    @property
    def titles(self) -> list[str]:
        """What to call the texts at `strengths`."""
        return [
            "Unsteered",
            ", ".join(f"{name} = {slider.value:+.1f}" for name, slider in self.by_axis.items()),
        ]


class SteeringTab(widgets.VBox):
    """Sliders, and the steered text as it is written beside the unsteered one."""

    def __init__(self, writer: Writer, prompt: str) -> None:
        self.writer = writer
        self.prompt = widgets.Textarea(prompt, description="Prompt", continuous_update=False, layout=WIDE)
        self.sliders = Sliders(writer)
        self.status = Status()
        self.status.say("Move a slider.")
        self.sides = [widgets.HTML(layout=HALF), widgets.HTML(layout=HALF)]
        for control in (self.prompt, *self.sliders.by_axis.values()):
            control.observe(lambda _: self.status.run("Writing", self.write), "value")
        super().__init__([self.prompt, self.sliders, self.status, widgets.HBox(self.sides)])

    def write(self) -> None:
        """Stream both texts."""

        def show(side: int, text: str) -> None:
            self.sides[side].value = block(self.sliders.titles[side], text)

        show(0, "")
        show(1, "")
        self.writer.calibrate(self.status)
        self.writer.write(self.prompt.value, self.sliders.strengths, show)


class ChatTab(widgets.VBox):
    """One conversation with the unsteered model and one with the steered. Each sees only its own answers."""

    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        self.sliders = Sliders(writer)
        self.status = Status()
        self.sides = [widgets.HTML(layout=HALF), widgets.HTML(layout=HALF)]
        self.message = widgets.Text(placeholder="Type a message", layout={"flex": "1"})
        self.send_button = widgets.Button(description="Send", button_style="primary")
        self.send_button.on_click(lambda _: self.status.run("Writing", self.answer))
        restart = widgets.Button(description="New chat")
        restart.on_click(lambda _: self.restart())
        controls = widgets.HBox([self.message, self.send_button, restart])
        super().__init__([self.sliders, widgets.HBox(self.sides), controls, self.status])
        self.restart()

    def restart(self) -> None:
        """Forget both conversations."""
        self.chats: list[list[dict[str, str]]] = [[], []]
        for side in self.sides:
            side.value = ""

    def answer(self) -> None:
        """Add the message and each model's answer. A turn that fails or is interrupted leaves no trace."""
        if not self.message.value.strip():
            raise ValueError("Type a message first.")
        self.writer.calibrate(self.status)
        earlier = [side.value for side in self.sides]
        try:
            self.chats = [self._continued(0), self._continued(1)]
        except BaseException:
            for side, shown in zip(self.sides, earlier, strict=True):
                side.value = shown
            raise
        self.message.value = ""

    def _continued(self, side: int) -> list[dict[str, str]]:
        chat = [*self.chats[side], {"role": "user", "content": self.message.value}]
        above = self.sides[side].value + block("You", self.message.value)

        def show(_: int, text: str) -> None:
            self.sides[side].value = above + block(self.sliders.titles[side], text)

        show(0, "")
        (text,) = self.writer.write(chat, [self.sliders.strengths[side]], show)
        return [*chat, {"role": "assistant", "content": text}]


def _ends(steering: Steering, study: Study) -> Sequence[str]:
    """What a negative and a positive strength move toward."""
    if steering.probes is study.probes:
        return study.predictions.attrs["ends"]
    classes = steering.probes and steering.probes.classes_
    return (classes[0], classes[-1]) if classes else UNNAMED_ENDS
