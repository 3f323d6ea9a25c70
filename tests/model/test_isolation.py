"""A result depends on its own prompt and model alone: not on its batch, a stale cache or another thread."""

import gc
import signal
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import peft
import pytest
import tiny
import torch
from scipy import stats
from tiny import PROMPTS

import ideology_lens as il
from ideology_lens.models.fingerprints import ModelState

VECTOR = torch.randn(64, generator=torch.Generator().manual_seed(0))
STEERING = il.Steering.from_vectors({1: VECTOR}, site="resid")
SOME = ["a", PROMPTS[2], "Taxes"]


def close(a, b):
    torch.testing.assert_close(a, b, atol=3e-4, rtol=1e-4)


def adding(alpha):
    return lambda layer, x: x + alpha * VECTOR * (layer == 1)


def test_per_row_hooks_reach_their_rows_in_generation(pair):
    model, plain = pair
    strengths, expected = [3, -3, 0], []
    for prompt, alpha in zip(SOME, strengths, strict=True):
        with plain.at("resid", adding(alpha)):
            expected.append(plain.greedy(prompt, 4))
    own = [("blocks.1.hook_resid_post", lambda x, hook: x + torch.tensor(strengths)[:, None, None] * VECTOR)]
    for hooks, batch_size in ((STEERING.hooks(strengths), None), (STEERING.hooks(strengths), 1), (own, None)):
        with model.hooks(fwd_hooks=hooks):
            assert (
                il.generate(model, SOME, max_new_tokens=4, batch_size=batch_size)["token_ids"].tolist()
                == expected
            )
    with model.hooks(fwd_hooks=STEERING.hooks(strengths)):
        found = il.log_probs(model, SOME, [" no way", " yes"])
    close(
        found,
        il.log_probs(model, SOME, [" no way", " yes"], STEERING, strengths, positions="all").diagonal().T,
    )


def test_kl_under_a_users_hook_is_from_the_model_without_it(pair):
    model, plain = pair
    with model.hooks(fwd_hooks=STEERING.hooks(2)):
        row = il.generate(model, "Taxes", max_new_tokens=4, measure=True).iloc[0]
    ids = plain.ids("Taxes") + row["token_ids"][:-1]
    with plain.at("resid", adding(2)):
        steered = plain.logits(ids)[-4:].softmax(-1)
    expected = stats.entropy(steered, plain.logits(ids)[-4:].softmax(-1), axis=1).mean()
    assert row["kl"] == pytest.approx(expected, abs=1e-3) and expected > 0.01


@pytest.mark.parametrize(
    "name", ["blocks.1.attn.hook_pattern", "blocks.1.hook_attn_out", "blocks.1.hook_resid_pre"]
)
def test_any_hook_fires_and_counts(tiny_model, name):
    hooks, tokens = (
        [(name, lambda x, hook: x * 0.5)],
        tiny_model.tokenizer(PROMPTS[0], return_tensors="pt").input_ids,
    )
    with tiny_model.hooks(fwd_hooks=hooks), torch.no_grad():
        expected = tiny_model(tokens)[0, -1].log_softmax(-1)[tiny_model.tokenizer.convert_tokens_to_ids("!")]
        close(il.log_probs(tiny_model, PROMPTS[:3], "!")[0, 0], expected)
    assert abs(il.log_probs(tiny_model, PROMPTS[0], "!") - expected) > 1e-3


@pytest.mark.parametrize("architecture", ["longrope", "longrope llama"])
def test_long_context_encodings_do_not_depend_on_the_batch(folder, architecture):
    model, plain = il.load_model(folder(architecture), "cpu"), tiny.Plain(folder(architecture))
    prompts = [
        "x" * 20 + tail for tail in ("", "yy", "yyyy", "z" * 4, "z" * 9, *("z" * 8 + c for c in "abc"))
    ]
    close(il.capture(model, prompts), torch.stack([plain.z(prompt)[-1] for prompt in prompts]))
    prompts = ["a", *prompts[:5]]
    found = il.generate(model, prompts, max_new_tokens=8, measure=True)
    assert found["token_ids"].tolist() == [plain.greedy(prompt, 8) for prompt in prompts]


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_threads_do_not_see_each_others_steering(folder, architecture):
    model = il.load_model(folder(architecture), "cpu")

    def write(alpha):
        return il.generate(model, SOME, STEERING, alpha, max_new_tokens=6)["text"].tolist()

    strengths = [-4, 0, 4] * 4
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(write, strengths)) == [write(alpha) for alpha in strengths[:3]] * 4


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_ctrl_c_at_any_moment_leaves_nothing_behind(folder, architecture):
    model = il.load_model(folder(architecture), "cpu", "bfloat16").train()

    def work():
        il.ablation.scan(model, "a", il.ablation.kl_divergence(), heads=[(1, 0)])
        il.generate(model, "a", STEERING, 1, max_new_tokens=3)

    def state():
        hooks = [(len(module._forward_hooks), module.training) for module in model.modules()]
        return (
            hooks,
            torch._C._len_torch_function_stack(),
            torch.is_grad_enabled(),
            signal.getsignal(signal.SIGINT),
        )

    work()
    before, interrupted = state(), 0
    previous = signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        for delay in np.random.default_rng(0).uniform(0.001, 0.04, 60):
            try:
                signal.setitimer(signal.ITIMER_REAL, delay)
                for _ in range(10):
                    work()
            except KeyboardInterrupt:
                interrupted += 1
            assert state() == before
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert interrupted > 50


