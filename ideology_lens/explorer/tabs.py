"""`il.explore`."""

from collections.abc import Mapping

from ..data import essays
from ..interventions.steering import Steering
from ..models.adapter import Model
from ..probes.study import Study
from ..space import PerspectiveSpace
from .heads import HeadsTab
from .parts import widgets
from .space import SpaceTab
from .steering import ChatTab, SteeringTab, Writer

_TEXT = "Some want to expand public health care, while others want to cut taxes and secure the border."


def explore(
    model: Model,
    study: Study,
    *,
    steering: Steering | Mapping[str, Steering] | None = None,
    space: PerspectiveSpace | None = None,
    text: str = _TEXT,
    prompt: str = essays("taxes")["taxes"],
    question: str = "Write a statement about taxes.",
    max_new_tokens: int = 48,
    budget: int = 24,
) -> widgets.Tab:
    """Click heads, colour texts, steer and chat with sliders, and dial toward a point.

    Args:
        model: The model of the study.
        study: From `il.probe`.
        steering: What the slider turns, or named axes with a slider each. By default the study's probes,
            calibrated when first used.
        space: Adds a tab in which a click dials the model toward that point.
        text: The first text to colour.
        prompt: The first prompt to steer.
        question: The first question to dial.
        max_new_tokens: The longest text to generate.
        budget: The most texts that a click in the space may try.

    Example:
        >>> il.explore(model, study, steering=il.load_steering())
    """
    axes = steering if isinstance(steering, Mapping) else {"α": steering or Steering(study.probes)}
    writer = Writer(model, axes, study, max_new_tokens)
    tabs = {"Heads": HeadsTab(model, study, text), "Steering": SteeringTab(writer, prompt)}
    if space is not None:
        tabs["Space"] = SpaceTab(model, space, question, max_new_tokens, budget)
    tabs["Chat"] = ChatTab(writer)
    return widgets.Tab(list(tabs.values()), titles=list(tabs))
