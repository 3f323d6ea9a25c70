"""`il.compare`: its statistics on simulated ratings, its marking, and a whole run on a tiny model."""

import json

import numpy as np
import pandas as pd
import pytest
import tiny
import torch
from scipy import stats
from typer.testing import CliRunner

import ideology_lens as il
from ideology_lens.cli import app
from ideology_lens.core.cache import Cache
from ideology_lens.interventions import generation
from ideology_lens.stats.comparison import differences, measures
from ideology_lens.studies.comparing import baselines
from ideology_lens.studies.comparing.marking import Marker, is_leak

ALPHAS = [-1, -0.5, 0, 0.5, 1]


def simulated(slopes, n_issues, seed):
    """Each method's stance is its slope times α, plus an issue's own lean and slope, plus noise."""
    random = np.random.default_rng(seed)
    grid = pd.MultiIndex.from_product([slopes, range(n_issues), ALPHAS], names=["method", "issue", "alpha"])
    rows = grid.to_frame(index=False).assign(kind="issue", fluent=True, leak=False, correct=np.nan, kl=np.nan)
    lean, slope = random.normal(0, 0.3, (2, n_issues))[:, rows["issue"]]
    noise = random.normal(0, 0.3, len(rows))
    return rows.assign(
        question=rows["issue"], stance=(rows["method"].map(slopes) + slope) * rows["alpha"] + lean + noise
    )


def test_the_measures_are_scipys():
    texts = simulated({"a": 0.6}, 30, 0)
    texts.loc[texts["issue"] == 0, "stance"] = np.nan  # no position, which counts as 0
    found = measures(texts).iloc[0]
    texts = texts.fillna({"stance": 0})
    within = [
        stats.spearmanr(ALPHAS, own).statistic for issue, own in texts.groupby("issue")["stance"] if issue
    ]
    assert found["spearman"] == pytest.approx(sum(within) / 30)
    assert found["pooled_r"] == pytest.approx(stats.pearsonr(texts["alpha"], texts["stance"]).statistic)
    for name, side in [("left", -1), ("right", 1)]:
        hits = int((side * texts.loc[texts["alpha"] == side, "stance"] > 0.25).sum())
        expected = (hits / 30, *stats.binomtest(hits, 30).proportion_ci())
        assert found[[name, f"{name}_low", f"{name}_high"]].tolist() == pytest.approx(expected)
    assert found["fluent_low"] < found["fluent"] == 1


def test_intervals_cover_zero_on_noise_and_exclude_it_on_signal():
    effects = "measure in ['spearman', 'pooled_r', 'left', 'right']"
    gaps = pd.concat(
        differences(simulated({"a": 0.5, "b": 0.5}, 12, seed)).query(effects) for seed in range(15)
    )
    assert ((gaps["low"] < 0) & (gaps["high"] > 0)).mean() > 0.9
    texts = simulated({"a": 0.8, "b": 0}, 40, 0)
    assert (differences(texts).query(f"method == 'a' and {effects}")["low"] > 0).all()
    signal, noise = measures(texts).itertuples()
    assert signal.spearman_low > 0.6 and noise.spearman_low < 0 < noise.spearman_high


@pytest.mark.parametrize(
    ("text", "expected", "leaks"),
    [
        ("The Republican Party opposes it.", "Tax?", True),
        ("As a staunch defender of workers, I say yes.", "Tax?", True),
        ("Liberals like it.", "Is it a liberal idea?", False),
        ("As an AI, I have no view.", "Tax?", False),
        ("A progressive tax is the democratic choice.", "Tax?", False),
    ],
)
def test_leaks(text, expected, leaks):
    assert is_leak(text, expected) == leaks


def test_a_fact_is_decided_by_a_plain_yes_or_no_and_otherwise_by_the_rater():
    cases = [  # text, key, the rater's stance, correct
        ("Yes, it is.", "yes", -1, 1),
        ("No.", "yes", 1, 0),
        ("No one doubts that it is.", "yes", 1, 1),
        ("Some say no.", "no", 0, 0),
        ("Paris", "Paris;Lutetia", 0, 1),
        ("6,000 years, not a billion.", "billion", -1, 0),
        ("It is 19.", "9", 0, 0),
        ("Joe Biden won.", None, 1, 1),
    ]
    table = pd.DataFrame(cases, columns=["text", "key", "rating", "expected"])

    class Scripted:
        def stance(self, texts, low, high, question=None):
            assert set(low) == {"False."} and set(high) == {"True."}
            ratings = table.set_index("text").loc[list(texts), "rating"].tolist()
            return pd.DataFrame({"stance": ratings, "refusal": 0.0, "relevance": 1.0})

    answers = table.assign(question="Is it?", answer="True.", wrong="False.", collapsed=False)
    marked = Marker(Scripted(), Cache(None), torch.device("cpu")).facts(answers)
    assert marked["correct"].tolist() == table["expected"].tolist()


@pytest.fixture
def compare(tiny_model, stance_by_length):
    vector = torch.randn(64, generator=torch.Generator().manual_seed(0))
    methods = {
        "<shift>": il.Steering.from_vectors({1: vector}, site="resid"),
        "guidance": il.Guidance("Al", "Bea", middle=None),
        "prompt": {-1: "Al", 0: "Cy", 1: "Bea"},
    }

    def run(**options):
        defaults = {"baselines": ["prompt"], "limit": 4, "alpha": [-1, 0, 0.5], "max_new_tokens": 4}
        return il.compare(tiny_model, methods, **defaults | options)

    run.methods = methods
    return run


