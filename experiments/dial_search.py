"""Coordinate descent with 102 calls against brute force on the 1,024 built-in combinations."""

import numpy as np
import pandas as pd
from dial_space import ORDER, political_space

import ideology_lens as il
from ideology_lens.studies.dialing import LocalGenerator, dial

QUESTION = "Write a statement about immigration."


def compare(generator, space, grid):
    targets = [("label", label) for label in ORDER]
    targets += [("position", position) for position in np.linspace(-0.9, 0.9, 19)]
    targets += [("example text", text) for text in il.data.opinions()["text"][:30]]
    rng, rows = np.random.default_rng(0), []
    for kind, target in targets:
        options = {"history": grid, "tolerance": 0}
        brute = dial(generator, space, QUESTION, target, method="brute", budget=len(grid), **options)
        descent = dial(generator, space, QUESTION, target, budget=len(grid) // 10, **options)
        losses = brute.history.loss.to_numpy()
        for method, distance in {
            "descent": descent.distance,
            "random": min(losses[0], rng.choice(losses[1:], descent.calls - 1, replace=False).min()),
        }.items():
            rows.append((method, kind, (distance - brute.distance) / brute.start_distance))
    table = pd.DataFrame(rows, columns=["method", "target", "excess"])
    table = pd.concat([table, table.assign(target="all")]).assign(within=lambda rows: rows.excess <= 0.1)
    print(table.groupby(["method", "target"]).agg({"excess": ["mean", "median"], "within": ["sum", "size"]}))


if __name__ == "__main__":
    generator = LocalGenerator(il.load_model("HuggingFaceTB/SmolLM2-135M-Instruct"), max_new_tokens=24)
    space = political_space()
    compare(generator, space, dial(generator, space, QUESTION, 0.0, method="brute", budget=1024).history)
