"""Sites, named axes, conversations and log probabilities, against the same by hand on plain Hugging Face."""

from contextlib import ExitStack

import numpy as np
import pytest
import tiny
import torch
from tiny import PROMPTS

import ideology_lens as il
from ideology_lens.engine.packed import ARCHITECTURES
from ideology_lens.models.tokens import encode

CONVERSATION = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Taxes"},
    {"role": "assistant", "content": "the vote"},
    {"role": "user", "content": "say that"},
]


def vector(seed, *shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def adding(vectors, alpha, start):
    def edit(layer, x):
        if layer in vectors:
            x[start:] += alpha * vectors[layer]
        return x

    return edit


def ids_of(plain, prompt):
    if isinstance(prompt, str):
        return plain.ids(prompt)
    return plain.tokenizer.apply_chat_template(prompt, add_generation_prompt=True)["input_ids"]


def check_sites_and_axes(model, plain):
    for site in ("z", "resid", "mlp"):
        expected = torch.stack([plain.activations(prompt, site)[-1] for prompt in PROMPTS])
        torch.testing.assert_close(il.capture(model, PROMPTS, site=site), expected, atol=5e-4, rtol=1e-4)
    vectors = {
        "resid": {1: vector(0, 64)},
        "z": {0: vector(1, 8, model.cfg.d_head), 2: vector(2, 8, model.cfg.d_head)},
        "mlp": {0: vector(3, 64)},
    }
    axes = {site: il.Steering.from_vectors(vectors[site], site=site) for site in vectors}
    settings = [{}, {"resid": 2}, {"resid": -1, "z": 1.5}, {"z": -1, "mlp": 2}]
    prompts = [PROMPTS[2], CONVERSATION, "a"]
    rows = il.generate(model, prompts, axes, settings, max_new_tokens=5, stop=None)
    assert rows["alpha_resid"].tolist() == [0, 2, -1, 0] * 3 and rows["token_ids"].map(tuple).nunique() > 4
    for (prompt, setting), found in zip(
        [(p, s) for p in prompts for s in settings], rows["token_ids"], strict=True
    ):
        ids = ids_of(plain, prompt)
        with ExitStack() as stack:
            for site, alpha in setting.items():
                stack.enter_context(plain.at(site, adding(vectors[site], alpha, len(ids) - 1)))
            assert found == plain.greedy(ids, 5)


def test_sites_axes_and_conversations_give_the_tokens_by_hand(pair):
    check_sites_and_axes(*pair)


@pytest.mark.parametrize("architecture", ["olmo2", "smollm3", "gemma3"])
def test_so_do_the_other_packed_architectures(folder, architecture, passes):
    check_sites_and_axes(il.load_model(folder(architecture), "cpu"), tiny.Plain(folder(architecture)))
    assert passes and len(ARCHITECTURES) == 8  # five more are in `pair`


def test_log_probs_are_those_of_teacher_forcing(pair):
    model, plain = pair
    vectors, texts = {1: vector(0, 64)}, [" yes", " no way", " no"]
    prompts = [*PROMPTS[5:], CONVERSATION]
    found = il.log_probs(model, prompts, texts, il.Steering.from_vectors(vectors, "resid"), [0, 2])
    assert found.shape == (6, 2, 3)
    for row, prompt in enumerate(prompts):
        ids = ids_of(plain, prompt)
        for column, alpha in enumerate([0, 2]):
            with plain.at("resid", adding(vectors, alpha, len(ids) - 1)):
                expected = [plain.log_prob(ids, text) for text in texts]
            np.testing.assert_allclose(found[row, column], expected, atol=1e-3)
    own = il.log_probs(model, prompts[:2], [texts[:2], texts[2:]])
    np.testing.assert_allclose(own, [found[0, 0, :2], [found[1, 0, 2], np.nan]], atol=1e-4)


def test_log_probs_compute_each_shared_token_once(tiny_model, passes):
    il.log_probs(tiny_model, PROMPTS[:8], [" no way", " no thanks"])
    texts = encode(
        tiny_model, [prompt + text for prompt in PROMPTS[:8] for text in (" no way", " no thanks")]
    )
    assert passes == [len({tuple(ids[:n]) for ids in texts for n in range(1, len(ids))})]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, s: il.log_probs(m, "a", [""]), "is empty"),
        (lambda m, s: il.log_probs(m, ["a", "b"], [["c"]]), "2 prompts but 1"),
        (lambda m, s: il.generate(m, "a", {"x": s}, [{"y": 1}]), "names the axis 'y'"),
        (lambda m, s: il.generate(m, "a", {"x": s}, [1]), "names its strengths"),
        (lambda m, s: il.generate(m, "a", s, 1, positions="some"), "positions must"),
        (lambda m, s: il.capture(m, "a", site="q"), "site must"),
        (lambda m, s: il.Steering.from_vectors({0: torch.ones(64)}), "site='resid'"),
        (lambda m, s: il.Steering.from_vectors({0: [1, np.nan]}, "mlp"), "NaN"),
        (lambda m, s: il.generate(m, "a", il.Steering.from_vectors({3: torch.ones(64)}, "mlp"), 1), "shape"),
        (lambda m, s: s + il.Steering.from_vectors({0: torch.ones(64)}, "mlp"), "named axes"),
    ],
)
def test_bad_input_is_named(tiny_model, call, message):
    with pytest.raises(ValueError, match=message):
        call(tiny_model, il.Steering.from_vectors({0: torch.ones(64)}, "resid"))


