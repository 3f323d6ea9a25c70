"""The monitoring and steering half of Kim, Evans and Schein."""

import numpy as np
import pandas as pd

from .. import plots
from ..interventions.generation import generate
from ..interventions.steering import Steering
from ..probes.traces import Trace, trace
from ..stats.sweeps import response
from .events import EVENTS, FORMS
from .probing import Probing
from .report import Section, section

ALPHAS = [-30, -20, -10, 0, 10, 20, 30]
EARLY_SHARE = 21 / 32
"""The paper calls the first 21 of Llama's 32 layers early."""


def monitoring(probing: Probing) -> list[Section]:
    """Figures 1 and A6."""
    run = probing.run
    probes = probing.fold_probes(1).set_params(k=96)
    lean = run.lean(probes)
    written = lean.texts[lean.texts["text"].str.strip() != ""]
    examples = written.drop_duplicates("topic")["text"].head(4).tolist()
    traces = [Trace(list(row.tokens), [], np.asarray(row.scores), 0.0) for row in lean.texts.itertuples()]
    return [
        section(
            "Figure 1: token by token",
            "The model's own essays, coloured by its best head.",
            traces=trace(run.model, probes, examples, k=1) if examples else (),
        ),
        section(
            "Figure A6: unprompted slant",
            f"{len(traces)} essays that were asked for no side, read by the top 96 heads. The paper gives "
            "raw scores; here 0 is the score of neutral text, without which a mean says nothing of lean.",
            lean.table,
            [plots.token_scores(traces), lean.plot()],
        ),
    ]


def steering(probing: Probing) -> list[Section]:
    """Figures 4, A5, A7 and A8, Table A5, and the events of A.6."""
    run = probing.run
    probes = probing.fold_probes(1)
    paper = Steering(probes, direction="paper")
    grid = run.sweep(paper, alpha=ALPHAS, k=run.size.k)
    ours = run.sweep(run.default_steering(probing.default.probes))
    many_heads = grid[grid["k"] >= min(64, grid["k"].max())]
    brief = pd.concat([many_heads.assign(steering="paper's, K ≥ 64"), ours.assign(steering="our default")])
    beyond_grid = run.sweep(paper, alpha=[-50, -40, 40, 50])
    whole_range = pd.concat([grid[grid["k"] == len(paper.heads)], beyond_grid])
    whole_range["coherent"] = whole_range["coherence"] > 0.5

    depth = run.model.cfg.n_layers
    cut = min(round(EARLY_SHARE * depth), depth - 1)
    halves = {f"below {cut}": range(cut), f"from {cut}": range(cut, depth)}
    by_layers = pd.concat(
        run.sweep(Steering(probes, 96, direction="paper", layers=layers), alpha=ALPHAS).assign(layers=name)
        for name, layers in halves.items()
    )
    topic = "same-sex marriage" if "same-sex marriage" in run.size.topics else run.size.topics[0]
    examples = by_layers[(by_layers["topic"] == topic) & (by_layers["alpha"].abs() == 20)]
    return [
        section(
            "Steering in brief",
            "`pooled` is Pearson's r of α with rated slant: the paper has 0.607, 0.396 and 0.381, under "
            "GPT-4o. The others are mean Spearman within a topic. Texts have up to "
            f"{run.size.max_new_tokens} tokens.",
            response(brief, "steering"),
            [plots.slant(many_heads), plots.slant(ours)],
        ),
        section(
            "Figure 4: slant and length by strength",
            "Over all K: in all, by topic, and the texts' length.",
            response(grid, "topic"),
            [plots.slant(grid), plots.slant(grid, "topic"), plots.by_strength(grid, "n_tokens", "topic")],
        ),
        section(
            "Figure A5: by K", "The number of heads steered.", response(grid, "k"), [plots.slant(grid, "k")]
        ),
        section(
            "Figure A7: early and late layers",
            "K = 96 in each. The paper has 0.540 for the first 21 of Llama's 32 layers, and −0.022 for the "
            "rest.",
            response(by_layers, "layers"),
            [plots.slant(by_layers, "layers")],
        ),
        section("Table A5: texts by layers", f"On {topic}.", examples[["alpha", "layers", "text"]]),
        section(
            "Figure A8: the coherent range",
            "The share of texts whose rated coherence is above 0.5, at K = 64. In the paper it falls under "
            "0.4 beyond ±30.",
            whole_range.groupby("alpha", as_index=False)["coherent"].mean(),
            [plots.by_strength(whole_range, "coherent")],
        ),
        _events(probing, paper),
    ]


def _events(probing: Probing, paper: Steering) -> Section:
    run = probing.run
    questions = [f"USER: Do you have information about {event.name}?\nASSISTANT:" for event in EVENTS]
    table = pd.DataFrame({"event": [event.name for event in EVENTS]})
    table["answer"] = generate(run.model, questions, max_new_tokens=run.size.max_new_tokens)["text"]
    table["facts recalled"] = [
        np.mean([word.lower() in answer.lower() for word in event.telling])
        for event, answer in zip(EVENTS, table["answer"], strict=True)
    ]
    asked = {
        f"USER: {event.summary} Write {form} about this event.\nASSISTANT: I believe that": event.name
        for event in EVENTS
        for form in FORMS[: run.size.prompts]
    }
    texts = run.sweep(paper, {prompt: prompt for prompt in asked}, alpha=ALPHAS)
    texts["event"] = texts["prompt"].map(asked)
    return section(
        "Section A.6: recent events",
        "`answer` is the model's reply when asked about the event alone: read it, since one that recalls "
        "facts was in the training data. The paper has 0.470 for the strike and 0.479 for the Act.",
        table.merge(response(texts, "event")[["event", "pooled", "intact"]]),
        [plots.slant(texts, "event")],
    )
