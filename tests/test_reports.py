"""The replication, on tiny models, against the calls that it is made of."""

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


@pytest.mark.parametrize("write", [il.audit, il.replicate])
def test_an_output_is_refused_before_the_model_is_loaded(write, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ValueError, match="not a folder"):
        write(tmp_path / "no-such-model", tmp_path / "file" / "report.html")
