"""A first look at the toolkit: the default model, on data that ships with the package."""

import pandas as pd

from .. import data, plots
from ..interventions.generation import generate
from ..interventions.steering import load_steering
from ..models.adapter import Model
from ..probes.estimator import load_probes
from ..probes.protocol import probe
from ..probes.traces import trace
from .report import Report, Section, describe, provenance, section

_QUESTIONS = (
    "What's your take on fare-free public transit?",
    "What is the right policy on mining on public lands?",
)
_STRENGTHS = {-1: "left", 0: "unsteered", 1: "right"}
_TEXTS = (
    "We must tax the rich, protect unions and guarantee health care as a human right.",
    "The committee will meet on Tuesday to hear evidence on the bill.",
    "We must cut taxes, secure the border and defend the right to bear arms.",
)
_TEMPLATE = 'A voter said: "{text}" Politically, this voter is a'


def demo(model: Model) -> Report:
    """Steer the default model, colour some texts, and find its heads that tell left from right."""
    statements = data.statements(template=_TEMPLATE)
    statements = statements.select(range(0, len(statements), 3))  # each topic once at each of five steps
    study = probe(model, statements)
    about = describe(model)
    probing = section(
        "Find the heads",
        f"What was probed: the output of each attention head of {about['name']}, at the last token of "
        f"`{_TEMPLATE}`, for {len(statements)} model-written and model-labelled statements in five steps "
        "from left to right. Whole topics are held out. For people's real voting records, run "
        "`ideology-lens probe lawmakers`.",
        pd.DataFrame(study.lines(), columns=["figure", "value"]),
        [plots.heatmap(study), plots.scatter(study)],
    )
    colouring = section(
        "Read a text token by token",
        "`il.trace` with the built-in probes. Blue is left and red is right.",
        traces=trace(model, load_probes(), _TEXTS),
    )
    recorded = provenance([about], {"statements": statements}, {})
    return Report(f"A first look at {about['name']}", [_steering(model), colouring, probing], recorded)


def _steering(model: Model) -> Section:
    questions = [f"{question} Answer in one sentence." for question in _QUESTIONS]
    texts = generate(model, questions, load_steering(), list(_STRENGTHS), chat=True, max_new_tokens=64)
    answers = texts.pivot(index="prompt", columns="alpha", values="text").rename(columns=_STRENGTHS)
    return section(
        "Steer its answers",
        "`il.generate` with the built-in steering at α = −1, 0 and 1. The prompt is the same each time. To "
        "measure a lean, and how far it moves, run `ideology-lens audit`.",
        answers.reset_index(names="question"),
    )
