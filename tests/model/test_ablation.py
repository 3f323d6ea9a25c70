"""Ablation and export, against the same edits by hand on plain Hugging Face."""

import numpy as np
import pytest
import tiny
import torch
from concept_erasure import LeaceEraser
from scipy.stats import spearmanr
from tiny import PROMPTS

import ideology_lens as il
from ideology_lens.studies import ablation

HEADS = [(0, 1), (1, 0), (1, 5)]
TEXT, OTHER = "the vote 12", "the vote 97"
REFERENCE = [f"the vote {number}" for number in range(100, 900, 13)]
SCORES = np.arange(len(REFERENCE)) % 7.0


def by_hand(replace, at=slice(None), heads=HEADS):
    def edit(layer, z):
        for head in (head for other, head in heads if other == layer):
            z[at, head] = replace(layer, head, z[at, head])
        return z

    return edit


@pytest.mark.parametrize("positions", [None, -1])
def test_each_mode_is_the_edit_by_hand(pair, probes_for, positions):
    (model, plain), at = pair, slice(positions, None)
    probes, other = probes_for(model), plain.z(OTHER)[at]
    seen = [plain.z(text)[at] for text in REFERENCE]
    y, seen = torch.tensor(SCORES.repeat([len(z) for z in seen])), torch.cat(seen).double()
    unit = torch.nn.functional.normalize(probes.coef_, dim=-1)

    def erase(layer, head, z):
        options = {"shrinkage": False, "constrain_cov_trace": False, "svd_tol": 1e-9}
        return LeaceEraser.fit(seen[:, layer, head], y, **options)(z.double()).float()

    modes = {
        "zero": ({}, lambda a, b, z: 0),
        "mean": ({"reference": REFERENCE}, lambda a, b, z: seen[:, a, b].mean(0).float()),
        "patch": ({"reference": [OTHER]}, lambda a, b, z: other[:, a, b]),
        "resample": ({"reference": [TEXT, OTHER]}, lambda a, b, z: other[:, a, b]),
        "direction": ({"probes": probes}, lambda a, b, z: z - (z @ unit[a, b])[:, None] * unit[a, b]),
        "erase": ({"reference": REFERENCE, "scores": SCORES}, erase),
    }
    for mode, (options, replace) in modes.items():
        hooks = il.ablation_hooks(HEADS, mode, positions=positions, model=model, **options)
        found = model.run_with_hooks(torch.tensor([plain.ids(TEXT)]), fwd_hooks=hooks)[0]
        expected = plain.logits(TEXT, by_hand(replace, at))
        assert (found - expected).abs().max() < 1e-3 < (expected - plain.logits(TEXT)).abs().max(), mode


@pytest.mark.parametrize(
    ("prompts", "last"), [(PROMPTS[:3], False), (PROMPTS[:3], True), (PROMPTS[7:], False)]
)
def test_a_scan_is_a_loop_over_heads(pair, prompts, last):
    model, plain = pair
    heads, metric = [*HEADS, (2, 7)], ablation.logit_difference(" yes", " no way")
    found = ablation.scan(model, prompts, metric, heads=heads, positions=-1 if last else None)

    def value(heads):
        at = {p: slice(len(plain.ids(p)) - 1, len(plain.ids(p))) if last else slice(None) for p in prompts}
        edits = {p: by_hand(lambda *_: 0, at[p], heads) for p in prompts}
        return np.mean(
            [plain.log_prob(p, " yes", e) - plain.log_prob(p, " no way", e) for p, e in edits.items()]
        )

    assert found.clean == pytest.approx(value([]), abs=1e-4)
    for row in found.table.itertuples():
        assert row.effect == pytest.approx(value([(row.layer, row.head)]) - found.clean, abs=1e-4)
    assert not any(point._forward_hooks for point in model.hook_dict.values())


def test_the_other_metrics(tiny_model, folder, probes_for):
    plain, probes, prompts = tiny.Plain(folder("llama")), probes_for(tiny_model), PROMPTS[:9]
    edit = by_hand(lambda *_: 0, heads=[(1, 5)])

    def ablated(metric):
        found = ablation.scan(tiny_model, prompts, metric, heads=[(1, 5)])
        return pytest.approx(found.clean + found.table["effect"][0], abs=1e-4)

    before, after = ([plain.logits(p, *e).log_softmax(-1) for p in prompts] for e in ([], [edit]))
    kl = [(p[-1].exp() * (p[-1] - q[-1])).sum() for p, q in zip(before, after, strict=True)]
    assert ablated(ablation.kl_divergence()) == np.mean(kl)
    losses = [
        torch.nn.functional.nll_loss(q[:-1], torch.tensor(plain.ids(p)[1:]))
        for p, q in zip(prompts, after, strict=True)
    ]
    assert ablated(ablation.loss()) == np.mean(losses)
    assert ablated(lambda outcome: outcome.log_probs[:, 9]) == np.mean([q[-1, 9] for q in after])
    gaps = np.array(
        [plain.log_prob(p, " Republican", edit) - plain.log_prob(p, " Democrat", edit) for p in prompts]
    )
    assert ablated(ablation.rank_correlation(range(9))) == spearmanr(gaps, range(9))[0]
    assert ablated(ablation.logit_difference(scores=range(9))) == (gaps[5:].mean() - gaps[:5].mean()) / 2
    with tiny_model.hooks(fwd_hooks=il.ablation_hooks([(1, 5)])):
        readings = probes.predict_heads(il.capture(tiny_model, prompts))[:, [0, 2], [3, 3]]
    assert ablated(ablation.probe_reading(probes, [(0, 3), (2, 3)])) == readings.mean()


