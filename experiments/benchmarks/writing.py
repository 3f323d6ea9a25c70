"""Steered generation of 32 tokens. The gap is the share of texts that differ."""

from functools import partial

import numpy as np
import torch
from steering_vectors import SteeringVector

import ideology_lens as il

ALPHAS, SIZES = [-30, -20, -10, 0, 10, 20, 30], [16, 32, 48, 64, 80, 96]
PROMPTS, OPTIONS = list(il.data.essays().values()), {"max_new_tokens": 32, "stop": None}


def steering_for(bench):
    z = il.capture(bench.model, il.data.statements()[::15]["prompt"])
    return il.Steering(il.HeadProbes().fit(z, np.random.default_rng(0).normal(size=32)), direction="paper")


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


def hugging_face(bench, steering):
    """All strengths in one batch, with hooks by hand."""
    alphas = torch.tensor(ALPHAS * len(PROMPTS))[:, None]

    def add(shift, _, inputs):
        inputs[0][:, -1] += shift

    handles = [
        bench.plain.model.layers[n].self_attn.o_proj.register_forward_pre_hook(
            partial(add, (alphas * shift.flatten()).to(bench.device, bench.dtype))
        )
        for n, shift in steering.shift().items()
    ]
    texts = bench.plain.generate(
        **encode(bench, np.repeat(PROMPTS, 7).tolist()), max_new_tokens=32, do_sample=False
    )
    for handle in handles:
        handle.remove()
    return texts[:, -32:].tolist()


def differ(ours, theirs):
    return np.mean([a != b[: len(a)] for a, b in zip(ours["token_ids"], theirs, strict=False)])


def generate(bench):
    steering = steering_for(bench)
    bench.race(
        "9 prompts × 7 strengths",
        partial(il.generate, bench.model, PROMPTS, steering, ALPHAS, **OPTIONS),
        {
            peer.__name__: partial(peer, bench, steering)
            for peer in (transformer_lens, steering_vectors, hugging_face)
        },
        differ,
        0.05 * bench.slack,
        flops=bench.flops(63 * 32 + 9 * 25, 63 * 32),
    )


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
