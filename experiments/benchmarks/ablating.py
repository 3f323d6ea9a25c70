"""Zero ablation of each head at all positions, on 8 prompts. The loop is timed on one head a layer."""

from functools import partial

import torch

import ideology_lens as il


@torch.no_grad()
def loop(bench, prompts, heads):
    batch = bench.tokenizer(prompts, padding=True, padding_side="right", return_tensors="pt").to(bench.device)
    (high,), (low,) = bench.tokenizer([" Republican", " Democrat"]).input_ids

    def value(hooks):
        logits = bench.model.run_with_hooks(batch.input_ids, fwd_hooks=hooks)
        logits = logits[range(len(prompts)), batch.attention_mask.sum(1) - 1].float()
        return (logits[:, high] - logits[:, low]).mean().item()

    clean = value([])
    return {head: value(il.ablation_hooks([head])) - clean for head in heads}


def ablate(bench):
    model, metric = bench.model, il.ablation.logit_difference()
    heads = [(layer, layer % model.cfg.n_heads) for layer in range(model.cfg.n_layers)]
    share = (len(heads) + 1) / (model.cfg.n_layers * model.cfg.n_heads + 1)
    sets = {
        "lawmakers": il.data.lawmakers(116)[::69],
        "statements, no shared prefix": il.data.statements()[::61],
    }

    def gap(scan, effects):
        found = scan.table.set_index(["layer", "head"])["effect"]
        return max(abs(found[head] - effect) for head, effect in effects.items())

    for label, rows in sets.items():
        arguments, peer = (
            (model, rows["prompt"], metric),
            bench.time(partial(loop, bench, rows["prompt"], heads)),
        )
        exact, estimate = (
            bench.time(partial(study, *arguments)) for study in (il.ablation.scan, il.ablation.attribute)
        )
        found = len(set(exact.result.top_heads(10)) & set(estimate.result.top_heads(20)))
        print(
            f"ablation, {label}: run_with_hooks loop {peer.seconds / share:.3g} s (scaled from {share:.0%})"
        )
        for name, own in (("exact scan", exact), ("estimate", estimate)):
            print(
                f"  {peer.seconds / share / own.seconds:5.1f}x  {name}: {own.seconds:.3g} s, {own.peak:.1f} "
                "GB"
            )
        print(
            f"  gap {gap(exact.result, peer.result):.1g}; {found} of the exact top 10 in the estimate's top "
            "20",
            flush=True,
        )
        if gap(exact.result, peer.result) > 1e-3 * bench.slack:
            raise SystemExit("The scan and the loop differ.")
