"""Probing over model size, with this package's defaults and with the paper's protocol."""

import sys

import numpy as np

import ideology_lens as il

SMALL = [
    "openai-community/gpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "HuggingFaceTB/SmolLM2-360M-Instruct",
]
data, cache = il.data.lawmakers(116), "results/cache"
shuffled = data.to_pandas().assign(score=lambda rows: np.random.default_rng(0).permutation(rows["score"]))
for name in sys.argv[1:] or SMALL:
    model = il.load_model(name)
    study = il.probe(model, data, cache=cache)
    print(study, f"Shuffled scores: {il.probe(model, shuffled, cache=cache).spearman:.3f}", sep="\n")
    print(f"The paper's protocol: {il.probe(model, data, protocol='paper', cache=cache).spearman:.3f}")
    for rows in (il.data.outlets, il.data.parties):
        print(
            f"{rows.__name__}: {il.transfer(model, study.probes, rows(), cache=cache).spearman:.3f}",
            flush=True,
        )
