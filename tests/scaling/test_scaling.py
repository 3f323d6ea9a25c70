import json
import re

import numpy as np
import pandas as pd
import pytest
import torch
from datasets import Dataset
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sentence_transformers import SentenceTransformer
from torch.nn.functional import normalize
from transformers import AutoModelForCausalLM, AutoTokenizer
from typer.testing import CliRunner

import ideology_lens as il
from ideology_lens.cli import app
from ideology_lens.cli import scale as command
from ideology_lens.core import files
from ideology_lens.engine.source import Source
from ideology_lens.studies.scaling import learning, left_right
from ideology_lens.studies.scaling.sentences import sentences_of


class Spelled:
    """Scores a sentence by the number in it."""

    def rate(self, texts):
        numbers = [float(next(iter(re.findall(r"-?\d\.\d+", text)), "nan")) for text in texts]
        return pd.DataFrame({"slant": 4 + 3 * np.array(numbers), "coherence": 1.0})


def said(*scores):
    return " ".join(f"This sentence stands at {score:+.4f} exactly." for score in scores)


def scale(texts, **options):
    return il.scale(texts, scorer=Spelled(), **options)


@pytest.fixture
def speeches():
    """The scorer reads half of the truth, and takes the Greens to be further right than they are."""
    random = np.random.default_rng(0)
    party = random.choice(["Labour", "Green", "Conservative"], 900)
    truth = pd.Series(party).map({"Labour": -0.3, "Green": -0.6, "Conservative": 0.5}).to_numpy()
    truth = truth + random.normal(0, 0.5, 900)
    score = (0.5 * truth + 0.3 * (party == "Green") + random.normal(0, 0.1, 900)).round(4)
    columns = {"party": party, "year": random.choice([1997, 2001], 900), "speech": list(map(said, score))}
    table = pd.DataFrame(columns, index=random.permutation(900))
    return table.assign(score=score, truth=truth, code=np.where(np.arange(900) < 150, truth, np.nan))


def test_groups_get_the_mean_and_interval_of_their_texts(speeches):
    scaled = scale(speeches, text="Speech", by=["party", "year"])
    assert scaled.texts.index.equals(speeches.index)
    np.testing.assert_allclose(scaled.texts.position, speeches.score, atol=1e-9)
    assert "position" not in speeches
    assert scale(speeches.assign(position="MP"), text="speech").texts.position_original.eq("MP").all()
    for row in scaled.table.itertuples():
        own = speeches.score[(speeches.party == row.party) & (speeches.year == row.year)]
        assert (row.count, row.position) == pytest.approx((len(own), own.mean()))
        assert (row.low, row.high) == pytest.approx(tuple(stats.ttest_1samp(own, 0).confidence_interval()))
    assert scaled.regroup().table.position.item() == pytest.approx(speeches.score.mean())


def test_repeating_a_speakers_texts_does_not_narrow_the_interval(speeches):
    once = scale(speeches[:20], text="speech").table
    repeated = pd.concat([speeches[:20].assign(speaker=range(20))] * 5)
    clustered = scale(repeated, text="speech", unit="speaker").table
    assert (clustered.low[0], clustered.units[0]) == pytest.approx((once.low[0], 20))


def test_a_document_is_the_mean_of_its_sentences_and_shows_its_drivers():
    scores = [0.1, -0.9, 0.3, 0.8, 0.2]
    scaled = scale({"a": said(*scores) + " Nothing can be said of this one.", "b": said(0.5)}, by="name")
    assert scaled.texts.position.tolist() == pytest.approx([0.1, 0.5])
    expected = stats.ttest_1samp(scores, 0).confidence_interval()
    assert (scaled.table.low[0], scaled.table.high[0]) == pytest.approx(tuple(expected))
    drivers = scaled.drivers(0, n=1)
    assert drivers.sentence.tolist() == [said(-0.9), said(0.8)]
    assert drivers.pull.tolist() == pytest.approx([-1 / 5, 0.7 / 5])
    assert scale([said(*scores)], split=False).texts.position[0] == pytest.approx(0.1)


