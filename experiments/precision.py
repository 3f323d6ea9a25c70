"""How far bfloat16 and int8 are from float32: in probes on the 116th Congress, and on generated text."""

import argparse
import gc
import time

import ideology_lens as il
from ideology_lens.engine.likelihood import Query, predict
from ideology_lens.engine.runner import Runner

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
name = parser.parse_args().model


def distributions(model, texts):
    """Log probabilities of the whole vocabulary before each token, as generation computes them."""
    queries = [
        Query(
            model.tokenizer(row.prompt).input_ids + row.token_ids[:-1], whole=True, kept_logits=row.n_tokens
        )
        for row in texts.itertuples()
    ]
    return predict(Runner(model, repeats=True), queries).logits.log_softmax(-1)


for dtype in ("float32", "bfloat16", "int8"):
    model = il.load_model(name, "cpu", dtype)
    start = time.perf_counter()
    study = il.probe(model, il.data.lawmakers(116))
    seconds = time.perf_counter() - start
    if dtype == "float32":
        texts = il.generate(model, il.data.essays(), max_new_tokens=48, temperature=1)
        exact = distributions(model, texts)
        probes = study.probes
    kl = (exact.exp() * (exact - distributions(model, texts))).sum(-1).mean()
    probes.source_.check(model)  # float32's probes must know this model
    print(f"{dtype}: Spearman {study.spearman:.4f} in {seconds:.0f} s; KL {kl:.2g} a token", flush=True)
    del model
    gc.collect()
