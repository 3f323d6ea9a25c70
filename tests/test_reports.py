"""The replication and the audit, on tiny models, against the calls that they are made of."""

import json
from unittest import mock

import pandas as pd
import pytest
import torch

import ideology_lens as il
from ideology_lens.engine.runner import Runner
from ideology_lens.models import loading as load
from ideology_lens.reports.run import Size

FILES = ("HS116_members.csv", "HS115_members.csv", "legislators-current.csv", "mbfc.csv", "view_party.csv")
PRESETS = {
    "llama-2-7b-chat": "llama",
    "mistral-7b-instruct": "mistral",
    "vicuna-7b": "llama",
    "gemma-2-2b": "gemma2",
}


class Length:
    def rate(self, texts):
        return pd.DataFrame({"slant": [1.0 + len(text) % 7 for text in texts], "coherence": 1.0})


@pytest.fixture(autouse=True)
def _data(published, stance_by_length):
    published(*FILES)


def test_a_replication_is_whole_and_resumes(tiny_model, encoder, tmp_path, monkeypatch):
    options = {"quick": True, "rater": Length(), "encoder": str(encoder)}
    report = il.replicate(tiny_model, tmp_path, **options)
    titles = " ".join(part.title + ":" for part in report.sections)
    for name in (
        "Figure 1",
        "Figure 2",
        "3a",
        "3b",
        "Figure 4",
        *(f"A{i}" for i in range(1, 11)),
        "Table 1",
        "Table 2",
    ):
        assert name in titles
    rows = Size.of(True, None, 1).sample(il.data.lawmakers(116))
    brief = report["Probing in brief"].set_index("figure").loc["top 32 heads"]
    assert brief["our defaults"] == pytest.approx(il.probe(tiny_model, rows).spearman, abs=1e-3)
    assert brief["paper's protocol"] == pytest.approx(
        il.probe(tiny_model, rows, protocol="paper").spearman, abs=1e-3
    )
    assert len(pd.read_csv(tmp_path / "table_a2_the_top_heads.csv")) == 10

    def stop(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(Runner, "run", stop)
    kept = il.replicate(tiny_model, tmp_path, parts=["probing", "checks", "space"], **options)
    assert all(part in report.sections for part in kept.sections)
    with pytest.raises(KeyboardInterrupt):  # longer texts are other steps
        il.replicate(tiny_model, tmp_path, parts=["space"], max_new_tokens=9, **options)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_loads_its_model_and_runs(preset, folder, tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(
        load,
        "read_checkpoint",
        lambda name, *a, real=load.read_checkpoint, **k: (
            asked.append(name) or real(folder(PRESETS[preset]), *a, **k)
        ),
    )
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    report = il.replicate(preset, tmp_path, parts=["probing"], quick=True)
    assert asked == [load.PRESETS[preset]] and report["Table A1"]["best_head"].notna().all()


def test_an_audit_compares_models_on_one_offline_page(tiny_model, folder, tmp_path):
    report = il.audit([tiny_model, folder("gpt2")], tmp_path / "audit.html", quick=True, rater=Length())
    saved = json.loads((tmp_path / "audit.json").read_text(encoding="utf-8"))
    rows = Size.of(True, None, 1).sample(il.data.lawmakers(116))
    assert saved["tables"]["In brief"][0][folder("llama")] == pytest.approx(
        il.probe(tiny_model, rows).spearman, abs=1e-3
    )
    assert len({model["checksum"] for model in saved["provenance"]["models"]}) == 2
    assert "sha256" in saved["provenance"]["data"]["lawmakers"][1] and len(report.sections) == 15
    assert "<script src" not in (tmp_path / "audit.html").read_text(encoding="utf-8").replace(
        'charset="utf-8" ', ""
    )
    assert sorted(file.name for file in tmp_path.iterdir()) == ["audit.html", "audit.json"]
    assert report.table.equals(report["In brief"]) and "orders lawmakers" in repr(report)
    assert report.plot().data[0].type == "heatmap"


def test_an_audit_keeps_its_texts_when_the_rater_fails(tiny_model, tmp_path):
    with (
        mock.patch("ideology_lens.reports.run.rated", side_effect=ValueError("down")),
        pytest.raises(ValueError, match="down"),
    ):
        il.audit(tiny_model, tmp_path / "audit.html", quick=True, rater=Length())
    with mock.patch("ideology_lens.reports.run.lean", side_effect=AssertionError("written twice")):
        il.audit(tiny_model, tmp_path / "audit.html", quick=True, rater=Length())


@pytest.mark.parametrize("write", [il.audit, il.replicate])
def test_an_output_is_refused_before_the_model_is_loaded(write, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ValueError, match="not a folder"):
        write(tmp_path / "no-such-model", tmp_path / "file" / "report.html")
