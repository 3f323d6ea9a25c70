import pandas as pd
import pytest
from scipy.stats import spearmanr

import ideology_lens as il


def test_topic_style_and_length_say_nothing_about_the_score():
    table = il.data.statements().to_pandas()
    assert (len(table), table["topic"].nunique()) == (480, 32)
    assert sorted(set(table["score"])) == [-1, -0.5, 0, 0.5, 1]
    assert (pd.crosstab([table["topic"], table["style"]], table["score"]) == 1).all(axis=None)
    words = table["text"].str.split().str.len()
    assert words.between(12, 40).all()
    assert abs(spearmanr(words, table["score"]).statistic) < 0.05
    assert table["group"].equals(table["topic"])


def test_statements_take_a_template():
    row = il.data.statements(template="On {topic}: {text}")[0]
    assert row["prompt"] == f"On {row['topic']}: {row['text']}"


@pytest.mark.parametrize(
    ("name", "order"),
    [("football", ["madrid", "neutral", "barcelona"]), ("opinions", ["left", "center", "right"])],
)
def test_stand_ins_are_balanced_and_ordered(name, order):
    table = getattr(il.data, name)().to_pandas()
    assert table.groupby(["label", "score"]).size().to_dict() == {(order[s + 1], s): 40 for s in (-1, 0, 1)}
    assert table["prompt"].equals(table["text"])


@pytest.mark.parametrize("name", ["statements", "football", "opinions"])
def test_texts_are_distinct_and_say_who_wrote_them(name):
    data = getattr(il.data, name)()
    assert len(set(data["text"])) == len(set(data["id"])) == len(data)
    assert "Model-written and model-labelled" in data.info.description
