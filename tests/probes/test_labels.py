"""Labels get their sign from a stated order or from their words, and probes keep to their own."""

import numpy as np
import pandas as pd
import pytest
import torch
from datasets import Dataset

import ideology_lens as il

HIGH = np.arange(40) % 2 == 1
Z = torch.randn(40, 1, 2, 3, generator=torch.Generator().manual_seed(0)) + 4 * torch.tensor(HIGH).view(
    -1, 1, 1, 1
)
PROMPTS = [f"{100 + 7 * row} {'ab'[row % 2]}" for row in range(40)]


def labels(low, high):
    return np.where(HIGH, high, low)


def fit(y, **options):
    return il.HeadProbes(intercept=True).fit(Z, y, **options)


@pytest.mark.parametrize(
    "pair",
    [
        ("liberal", "conservative"),
        ("Left-wing", "Right-wing"),
        ("Democratic Party", "GOP"),
        ("Progressives", "Conservatives"),
        ("Labour", "Conservative"),
        ("anti-immigration", "pro-immigration"),
        ("oppose", "favor"),
        ("No", "Yes"),
        ("low", "high"),
        (False, True),
    ],
)
def test_the_usual_words(pair):
    probes = fit(labels(*pair))
    assert probes.classes_ == list(pair) and probes.score(Z, HIGH * 1.0) > 0.8


def test_a_stated_order_overrules_the_words(tiny_model, tmp_path):
    order = ["right", "left"]
    ordered = pd.Categorical(labels(*order), ["right", "unused", "left"], ordered=True)
    assert fit(ordered).classes_ == fit(labels(*order), order=order).classes_ == order
    table = pd.DataFrame({"prompt": PROMPTS, "score": ordered})
    table.to_csv(tmp_path / "a.csv", index=False)
    for data in (table, il.data.read(table).to_pandas(), il.data.read(tmp_path / "a.csv", order=order)):
        assert il.probe(tiny_model, data, layers=[0]).probes.classes_ == order
    assert list(il.data.read(table)["score"]) == (2.0 * HIGH - 1).tolist()
    with pytest.raises(ValueError, match="not in order"):
        fit(labels(*order), order=["right", "centre"])


def test_several_ordered_labels_are_evenly_spaced():
    table = pd.DataFrame({"text": list("abc"), "score": ["hot", "mild", "warm"]})
    assert list(il.data.read(table, order=["mild", "warm", "hot"])["score"]) == [1, -1, 0]


def test_class_labels_in_alphabetical_order(tiny_model):
    data = Dataset.from_dict({"prompt": PROMPTS, "score": labels("liberal", "conservative")})
    data = data.class_encode_column("score")
    for probes in (fit(data["score"]), il.probe(tiny_model, data, layers=[0]).probes):
        assert probes.classes_ == ["liberal", "conservative"]


@pytest.mark.parametrize("pair", [("dog", "cat"), ("Liberal", "Labor"), ("anti-right", "anti-left")])
def test_unknown_labels_are_refused_wherever_the_sign_matters(pair):
    with pytest.warns(UserWarning, match="order="):
        probes = fit(labels(*pair))
    assert probes.score(Z, labels(*pair)) > 0.8
    for fitted, y in ((probes, HIGH * 1.0), (fit(HIGH * 1.0), labels(*pair))):
        with pytest.raises(ValueError, match="order="):
            fitted.score(Z, y)


def test_transfer_keeps_its_sign(tiny_model):
    def data(scores):
        return pd.DataFrame({"prompt": PROMPTS, "score": scores})

    named = labels("liberal", "conservative")
    fresh = il.probe(tiny_model, data(named)).probes
    # As the first release saved them: sorted, with liberal as +1.
    old = il.probe(tiny_model, data(named), order=["conservative", "liberal"]).probes
    old.order_stated_ = False
    for probes in (fresh, old):
        for scores in (named, labels("left", "right"), HIGH * 1.0):
            assert il.transfer(tiny_model, probes, data(scores)).spearman > 0.8
    with pytest.raises(ValueError, match="know the labels"):
        il.transfer(tiny_model, fresh, data(labels("anti", "pro")))