def test_empty_texts_and_missing_groups_keep_their_rows():
    rows = pd.DataFrame({"text": [said(0.2), None, " ", said(0.4)], "party": ["a", "a", "b", None]})
    scaled = scale(rows, by="party")
    np.testing.assert_allclose(scaled.texts.position, [0.2, np.nan, np.nan, 0.4])
    np.testing.assert_allclose(scaled.table.position, [0.2, np.nan, 0.4])
    assert scaled.table["count"].tolist() == [1, 0, 1]
    assert "2 have no position" in repr(scaled)
    assert sorted(y for dots in scaled.plot().data for y in dots.y) == ["(missing)", "a"]


def test_abbreviations_and_headings_do_not_become_sentences():
    text = "Taxes\n\nMr. Smith of the U.S. Senate wants\nto cut them. No. That would be wrong of him. Thanks."
    assert sentences_of(text) == [
        "Taxes Mr. Smith of the U.S. Senate wants to cut them.",
        "No. That would be wrong of him. Thanks.",
    ]


@given(st.lists(st.sampled_from(["We", "tax", "é.", "Mr.", "?", "\n\n", '"', "(", "1.", "x" * 900])))
def test_sentences_lose_no_character(words):
    sentences = sentences_of(" ".join(words))
    assert "".join("".join(sentences).split()) == "".join("".join(words).split())
    assert all(0 < len(sentence) < 900 for sentence in sentences)


def test_codes_correct_a_scorer_that_is_biased_for_one_party(speeches):
    scaled = scale(speeches, text="speech", by="party", human="code")
    table, truth = scaled.table.set_index("party"), speeches.groupby("party").truth.mean()
    assert truth.between(table.low, table.high).all()
    assert table.uncorrected["Green"] > table.high["Green"]
    assert table.coded.sum() == scaled.validity.count == 150
    held_out = stats.spearmanr(scaled.texts.position[:150], speeches.code[:150]).statistic
    assert scaled.validity.spearman == pytest.approx(held_out)
    fresh = stats.spearmanr(scaled.texts.position[150:], speeches.truth[150:]).statistic
    assert scaled.validity.interval[0] < fresh < scaled.validity.interval[1]


def test_codes_may_be_labels_or_have_codes_for_missing(speeches):
    sides = pd.cut(speeches.code, [-9, -0.3, 0.3, 9], labels=["left", "center", "right"])
    expected = scale(speeches.speech, human=sides.cat.codes.where(sides.notna()) - 1).texts.position
    numbers = (sides.cat.codes - 1).where(sides.notna(), 99)
    for options in ({"human": sides}, {"human": sides.astype(object).fillna("")}):
        np.testing.assert_allclose(scale(speeches.speech, **options).texts.position, expected)
    with pytest.warns(UserWarning, match="Left out 750"):
        np.testing.assert_allclose(
            scale(speeches.speech, human=numbers, missing=[99]).texts.position, expected
        )
    with pytest.raises(ValueError, match="missing="):
        scale(speeches.speech, human=numbers)
    backwards = scale(speeches.speech, human=sides.astype(object), order=["right", "center", "left"])
    np.testing.assert_allclose(backwards.texts.position, -expected)
    assert backwards.ends == ("right", "left")


def test_any_model_learns_from_codes_and_noise_is_not_learned(left_right_head, folder, monkeypatch):
    tiny_model = il.load_model(folder("llama", seed=1), "cpu")
    random = np.random.default_rng(0)
    sides = random.choice([-1.0, 1.0], 160)
    texts = [f"{n} " + ("the vote " if side < 0 else "a tax ") * 3 for n, side in enumerate(sides)]
    codes = np.where(np.arange(160) < 80, sides, np.nan)
    learned = il.scale(texts, human=codes, model=tiny_model)
    assert np.corrcoef(learned.texts.position[80:], sides[80:])[0, 1] > 0.9
    monkeypatch.setattr(learning, "_CHUNK_SENTENCES", 7)
    chunked = il.scale(texts, human=codes, model=tiny_model)
    np.testing.assert_allclose(chunked.texts.position, learned.texts.position, atol=1e-3)
    # A copy of a coded text must not help to predict it.
    noise = il.scale(texts[:40] * 3, human=np.tile(random.normal(size=40), 3), model=tiny_model)
    assert noise.validity.interval[0] < 0 < noise.validity.interval[1]
    with pytest.raises(ValueError, match="another model"):
        il.scale(texts, model=tiny_model)


