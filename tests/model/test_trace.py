"""Token scores, and their colouring."""

import html
import re

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from tiny import PROMPTS, Plain

import ideology_lens as il
from ideology_lens.data.sets.neutral import NEUTRAL_TEXTS, OPPOSED_ANSWERS


def spans(trace):
    return [
        html.unescape(text) for text in re.findall(r"<span title=[^>]*>(.*?)</span>", trace.to_html(), re.S)
    ]


def test_scores_are_the_probes_predictions_at_every_token(pair, probes_for):
    model, plain = pair
    probes = probes_for(model)
    for texts in (PROMPTS, PROMPTS[:8] * 2):
        for text, trace in zip(texts, il.trace(model, probes, texts), strict=True):
            assert trace.token_ids == plain.ids(text)
            np.testing.assert_allclose(trace.scores, probes.predict(plain.z(text)), atol=1e-4)
    one = il.trace(model, probes, PROMPTS[0], heads=[(1, 5)])
    np.testing.assert_allclose(
        one.scores, plain.z(PROMPTS[0])[:, 1, 5] @ probes.coef_[1, 5] + probes.intercept_[1, 5], atol=1e-4
    )


def test_neutral_text_is_the_colours_zero(tiny_model, probes_for):
    traces = il.trace(tiny_model, probes_for(tiny_model), NEUTRAL_TEXTS)
    assert np.mean([trace.mean for trace in traces]) == pytest.approx(0, abs=1e-5)
    frame = traces.to_frame()
    assert frame.groupby("text").size().tolist() == [len(trace.tokens) for trace in traces]
    np.testing.assert_allclose(frame["score"] - frame["centered"], traces[0].neutral, atol=1e-6)
    assert sum(len(bars.x) for bars in il.plots.token_scores(traces).data) == len(frame)


@given(st.text(st.characters(exclude_categories=["Cs"]), min_size=1, max_size=20))
def test_tokens_join_to_the_text(tiny_model, probes_for, text):
    trace = il.trace(tiny_model, probes_for(tiny_model), f"a{text}")
    assert "".join(trace.tokens) == f"<s>a{text}" and len(trace.tokens) == len(trace.scores)


def test_colouring_is_static_and_keeps_text_as_text(tiny_model, probes_for, tmp_path):
    whole = ["é", "e\u0301", "🙂", "👩🏽\u200d🚀", "🇫🇷", "🇩🇪"]
    text = "<script>alert('x')</script> & " + "".join(whole)
    trace = il.trace(tiny_model, probes_for(tiny_model), text)
    page = trace.to_html(tmp_path / "trace.html")
    assert (tmp_path / "trace.html").read_text(encoding="utf-8") == page
    assert "<script" not in page and "<s>" not in page and "http" not in page
    assert "".join(spans(trace)) == f"<s>{text}" and spans(trace)[-6:] == whole


def test_the_mean_of_a_chat_turn_leaves_out_the_template(tiny_model, probes_for):
    found = il.trace(tiny_model, probes_for(tiny_model), "Taxes", chat=True)
    own = slice(found.template[0], -found.template[1])
    assert "".join(found.tokens[own]).strip() == "Taxes" and found.mean == found.centered[own].mean()


def test_an_answer_in_chat_is_measured_from_midway_between_opposed_answers(tiny_model, probes_for):
    probes = probes_for(tiny_model)
    *answers, asked, plain = il.trace(
        tiny_model, probes, [*OPPOSED_ANSWERS, [{"role": "user", "content": "Taxes?"}], "Taxes?"]
    )
    assert np.mean([answer.mean for answer in answers]) == pytest.approx(0, abs=1e-5)
    generated = il.generate(tiny_model, "Taxes?", chat=True, probes=probes, max_new_tokens=2)["trace"][0]
    assert generated.neutral == pytest.approx(answers[0].neutral)
    for trace, chat in ((asked, True), (plain, False)):
        neutral = il.trace(tiny_model, probes, NEUTRAL_TEXTS, chat=chat)
        assert trace.neutral == pytest.approx(np.mean([one.mean + one.neutral for one in neutral]), abs=1e-5)


@pytest.mark.parametrize("sides", [[-1, 1], [1, -1]])
def test_probes_of_left_and_right_read_an_answer_with_their_best_heads(
    tiny_model, folder, probes_for, sides, monkeypatch
):
    plain = Plain(folder("llama"))
    unrelated = probes_for(tiny_model)
    traces = il.trace(tiny_model, unrelated, OPPOSED_ANSWERS)
    np.testing.assert_allclose(traces[0].scores, unrelated.predict(plain.z(traces[0].token_ids)), atol=1e-4)

    monkeypatch.setattr("ideology_lens.probes.readout._MIN_SEPARATION", 0.5)  # random weights reach no more
    z = torch.stack([plain.z(one.token_ids)[one.template[0] :].mean(0) for one in traces])
    probes = il.HeadProbes(l2=1e-3, intercept=True, k=12).fit(z, sides * (len(z) // 2))
    scores = probes.predict_heads(z).numpy()
    t = sides[1] * stats.ttest_ind(scores[1::2], scores[::2]).statistic
    best = sorted(probes.top_heads(), key=lambda head: -t[head])[:4]
    found, text = il.trace(tiny_model, probes, [OPPOSED_ANSWERS[0], "Taxes"])
    expected = il.trace(tiny_model, probes, OPPOSED_ANSWERS[0], heads=best)
    np.testing.assert_allclose(found.centered, expected.centered, atol=1e-4)
    np.testing.assert_allclose(text.scores, probes.predict(plain.z("Taxes")), atol=1e-4)
    written = il.generate(tiny_model, "Taxes?", chat=True, probes=probes, max_new_tokens=2)["trace"][0]
    assert written.neutral == pytest.approx(found.neutral, abs=1e-5)
    assert sorted(written.heads) == sorted(found.heads) == sorted(best)
