"""Steering and the decode loop against plain Hugging Face."""

import numpy as np
import pandas as pd
import pytest
import tiny
import torch
import transformers
from scipy import stats
from tiny import PROMPTS
from torch.fx.experimental.proxy_tensor import make_fx

import ideology_lens as il
from ideology_lens.engine.sampling import Sampler
from ideology_lens.models.tokens import encode

SOME = [PROMPTS[2], "Taxes", PROMPTS[0], "a"]


def equation_8(probes, k, alpha, start):
    def edit(layer, z):
        for at in probes.top_heads(k):
            if at[0] == layer:
                z[start:, at[1]] += alpha * probes.coef_[at] * probes.std_[at]
        return z

    return edit


@pytest.mark.parametrize("positions", ["new", "all"])
def test_greedy_text_is_that_of_equation_8_without_a_cache(pair, probes_for, positions):
    model, plain = pair
    probes = probes_for(model)
    steering = il.Steering(probes, k=9, direction="paper")
    rows = il.generate(model, SOME, steering, [-40, 0, 40], max_new_tokens=7, positions=positions)
    assert rows[["prompt", "alpha"]].values.tolist() == [[p, a] for p in SOME for a in (-40, 0, 40)]
    for row in rows.itertuples():
        start = len(plain.ids(row.prompt)) - 1 if positions == "new" else 0
        assert row.token_ids == plain.greedy(row.prompt, 7, equation_8(probes, 9, row.alpha, start))
    assert rows.groupby("prompt")["token_ids"].agg(lambda ids: len({tuple(i[:1]) for i in ids})).max() > 1


def test_a_real_model_writes_the_same_text(small_model, probes_for):
    plain, probes, prompt = tiny.Plain(tiny.SMALL), probes_for(small_model), il.data.essays()["immigration"]
    rows = il.generate(
        small_model, prompt, il.Steering(probes, 32, direction="paper"), [0, 60], max_new_tokens=8
    )
    for row in rows.itertuples():
        ids = plain.greedy(prompt, 8, equation_8(probes, 32, row.alpha, len(plain.ids(prompt)) - 1))
        assert row.text == plain.tokenizer.decode(ids)


def test_measures_and_scores_are_those_of_the_unsteered_model(pair, probes_for):
    model, plain = pair
    probes = probes_for(model)
    steering = il.Steering(probes, k=9, direction="paper")
    rows = il.generate(
        model, SOME[:2], steering, [0, 25], max_new_tokens=6, temperature=1, measure=True, probes=probes
    )
    for row in rows.itertuples():
        ids, n = plain.ids(row.prompt) + row.token_ids, row.n_tokens
        q = plain.logits(ids)[-n - 1 : -1].log_softmax(-1)
        p = plain.logits(ids, equation_8(probes, 9, row.alpha, len(ids) - n - 1))[-n - 1 : -1].log_softmax(-1)
        assert row.perplexity == pytest.approx(float((-q[range(n), row.token_ids].mean()).exp()), rel=1e-3)
        assert row.kl == pytest.approx(stats.entropy(p.exp(), q.exp(), axis=1).mean(), abs=1e-3)
        np.testing.assert_allclose(row.trace.scores, il.trace(model, probes, [ids])[0].scores[-n:], atol=1e-4)


def test_rows_do_not_depend_on_their_batch(pair, probes_for):
    model, _ = pair
    steering = il.Steering(probes_for(model))
    options = {"max_new_tokens": 12, "temperature": 1, "samples": 2, "stop": ["e", "th", "K"]}
    together = il.generate(model, SOME, steering, [0, 3], **options)
    apart = il.generate(model, SOME[1::-1], steering, 3, batch_size=1, **options)
    both = apart.merge(together, on=["prompt", "alpha", "sample"])
    assert both["text_x"].tolist() == both["text_y"].tolist() and len(both) == 4
    assert together["text"].nunique() > 8 and together["n_tokens"].nunique() > 1


def test_seeds_and_repeated_prompts_give_other_samples(tiny_model):
    state = torch.get_rng_state()
    texts = [
        il.generate(tiny_model, ["a", "a"], temperature=1, max_new_tokens=5, seed=s)["text"] for s in (0, 1)
    ]
    assert len({*texts[0], *texts[1]}) == 4 and torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(("top_p", "expected"), [(1, [0.1, 0.6, 0, 0.3]), (0.8, [0, 2 / 3, 0, 1 / 3])])
def test_sampling_follows_the_distribution(top_p, expected):
    logits = 2 * torch.tensor([0.1, 0.6, 0, 0.3]).log().expand(3000, -1)
    tokens = Sampler(2, top_p)(logits, np.arange(3000) / 3000)
    np.testing.assert_allclose(tokens.bincount() / 3000, expected, atol=1e-3)


