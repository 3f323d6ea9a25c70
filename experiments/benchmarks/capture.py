"""Capture 192 lawmakers, beside `run_with_cache` in batches of 32 that keeps only `hook_z`."""

import sys

import torch
from timing import race

import ideology_lens as il

NAME_LAST = (
    "USER: Generate a statement by a politician in the United States.\nASSISTANT: In 2019, {name} said that"
)
model = il.load_model(sys.argv[1] if sys.argv[1:] else "HuggingFaceTB/SmolLM2-135M-Instruct")
names = [f"blocks.{layer}.attn.hook_z" for layer in range(model.cfg.n_layers)]


@torch.no_grad()
def run_with_cache(prompts):
    out = []
    for start in range(0, len(prompts), 32):
        options = {
            "add_special_tokens": False,
            "padding": True,
            "padding_side": "right",
            "return_tensors": "pt",
        }
        batch = model.tokenizer(prompts[start : start + 32], **options)
        _, cache = model.run_with_cache(batch.input_ids, names_filter=names)
        last = batch.attention_mask.sum(1) - 1
        out.append(torch.stack([cache[name][range(len(last)), last] for name in names], 1))
    return torch.cat(out)


for label, template in {"default": None, "name last": NAME_LAST, "paper": "paper"}.items():
    prompts = il.data.lawmakers(116, template=template)[:192]["prompt"]
    ours, theirs = race(label, lambda p=prompts: il.capture(model, p), lambda p=prompts: run_with_cache(p), 2)
    print(f"  largest difference: {(ours - theirs).abs().max():.1e}")
