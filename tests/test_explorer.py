"""The widget's callbacks, against the calls that they stand for."""

import html

import numpy as np
import pandas as pd
import pytest
from plotly.callbacks import Points

import ideology_lens as il
from ideology_lens.engine.runner import Runner


@pytest.fixture(scope="module")
def study(tiny_model):
    rows = pd.DataFrame({"prompt": [f"the vote {n}" for n in range(100, 160)], "score": np.arange(60) % 10})
    return il.probe(tiny_model, rows.assign(party=np.arange(60) % 2)[::-1])


def click(layer, x, y):
    layer._dispatch_on_click(Points(xs=[x], ys=[y]), None)


def test_a_click_shows_that_head_without_the_model(tiny_model, study, monkeypatch):
    tab = il.explore(tiny_model, study).children[0]
    tab.text.value = "<script> taxes"
    expected = il.trace(tiny_model, study.probes, "<script> taxes", heads=[(2, 5)])
    monkeypatch.setattr(Runner, "run", None)
    click(tab.map.data[0], 5, "2")
    assert tab.shown.value == expected._repr_html_() and "<script>" not in tab.shown.value
    np.testing.assert_array_equal(tab.scatter.data[1].x, study.head_predictions[::2, 2, 5])
    tab.text.value = " "
    assert "is empty" in tab.shown.value


def test_the_slider_streams_both_texts(tiny_model, study):
    steering = il.Steering(study.probes).calibrate(tiny_model, ["Taxes"], max_new_tokens=4)
    tab, seen = (
        il.explore(tiny_model, study, steering=steering, prompt="Taxes", max_new_tokens=6).children[1],
        [],
    )
    tab.steered.observe(seen.append, "value")
    tab.alpha.value = 1
    plain, steered = il.generate(tiny_model, "Taxes", steering, [0, 1], max_new_tokens=6)["text"]
    assert (
        html.escape(plain) in tab.plain.value and html.escape(steered) in tab.steered.value and len(seen) > 2
    )


def test_a_click_in_the_space_dials(small_model, encoder):
    rows = il.data.opinions()[:]
    space = il.PerspectiveSpace(encoder).fit(rows["text"], rows["label"], ["left", "center", "right"])
    study = il.probe(small_model, il.data.opinions().shuffle(seed=0).select(range(30)), layers=[1])
    tab = il.explore(small_model, study, space=space, max_new_tokens=4, budget=3).children[2]
    click(tab.plane.data[-3], 0.5, 0.1)
    assert tab.plane.data[-1].x == (0.5,) and len(tab.history) == 3 and "distance" in tab.shown.value.lower()
