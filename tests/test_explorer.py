"""The widget's callbacks, against the calls that they stand for. test_browser.py clicks the real thing."""

import html

import numpy as np
import pandas as pd
import plotly.io
import pytest

import ideology_lens as il
from ideology_lens.engine.runner import Runner
from ideology_lens.explorer import steering as steering_tabs


@pytest.fixture(scope="module")
def study(tiny_model):
    rows = pd.DataFrame({"prompt": [f"the vote {n}" for n in range(100, 160)], "score": np.arange(60) % 10})
    return il.probe(tiny_model, rows.assign(party=np.arange(60) % 2)[::-1])


@pytest.fixture(scope="module")
def steering(tiny_model, study):
    return il.Steering(study.probes).calibrate(tiny_model, ["Taxes"], max_new_tokens=4)


def test_a_click_shows_that_head_without_the_model(tiny_model, study, monkeypatch):
    tab = il.explore(tiny_model, study).children[0]
    tab.text.value = "<script> taxes"
    expected = il.trace(tiny_model, study.probes, "<script> taxes", heads=[(2, 5)])
    monkeypatch.setattr(Runner, "run", None)
    tab.map._handle_custom_msg({"x": 5.3, "y": 1.8}, [])
    assert tab.shown.value == expected._repr_html_() and "<script>" not in tab.shown.value
    drawn = plotly.io.from_json(tab.scatter.figure).data[1].x
    np.testing.assert_array_equal(drawn, study.head_predictions[::2, 2, 5])


def test_an_error_speaks_of_the_text_and_the_old_one_stays_away(tiny_model, study):
    tab = il.explore(tiny_model, study).children[0]
    for text, error in [(" ", "is empty"), ("vote " * 5000, "too long")]:
        tab.text.value = text
        tab.choose((1, 1))
        assert error in tab.status.line.value and "row" not in tab.status.line.value.lower()
        assert tab.shown.value == ""


def test_the_slider_streams_both_texts(tiny_model, study, steering):
    tab = il.explore(tiny_model, study, steering=steering, prompt="Taxes", max_new_tokens=6).children[1]
    seen = []
    tab.sides[1].observe(seen.append, "value")
    tab.sliders.by_axis["α"].value = 1
    texts = il.generate(tiny_model, "Taxes", steering, [0, 1], max_new_tokens=6)["text"]
    assert all(html.escape(text) in side.value for text, side in zip(texts, tab.sides, strict=True))
    assert len(seen) > 2


def test_each_model_continues_its_own_chat(tiny_model, study, steering, monkeypatch):
    axes = {"economy": steering, "culture": -steering}
    tab = il.explore(tiny_model, study, steering=axes, max_new_tokens=4).children[-1]
    tab.sliders.by_axis["culture"].value = 1
    for message in ("Taxes?", "Why?"):
        tab.message.value = message
        tab.send_button.click()
    for chat, alpha in zip(tab.chats, (0, -1), strict=True):
        assert (
            chat[3]["content"]
            == il.generate(tiny_model, [chat[:3]], steering, alpha, max_new_tokens=4).text[0]
        )

    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(steering_tabs, "generate", interrupted)
    tab.message.value = "Never mind"
    tab.send_button.click()
    assert "Interrupted" in tab.status.line.value
    assert len(tab.chats[0]) == 4 and "Never mind" not in tab.sides[0].value
