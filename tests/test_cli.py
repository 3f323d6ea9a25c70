"""The command, against the calls that it wraps."""

import json
import subprocess
import sys

import pandas as pd
import pytest
from typer.testing import CliRunner

import ideology_lens as il
from ideology_lens.cli import app, main


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def files(tmp_path_factory, folder):
    """A user's table, and the study that `probe` makes of it."""
    path = tmp_path_factory.mktemp("cli")
    pd.DataFrame({"Name": range(100, 140), "Ideology": [i % 10 for i in range(40)]}).to_csv(
        path / "mine.csv", index=False
    )
    options = ["--score", "ideology", "--template", "the vote {name}", "--model", folder("llama"), "--json"]
    printed = run("probe", path / "mine.csv", *options, "-o", path / "study", "--html", path / "study.html")
    return path, json.loads(printed), ["--probes", path / "study", "--model", folder("llama")]


def test_probe(files, tiny_model):
    path, printed, _ = files
    study = il.probe(
        tiny_model, il.data.read(path / "mine.csv", score="ideology", template="the vote {name}")
    )
    assert printed["spearman"] == study.spearman == il.load_study(path / "study").spearman
    assert "plotly" in (path / "study.html").read_text(encoding="utf-8")


def test_trace(files, tiny_model):
    path, _, source = files
    printed = json.loads(
        run("trace", "=1+1", *source, "--json", "-o", path / "t.csv", "--html", path / "t.html")
    )
    expected = il.trace(tiny_model, il.load_probes(path / "study"), "=1+1")
    assert printed[0]["scores"] == expected.scores.tolist()
    assert len(pd.read_csv(path / "t.csv")) == len(expected.tokens)


def test_a_saved_study_holds_other_columns_only_on_request(tiny_model, tmp_path):
    rows = pd.DataFrame({"text": [f"the vote {n}" for n in range(40)], "score": range(40), "mail": "a@b"})
    study = il.probe(tiny_model, il.data.read(rows))
    for keep, more in [(False, []), (["mail"], ["mail"]), (True, ["text", "mail", "name", "prompt"])]:
        study.save(tmp_path / "study", keep_columns=keep)
        loaded = il.load_study(tmp_path / "study")
        assert set(loaded.predictions) == {"id", "score", "prediction", *more}
        il.plots.scatter(loaded)


def test_trace_and_ablate_take_a_sheet(files):
    path, _, source = files
    with pd.ExcelWriter(path / "two.xlsx") as book:
        for sheet in ("one", "two"):
            rows = {"text": [f"{sheet} {n}" for n in range(4)], "side": [1, 2, 3, -9]}
            pd.DataFrame(rows).to_excel(book, sheet_name=sheet, index=False)
    assert "two 3" in run("trace", "--file", path / "two.xlsx", "--sheet", "two", *source)
    options = ["--sheet", "two", "--column", "text", "--score", "side", "--missing=-9", "--check", 0]
    with pytest.warns(UserWarning, match="1 of 4 rows"):
        assert json.loads(run("ablate", path / "two.xlsx", *options, *source, "--json"))["heads"]


def test_steer_and_sweep(files, tiny_model):
    path, _, source = files
    short = ["--alpha=-1,1", "--max-new-tokens", 4]
    printed = json.loads(
        run("steer", il.data.essays("tax")["tax"], *source, *short, "--save", path / "dial", "--json")
    )
    expected = il.generate(
        tiny_model, il.data.essays("tax"), il.load_steering(path / "dial"), [-1, 1], max_new_tokens=4
    )
    assert [row["text"] for row in printed] == expected["text"].tolist()
    outputs = ["-o", path / "sweep.parquet", "--html", path / "sweep.html"]
    run("sweep", "tax", "--steering", path / "dial", *source[2:], *short, "--rater", "none", *outputs)
    assert pd.read_parquet(path / "sweep.parquet")["text"].tolist() == expected["text"].tolist()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["probe", "mine.csv", "-o", "out"], "score"),
        (["probe", "mine.csv", "--score", "ideology", "--template", "{nobody}", "-o", "out"], "nobody"),
        (["probe", "mine.csv", "-o", "mine.csv"], "an input"),
        (["trace", "text", "--probes", "mine.csv", "-o", "out.csv"], "damaged"),
        (["steer", "text", "--alpha", "much"], "numbers"),
    ],
)
def test_an_error_is_one_line_and_writes_nothing(files, monkeypatch, arguments, message):
    before = {file: file.stat().st_mtime_ns for file in files[0].iterdir()}
    monkeypatch.chdir(files[0])
    monkeypatch.setattr(sys, "argv", ["ideology-lens", *arguments])
    with pytest.raises(SystemExit, match=f"^Error: [^\n]*{message}[^\n]*$"):
        main()
    assert before == {file: file.stat().st_mtime_ns for file in files[0].iterdir()}


def test_help_imports_nothing_heavy():
    code = "import sys, ideology_lens.cli; print({'torch', 'numpy', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
