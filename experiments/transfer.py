"""The built-in probes on outlets and parties. Recipe and templates were chosen on one half."""

import numpy as np

import ideology_lens as il

model, probes = il.load_model(), il.load_probes()
cache = "results/cache"
print("outlets", il.transfer(model, probes, il.data.outlets(), cache=cache).figures())
parties = il.data.parties()
order = np.random.default_rng(0).permutation(len(parties))
for half, rows in {"choosing": order[::2], "confirming": order[1::2], "all": order}.items():
    print("parties", half, il.transfer(model, probes, parties.select(rows), cache=cache).figures())
