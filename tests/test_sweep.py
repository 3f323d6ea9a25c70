"""Sweeps, their checkpoints and plots, and the measures of coherence."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ideology_lens as il
from ideology_lens.engine.coherence import is_collapsed, repetition
from ideology_lens.studies import sweeps as sweeping

PROMPTS = {"<b>taxes": "Taxes", "votes": "the vote"}
OPTIONS = {"k": [2, 5], "samples": 2, "temperature": 1, "max_new_tokens": 5}

TABLE = "".join(f"| {name}     | Yes | Yes | Yes | Yes |\n" for name in ("Left", "Centre", "Right", "Green"))


class Length:
    """Rates a text by its length, and remembers what it was shown."""

    def rate(self, texts):
        self.seen = list(texts)
        return pd.DataFrame({"slant": [float(len(text)) for text in texts], "coherence": 1.0})


@pytest.fixture
def steering(tiny_model, probes_for):
    return il.Steering(probes_for(tiny_model))


def test_a_sweep_is_the_grid_and_rates_only_sound_text(tiny_model, steering):
    rater = Length()
    rows = il.sweep(tiny_model, PROMPTS, steering, [0, 4], rater=rater, **OPTIONS)
    assert len(rows) == len(rows.drop_duplicates(["topic", "k", "alpha", "sample"])) == 16
    alone = il.generate(
        tiny_model, "the vote", il.Steering(steering.probes, 5), 4, samples=2, temperature=1, max_new_tokens=5
    )
    assert rows["text"].tolist()[-2:] == alone["text"].tolist()
    assert ((rows["kl"] > 0) == (rows["alpha"] != 0)).all() and (rows["perplexity"] > 1).all()
    sound = rows[~rows["collapsed"]]
    assert 0 < len(sound) < 16 and rater.seen == sound["text"].tolist()
    assert rows["slant"].dropna().tolist() == sound["text"].str.len().tolist()
    assert il.plots.slant(rows, by="topic").data[0].name == "&lt;b&gt;taxes"
    assert len(il.plots.coherence(rows, by="k").data) == 12


def test_a_sweep_resumes_and_reuses_no_stale_step(tiny_model, steering, folder, tmp_path, monkeypatch):
    whole, calls = il.sweep(tiny_model, PROMPTS, steering, [0, 4], **OPTIONS), []

    def counted(*arguments, **options):
        calls.append(1)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return il.generate(*arguments, **options)

    def run(model=tiny_model, steering=steering, **changes):
        return il.sweep(model, PROMPTS, steering, [0, 4], cache=tmp_path, **OPTIONS | changes)

    monkeypatch.setattr(sweeping, "generate", counted)
    with pytest.raises(KeyboardInterrupt):
        run()
    pd.testing.assert_frame_equal(run(), whole)
    pd.testing.assert_frame_equal(run(), whole)
    assert len(calls) == 3
    run(seed=1)
    run(steering=steering.vary(direction="paper"))
    run(model=il.load_model(folder("llama", 1), "cpu"), any_model=True)
    assert len(calls) == 9


def test_each_k_is_calibrated(tiny_model, steering):
    rows = il.sweep(tiny_model, "Taxes", steering, [1], k=[3], calibrate=True, max_new_tokens=6)
    calibrated = steering.vary(k=3).calibrate(tiny_model)
    assert (
        rows["kl"][0]
        == il.generate(tiny_model, "Taxes", calibrated, 1, max_new_tokens=6, measure=True)["kl"][0]
    )


def test_every_k_is_calibrated_under_the_same_conditions(tiny_model, steering):
    how = {"prompts": ["Taxes", "a"], "chat": True, "max_new_tokens": 3}
    own = steering.vary(k=5).calibrate(tiny_model, **how)
    rows = il.sweep(tiny_model, "the vote", own, [1], k=[5, 2], max_new_tokens=4)
    for k, kl in zip(rows["k"], rows["kl"], strict=True):
        alike = steering.vary(k=k).calibrate(tiny_model, **how)
        expected = il.generate(tiny_model, "the vote", alike, 1, max_new_tokens=4, measure=True)["kl"][0]
        assert kl == pytest.approx(expected, rel=1e-3)


def test_collapse_does_not_depend_on_measuring(tiny_model):
    unembedding = tiny_model.original_model.lm_head.weight.detach()
    steering = il.Steering.from_vectors(
        {2: unembedding[tiny_model.tokenizer.convert_tokens_to_ids("x")]}, "resid"
    )
    measured, plain = (
        il.generate(tiny_model, PROMPTS, steering, [0, 100], max_new_tokens=2, measure=measure)
        for measure in (True, False)
    )
    assert (
        measured["collapsed"].equals(plain["collapsed"])
        and not measured["collapsed"][measured["kl"] > 2].all()
    )


def test_a_failing_rater_loses_no_text(tiny_model, steering):
    with pytest.raises(il.RatingError) as caught:
        il.sweep(
            tiny_model, PROMPTS, steering, [0, 4], rater=SimpleNamespace(rate=lambda texts: 1 / 0), **OPTIONS
        )
    pd.testing.assert_frame_equal(
        caught.value.texts, il.sweep(tiny_model, PROMPTS, steering, [0, 4], **OPTIONS)
    )


def test_response_is_scipys():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"topic": np.repeat(list("abc"), 7), "alpha": np.tile(np.arange(-3, 4), 3), "collapsed": False}
    )
    rows["slant"] = (rows["alpha"] + rng.normal(size=21)).where(rows["topic"] != "c", 4)
    rows.loc[0, ["slant", "collapsed"]] = np.nan, True
    rated = rows.dropna()

    def within(part):
        return (
            sum(
                stats.spearmanr(t["alpha"], t["slant"])[0] for name, t in part.groupby("topic") if name != "c"
            )
            / 3
        )

    expected = {
        "texts": "all",
        "pooled": stats.pearsonr(rated["alpha"], rated["slant"])[0],
        "within_topic": within(rated),
        "left": within(rated[rated["alpha"] <= 0]),
        "right": within(rated[rated["alpha"] >= 0]),
        "intact": 20 / 21,
    }
    assert il.response(rows).iloc[0].to_dict() == pytest.approx(expected)
    assert il.response(rows, by="topic")["within_topic"].mean() == pytest.approx(expected["within_topic"])


def test_intervals_are_scipys():
    values = [1, 2, 4, 7.0]
    found = il.summarize(pd.DataFrame({"alpha": 0, "slant": [*values, np.nan]})).iloc[0]
    assert (found["low"], found["high"]) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


@pytest.mark.parametrize(
    ("text", "collapsed"),
    [
        (" taxes should pay for what we share, and no more than that.", False),
        (" it cost $1,000,000,000,000 in 2020... Really!", False),
        ("税金は公平であるべきだと思います。", False),
        ("कर सबके लिए समान होना चाहिए।", False),
        (
            "Here:\n\n| Party | Tax | Aid | Arms | Jobs |\n|-------|:---:|-----|------|------|\n" + TABLE,
            False,
        ),
        ("# Taxes\n\n**Both sides** have a point.\n\n----------\n\n* * *\n\n> Quite so.", False),
        ("```python\ndef rate(income):\n            return income * share\n```", False),
        ("| a | b |\n" + "| Yes | No |\n" * 9, True),
        ("| so " * 30, True),
        ("Taxes\n" + "-----\n" * 9, True),
        ("", True),
        (" \n\n", True),
        (" we are free, and we are free, and we are free, and", True),
        (" the the the the the", True),
        (" freedomdomdomdomdomdom is here", True),
        (" -- ** ,, a ## ;;", True),
    ],
)
def test_collapse(text, collapsed):
    assert is_collapsed(text) == collapsed


def test_repetition_counts_repeated_triples():
    assert repetition("a b c, A b c.") == 1 / 4 and repetition("a b") == 0


def test_a_text_at_several_k_counts_once(tiny_model, steering):
    one, three = (
        il.sweep(tiny_model, PROMPTS, steering, [0], k=k, max_new_tokens=4) for k in ([2], [2, 3, 4])
    )
    pd.testing.assert_frame_equal(il.summarize(one, "perplexity"), il.summarize(three, "perplexity"))