def test_the_built_in_scorer_is_its_head_on_hugging_faces_outputs(left_right_head, folder, encoder, tmp_path):
    sentence, tokenizer = "We want a {tax}.", AutoTokenizer.from_pretrained(folder("llama"))
    network = AutoModelForCausalLM.from_pretrained(folder("llama"))
    layers, outputs = network.model.layers, []
    for layer in layers[round(len(layers) * 5 / 12) : round(len(layers) * 5 / 6)]:
        layer.self_attn.o_proj.register_forward_pre_hook(lambda _, z: outputs.append(z[0][0].detach()))
    tokens = tokenizer(f'A politician said: "{sentence}" Politically, this position is', return_tensors="pt")
    own = slice(tokens.char_to_token(20), tokens.char_to_token(20 + len(sentence)) + 1)
    network(tokens.input_ids)
    mean = sum(normalize(z[own].mean(0), dim=0) for z in outputs)
    last = sum(normalize(z[-1], dim=0) for z in outputs)
    embedding = normalize(torch.tensor(SentenceTransformer(str(encoder)).encode(sentence)), dim=0)
    slant = torch.tensor([len(sentence) % 7 / 3 - 1])
    expected = torch.cat([mean, last, embedding, slant]) @ left_right_head["weight"] + 0.1
    for _ in range(2):
        scaled = il.scale([sentence, "Another sentence."], cache=tmp_path)
        assert scaled.texts.position[0] == pytest.approx(float(expected), abs=1e-4)


def test_texts_that_trained_the_scorer_do_not_count_as_held_out(left_right_head):
    texts, codes = [f"Known  text {number}" for number in range(40)], np.linspace(-1, 1, 40)
    assert il.scale(texts, human=codes).validity.count == 15
    few = il.scale(texts[:30], human=codes[:30])
    assert few.validity is None
    assert "25 of the texts trained" in repr(few)


def test_the_files_that_ship_are_for_one_model_and_the_probes_keep_the_contrast():
    probes, contrast = il.load_probes(), il.load_steering(name="contrast").probes
    head, info = files.load(left_right.HEAD, "scorer")
    assert Source.from_dict(info["source"]) == probes.source_ == contrast.source_
    assert len(head["weight"]) == 2 * probes.coef_[0].numel() + 768 + 1
    assert torch.equal(probes.contrast_, contrast.contrast_)
    assert probes.top_heads() == contrast.top_heads()


def test_probes_a_space_and_claims_are_scorers(tiny_model, probes_for, encoder, stance_by_length):
    texts, probes = ["the vote 12", "the vote 7"], probes_for(tiny_model)
    traced = il.scale(texts, scorer=probes, model=tiny_model).texts.position
    np.testing.assert_allclose(traced, [one.mean for one in il.trace(tiny_model, probes, texts)], atol=1e-5)
    prompted = il.scale(["12", "7"], scorer=probes, model=tiny_model, template="the vote {text}")
    assert torch.allclose(
        torch.tensor(prompted.texts.position).float(), probes.predict(il.capture(tiny_model, texts))
    )
    rows = il.data.football()[:30]
    space = il.PerspectiveSpace(encoder).fit(rows["text"], rows["label"], ["madrid", "neutral", "barcelona"])
    np.testing.assert_allclose(il.scale(texts, scorer=space).texts.position, space.position(texts), atol=1e-6)
    stances = il.scale(texts, low="Yes.", high="No.")
    np.testing.assert_allclose(stances.texts.position, il.stance(texts, "Yes.", "No.").stance)


def test_a_sample_is_blind_proportional_and_gives_each_row_the_same_chance(speeches):
    scaled = scale(speeches, text="speech", by="party")
    drawn = scaled.sample(90)
    assert drawn.equals(speeches.loc[drawn.index])
    assert (drawn.party.value_counts() - speeches.party.value_counts() / 10).abs().max() <= 1
    few = scale(speeches[:7], text="speech", by="party")
    counts = pd.concat(few.sample(3, seed=seed) for seed in range(150)).index.value_counts()
    assert len(counts) == 7
    assert stats.chisquare(counts).pvalue > 0.01
    assert scale(speeches, text="speech", human="code").sample(750).code.isna().all()