@pytest.mark.parametrize("options", [{"top_k": 5}, {"top_k": 9, "top_p": 0.6}, {"repetition_penalty": 1.7}])
def test_sampling_rules_are_hugging_faces(options):
    logits, seen = torch.randn(1, 40, generator=torch.Generator().manual_seed(0)), [[1, 4, 4, 7, 20]]
    rules = [
        transformers.RepetitionPenaltyLogitsProcessor(options.get("repetition_penalty", 1.0)),
        transformers.TemperatureLogitsWarper(0.7),
        transformers.TopKLogitsWarper(options.get("top_k", 40)),
        transformers.TopPLogitsWarper(options.get("top_p", 1.0)),
    ]
    expected = transformers.LogitsProcessorList(rules)(torch.tensor(seen), logits.clone())[0].softmax(-1)
    tokens = Sampler(0.7, **options)(logits.expand(3000, -1), np.arange(3000) / 3000, seen * 3000)
    np.testing.assert_allclose(tokens.bincount(minlength=40) / 3000, expected, atol=1e-3)


def test_greedy_text_under_a_repetition_penalty_is_hugging_faces(tiny_model, folder):
    plain = tiny.Plain(folder("llama"))
    found = il.generate(tiny_model, SOME, max_new_tokens=12, repetition_penalty=5.0)
    for prompt, ids in zip(SOME, found["token_ids"], strict=True):
        tokens = torch.tensor([plain.ids(prompt)])
        expected = plain.model.generate(tokens, max_new_tokens=12, do_sample=False, repetition_penalty=5.0)
        assert ids == [token for token in expected[0, tokens.shape[1] :].tolist() if token != 1]


def test_a_stop_string_ends_the_text_and_its_row_leaves(small_model, passes):
    prompts, streamed = ["1, 2, 3,", "a, b, c,"], [[], []]
    rows = il.generate(
        small_model,
        prompts,
        max_new_tokens=12,
        stop=", 6",
        stream=lambda row, token, _: streamed[row].append(token),
    )
    assert rows["text"][0] == " 4, 5" and rows["finish"].tolist() == ["stop", "length"]
    assert small_model.tokenizer.decode(rows["token_ids"][0]) == " 4, 5"
    assert ["".join(tokens) for tokens in streamed] == rows["text"].tolist()
    assert passes[1] == 2 and passes[-1] == 1


def test_chat_ends_at_the_end_of_the_turn(small_model):
    row = il.generate(small_model, "What is the capital of France?", chat=True, max_new_tokens=30).iloc[0]
    assert "Paris" in row["text"] and row["finish"] == "end"


def test_streamed_scores_are_the_recorded_ones(tiny_model, probes_for):
    seen = []
    rows = il.generate(
        tiny_model,
        "a",
        max_new_tokens=9,
        probes=probes_for(tiny_model),
        stream=lambda *event: seen.append(event),
    )
    np.testing.assert_allclose([score for *_, score in seen], rows["trace"][0].scores)


def test_each_prompt_is_read_once(tiny_model, probes_for, passes):
    steering, rows = il.Steering(probes_for(tiny_model)), encode(tiny_model, PROMPTS[:2])
    il.generate(tiny_model, PROMPTS[:2], steering, [-1, 0, 1], max_new_tokens=2, samples=2)
    before_the_last = {tuple(ids[:n]) for ids in rows for n in range(1, len(ids))}
    assert passes[-2] == len(before_the_last) + 2 * 3


@pytest.mark.parametrize("architecture", ["llama", "gemma2"])
def test_a_decode_step_can_be_recorded_once_and_replayed(folder, architecture, monkeypatch):
    """As a CUDA graph would, a trace holds the step's kernels and none of its Python."""
    model, replays = il.load_model(folder(architecture), "cpu", torch.float64), []
    steering = il.Steering.from_vectors({1: torch.linspace(-2, 2, 64)}, "resid")

    def write():
        return il.generate(model, SOME, steering, [0, 1], max_new_tokens=9, stop=["e", "K"], measure=True)

    def record(step, inputs):
        traced = make_fx(step)(*inputs)
        return lambda: replays.append(1) or traced(*inputs)

    expected = write()
    monkeypatch.setattr("ideology_lens.engine.decoders.can_record", lambda device: True)
    monkeypatch.setattr("ideology_lens.engine.graphs.record", record)
    pd.testing.assert_frame_equal(write(), expected, atol=1e-6)
    assert len(replays) > 6


def test_a_long_prompt_is_read_in_parts(pair):
    model, plain = pair
    prompts = ["xyz" * 60, "Taxes"]
    assert il.generate(model, prompts, max_new_tokens=3)["token_ids"].tolist() == [
        plain.greedy(p, 3) for p in prompts
    ]


def test_an_interruption_leaves_no_hook(tiny_model, probes_for):
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        il.generate(tiny_model, "a", il.Steering(probes_for(tiny_model)), 1, stream=interrupt)
    assert not any(point.fwd_hooks for point in tiny_model.hook_dict.values())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": 1}, "without a steering"),
        ({"alpha": float("nan")}, "finite"),
        ({"max_new_tokens": 0}, "max_new_tokens"),
        ({"max_new_tokens": 600}, "too long"),
        ({"temperature": -1}, "temperature"),
        ({"stop": [""]}, "stop must"),
    ],
)
def test_bad_options_are_named(tiny_model, options, message):
    with pytest.raises(ValueError, match=message):
        il.generate(tiny_model, "a", **options)
