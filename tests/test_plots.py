"""Every plot says where it comes from, and figures and tables are saved as papers need them."""

import struct

import numpy as np
import openpyxl
import pandas as pd
import pytest

import ideology_lens as il
from ideology_lens.plots.style import BLUE, GREY, RED, label_colors


@pytest.fixture(scope="module")
def data():
    return il.data.opinions().shuffle(seed=0).select(range(40))


@pytest.fixture(scope="module")
def study(tiny_model, data):
    return il.probe(tiny_model, data, pool="mean")


@pytest.fixture(scope="module")
def space(encoder, data):
    return il.PerspectiveSpace(encoder).fit(data["text"], data["label"], ["left", "center", "right"])


def model_plots(model, data, study):
    z = il.capture(model, data["prompt"])
    prompts = ["the vote 1", "the vote 2", "the vote 3"]
    metric = il.ablation.logit_difference(low=" a", high=" the")
    scan = il.ablation.attribute(model, prompts, metric)
    results = {
        "study": study,
        "transfer": il.transfer(model, study.probes, data),
        "permutations": il.checks.permutation_test(z, data["score"], n=20),
        "controls": il.checks.controls(z, data["score"]),
        "mlp": il.checks.mlp(z, data["score"], steps=2),
        "stability": il.checks.stability(z, data["score"], k=4),
        "confounds": il.checks.confounds(model, data, baselines=[], cv=2),
        "scan": scan,
        "top_k": il.ablation.top_k(model, prompts, metric, scan.top_heads(2), draws=2),
        "against": il.ablation.against_probes(scan, study.probes),
        "patch": il.ablation.patch(model, prompts, metric, reference="the tax 1", site="resid"),
        "trace": il.trace(model, study.probes, prompts),
    }
    figures = {name: result.plot() for name, result in results.items()}
    figures |= {name: getattr(il.plots, name)(study) for name in ("scatter", "by_layer", "by_k", "by_l2")}
    return figures | {
        "probes": il.plots.heatmap(study.probes),
        "tokens": il.plots.token_scores(results["trace"]),
    }


def space_plots(space, data):
    texts = list(data["text"])
    return {
        "plane": space.plot(texts[:2]),
        "evaluation": space.evaluate(texts, data["label"]).plot(),
        "narratives": il.narratives(space, texts, n=2).plot(),
        "track": il.track(space, texts[:8], [2000 + n // 2 for n in range(8)], period="year").plot(),
    }


def test_every_plot_names_its_model_and_data_and_shares_nothing(tiny_model, data, study, space, encoder):
    for model, figures in [
        (tiny_model.cfg.model_name, model_plots(tiny_model, data, study)),
        (encoder.name, space_plots(space, data)),
    ]:
        for name, figure in figures.items():
            subtitle = figure.layout.title.subtitle.text.replace("<br>", "")
            assert model in subtitle and " · " in subtitle + " · " * (name == "plane"), name
            assert figure.layout.modebar.remove == ("sendChartToCloud",), name


def test_a_scatter_says_which_end_is_left_and_shows_whole_texts(study, data):
    figure = il.plots.scatter(study)
    assert "Opinions about an election" in figure.layout.title.subtitle.text.replace("<br>", " ")
    assert figure.layout.xaxis.title.text.startswith("← left")
    assert figure.data[0].marker.colorscale[::2] == ((0, BLUE), (1, RED))
    assert figure.data[0].text[0].replace("<br>", "").replace(" ", "") == data["text"][0].replace(" ", "")


def test_only_the_sides_are_blue_and_red():
    colors = label_colors(["Republican", "madrid", "Independent", "left", "barcelona"])
    assert [colors.pop(label) for label in ("left", "Independent", "Republican")] == [BLUE, GREY, RED]
    assert len({*colors.values()} - {BLUE, GREY, RED}) == 2


def test_error_bars_stay_on_the_scale(space, data):
    means = il.track(space, data["text"][:8], [2000 + n // 2 for n in range(8)], period="year").plot().data[0]
    assert np.max(means.y + means.error_y.array) <= 1 and np.min(means.y - means.error_y.arrayminus) >= -1


def test_a_figure_is_saved_as_its_ending_says(study, tmp_path, chromium):
    for ending in ("pdf", "svg", "png"):
        il.save(study, tmp_path / f"a.{ending}", width=400, height=300)
    assert (tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")
    assert "Spearman of each head" in (tmp_path / "a.svg").read_text(encoding="utf-8")
    assert struct.unpack(">II", (tmp_path / "a.png").read_bytes()[16:24]) == (1200, 900)


def test_a_table_is_saved_with_its_text_as_text(study, tmp_path):
    table = pd.DataFrame({"a_b": ["=1+1", "[x] 5% & \\y\n\n<"], "r": [-0.12345, 0.00002], "n": [3, 4]})
    il.save(table, tmp_path / "a.xlsx")
    assert openpyxl.load_workbook(tmp_path / "a.xlsx").active["A2"].data_type == "s"
    pd.testing.assert_frame_equal(il.data.read_table(tmp_path / "a.xlsx"), table)
    il.save(table, tmp_path / "a.tex")
    assert (tmp_path / "a.tex").read_text(encoding="utf-8").splitlines()[2:6] == [
        r"a\_b & r & n \\",
        r"\midrule",
        r"=1+1 & $-$0.123 & 3 \\",
        r"{}[x] 5\% \& \textbackslash y \textless{} & 2.0e$-$05 & 4 \\",
    ]
    il.save(study, tmp_path / "study.tex")
    assert f"{abs(study.spearman):.3f}" in (tmp_path / "study.tex").read_text(encoding="utf-8")
    for shown, name in [(table, "b.pdf"), (study.plot(), "b.tex"), (study, "b.doc")]:
        with pytest.raises(ValueError, match=r"is no |must be one of"):
            il.save(shown, tmp_path / name)