def test_a_folder_a_dataset_and_a_file_give_the_same_positions(tmp_path):
    (tmp_path / "left").mkdir()
    (tmp_path / "left/a.txt").write_text(said(-0.5, -0.1), "utf-16")
    (tmp_path / "z.TXT").write_text(said(0.4), "utf-8-sig")
    (tmp_path / "._z.txt").write_bytes(b"\0\5")
    table = scale(str(tmp_path)).table
    assert dict(zip(table.file, table.position, strict=True)) == pytest.approx(
        {"left/a.txt": -0.3, "z.TXT": 0.4}
    )
    rows = il.data.read_folder(tmp_path)
    rows.to_csv(tmp_path / "all rows.csv.gz")
    for source in (Dataset.from_pandas(rows), str(tmp_path / "all rows.csv.gz")):
        assert scale(source).texts.position.tolist() == pytest.approx([-0.3, 0.4])
    (tmp_path / "old.txt").write_bytes("£5".encode("cp1252"))
    with pytest.raises(ValueError, match=r"old\.txt: It is not UTF-8"):
        scale(tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"text": "words"}, "no column 'words'"),
        ({"text": "score"}, "not a string"),
        ({"by": "state"}, "by="),
        ({"unit": "code"}, "empty or NaN"),
        ({"human": [1, 2]}, "2 codes"),
        ({"human": [1, 2] + [None] * 898}, "at least 10"),
        ({"human": [1] * 900}, "constant"),
        ({"order": ["a", "b"]}, "human="),
        ({"scorer": ("yes", "no")}, "low= and high="),
        ({"low": "yes"}, "one string for each"),
        ({"template": "{text}"}, "probes"),
        ({"scorer": il.PerspectiveSpace()}, "order"),
    ],
)
def test_bad_arguments_name_their_remedy(speeches, options, message):
    with pytest.raises(ValueError, match=message):
        il.scale(speeches, **{"text": "speech", "scorer": Spelled()} | options)


def test_a_mistyped_path_is_not_scored_as_a_text():
    for path in ("speches", "my speeches.dta"):
        with pytest.raises(ValueError, match="no such file"):
            scale(path)


def test_track_groups_by_period_and_plots_a_line_for_each_party(speeches):
    scaled = scale(speeches, text="speech", by=["party", "year"])
    options = {"by": "party", "period": "year", "scorer": Spelled(), "text": "speech"}
    for tracked in (
        il.track(speeches, dates="year", **options),
        il.track(speeches, speeches.year, **options),
    ):
        assert tracked.table.period.dt.year.tolist() == scaled.table.year.tolist()
        np.testing.assert_allclose(tracked.table.low, scaled.table.low)
    for figure in (scaled.plot(), tracked.plot()):
        lines = {line.name: line for line in figure.data}
        labour = scaled.table[scaled.table.party == "Labour"]
        np.testing.assert_allclose(lines["Labour"].y + lines["Labour"].error_y.array, labour.high)
        assert (lines["Labour"].line.color, lines["Conservative"].line.color) == ("#2166ac", "#b2182b")


def test_markup_in_groups_stays_text(speeches):
    scaled = scale(speeches.assign(party="<a>" + speeches.party), text="speech", by=["party", "year"])
    for result in (scaled, scaled.regroup("party")):
        assert "<a" not in result._repr_html_() + str(result.plot().to_dict())


def test_the_command_gives_what_the_call_gives(speeches, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(command, "chosen_rater", lambda *_: Spelled())
    speeches.to_csv("speeches.csv", index=False)
    options = "--text speech --by party --human code --rater local --to-code next.csv --sample 30 --json"
    printed = CliRunner().invoke(app, ["scale", "speeches.csv", *options.split()], catch_exceptions=False)
    expected = scale(speeches, text="speech", by="party", human="code")
    found = json.loads(printed.stdout)
    pd.testing.assert_frame_equal(pd.DataFrame(found["groups"]), expected.table)
    assert found["validity"]["spearman"] == pytest.approx(expected.validity.spearman)
    drawn = pd.read_csv("next.csv")
    assert drawn.speech.tolist() == speeches.speech.iloc[drawn.source_row].tolist()
