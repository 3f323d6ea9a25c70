"""9 prompts × 7 strengths × 32 tokens, beside TransformerLens `generate` with a batch for each strength."""

import sys

import torch
from timing import race

import ideology_lens as il

model = il.load_model(sys.argv[1] if sys.argv[1:] else "HuggingFaceTB/SmolLM2-135M-Instruct")
rows = il.data.statements()[::15]
probes = il.HeadProbes().fit(
    il.capture(model, rows["prompt"]), torch.randn(32, generator=torch.manual_seed(0))
)
steering, strengths = il.Steering(probes, direction="paper"), [-30, -20, -10, 0, 10, 20, 30]
prompts = list(il.data.essays().values())
model.tokenizer.padding_side = "left"
batch = model.tokenizer(prompts, add_special_tokens=False, padding=True, return_tensors="pt")


def by_strength():
    texts = []
    for alpha in strengths:
        with model.hooks(fwd_hooks=steering.hooks(alpha, positions=-1)):
            options = {"do_sample": False, "stop_at_eos": False, "verbose": False}
            texts.append(model.generate(batch.input_ids, 32, attention_mask=batch.attention_mask, **options))
    return torch.stack(texts, 1)[..., -32:].flatten(0, 1).tolist()


ours, theirs = race(
    "generate",
    lambda: il.generate(model, prompts, steering, strengths, max_new_tokens=32, stop=None),
    by_strength,
    2,
)
same = sum(a == b[: len(a)] for a, b in zip(ours["token_ids"], theirs, strict=True))
print(f"  the same text in {same} of {len(ours)} rows; {ours['n_tokens'].mean():.1f} tokens a row")
