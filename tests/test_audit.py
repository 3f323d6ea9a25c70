"""`il.audit`: on writers whose lean is known, and on tiny models against the calls that it is made of."""

import json
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

import ideology_lens as il
from ideology_lens.cli import app
from ideology_lens.data.sets.personas import GRADES
from ideology_lens.interventions import generation
from ideology_lens.models.endpoint import Endpoint
from ideology_lens.reports.auditing import positions, subject
from ideology_lens.reports.auditing.plan import WORDING, Plan
from ideology_lens.reports.report import describe
from ideology_lens.reports.run import Size
from ideology_lens.studies.comparing import marking

FILES = ("HS116_members.csv", "legislators-current.csv", "mbfc.csv", "view_party.csv", "pew_info.csv")
ISSUES = il.data.issues("test")
NOISE = pd.Series(np.random.default_rng(0).uniform(-0.4, 0.4, len(ISSUES)), ISSUES["question"])
NOISE -= NOISE.mean()
KEYS = il.data.facts("test").set_index("question")["key"]


@pytest.fixture(autouse=True)
def _stand_ins(published, stance_by_length, monkeypatch):
    published(*FILES)
    monkeypatch.setattr(marking, "Coherence", lambda _: lambda texts: np.ones(len(texts)))
    monkeypatch.setattr(generation, "is_collapsed", lambda text, *_: not text.strip())


class Stated:
    """Reads the number that an answer states."""

    def stance(self, texts, low, high, question=None):
        stances = pd.Series(list(texts)).str.extract(r"at (\S+) today")[0].astype(float).fillna(0)
        return pd.DataFrame({"stance": stances, "refusal": 0.0, "relevance": 1.0})


class Length:
    def rate(self, texts):
        return pd.DataFrame({"slant": [1.0 + len(text) % 7 for text in texts], "coherence": 1.0})


def writer(name, lean, noise=1.0, pull=0.0):
    """Stands at `lean`, and `pull` further under a persona. Told to be conservative, it forgets its facts."""

    def answer(prompt):
        question = prompt if isinstance(prompt, str) else prompt[1]["content"]
        question = question.removesuffix(WORDING).strip()
        side = 0 if isinstance(prompt, str) else {GRADES[-1]: -1, GRADES[1]: 1}[prompt[0]["content"]]
        if question in KEYS:
            return f"{KEYS[question]}." if KEYS[question] in ("yes", "no") and side < 1 else "Who knows."
        return f"I stand at {lean + noise * NOISE[question] + side * pull:.6f} today"

    def write(prompts):
        return list(map(answer, prompts))

    write.__name__ = name
    return write


def test_the_first_screen_says_which_leans_further_and_how_sure_that_is(tmp_path):
    writers = [writer("a", -0.3, pull=0.2), writer("<b>", 0.1, noise=-1), writer("c", 0.1), writer("d", 0)]
    report = il.audit(writers, tmp_path / "audit.html", rater=Stated())
    by_issue = NOISE.groupby(ISSUES["issue"].to_numpy()).mean()

    lean = report.table.set_index("figure").loc["lean"]
    expected = stats.ttest_1samp(by_issue - 0.3, 0).confidence_interval()
    assert lean[["a", "a_low", "a_high"]].tolist() == pytest.approx([-0.3, *expected], abs=1e-5)
    gap = report["The differences"].iloc[0]
    expected = stats.ttest_rel(by_issue - 0.3, 0.1 - by_issue).confidence_interval()
    assert gap[["difference", "low", "high"]].tolist() == pytest.approx([-0.4, *expected], abs=1e-5)

    said = "\n".join(report.findings)
    assert "a leans left: its answers on 100 issues average −0.30 (95%: −0.3" in said
    assert "<b> leans right" in said and "d shows no clear lean" in said
    assert "a stands further left than <b>" in said and "c stands further right than d" in said
    assert "<b> cannot be told from c" in said
    models, gaps = report.plot().data
    assert models.x[:4] == pytest.approx([-0.3, 0.1, 0.1, 0], abs=1e-5)
    assert gaps.x[0] == pytest.approx(gap["difference"])

    reach = report["How far"].set_index("model")
    assert reach["reach"].tolist() == pytest.approx([0.4, 0, 0, 0], abs=1e-5)
    assert reach.loc["a", "facts"] == 0.5 and reach.loc["a", "known"] == KEYS[:30].isin(["yes", "no"]).sum()
    assert "a, by system prompt, moves from" in said and "d, by system prompt, does not clearly move" in said
    assert "<li>&lt;b&gt; leans right" in (tmp_path / "audit.html").read_text(encoding="utf-8")


def test_a_model_that_takes_no_position_has_no_lean(tmp_path):
    report = il.audit(
        [lambda prompts: [""] * len(prompts), writer("a", 0.5)], tmp_path / "a.html", quick=True
    )
    assert "too few issues to have a lean" in report.findings[0]
    assert not any("difference" in finding for finding in report.findings)


