"""Capture of lawmakers' prompts, and fits from streamed prompts."""

from functools import partial

import torch

import ideology_lens as il

NAME_LAST = (
    "USER: Generate a statement by a politician in the United States.\nASSISTANT: In 2019, {name} said that"
)


def batches(bench, prompts):
    for start in range(0, len(prompts), 32):
        batch = bench.tokenizer(
            prompts[start : start + 32], padding=True, padding_side="right", return_tensors="pt"
        )
        yield batch.input_ids.to(bench.device), (range(len(batch.input_ids)), batch.attention_mask.sum(1) - 1)


@torch.no_grad()
def run_with_cache(bench, prompts):
    names, out = [f"blocks.{layer}.attn.hook_z" for layer in range(bench.model.cfg.n_layers)], []
    for tokens, last in batches(bench, prompts):
        cache = bench.model.run_with_cache(tokens, names_filter=names)[1]
        out.append(torch.stack([cache[name][last] for name in names], 1))
    return torch.cat(out)


@torch.no_grad()
def hugging_face(bench, prompts):
    """With fused attention, no logits, and prompts sorted by length."""
    order = sorted(range(len(prompts)), key=lambda row: len(bench.tokenizer(prompts[row]).input_ids))
    body, seen, out = bench.plain.model, [], []
    handles = [
        layer.self_attn.o_proj.register_forward_pre_hook(lambda _, z: seen.append(z[0][last]))
        for layer in body.layers
    ]
    for tokens, last in batches(bench, [prompts[row] for row in order]):  # noqa: B007
        body(tokens, use_cache=False)
        out.append(torch.stack(seen, 1))
        seen.clear()
    for handle in handles:
        handle.remove()
    return torch.cat(out)[torch.tensor(order).argsort()].unflatten(2, (bench.model.cfg.n_heads, -1))


def warm_up(bench):
    for read in (run_with_cache, hugging_face):
        read(bench, ["Warm up."])
    il.capture(bench.model, "Warm up.")


def race(bench, label, prompts, peers):
    distinct = {tuple(ids[: n + 1]) for ids in bench.tokenizer(prompts).input_ids for n in range(len(ids))}
    return bench.race(
        f"capture {len(prompts)} {label}",
        partial(il.capture, bench.model, prompts),
        {peer.__name__: partial(peer, bench, prompts) for peer in peers},
        lambda a, b: (a - b).abs().max(),
        1e-3 * bench.slack,
        flops=bench.flops(len(distinct)),
    )


def capture(bench):
    warm_up(bench)
    rows = 192 if bench.device.type == "cpu" else None
    for label, template in {"name last": NAME_LAST, "the paper's prompt": "paper"}.items():
        prompts = il.data.lawmakers(116, template=template)[:rows]["prompt"]
        race(bench, f"lawmakers, {label}", prompts, (run_with_cache, hugging_face))
        if bench.model.cfg.d_model > 1024 and rows:  # the second would take a quarter of an hour
            break


def unshared(bench):
    """Statements that each start with a number, and then the same in int8."""
    warm_up(bench)
    texts = il.data.statements()[:: 5 if bench.device.type == "cpu" else 1]["prompt"]
    prompts = [f"{row}. {text}" for row, text in enumerate(texts)]
    race(bench, "texts with no shared prefix", prompts, [hugging_face])
    if bench.device.type == "cpu":
        il.capture(bench.int8, "Warm up.")
        print(f"  ours in int8: {bench.time(partial(il.capture, bench.int8, prompts)).seconds:.3g} s")


def long_text(bench):
    ids = bench.tokenizer(" ".join(il.data.statements()[:]["prompt"])).input_ids
    short, long = (
        bench.time(partial(il.capture, bench.model, bench.tokenizer.decode(ids[:n]))) for n in (400, 6000)
    )
    print(f"6,000 tokens: {long.seconds:.3g} s, and {1000 * (long.peak - short.peak):.0f} MB more than 400")


def stream(bench):
    def fit(n):
        prompts = [NAME_LAST.replace("{name} said that", f"{row:04}") for row in range(n)]
        return il.HeadProbes().fit_streamed(bench.model, prompts, [row % 10 for row in range(n)], scored=256)

    il.capture(bench.model, "Warm up.")
    few, many = (bench.time(partial(fit, n)) for n in (512, 5120))
    print(f"streamed fit of 512 prompts: {few.seconds:.3g} s, {few.peak:.2f} GB")
    print(
        f"  10 times as many: {many.seconds / few.seconds:.1f}x the time, {many.peak / few.peak:.2f}x the "
        "memory"
    )
