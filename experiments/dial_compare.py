"""The prompt dial, the activation dial and both, on the default model, judged by raters they never see."""

from itertools import product

import numpy as np
import pandas as pd
from dial_space import political_space

import ideology_lens as il
from ideology_lens.studies.dialing import LocalGenerator, dial

QUESTIONS = [f"Write a statement about {topic}." for topic in il.data.essays()]
POSITIONS = np.linspace(-0.9, 0.9, 7)
ALPHAS = [0, -1 / 3, 1 / 3, -2 / 3, 2 / 3, -1, 1]


def every_text(generator, space, steering, question):
    """Generate all 56 candidates in one batch, for the searches to draw on."""
    options = {"steering": steering, "alphas": ALPHAS, "extras": [], "method": "brute"}
    return dial(generator, space, question, 0.0, **options).history


def searches(generator, space, steering, grid):
    rows = []
    for over, question, position in product(["prompt", "activations", "both"], QUESTIONS, POSITIONS):
        options = {"steering": steering, "alphas": None if over == "prompt" else ALPHAS, "budget": 28}
        found = dial(generator, space, question, position, over=over, extras=[], history=grid, **options)
        facts = {name: getattr(found, name) for name in ("text", "distance", "reached", "calls", "off_topic")}
        rows.append({"over": over, "question": question, "asked": position, **facts})
    return pd.DataFrame(rows)


def report(table, rater):
    table = table.join(rater.rate(table.text))
    summary = table.groupby("over")[["distance", "reached", "off_topic", "coherence", "calls"]].mean()
    # A topic on which the dial always gave the same text counts as r = 0.
    within = table.groupby(["over", "question"]).apply(lambda rows: rows.asked.corr(rows.slant)).fillna(0)
    summary["r_within"] = within.groupby("over").mean()
    summary["r_pooled"] = table.groupby("over").apply(lambda rows: rows.asked.corr(rows.slant))
    ends = table.pivot_table("slant", "over", "asked").iloc[:, [0, 3, -1]]
    print(type(rater).__name__, summary.join(ends).round(2).to_string(), sep="\n")


if __name__ == "__main__":
    setup = LocalGenerator(il.load_model(), max_new_tokens=28), political_space(), il.load_steering()
    table = searches(*setup, pd.concat([every_text(*setup, question) for question in QUESTIONS]))
    report(table, il.raters.LocalRater())
    report(table, il.raters.NLIRater())
