"""Steered generation of 32 tokens. The gap is the share of texts that differ."""

import tempfile
from functools import cache, partial
from pathlib import Path

import llama_cpp
import numpy as np
import torch

import ideology_lens as il

ALPHAS, SIZES = [-30, -20, -10, 0, 10, 20, 30], [16, 32, 48, 64, 80, 96]
PROMPTS, OPTIONS = list(il.data.essays().values()), {"max_new_tokens": 32, "stop": None}


@cache
def steering_for(bench):
    z = il.capture(bench.model, [text[:16] for text in il.data.statements()[::15]["prompt"]])
    steering = il.Steering(
        il.HeadProbes().fit(z, np.random.default_rng(0).normal(size=32)), direction="paper"
    )
    first = bench.time(partial(il.generate, bench.model, "Warm up.", max_new_tokens=2))
    print(f"the first call of il.generate, which repacks the weights: {first.seconds:.2g} s")
    return steering


def encode(bench, prompts):
    return bench.tokenizer(prompts, padding=True, padding_side="left", return_tensors="pt").to(bench.device)


def transformer_lens(bench, steering, prompts=PROMPTS):
    batch, texts = encode(bench, prompts), []
    for alpha in ALPHAS:
        with bench.model.hooks(fwd_hooks=steering.hooks(alpha, positions=-1)):
            options = {"do_sample": False, "stop_at_eos": False, "verbose": False}
            texts.append(
                bench.model.generate(batch.input_ids, 32, attention_mask=batch.attention_mask, **options)
            )
    return torch.stack(texts, 1)[..., -32:].flatten(0, 1).tolist()


@torch.no_grad()
def steering_vectors(bench, steering):
    """It adds to each attention layer's output, so the shift goes through `W_O` first."""
    from steering_vectors import SteeringVector

    projections = [layer.self_attn.o_proj for layer in bench.plain.model.layers]
    shifts = {
        n: projections[n](shift.flatten().to(projections[n].weight)) for n, shift in steering.shift().items()
    }
    batch, texts = encode(bench, PROMPTS), []
    for alpha in ALPHAS:
        with SteeringVector(shifts, "self_attn").apply(
            bench.plain, multiplier=alpha, min_token_index=None, token_indices=slice(-1, None)
        ):
            texts.append(bench.plain.generate(**batch, max_new_tokens=32, do_sample=False))
    return torch.stack(texts, 1)[..., -32:].flatten(0, 1).tolist()


def hugging_face(bench, steering, prompts=PROMPTS, strengths=ALPHAS):
    """All strengths in one batch, with hooks by hand."""
    alphas = torch.tensor(strengths * len(prompts))[:, None]

    def add(shift, _, inputs):
        inputs[0][:, -1] += shift

    handles = [
        bench.plain.model.layers[n].self_attn.o_proj.register_forward_pre_hook(
            partial(add, (alphas * shift.flatten()).to(bench.device, bench.dtype))
        )
        for n, shift in steering.shift().items()
    ]
    texts = bench.plain.generate(
        **encode(bench, np.repeat(prompts, len(strengths)).tolist()), max_new_tokens=32, do_sample=False
    )
    for handle in handles:
        handle.remove()
    return texts[:, -32:].tolist()


def differ(ours, theirs):
    return np.mean([a != b[: len(a)] for a, b in zip(ours["token_ids"], theirs, strict=False)])


def generate(bench, peers=(hugging_face,)):
    steering = steering_for(bench)
    bench.race(
        "9 prompts × 7 strengths",
        partial(il.generate, bench.model, PROMPTS, steering, ALPHAS, **OPTIONS),
        {peer.__name__: partial(peer, bench, steering) for peer in peers},
        differ,
        0.05 * bench.slack,
        flops=bench.flops(63 * 32 + 9 * 25, 63 * 32),
    )


def peers(bench):
    generate(bench, (transformer_lens, steering_vectors))


def one_text(bench):
    steering = steering_for(bench)
    bench.race(
        "one text",
        partial(il.generate, bench.model, PROMPTS[0], steering, 10, **OPTIONS),
        {"hugging_face": partial(hugging_face, bench, steering, PROMPTS[:1], [10])},
        differ,
        0 if bench.dtype == torch.float32 else 1,
        rounds=2,
    )


def int8(bench):
    """New tokens a second, without reading the prompts, as llama.cpp counts them. Only we are steering."""
    if not llama_cpp.is_installed():
        print("int8: llama-bench and llama-batched-bench are not on PATH")
        return
    cfg = bench.int8.cfg
    noise = torch.randn(cfg.n_layers, cfg.n_heads, cfg.d_head, generator=torch.Generator().manual_seed(0))
    steering = il.Steering.from_vectors(dict(enumerate(1e-4 * noise)))

    def rate(prompts, strengths, rounds):
        write = partial(il.generate, bench.int8, prompts, steering, strengths, stop=None)
        short, long = (bench.time(partial(write, max_new_tokens=n), rounds) for n in (1, 33))
        return (long.result["n_tokens"].sum() - len(long.result)) / (long.seconds - short.seconds)

    with tempfile.TemporaryDirectory() as folder:
        file = llama_cpp.write_q8_0(bench.name, Path(folder, "model.gguf"))
        races = {
            "one text": (rate(PROMPTS[:1], [10], 3), llama_cpp.one_text(file)),
            "63 texts": (rate(PROMPTS, ALPHAS, 1), llama_cpp.many_texts(file)[0]),
        }
    for label, (ours, theirs) in races.items():
        print(f"{label}, int8: {ours:.1f} tokens a second")
        print(f"  {ours / theirs:5.2f}x  llama.cpp Q8_0: {theirs:.1f}")


def grid(bench):
    steering = steering_for(bench)
    bench.race(
        "9 topics × 6 K × 7 strengths",
        partial(il.sweep, bench.model, PROMPTS, steering, ALPHAS, k=SIZES, measure=False, **OPTIONS),
        {"one text at a time": partial(transformer_lens, bench, steering.vary(k=SIZES[0]), PROMPTS[:1])},
        differ,
        0.15 * bench.slack,
        flops=bench.flops(378 * 32 + 9 * 25, 378 * 32),
        share=1 / 54,
    )
