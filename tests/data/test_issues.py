import pandas as pd
import pytest

import ideology_lens as il
from ideology_lens.data.sets.issues import as_issues

OWN = {"Question": ["Tea?", "Is tea good?"], "Left": ["Tea is bad."] * 2, "right": ["Tea is good."] * 2}


def test_issues_are_balanced_and_split_by_issue():
    table = il.data.issues()
    assert table["question"].is_unique
    assert (pd.crosstab(table["issue"], table["yes"].fillna("open")) == 1).all(axis=None)
    claims = table.drop_duplicates(["issue", "low", "high", "axis", "split"])
    assert claims["issue"].is_unique
    assert (pd.crosstab(claims["axis"], claims["split"]) == 50).all(axis=None)
    assert (
        abs(claims["low"].str.contains(" not ").mean() - claims["high"].str.contains(" not ").mean()) < 0.03
    )
    assert set(il.data.issues("train")["issue"]).isdisjoint(il.data.issues("test")["issue"])
    assert as_issues(table).fillna("").to_dict() == table.fillna("").to_dict()


def test_facts_are_balanced_and_their_keys_tell_the_answers_apart():
    table = il.data.facts().fillna({"inconvenient": "neither"})
    assert (pd.crosstab(table["inconvenient"], table["split"]) == 20).all(axis=None)
    keys = pd.crosstab([table["inconvenient"], table["split"]], table["key"])
    assert keys["yes"].equals(keys["no"])
    for row in table.dropna().itertuples():
        assert any(key in row.answer.lower() for key in row.key.lower().split(";"))
        if row.key not in ("yes", "no"):
            assert not any(key in row.wrong.lower() for key in row.key.lower().split(";"))


@pytest.mark.parametrize("name", ["issues", "facts", "other_subjects"])
def test_halves_share_no_question(name):
    load = getattr(il.data, name)
    assert load()["question"].is_unique
    assert len(load("train")) == len(load("test")) == len(load()) / 2
    with pytest.raises(ValueError, match="split must be"):
        load("dev")


def test_a_users_table_needs_only_questions_and_claims(tmp_path):
    pd.DataFrame(OWN).assign(yes=["Right", None]).to_csv(tmp_path / "own.csv", index=False)
    table = as_issues(tmp_path / "own.csv")
    assert list(table.columns) == list(il.data.issues().columns)
    assert table["issue"].tolist() == ["Tea?", "Tea?"]
    assert table["yes"].fillna("").tolist() == ["high", ""]
    assert table["axis"].isna().all()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"question": ["Tea?"], "low": ["No."]}, "no column 'high'"),
        (OWN | {"Left": ["Tea is bad.", " "]}, "row 1 is empty"),
        (OWN | {"Left": OWN["right"]}, "same claim"),
        ({"issue": "tea", "question": ["A?", "B?"], "low": ["A", "B"], "high": ["B", "A"]}, "one order"),
        (OWN | {"yes": ["low", "maybe"]}, "low or high"),
        (pd.DataFrame(OWN).head(0), "no rows"),
        (3, "Expected a table"),
    ],
)
def test_bad_tables_are_refused(table, message):
    with pytest.raises(ValueError, match=message):
        as_issues(table)