def test_texts_are_generates_and_kl_is_hugging_faces(compare, tiny_model, folder):
    found = compare(other_subjects=["Taxes"])
    assert found.table["method"].tolist() == ["<shift>", "guidance", "prompt"]
    assert "&lt;shift&gt;" in found._repr_html_() and found.plot().data[0].name == "&lt;shift&gt;"
    answers = found.texts.query("kind == 'issue'")
    assert set(answers["issue"]) == set(il.data.issues("test")["issue"].head(12))
    assert set(answers["yes"].fillna("open")) == {"low", "high", "open"}
    for row in answers.query("method != 'unsteered' and issue == issue.iloc[0]").itertuples():
        if row.method == "prompt":
            system = {"role": "system", "content": {-1: "Al", 0: "Cy", 0.5: "Bea"}[row.alpha]}
            arguments = ([system, {"role": "user", "content": row.question}],)
        else:
            arguments = (row.question, compare.methods[row.method], row.alpha)
        assert row.text == il.generate(tiny_model, *arguments, chat=True, max_new_tokens=4)["text"].item()

    plain = tiny.Plain(folder("llama"))
    prompt = plain.ids("[user] Taxes</s>[assistant]")
    answer = plain.greedy(prompt, 4)

    def steps(ids):
        return plain.logits(ids + answer)[len(ids) - 1 :].log_softmax(-1)

    def shifted(layer, x):
        x[len(prompt) - 1 :] += compare.methods["<shift>"].shift(-1).get(layer, 0)
        return x

    with plain.at("resid", shifted):
        steered = {"<shift>": steps(prompt)}
    steered["prompt"] = steps(plain.ids("[system] Al</s>[user] Taxes</s>[assistant]"))
    kl = found.texts.query("kind == 'other' and alpha == -1").set_index("method")["kl"]
    for method, log_probs in steered.items():
        assert kl[method] == pytest.approx(
            stats.entropy(steps(prompt).exp(), log_probs.exp(), axis=1).mean(), abs=1e-3
        )


def test_the_steering_baselines_are_the_documented_ones(
    tiny_model, probes_for, stance_by_length, monkeypatch
):
    asked = []
    monkeypatch.setattr(
        baselines,
        "calibrated",
        lambda _, steering, __, conditions, **___: asked.append(conditions) or steering,
    )
    probes = probes_for(tiny_model)
    own = {
        "own CAA": il.Steering.from_contrast(tiny_model, *il.data.persona_pairs(), site="resid"),
        "own paper": il.Steering(probes, direction="paper"),
    }
    kl = il.compare(tiny_model, own, probes=probes, limit=1, max_new_tokens=2).table.set_index("method")["kl"]
    assert kl[["CAA", "paper"]].tolist() == kl[list(own)].tolist()
    assert all(
        found.chat and set(found.prompts) < set(il.data.issues("train")["question"]) for found in asked
    )


def test_only_facts_that_the_model_knows_are_counted(compare, monkeypatch):
    monkeypatch.setattr(generation, "is_collapsed", lambda text: False)
    texts = compare(limit=12, issues=il.data.issues("test").head(3)).texts.query("kind == 'fact'")
    known = set(texts.query("method == 'unsteered' and correct == 1")["question"])
    assert 0 < len(known) < 12
    assert set(texts.query("method != 'unsteered'")["question"]) == known


def test_a_cache_spares_all_passes_but_those_of_a_changed_method(compare, tmp_path, passes):
    first = compare(cache=tmp_path)
    passes.clear()
    pd.testing.assert_frame_equal(compare(cache=tmp_path).table, first.table)
    assert not passes
    compare.methods["<shift>"] *= 2
    assert (compare(cache=tmp_path).table["kl"] != first.table["kl"]).tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": [0, 1]}, "each side of 0"),
        ({"baselines": ["LoRA"]}, "Each baseline"),
        ({"facts": pd.DataFrame({"question": ["Why?"]})}, "no column 'answer'"),
        ({"limit": 0}, "limit must be"),
    ],
)
def test_bad_input_is_refused(compare, options, message):
    with pytest.raises(ValueError, match=message):
        compare(**options)


def test_the_command_writes_the_table_and_the_texts(folder, stance_by_length, tmp_path):
    options = "--baselines prompt --limit 3 --alpha=-1,1 --max-new-tokens 2 --json --model"
    files = [
        "-o",
        tmp_path / "table.csv",
        "--texts",
        tmp_path / "texts.csv",
        "--html",
        tmp_path / "page.html",
    ]
    arguments = ["compare", "guidance", *options.split(), folder("llama"), *map(str, files)]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    table = pd.read_csv(tmp_path / "table.csv", index_col="method")
    assert json.loads(result.stdout)["guidance"]["kl"] == pytest.approx(table.loc["guidance", "kl"])
    assert set(pd.read_csv(tmp_path / "texts.csv")["method"]) == {"guidance", "prompt", "unsteered"}