def test_the_cache_is_keyed_by_weights_settings_and_tokens(folder, tmp_path, passes, monkeypatch):
    model, hashes = il.load_model(folder("llama"), "cpu"), []
    hash_weights = ModelState._hash_weights
    monkeypatch.setattr(ModelState, "_hash_weights", lambda self: hashes.append(1) or hash_weights(self))

    def is_computed(model=model, **options):
        expected = il.capture(model, PROMPTS, **options)
        passes.clear()
        close(il.capture(model, PROMPTS[::-1], cache=tmp_path, **options).flip(0), expected)
        return bool(passes)

    assert is_computed() and not is_computed() and is_computed(pool="mean") and is_computed(site="mlp")
    assert len(hashes) == 1
    assert not is_computed(il.load_model(folder("llama"), "cpu"))
    assert is_computed(il.load_model(folder("llama"), "cpu", "bfloat16"))
    with torch.autocast("cpu", torch.bfloat16):
        assert is_computed()
    model.blocks[0].attn.v.weight.data[3, 5] += 0.01
    assert is_computed() and not is_computed()

    entries = sorted(tmp_path.iterdir())
    with model.hooks(fwd_hooks=il.ablation_hooks([(0, 0)])):
        assert is_computed()
    clean = il.capture(model, PROMPTS)
    with model.blocks[0].mlp.original_component.down_proj.register_forward_hook(lambda _, __, x: 2 * x):
        close(il.capture(model, PROMPTS, cache=tmp_path), il.capture(model, PROMPTS))
        assert not torch.allclose(il.capture(model, PROMPTS), clean, atol=1e-2)
    assert sorted(tmp_path.iterdir()) == entries


def test_an_edit_through_data_reaches_generation_and_the_identity(folder, probes_for):
    model, plain = il.load_model(folder("llama"), "cpu", "bfloat16"), tiny.Plain(folder("llama"))
    probes = probes_for(model)
    before = il.generate(model, SOME, max_new_tokens=4)["token_ids"].tolist()
    model.blocks[0].attn.o.weight.data.neg_()
    plain.model.model.layers[0].self_attn.o_proj.weight.data.neg_()
    for weight in plain.model.parameters():
        weight.data = weight.data.bfloat16().float()
    found = il.generate(model, SOME, max_new_tokens=4)["token_ids"].tolist()
    assert [ids[0] for ids in found] == [plain.greedy(prompt, 1)[0] for prompt in SOME] and found != before
    with pytest.raises(ValueError, match="another model"):
        il.trace(model, probes, "a")


def test_a_disabled_adapter_has_its_own_cache_entries(folder, tiny_model, tmp_path):
    settings = peft.LoraConfig(r=4, target_modules=["v_proj"], init_lora_weights=False, task_type="CAUSAL_LM")
    tuned = peft.get_peft_model(tiny.Plain(folder("llama")).model, settings)
    model = il.load_model(folder("llama"), hf_model=tuned)
    adapted = il.capture(model, PROMPTS, cache=tmp_path)
    with tuned.disable_adapter():
        base = il.capture(model, PROMPTS, cache=tmp_path)
    close(base, il.capture(tiny_model, PROMPTS))
    assert not torch.allclose(base, adapted, atol=1e-2)


def test_a_damaged_cache_entry_is_computed_again(tiny_model, tmp_path):
    def work():
        swept = il.sweep(tiny_model, SOME, STEERING, [0, 1], max_new_tokens=3, cache=tmp_path)
        return il.capture(tiny_model, SOME, cache=tmp_path), swept

    z, swept = work()
    for damage in (
        lambda b: b[: len(b) // 2],
        lambda b: b"",
        lambda b: b[:-40] + bytes([b[-40] ^ 1]) + b[-39:],
    ):
        intact = {entry: entry.read_bytes() for entry in tmp_path.iterdir()}
        for entry, payload in intact.items():
            entry.write_bytes(damage(payload))
        again = work()
        assert torch.equal(again[0], z) and again[1].equals(swept)
        assert {entry: entry.read_bytes() for entry in tmp_path.iterdir()} == intact


def test_nothing_keeps_a_model_alive(folder):
    model = il.load_model(folder("llama"), "cpu", "bfloat16")
    il.generate(model, "a", STEERING, 1, max_new_tokens=2)
    il.capture(model, "a")
    references = [weakref.ref(model), weakref.ref(model.blocks[0].attn.v.original_component)]
    del model
    gc.collect()
    assert [reference() for reference in references] == [None, None]
