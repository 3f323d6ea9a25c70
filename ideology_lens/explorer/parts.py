"""What the explorer's tabs share."""

import html
import re
from collections.abc import Callable
from pathlib import Path

import plotly.graph_objects as go
from plotly.offline import get_plotlyjs

try:
    import anywidget
    import ipywidgets as widgets
    import traitlets
except ImportError as error:
    raise ImportError(
        "The explorer needs the notebook extra: pip install 'ideology-lens[notebook]'"
    ) from error

HALF = {"width": "50%"}
WIDE = {"width": "auto"}


class Canvas(anywidget.AnyWidget):
    """A figure that reports clicks anywhere in its plot.

    Plotly's own widget sends changes as patches, which a reloaded page never gets. This one's state is whole.
    """

    _esm = Path(__file__).with_name("canvas.js").read_text(encoding="utf-8")
    plotly_script = traitlets.Unicode(get_plotlyjs()).tag(sync=True)
    figure = traitlets.Unicode("{}").tag(sync=True)

    def __init__(self, width: int, on_click: Callable[[float, float], None] | None = None) -> None:
        super().__init__(layout={"width": f"{width}px", "min_height": "440px"})
        self._width = width
        if on_click:
            self.on_msg(lambda _, at, __: on_click(at["x"], at["y"]))

    def show(self, figure: go.Figure) -> None:
        """Draw this figure in place of the last."""
        self.figure = figure.update_layout(width=self._width, height=440, title_font_size=13).to_json()


class Status(widgets.VBox):
    """What a tab is doing, with its progress bars, or why it stopped. A notebook would only log these."""

    def __init__(self) -> None:
        self.line = widgets.HTML()
        self._bars = widgets.Output()
        super().__init__([self.line, self._bars])

    def say(self, text: str) -> None:
        """Show one line."""
        self.line.value = block("", text)

    def run(self, doing: str, action: Callable[[], None]) -> None:
        """Show `doing` for as long as `action` takes, and then its error if it has one."""
        self.say(f"{doing}…")
        outcome = ""
        with self._bars:
            try:
                action()
            except KeyboardInterrupt:
                outcome = "Interrupted."
            except Exception as error:
                # The library numbers the rows of a batch, and here there is one text.
                outcome = "Error: " + re.sub(r"^Row 0", "The text", re.sub(r" in row 0", "", str(error)))
                outcome = re.sub(r"(Fill in|Fix) or drop that row", "Type one", outcome)
        self._bars.clear_output()
        self.say(outcome)


def block(title: str, text: str) -> str:
    """Text as it is. The classes keep a notebook from typesetting what lies between two dollar signs."""
    style = "white-space:pre-wrap; line-height:1.4; margin:0 1em .6em 0"
    heading = f"<b>{html.escape(title)}</b>\n" if title else ""
    return f'<p class="tex2jax_ignore mathjax_ignore" style="{style}">{heading}{html.escape(text)}</p>'
