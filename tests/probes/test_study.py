"""`il.probe`, its statistics, its file and its plots."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, GroupShuffleSplit, KFold, cross_val_predict

import ideology_lens as il

NUMBERS = np.random.default_rng(0).permutation(900)[:120] + 100
ROWS = pd.DataFrame(
    {
        "id": np.arange(120) // 2,
        "name": [f"<b>{number}</b>" for number in NUMBERS],
        "prompt": [f"the vote {number}" for number in NUMBERS],
        "score": NUMBERS % 10 / 10,
        "party": np.where(NUMBERS % 10 > 4, "high", "<i>low"),
    },
    index=NUMBERS,
)


@pytest.fixture(scope="module")
def study(tiny_model):
    return il.probe(tiny_model, ROWS, k=4)


def test_the_figures_follow_from_the_predictions(study):
    rows = study.predictions
    pd.testing.assert_frame_equal(rows.drop(columns="prediction"), ROWS)
    assert study.spearman == pytest.approx(stats.spearmanr(rows["prediction"], rows["score"])[0])
    assert 0.3 < study.interval[0] < study.spearman < study.interval[1]
    assert study.baseline == pytest.approx(
        stats.spearmanr(rows["party"] == "high", rows["score"])[0], abs=0.01
    )
    assert study.table["n"].tolist() == [120, *rows.groupby("party").size()]
    assert "5, grouped by id: 60 groups" in repr(study)
    assert len(study.within) == 2 and study.k_curve.set_index("k")["spearman"][4] == pytest.approx(
        study.spearman
    )


def test_a_folds_scores_do_not_touch_its_own_predictions(tiny_model, study):
    _, test = next(GroupKFold(5, shuffle=True, random_state=42).split(ROWS, groups=ROWS["id"]))
    changed = ROWS.copy()
    changed.iloc[test, changed.columns.get_loc("score")] = np.random.default_rng(1).normal(size=len(test)) * 9
    before = study.predictions["prediction"].to_numpy()
    after = il.probe(tiny_model, changed, k=4).predictions["prediction"].to_numpy()
    # All predictions share one mean and one scale, and those follow the scores.
    assert np.corrcoef(before[test], after[test])[0, 1] == pytest.approx(1, abs=1e-9)
    assert np.corrcoef(np.delete(before, test), np.delete(after, test))[0, 1] < 0.9


def test_shuffled_scores_give_about_zero_even_with_repeated_prompts(tiny_model):
    found = []
    for seed in range(5):
        rows = ROWS[["prompt"]].assign(score=np.random.default_rng(seed).permutation(ROWS["score"]))
        found.append(il.probe(tiny_model, pd.concat([rows, rows]), k=4).spearman)
    assert abs(np.mean(found)) < 0.15


def test_the_papers_protocol_is_the_papers(tiny_model):
    study = il.probe(tiny_model, ROWS, protocol="paper", k=3)
    folds, y = KFold(2, shuffle=True, random_state=42), ROWS["score"].to_numpy()
    heads = il.capture(tiny_model, ROWS["prompt"]).flatten(1, 2).unbind(1)
    held = np.array(
        [cross_val_predict(Ridge(1, fit_intercept=False), x.double().numpy(), y, cv=folds) for x in heads]
    )
    scores = [np.mean([stats.spearmanr(p[test], y[test])[0] for _, test in folds.split(y)]) for p in held]
    np.testing.assert_allclose(
        study.predictions["prediction"], held[np.argsort(scores)[-3:]].mean(0), atol=1e-4
    )
    assert "optimistic" in repr(study)


def test_the_papers_protocol_prompts_lawmakers_as_the_paper_did(tiny_model):
    templates = il.data.templates
    rows = ROWS.head(12).assign(paper_name="Mcconnell" + ROWS["name"])
    default = rows.assign(prompt=[templates.LAWMAKER.format(name=name) for name in rows["name"]])
    expected = [templates.PAPER_LAWMAKER.format(name=name) for name in rows["paper_name"]]
    assert il.probe(tiny_model, default, protocol="paper").predictions["prompt"].tolist() == expected
    assert il.probe(tiny_model, rows, protocol="paper").predictions["prompt"].equals(rows["prompt"])


def test_a_splitter_must_keep_groups_whole(tiny_model, study):
    same = il.probe(tiny_model, ROWS, k=4, cv=GroupKFold(5, shuffle=True, random_state=42))
    assert same.spearman == study.spearman
    some = il.probe(tiny_model, ROWS, k=4, cv=GroupShuffleSplit(2, test_size=0.3, random_state=0))
    rows = some.predictions.dropna()
    assert some.table["n"][0] == len(rows) < 120
    assert some.spearman == pytest.approx(stats.spearmanr(rows["prediction"], rows["score"])[0])
    with pytest.raises(ValueError, match="keeps groups whole"):
        il.probe(tiny_model, ROWS, cv=KFold(5, shuffle=True, random_state=0))


def test_two_labels_and_chosen_layers(tiny_model):
    study = il.probe(
        tiny_model, ROWS[["prompt"]].assign(score=ROWS["party"]), layers=[2, 1], order=["<i>low", "high"]
    )
    assert study.spearman > 0.3 and study.baseline is None
    assert {layer for layer, _ in study.probes.top_heads()} == {1, 2}
    z = il.capture(tiny_model, "Taxes", layers=[2, 1])
    assert il.trace(tiny_model, study.probes, "Taxes").scores[-1] == pytest.approx(
        study.probes.predict(z).item(), abs=1e-5
    )


def test_a_study_saves_and_loads(study, tmp_path):
    study.save(tmp_path / "study.safetensors", keep_columns=True)
    loaded = il.load_study(tmp_path / "study.safetensors")
    pd.testing.assert_frame_equal(loaded.predictions, study.predictions)
    assert json.dumps(loaded.summary()) == json.dumps(study.summary())
    assert loaded.probes.source_ == study.probes.source_
    study.probes.save(tmp_path / "probes.safetensors")
    with pytest.raises(ValueError, match="load_probes"):
        il.load_study(tmp_path / "probes.safetensors")


def test_plots_show_the_study_and_keep_text_as_text(study, tmp_path):
    scores = study.probes.cv_spearman_.numpy()
    np.testing.assert_array_equal(il.plots.heatmap(study).data[0].z, scores)
    ordered = il.plots.heatmap(study, sort=True).data[0]
    np.testing.assert_array_equal(ordered.z, -np.sort(-scores))
    np.testing.assert_array_equal(ordered.customdata[:, 0], scores.argmax(1))
    np.testing.assert_array_equal(il.plots.by_layer(study).data[0].y, scores.max(1))
    points = il.plots.scatter(study).data
    assert sum(len(part.x) for part in points) == 120 and points[0].text[0].startswith("&lt;b&gt;")
    study.to_html(tmp_path / "study.html")
    assert (tmp_path / "study.html").read_text(encoding="utf-8").count('class="plotly-graph-div"') == 6
    assert "&lt;i&gt;low" in study._repr_html_() and "<i>" not in study._repr_html_()


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (ROWS.drop(columns="score"), {}, "no column 'score'"),
        (ROWS, {"category": "state"}, "no column 'state'"),
        (ROWS.assign(score=1.0), {}, "constant"),
        (ROWS.assign(score=np.nan), {}, "row 0"),
        (ROWS.head(9), {}, "Too few rows"),
        (ROWS, {"group": "party"}, "Too few groups"),
        (ROWS, {"protocol": "best"}, "protocol must"),
    ],
)
def test_bad_input_is_named(tiny_model, rows, options, message):
    with pytest.raises(ValueError, match=message):
        il.probe(tiny_model, rows, **options)
