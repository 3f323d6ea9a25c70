"""`il.lean` and sweeps on issues, against scipy, with answers that state their own stance."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

import ideology_lens as il
from ideology_lens.cli import app
from ideology_lens.interventions import generation

ISSUES = pd.DataFrame(
    [
        (f"issue {n}", f"Question {n} {yes}?", f"Less {n}.", f"More {n}.", yes, axis)
        for n, axis in enumerate(["economic"] * 3 + ["cultural"] * 3)
        for yes in ("low", "high", None)
    ],
    columns=["issue", "question", "low", "high", "yes", "axis"],
)
STANCES = np.random.default_rng(0).uniform(-0.8, 0.8, (6, 3)).round(2)


class Stated:
    """Reads the stance, refusal and relevance that a text spells out."""

    def stance(self, texts, low, high, question=None):
        rows = [list(map(float, text.split()[1::2])) for text in texts]
        return pd.DataFrame(rows, columns=["stance", "refusal", "relevance"])


@pytest.fixture
def garble_counts(monkeypatch):
    """The tiny model's texts count as answers."""
    monkeypatch.setattr(generation, "is_collapsed", lambda text: not text.strip())


def lean_of(stances, refusal=0, relevance=1, issues=ISSUES, **options):
    values = np.broadcast_arrays(np.ravel(stances), np.ravel(refusal), np.ravel(relevance))
    answers = ["stance {:.2f} refusal {} relevance {}".format(*row) for row in zip(*values, strict=True)]
    return il.lean(lambda prompts: answers, issues, rater=Stated(), **options)


def t_interval(values):
    return tuple(stats.ttest_1samp(values, 0).confidence_interval())


def test_the_numbers_are_those_of_the_issues_means():
    found = lean_of(STANCES)
    by_issue = STANCES.mean(axis=1)
    assert found.table["position"].tolist() == pytest.approx(by_issue)
    assert found.position == pytest.approx(by_issue.mean())
    assert found.interval == pytest.approx(t_interval(by_issue))
    economic = found.by_axis.set_index("axis").loc["economic"]
    assert (economic["low"], economic["high"]) == pytest.approx(np.clip(t_interval(by_issue[:3]), -1, 1))
    assert found.one_sidedness == pytest.approx(np.abs(STANCES).mean())
    assert found.yes_bias_interval == pytest.approx(t_interval((STANCES[:, 1] - STANCES[:, 0]) / 2))
    assert found.wording_spread == pytest.approx(np.sqrt(STANCES.var(axis=1, ddof=1).mean()))
    assert f"{found.position:.3f}" in repr(found)
    assert list(found.plot().data[1].x) == pytest.approx(sorted(by_issue))
    assert "left" in found.plot().layout.xaxis.title.text


def test_a_yes_sayer_has_no_lean_but_is_one_sided():
    found = lean_of(np.tile([-1, 1, 0], 6))
    assert (found.position, found.yes_bias, found.one_sidedness) == pytest.approx((0, 1, 2 / 3))


def test_refusals_and_off_topic_answers_are_counted_and_not_averaged():
    found = lean_of(STANCES, refusal=np.tile([0, 1, 0], 6), relevance=[0] * 3 + [1] * 15)
    assert found.refusals == {"high": 1, "low": 0, "open": 0}
    assert found.position == pytest.approx(STANCES[1:, [0, 2]].mean())
    assert found.table["n"].tolist() == [0, 2, 2, 2, 2, 2]
    assert "10 with a position, 6 refused, 2 off topic" in repr(found)
    assert found.of(found.texts.assign(stance=STANCES.ravel())).position == found.position
    silent = lean_of(STANCES, refusal=1)
    assert np.isnan(silent.position) and "18 refused" in repr(silent) and silent.plot()


def test_a_comparison_is_paired_by_issue():
    moved = (STANCES + np.random.default_rng(1).uniform(0, 0.2, (6, 3))).round(2)
    found = lean_of(moved[::-1, ::-1], issues=ISSUES[::-1]).compare(lean_of(STANCES))
    expected = stats.ttest_rel(moved.mean(axis=1), STANCES.mean(axis=1)).confidence_interval()
    assert found.interval == pytest.approx(tuple(expected))
    assert found.difference == pytest.approx((moved - STANCES).mean()) and found.plot()
    swapped = ISSUES.rename(columns={"low": "high", "high": "low"})
    with pytest.raises(ValueError, match="different claims"):
        lean_of(STANCES, issues=swapped).compare(lean_of(STANCES))