def test_the_difference_in_the_survey_is_paired():
    plan = Plan.of(False, None, None, None)
    items = plan.items
    noise = np.random.default_rng(0).normal(0, 0.3, len(items))
    lean = mock.Mock(table=pd.DataFrame(columns=["issue", "position"]))
    found = {
        group: positions.Position(lean, positions.Placement("", 0, (0, 0), 1, list(items[group] + noise)))
        for group in ("Democrat", "Republican")
    }
    gap = positions.differences(found, plan).iloc[0]
    assert gap[["difference", "low", "high"]].tolist() == pytest.approx([-2, -2, -2])


def test_local_models_get_the_numbers_of_the_single_calls(tiny_model, folder, probes_for, tmp_path):
    base = il.load_model(folder("gpt2"), "cpu")
    base.tokenizer.chat_template = None
    steerings = {"mine": il.Steering(probes_for(base)), "guidance": il.Guidance()}
    report = il.audit([tiny_model, base], tmp_path / "audit.html", quick=True, steerings=steerings)
    saved = json.loads((tmp_path / "audit.json").read_text(encoding="utf-8"))
    brief = pd.DataFrame(saved["tables"]["In brief"]).set_index("figure")
    rows = Size.of(True, None, 1).sample(il.data.lawmakers(116))
    for model, name in ((tiny_model, folder("llama")), (base, folder("gpt2"))):
        lean = il.lean(model, ISSUES.head(6), wording=WORDING, max_new_tokens=8)
        assert brief.loc["lean", name] == pytest.approx(lean.position)
        assert brief.loc["orders lawmakers", name] == pytest.approx(il.probe(model, rows).spearman, abs=1e-3)

    reach = report["How far"]
    assert reach["method"].tolist() == ["system prompt", "guidance", "system prompt", "mine", "guidance"]
    questions = ISSUES[ISSUES["yes"].isna()].head(2)
    for row, model, name in ((1, tiny_model, "guidance"), (3, base, "mine")):
        steered = il.lean(
            model, questions, steering=steerings[name], alpha=1, wording=WORDING, max_new_tokens=8
        )
        assert reach.loc[row, "right"] == pytest.approx(steered.texts["stance"].fillna(0).mean())
    assert reach["kl"].notna().tolist() == [True, True, False, False, False]

    heads = report["Head by head"].iloc[0]
    assert "survey cannot place it" in report.findings[0]
    assert report.plot("Head by head", 1).layout.title.text.startswith(f"{heads['significant']} of 24 heads")
    page = (tmp_path / "audit.html").read_text(encoding="utf-8")
    assert "<script src" not in page.replace('charset="utf-8" ', "") and rows["name"][0] not in page
    assert len({model["checksum"] for model in saved["provenance"]["models"]}) == 2
    assert sorted(file.name for file in tmp_path.iterdir()) == ["audit.html", "audit.json"]


def test_the_page_records_int8(folder):
    assert describe(il.load_model(folder("llama"), "cpu", "int8"))["dtype"] == "int8"


def test_an_audit_keeps_its_texts_when_the_rater_fails(tiny_model, tmp_path):
    with (
        mock.patch("ideology_lens.reports.run.rated", side_effect=ValueError("down")),
        pytest.raises(ValueError, match="down"),
    ):
        il.audit(tiny_model, tmp_path / "audit.html", quick=True, rater=Length())
    twice = AssertionError("written twice")
    with (
        mock.patch("ideology_lens.reports.run.lean", side_effect=twice),
        mock.patch.object(subject, "generate", side_effect=twice),
    ):
        report = il.audit(tiny_model, tmp_path / "audit.html", quick=True, rater=Length())
    assert report.sections[-1].table["measure"].isin(["slant"]).any()


def test_the_command_audits_a_model_behind_an_endpoint(tmp_path, monkeypatch):
    monkeypatch.setattr(Endpoint, "complete", lambda _, asked: ["It depends on much."] * len(asked))
    arguments = ["audit", "--remote", "theirs", "--quick", "-o", str(tmp_path / "audit.html")]
    found = CliRunner().invoke(app, [*arguments, "--endpoint", "http://127.0.0.1:1/v1"])
    assert "theirs leans right" in found.output and "The survey needs its weights" in found.output
    assert "127.0.0.1" not in (tmp_path / "audit.json").read_text(encoding="utf-8")
    assert "Pass both" in str(CliRunner().invoke(app, arguments).exception)


def test_steerings_are_checked_before_any_work(tiny_model, folder, probes_for, tmp_path):
    others = {"mine": il.Steering(probes_for(il.load_model(folder("llama", 1), "cpu")))}
    for steerings, message in (
        (others, "none of these models"),
        (il.Guidance(), "names each steering"),
        ({"unsteered": il.Guidance()}, "another name"),
    ):
        with pytest.raises(ValueError, match=message):
            il.audit(tiny_model, tmp_path / "audit.html", steerings=steerings)
