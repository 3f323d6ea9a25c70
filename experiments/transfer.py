"""The built-in probes on outlets and parties. Recipe and templates were chosen on one half."""

import numpy as np

import ideology_lens as il

model, probes = il.load_model(), il.load_probes()
for load in (il.data.outlets, il.data.parties):
    rows = load()
    order = np.random.default_rng(0).permutation(len(rows))
    for half, at in {"choosing": order[::2], "confirming": order[1::2], "all": order}.items():
        print(
            load.__name__, half, il.transfer(model, probes, rows.select(at), cache="results/cache").figures()
        )
