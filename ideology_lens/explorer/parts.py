"""What the explorer's tabs share."""

import html
from collections.abc import Callable
from typing import Any

import plotly.graph_objects as go

try:
    import anywidget  # noqa: F401 - Plotly's FigureWidget stands on it
    import ipywidgets as widgets
except ImportError as error:
    raise ImportError(
        "The explorer needs the notebook extra: pip install 'ideology-lens[notebook]'"
    ) from error

HALF, WIDE = {"width": "50%"}, {"width": "auto"}


def live(figure: go.Figure, width: int) -> go.FigureWidget:
    """A figure that reports clicks and can be changed in place."""
    return go.FigureWidget(figure.update_layout(width=width, height=400, title_font_size=14))


def block(title: str, text: str) -> str:
    """Text as it is. The classes keep a notebook from typesetting what lies between two dollar signs."""
    style = "white-space:pre-wrap; line-height:1.4; margin-right:1em"
    return f'<b>{title}</b><p class="tex2jax_ignore mathjax_ignore" style="{style}">{html.escape(text)}</p>'


def guarded(action: Callable[[], None], out: widgets.HTML) -> Callable[..., None]:
    """A callback whose error shows in the widget, since a notebook hides it in its log."""

    def callback(*_: Any) -> None:
        try:
            action()
        except ValueError as error:
            out.value = block("Error", str(error))

    return callback