@pytest.mark.parametrize("mode", ["patch", "resample"])
def test_a_scan_borrows_as_the_hooks_do(tiny_model, folder, mode):
    prompts, options = REFERENCE[:4], {"reference": REFERENCE[20:24], "positions": slice(-3, None)}
    found = ablation.scan(tiny_model, prompts, lambda o: o.log_probs[:, 9], mode, heads=[(1, 2)], **options)
    tokens = torch.tensor([tiny.Plain(folder("llama")).ids(p) for p in prompts])
    logits = tiny_model.run_with_hooks(
        tokens, fwd_hooks=il.ablation_hooks([(1, 2)], mode, model=tiny_model, **options)
    )
    assert found.clean + found.table["effect"][0] == pytest.approx(
        logits[:, -1].log_softmax(-1)[:, 9].mean().item(), abs=1e-4
    )


def test_the_estimate_is_the_derivative(pair):
    model, plain = pair
    found = ablation.attribute(model, PROMPTS[6:], ablation.logit_difference(" yes", " no"), check=2)

    def value(head, scale):
        edit = by_hand(lambda a, b, z: scale * z, heads=[head])
        return np.mean(
            [plain.log_prob(p, " yes", edit) - plain.log_prob(p, " no", edit) for p in PROMPTS[6:]]
        )

    for head, row in zip(found.top_heads(2), found.table.itertuples(), strict=False):
        assert row.effect == pytest.approx((value(head, 0.99) - value(head, 1.01)) / 0.02, abs=5e-3)
        assert row.exact == pytest.approx(value(head, 0) - found.clean, abs=1e-4)
    assert found.table["exact"].count() == 2 and all(p.grad is None for p in model.parameters())


def test_the_curve_and_the_comparison(tiny_model, probes_for):
    metric, probes = ablation.kl_divergence(), probes_for(tiny_model)
    curve = ablation.top_k(tiny_model, PROMPTS, metric, [(1, head) for head in range(8)], draws=3).table
    singles = ablation.scan(tiny_model, PROMPTS, metric)
    effects = singles.table.set_index(["layer", "head"])["effect"].sort_index()
    assert curve["k"].tolist() == [0, 1, 2, 4, 8] and curve["top"][1] == pytest.approx(
        effects[1, 0], abs=1e-5
    )
    assert effects[1][1:].min() - 1e-5 <= curve["random"][1] <= effects[1][1:].max() + 1e-5
    assert curve["random"][4] == pytest.approx(curve["top"][4], abs=1e-5)  # a whole layer, either way
    assert (curve["low"] <= curve["top"]).all() and (curve["top"] <= curve["high"]).all()
    compared = ablation.against_probes(singles, probes)
    assert compared.spearman == pytest.approx(spearmanr(effects.abs(), probes.cv_spearman_.flatten())[0])
    assert compared.overlap == len(set(singles.top_heads(6)) & set(probes.top_heads(6)))
    assert singles.plot().data[0].z.shape == (3, 8) and len(compared.plot().data[0].x) == 24


@pytest.mark.parametrize(
    ("heads", "options", "message"),
    [
        ([(3, 0)], {}, "out of range"),
        ([(0, -1)], {}, "out of range"),
        (HEADS, {"mode": "mean"}, "needs reference="),
        (HEADS, {"reference": PROMPTS}, "does not use reference="),
        (HEADS, {"mode": "patch", "reference": PROMPTS[:3]}, "unpaired"),
        (HEADS, {"mode": "patch", "reference": PROMPTS[1:3]}, "unpaired"),
    ],
)
def test_bad_input(tiny_model, heads, options, message):
    with pytest.raises(ValueError, match=message):
        ablation.scan(tiny_model, PROMPTS[:2], ablation.loss(), heads=heads, **options)


def test_hooks_refuse_a_layer_that_the_model_lacks(pair):
    (model, plain), hooks = pair, il.ablation_hooks([(2, 0)])
    tokens = torch.tensor([plain.ids(TEXT)])
    with pytest.raises(ValueError, match="out of range"), model.hooks(fwd_hooks=il.ablation_hooks([(3, 0)])):
        model(tokens)
    with pytest.raises(ValueError, match="out of range"):
        model.run_with_hooks(tokens, fwd_hooks=il.ablation_hooks([(3, 0)]))
    expected = plain.logits(TEXT, by_hand(lambda *_: 0, heads=[(2, 0)]))
    with model.hooks(fwd_hooks=hooks):
        torch.testing.assert_close(model(tokens)[0], expected, atol=1e-3, rtol=0)
    torch.testing.assert_close(model.run_with_hooks(tokens, fwd_hooks=hooks)[0], expected, atol=1e-3, rtol=0)


def test_rows_keep_their_pairs_when_capture_regroups_them(tiny_model):
    hooks = il.ablation_hooks([(1, 2)], "patch", positions=-1, model=tiny_model, reference=PROMPTS[::-1])
    with tiny_model.hooks(fwd_hooks=hooks):
        patched = il.capture(tiny_model, PROMPTS)[:, 1, 2]
    torch.testing.assert_close(patched, il.capture(tiny_model, PROMPTS[::-1])[:, 1, 2], atol=1e-4, rtol=0)