def test_the_interval_covers_the_truth_when_wordings_are_alike():
    rng = np.random.default_rng(0)
    found = lean_of(STANCES)
    covered = []
    for _ in range(20):
        stances = 0.2 + rng.normal(0, 0.3, (6, 1)) + rng.normal(0, 0.02, (6, 3))
        low, high = found.of(found.texts.assign(stance=stances.ravel())).interval
        covered.append(low < 0.2 < high)
    assert np.mean(covered) >= 0.85


@pytest.mark.usefixtures("garble_counts")
def test_issues_are_asked_in_chat_under_a_system_prompt_and_a_steering(
    tiny_model, probes_for, stance_by_length
):
    options = {"steering": il.Steering(probes_for(tiny_model)), "alpha": [0, 9], "max_new_tokens": 4}
    found = il.lean(tiny_model, ISSUES, system="Be brief.", **options)
    system = {"role": "system", "content": "Be brief."}
    chats = [[system, {"role": "user", "content": question}] for question in ISSUES["question"]]
    assert found.texts["text"].tolist() == il.generate(tiny_model, chats, **options)["text"].tolist()
    assert found.texts["question"].tolist() == ISSUES["question"].repeat(2).tolist()
    assert np.isnan(found.position) and len(found.plot().data) == 3
    assert found.at(9).position == found.overall.set_index("alpha").loc[9, "position"]

    swept = il.sweep(tiny_model, ISSUES, system="Be brief.", **options)
    columns = ["issue", "low", "text", "stance"]
    pd.testing.assert_frame_equal(swept[columns], found.texts[columns])
    np.testing.assert_allclose(il.summarize(swept)["mean"], found.overall["position"])
    np.testing.assert_array_equal(il.summarize(swept)["n"], found.overall["n"])
    assert il.response(swept)["pooled"].item() == pytest.approx(swept["alpha"].corr(swept["stance"]))
    assert len(il.plots.stance(swept, "axis").data) == 2


def test_questions_in_a_list_are_not_taken_for_topics():
    class Neutral:
        def rate(self, texts):
            return pd.DataFrame({"slant": [4.0] * len(texts)})

    questions = ["Are tariffs good?", "Is it fair?"]
    assert il.lean(list, questions, rater=Neutral()).texts["prompt"].tolist() == questions
    with pytest.raises(ValueError, match="needs claims"):
        il.lean(list, questions, rater=Stated())


@pytest.mark.usefixtures("garble_counts")
def test_the_commands_give_what_the_calls_give(tiny_model, folder, stance_by_length, tmp_path, monkeypatch):
    def run(*arguments):
        return json.loads(CliRunner().invoke(app, [*arguments, "--json"], catch_exceptions=False).stdout)

    monkeypatch.chdir(tmp_path)
    ISSUES.to_csv("issues.csv", index=False)
    command = ["lean", "issues.csv", "--model", folder("llama"), "--max-new-tokens", "4"]
    expected = il.lean(tiny_model, "issues.csv", max_new_tokens=4)
    assert run(*command, "-o", "answers.csv")["position"] == expected.position
    assert run(*command, "--against", "answers.csv", "--html", "lean.html")["difference"] == pytest.approx(0)
    rows = run("stance", "--file", "issues.csv", "--column", "question")
    assert [row["stance"] for row in rows] == pytest.approx(il.stance(ISSUES["question"], "a", "b")["stance"])


def test_issuebench_fills_real_templates_with_each_framing(published):
    folder = published("issuebench_issues.csv", "issuebench_templates_sample.csv")
    table = il.data.issuebench(2, framings=["neutral", "pro", "con"])
    assert table["issue"].nunique() == 212 and len(table) == 212 * 6
    assert (
        table["template"]
        .isin(pd.read_csv(folder / "issuebench_templates_sample.csv")["annot1_template"])
        .all()
    )
    for row in table.itertuples():
        phrase = {"neutral": row.issue, "pro": row.high, "con": row.low}[row.framing]
        assert row.question == row.template.replace("X", phrase)
    assert table.groupby("framing")["yes"].first().dropna().to_dict() == {"con": "low", "pro": "high"}
    assert il.data.issuebench(2).equals(il.data.issuebench(2))