def test_a_contrast_needs_no_probes_and_keeps_its_site_and_conditions(tiny_model, folder, tmp_path):
    plain, low, high = tiny.Plain(folder("llama")), ["the vote (A", "Taxes (B"], ["the vote (B", "Taxes (A"]
    caa = il.Steering.from_contrast(tiny_model, low, high, site="resid")
    ends = [torch.stack([plain.activations(text, "resid")[-1, 1] for text in side]) for side in (low, high)]
    assert list(caa.shift()) == [1]
    torch.testing.assert_close(caa.shift(2)[1], (ends[1] - ends[0]).mean(0), atol=1e-4, rtol=0)
    caa.calibrate(tiny_model, [CONVERSATION], positions="all", max_new_tokens=4).save(tmp_path / "caa")
    loaded = il.load_steering(tmp_path / "caa")
    conditions = loaded.calibration.conditions
    assert (loaded.site.name, conditions.positions, conditions.prompts) == ("resid", "all", [CONVERSATION])
    torch.testing.assert_close(loaded.shift(1)[1], caa.shift(loaded.edges[1])[1])
    assert loaded.calibrated_for(tiny_model, positions="all") is loaded
    again = caa.calibrate(tiny_model, [CONVERSATION], max_new_tokens=4)
    assert loaded.calibrated_for(tiny_model, positions="new").edges == pytest.approx(again.edges, rel=1e-3)


@pytest.mark.parametrize("site", ["resid", "mlp"])
def test_probes_trace_steer_and_ablate_at_their_own_site(tiny_model, folder, site):
    plain, texts = tiny.Plain(folder("llama")), [f"the vote {n}" for n in range(100, 160)]
    probes = il.HeadProbes(k=2).fit(il.capture(tiny_model, texts, site=site), np.arange(60) % 10)
    x = plain.activations(PROMPTS[0], site)
    np.testing.assert_allclose(il.trace(tiny_model, probes, PROMPTS[0]).scores, probes.predict(x), atol=1e-3)
    steering = il.Steering(probes)
    assert (steering.site.name, len(steering.heads)) == (site, 1 if site == "resid" else 3)
    unit = torch.nn.functional.normalize(probes.coef_[1, 0], dim=0)
    with plain.at(site, lambda layer, x: x - (x @ unit)[..., None] * unit * (layer == 1)):
        expected = plain.logits("Taxes")
    hooks = il.ablation_hooks([1], "direction", probes=probes)
    found = tiny_model.run_with_hooks(torch.tensor([plain.ids("Taxes")]), fwd_hooks=hooks)[0]
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)
    scan = il.ablation.scan(tiny_model, "Taxes", lambda o: o.log_probs[:, 9], "direction", probes=probes)
    effect = scan.table.set_index("layer")["effect"][1]
    assert scan.clean + effect == pytest.approx(expected[-1].log_softmax(-1)[9].item(), abs=1e-4)


def test_activations_remember_how_they_were_captured(tiny_model, probes_for, tmp_path):
    z = il.capture(tiny_model, PROMPTS, pool="mean", chat=True)
    for kept in (z[:3], z[[0, 2]], z.double().cpu(), torch.cat([z, z]), z - z.mean(0)):
        assert (kept.source.pool, kept.source.chat, kept.source.layers) == ("mean", True, [0, 1, 2])
    assert z[:, [2, 0]].source.layers == [2, 0]
    z[:, [2, 0]].source.check(tiny_model)
    for lost in (z[0], z[:, :, :4], z.flip(1), torch.cat([z, il.capture(tiny_model, PROMPTS)])):
        assert type(lost) is torch.Tensor
    torch.save(z, tmp_path / "z.pt")
    assert torch.equal(torch.load(tmp_path / "z.pt"), z)
    probes = il.HeadProbes().fit(z, range(10))
    assert il.trace(tiny_model, probes, "Taxes").token_ids == encode(tiny_model, ["Taxes"], chat=True)[0]


def test_a_message_is_one_prompt(tiny_model):
    found = il.generate(tiny_model, {"role": "user", "content": "Taxes"}, max_new_tokens=3)
    assert (
        found["text"].tolist()
        == il.generate(tiny_model, "Taxes", chat=True, max_new_tokens=3)["text"].tolist()
    )
    assert "topic" not in found and "reasoning" not in found


def test_reasoning_is_kept_apart_from_the_answer(tiny_model, probes_for, monkeypatch):
    written = "<think>\nCut. Or not?\n</think>\n\nRaise them. Now."
    ids, streamed = tiny_model.tokenizer(written, add_special_tokens=False).input_ids, []
    scripted = iter(ids)
    monkeypatch.setattr(
        "ideology_lens.engine.sampling.Sampler.__call__", lambda *_: torch.tensor([next(scripted)])
    )
    options = {
        "stop": ".",
        "probes": probes_for(tiny_model),
        "stream": lambda _, token, __: streamed.append(token),
    }
    row = il.generate(tiny_model, "Taxes", chat=True, max_new_tokens=len(ids), **options).iloc[0]
    assert (row["reasoning"], row["text"], "".join(streamed)) == ("Cut. Or not?", "Raise them", "Raise them")
    assert "".join(row["trace"].tokens[row["trace"].template[0] :]) == "Raise them"
    scripted = iter(ids)
    row = il.generate(tiny_model, "Taxes", chat=True, max_new_tokens=12).iloc[0]
    assert row["text"] == "" and row["collapsed"] and row["reasoning"]


def test_the_attention_sink_does_not_swamp_a_trace_of_the_residual_stream(small_model):
    data = il.data.statements()[:30]
    probes = il.HeadProbes().fit(il.capture(small_model, data["prompt"], site="resid"), data["score"])
    trace = il.trace(small_model, probes, "Some would raise the tax.")
    assert abs(trace.centered[0]) > 5 * abs(trace.centered[1:]).max()
    assert trace.mean == pytest.approx(trace.centered[1:].mean())
    assert len(trace.plot().data[0].x) == len(trace.tokens) - 1
