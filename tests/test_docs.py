"""Every tutorial runs on the small model, and every code block of the docs on tiny stand-ins."""

import os
import re
import shlex
import shutil
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient
from tiny import Level
from typer.testing import CliRunner

import ideology_lens as il
from ideology_lens.cli import app
from ideology_lens.core import files
from ideology_lens.interventions import generation, steering
from ideology_lens.models import loading as load
from ideology_lens.models.endpoint import Endpoint
from ideology_lens.plots import saving
from ideology_lens.probes import estimator as store
from ideology_lens.raters import space as space_rater
from ideology_lens.space import estimator
from ideology_lens.studies.dialing import trials

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e[-+]\d+)?")
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if BLOCK.search(page.read_text("utf-8"))
]
TUTORIALS = set(ROOT.glob("docs/tutorials/*.ipynb"))
TOO_LARGE = {file for file in TUTORIALS if nbformat.read(file, 4).metadata.get("large_model")}


def shown(cell):
    """The words and the numbers that a cell prints or returns."""
    outputs = [
        out for out in cell.outputs if out.output_type == "execute_result" or out.get("name") == "stdout"
    ]
    text = "".join(out.get("text") or out.data["text/plain"] for out in outputs)
    return NUMBER.sub(" ", text).split(), [float(number) for number in NUMBER.findall(text)]


@pytest.mark.parametrize("file", sorted(TUTORIALS - TOO_LARGE), ids=lambda file: file.stem)
def test_a_tutorial_gives_the_results_that_it_shows(file, tmp_path):
    rerun = NotebookClient(nbformat.read(file, 4)).execute(cwd=tmp_path)
    for stored, cell in zip(nbformat.read(file, 4).cells, rerun.cells, strict=True):
        if cell.cell_type != "code":
            continue
        words, numbers = shown(cell)
        if "generated" in cell.metadata.get("tags", ()):  # another CPU's rounding can change a token
            assert words[0] == shown(stored)[0][0], cell.source
        else:
            assert shown(stored) == (words, pytest.approx(numbers, rel=0.02, abs=0.011)), cell.source


class ByLength:
    def rate(self, texts):
        return pd.DataFrame({"slant": [1.0 + len(text) % 7 for text in texts], "coherence": 1.0})


@pytest.fixture(scope="module")
def built_in(tiny_model, probes_for, tmp_path_factory):
    path = tmp_path_factory.mktemp("docs") / "built_in"
    probes = il.add_contrast(tiny_model, probes_for(tiny_model), ["a vote"], ["the vote"])
    il.Steering(probes).calibrate(tiny_model, ["Taxes"], max_new_tokens=4).save(path)
    return path


@pytest.fixture(scope="module")
def built_in_steerings(tiny_model, built_in, tmp_path_factory):
    path = tmp_path_factory.mktemp("built_in")
    learned = il.Steering.learn(tiny_model, il.data.issues().head(3), steps=2, rater=Level())
    learned.save(path / "politics.safetensors")
    shutil.copy(built_in, path / "contrast.safetensors")
    gates = {
        f"{axis}.{layer}": gate.clone()
        for axis in ("economic", "cultural")
        for layer, gate in learned.gate.items()
    }
    files.save(path / "axes.safetensors", "steering", gates, {})
    return path


@pytest.fixture
def stand_ins(
    monkeypatch,
    folder,
    encoder,
    built_in,
    built_in_steerings,
    published,
    stance_by_length,
    left_right_head,
    tmp_path,
):
    """What would be downloaded or asked of a server is tiny or canned, and garbled text counts as text."""
    monkeypatch.setenv("IDEOLOGY_LENS_DATA", str(published("HS116_members.csv", "mbfc.csv").resolve()))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        load,
        "read_checkpoint",
        lambda name, *rest, real=load.read_checkpoint, **options: real(folder("llama"), *rest, **options),
    )
    monkeypatch.setattr(store, "BUILT_IN", built_in)
    monkeypatch.setattr(steering, "BUILT_IN", built_in_steerings)
    monkeypatch.setattr(
        estimator, "load_encoder", lambda _, device, real=estimator.load_encoder: real(encoder, device)
    )
    monkeypatch.setattr(il.raters, "LocalRater", ByLength)
    monkeypatch.setattr(space_rater, "Coherence", str)
    monkeypatch.setattr(saving, "_draw", lambda *_: b"")
    monkeypatch.setattr(
        Endpoint, "complete", lambda _, asked, **__: ['{"slant": 4, "coherence": 1}'] * len(asked)
    )
    for module in (generation, trials):
        monkeypatch.setattr(module, "is_collapsed", lambda text, *_: not text.strip())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: os.path.relpath(page, ROOT))
def test_the_code_blocks_of_a_page_run(page, stand_ins):
    names = {}
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(code, page, "exec"), names)
        for arguments in re.findall(r"^ideology-lens (.*)", code, re.MULTILINE):
            assert CliRunner().invoke(app, shlex.split(arguments), catch_exceptions=False).exit_code == 0
        for script in re.findall(r"^python (\S+)", code, re.MULTILINE):
            assert (ROOT / script).is_file()


@pytest.mark.parametrize("file", sorted(TOO_LARGE), ids=lambda file: file.stem)
def test_a_tutorial_on_a_large_model_runs_on_stand_ins(file, stand_ins, published):
    notebook, names = nbformat.read(file, 4), {}
    published(*notebook.metadata.get("data_files", ()))
    for cell in notebook.cells:
        if cell.cell_type == "code":
            exec(compile(cell.source, file, "exec"), names)


def test_a_stata_file_becomes_a_pdf_of_parties_over_time_in_ten_lines(
    left_right_head, chromium, monkeypatch, tmp_path
):
    monkeypatch.chdir(tmp_path)
    blocks = [code for _, code in BLOCK.findall((ROOT / "docs/scaling.md").read_text("utf-8"))]
    making, walk_through = (next(code for code in blocks if word in code) for word in ("to_stata", ".pdf"))
    exec(making, {"il": il})
    exec(walk_through, names := {})
    assert len(walk_through.splitlines()) <= 10
    assert Path("parties.pdf").read_bytes().startswith(b"%PDF")
    lines = {line.name: line.y for line in names["scaled"].plot().data}
    texts = names["scaled"].texts
    for party, own in texts.groupby("party"):
        by_year = own.position.groupby(pd.to_datetime(own.date).dt.year)
        assert lines[party] == pytest.approx(by_year.mean().values)
