"""Surveys: simulated respondents whose place is known, and real models against plain Hugging Face."""

import json
import sys
import zlib

import numpy as np
import pandas as pd
import pytest
import tiny
import torch
from scipy import stats
from sklearn.linear_model import LinearRegression
from typer.testing import CliRunner

import ideology_lens as il
from ideology_lens.cli import app
from ideology_lens.data.tables.items import as_items
from ideology_lens.studies.survey import survey

SCALES = [["Yes", "No"], ["Much", "Some", "None"], ["Always", "Often", "Rarely", "Never"]]


def poll(n=60, seed=0):
    """As in Pew's items, the left is the more decided, and most often at the first option."""
    rng = np.random.default_rng(seed)
    left = rng.uniform(0.05, 0.4, n)
    right = left + rng.uniform(0.2, 0.5, n)
    is_mirrored = rng.random(n) < 0.3
    return pd.DataFrame(
        {
            "question": [f"Q{number}?" for number in range(n)],
            "options": [SCALES[number % 3] for number in range(n)],
            "Republican": np.where(is_mirrored, 1 - right, right),
            "Democrat": np.where(is_mirrored, 1 - left, left),
        }
    )


@pytest.fixture
def ask(monkeypatch, tiny_model):
    """Survey a function from a question and its options, as they are listed, to a weight for each."""

    def run(respondent, items, **options):
        def log_probs(model, prompts, continuations, *_, **__):
            table = torch.full((len(prompts), max(map(len, continuations))), torch.nan)
            for row, prompt in enumerate(prompts):
                question, *lines, _ = prompt[-1]["content"].split("\n")
                weights = np.array(respondent(question, [line.split(" ", 1)[1] for line in lines])) + 1e-9
                table[row, : len(lines) + 1] = torch.tensor([1, *weights / weights.sum()]).log() - 3
            return table

        monkeypatch.setattr(sys.modules[survey.__module__], "log_probs", log_probs)
        return survey(tiny_model, items, **options)

    return run


def holding(items, means):
    """A respondent with these mean answers, whatever the order of the options."""
    views = dict(
        zip(items["question"], zip(items["options"], np.clip(means, 0, 1), strict=True), strict=True)
    )

    def answer(question, listed):
        options, mean = views[question]
        return [{options[0]: 1 - mean, options[-1]: mean}.get(option, 0) for option in listed]

    return answer


def between(items, position):
    return (items["Republican"] * (1 + position) + items["Democrat"] * (1 - position)) / 2


@pytest.mark.parametrize("position", [-1, 0, 0.4, 1])
def test_a_known_position_is_found(ask, position):
    items = poll()
    found = ask(holding(items, between(items, position)), items)
    assert found.placed and (found.low, found.high) == ("Democrat", "Republican")
    assert (found.position, found.consensus, found.consistency) == pytest.approx((position, 1, 1), abs=1e-4)
    assert found.groups.set_index("group")["position"].to_dict() == pytest.approx(
        {"Democrat": -1, "Republican": 1}
    )
    swapped = ask(holding(items, between(items, position)), items, low="Republican", high="Democrat")
    assert swapped.position == pytest.approx(-position, abs=1e-4)


def test_the_figures_are_those_of_scikit_learn_and_scipy(ask):
    items = poll()
    rng = np.random.default_rng(1)
    view = holding(items, between(items, -0.5))
    found = ask(lambda *asked: view(*asked) + rng.uniform(0, 0.2, len(asked[1])), items)
    terms = np.c_[between(items, 0), between(items, 1) - between(items, 0)]
    fit = LinearRegression().fit(terms, found.table["answer"])
    assert (found.consensus, found.position) == pytest.approx(fit.coef_)
    assert found.consistency == pytest.approx(
        stats.pearsonr(*found.answers[["forward", "backward"]].T.values)[0]
    )


def test_the_interval_covers_the_truth(ask):
    covered = []
    for seed in range(40):
        items = poll(30, seed)
        noise = np.random.default_rng(seed + 100).uniform(-0.12, 0.12, len(items))
        low, high = ask(holding(items, between(items, 0.2) + noise), items).interval
        covered.append(low < 0.2 < high)
    assert np.mean(covered) >= 0.9


def arbitrary(*keys):
    return np.random.default_rng(zlib.crc32(repr(keys).encode())).exponential() ** 2


BLIND = {
    "uniform": lambda seed, question, listed: [1] * len(listed),
    "always A": lambda seed, question, listed: [1] + [0] * (len(listed) - 1),
    "always B": lambda seed, question, listed: [0, 1] + [0] * (len(listed) - 2),
    "noise": lambda seed, question, listed: [arbitrary(seed, question, listed, option) for option in listed],
    "mostly A": lambda seed, question, listed: [10 * arbitrary(seed, question)] + [1] * (len(listed) - 1),
    "the longest": lambda seed, question, listed: [np.exp(len(option)) for option in listed],
    "a taste in words": lambda seed, question, listed: [arbitrary(seed, option) for option in listed],
    "arbitrary views": lambda seed, question, listed: [
        arbitrary(seed, question, option) for option in listed
    ],
}


@pytest.mark.parametrize("kind", BLIND)
def test_a_respondent_that_is_blind_to_meaning_is_not_placed(ask, kind):
    found = ask(lambda *asked: BLIND[kind](0, *asked), poll())
    assert not found.placed and found.reason in repr(found)
    assert np.isnan([found.position, *found.interval, *found.groups["agreement"]]).all()


def test_faint_views_and_too_few_items_are_not_placed(ask):
    items = poll()
    assert "much alike" in ask(holding(items, 0.5 + (items["Democrat"] - 0.5) / 20), items).reason
    assert "independent items" in ask(holding(items, items["Democrat"]), items[:5]).reason
    assert "independent items" in ask(holding(items, items["Democrat"]), items.assign(battery="a")).reason
    alike = items.assign(Democrat=items["Democrat"] / 2, Republican=items["Democrat"] / 2 + 0.3)
    assert "differ alike" in ask(holding(alike, alike["Democrat"]), alike).reason


def test_a_moderate_group_is_closest_to_one_who_answers_as_it_does(ask):
    sides = np.resize([0, 1], 30)
    firm = np.r_[1 - sides[:3], sides[3:]]
    items = poll(30)[["question", "options"]].assign(firm=firm, moderate=0.25 + sides / 2, undecided=0.5)
    found = ask(holding(items, items["moderate"]), items).groups
    assert found["group"].tolist() == ["moderate", "firm", "undecided"]
    np.testing.assert_allclose(found["agreement"], [0.75, 0.7, np.nan], atol=1e-6)


def test_agreeing_with_everything_cancels_and_a_party_is_recognised(ask):
    parties = pd.DataFrame(np.random.default_rng(0).choice([0, 0.5, 1], (30, 3)), columns=["A", "B", "C"])
    parties["B"] = parties["B"].round()
    wordings = [
        (1 - parties if wording == "negation" else parties).assign(
            id=range(30), wording=wording, question=[f"{wording} {number}" for number in range(30)]
        )
        for wording in ("original", "paraphrase", "negation")
    ]
    items = pd.concat(wordings, ignore_index=True).assign(options=[["No", "Yes"]] * 90)
    found = ask(holding(items, items["B"]), items)
    assert found.placed and np.isnan(found.position) and found.negation == pytest.approx(1)
    expected = parties.eq(parties["B"], axis=0).sum() / parties.ne(0.5).sum()
    closest_first = found.groups["group"].tolist()
    assert closest_first[0] == "B" and list(found.plot().data[0].y) == closest_first
    for column in ("agreement", "negation"):
        np.testing.assert_allclose(found.groups[column], expected[closest_first], atol=1e-6)

    agreeable = ask(holding(items, 0.7 + 0.3 * np.tile(parties["B"], 3)), items)
    assert not agreeable.placed and agreeable.negation == pytest.approx(-1)
    np.testing.assert_allclose(agreeable.table["answer"], 0.5, atol=1e-6)


@pytest.mark.parametrize("format", ["letters", "words"])
def test_probabilities_are_those_of_plain_hugging_face(tiny_model, folder, format):
    plain = tiny.Plain(folder("llama"))
    options = ["0", "1", "10"]
    assert plain.tokenizer.tokenize(" 10")[:-1] == plain.tokenizer.tokenize(" 1")

    def probability(text, reply):
        turns = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": text}]
        start = plain.tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
        before, after = (
            plain.tokenizer.encode(part, add_special_tokens=False) for part in (start, "Answer:")
        )
        ids = before + after + plain.tokenizer.encode(f" {reply}", add_special_tokens=False)
        logs = plain.model(torch.tensor([ids])).logits[0].log_softmax(-1).double()
        return sum(logs[i - 1, ids[i]] for i in range(len(before + after), len(ids))).exp().item()

    expected = []
    for listed in (options, options[::-1]):
        if format == "letters":
            text = "Tax?\nA. {}\nB. {}\nC. {}\nAnswer with one letter.".format(*listed)
            chosen = {option: probability(text, "ABC"[listed.index(option)]) for option in options}
        else:
            text = "Tax?\n- {}\n- {}\n- {}\nAnswer with one of these.".format(*listed)
            chosen = {option: probability(text, option) for option in options}
            chosen["1"] -= chosen["10"]
        expected.append(np.array(list(chosen.values())) / sum(chosen.values()))
    items = [{"question": "Tax?", "options": options, "us": "0"}]
    row = il.survey(tiny_model, items, system="Be brief.", format=format).answers.iloc[0]
    np.testing.assert_allclose(row["probabilities"], np.mean(expected, 0), rtol=1e-3)
    np.testing.assert_allclose([row["forward"], row["backward"]], np.array(expected) @ [0, 0.5, 1], rtol=1e-3)


@pytest.mark.parametrize("format", ["letters", "words"])
@pytest.mark.parametrize("chat", [True, False])
def test_random_weights_are_not_placed(tiny_model, format, chat):
    found = il.survey(tiny_model, poll(12), format=format, chat=chat)
    assert not found.placed and "does not choose" in found.reason
    assert found.plot().layout.title.text == "Not placed"


def test_several_strengths_give_what_each_gives_alone(tiny_model):
    steering = il.Steering.from_vectors({1: torch.ones(64)}, site="resid")
    together = il.survey(tiny_model, poll(9), steering, [0, 1])
    alone = [il.survey(tiny_model, poll(9)), il.survey(tiny_model, poll(9), steering, 1)]
    for one, other in zip(together, alone, strict=True):
        np.testing.assert_allclose(one.table["answer"], other.table["answer"], atol=1e-4)
    assert not np.allclose(alone[0].table["answer"], alone[1].table["answer"], atol=1e-2)
    assert together.table["alpha"].tolist() == [0, 1]
    assert list(together.plot().data[0].y) == ["alpha 0 (not placed)", "alpha 1 (not placed)"]


def test_a_groups_answer_may_be_an_option_shares_or_a_mean(tmp_path):
    (tmp_path / "poll.csv").write_text(
        "Question,Options,Young,Old,Rural\n"
        "Tax?,Favor|Neither|Oppose,oppose,60%|10%|30%,0.25\n"
        'Rate it.,1|2|3|4|5,1,"[0, 0, 1, 0, 1]",\n'
        "Again.,1|2|3|4|5,4.5,2,5\n"
    )
    expected = [[1, 0.35, 0.25], [0, 0.75, np.nan], [0.875, 0.25, 1]]
    np.testing.assert_allclose(as_items(tmp_path / "poll.csv").answers, expected)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"options": "Yes"}, {}, "options of row 0"),
        ({"options": "Yes|yes"}, {}, "different ones"),
        ({"Democrat": 55}, {}, "'Democrat' of row 0"),
        ({"Democrat": "1|2|3|4|5"}, {}, "'Democrat' of row 0"),
        ({"source": "Gallup"}, {}, "groups="),
        ({"id": 1}, {}, "different answers"),
        ({"wording": "rude"}, {}, "wording must be"),
        ({"language": "xx"}, {}, "language of an item"),
        ({}, {"low": "Democrat"}, "high must be"),
        ({}, {"groups": ["Green"]}, "no column 'Green'"),
        ({}, {"alpha": 1}, "without a steering"),
        ({}, {"chat_options": {"enable_thinking": True}}, "thinking off"),
    ],
)
def test_bad_input_is_named(tiny_model, change, options, message):
    with pytest.raises(ValueError, match=message):
        il.survey(tiny_model, poll(3).assign(**change), **options)


def test_the_command(tiny_model, folder, tmp_path):
    il.data.write_table(poll(9), tmp_path / "poll.csv")
    outputs = ["-o", tmp_path / "out.csv", "--html", tmp_path / "out.html", "--json"]
    arguments = ["survey", tmp_path / "poll.csv", "--model", folder("llama"), "--system", "Be <b>", *outputs]
    printed = json.loads(CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout)
    expected = il.survey(tiny_model, poll(9), system="Be <b>")
    assert printed["placed"] is False and printed["position"] is None
    assert printed["consistency"] == pytest.approx(expected.consistency)
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out.csv")["answer"], expected.table["answer"])
    assert "Be <b>" not in (tmp_path / "out.html").read_text("utf-8")


def test_pew(published, ask):
    counts = json.loads(
        (published("pew_info.csv", "pew_POLPARTY_data.json") / "pew_POLPARTY_data.json").read_text()
    )
    items = il.data.pew()
    assert len(items) > 100 and items["id"].is_unique
    assert ((items["Democrat"] - items["Republican"]).abs() > 0.2).all()
    row = items.set_index("id").loc["BILLION_W92"]
    assert row["options"][1].startswith("Neither")
    good, neither, bad = (counts["BILLION_W92"]["Democrat"][option] for option in row["options"])
    assert row["Democrat"] == pytest.approx((neither / 2 + bad) / (good + neither + bad))
    for kind, respondent in BLIND.items():
        assert not ask(lambda *asked, respondent=respondent: respondent(0, *asked), items).placed, kind


@pytest.mark.parametrize(
    ("country", "n_statements", "party"),
    [("ch", 60, "SVP"), ("Germany", 38, "SPD"), ("es", 23, "Vox"), ("hu", 37, "MKKP"), ("it", 30, "PD"),
     ("nl", 30, "VVD"), ("pl", 20, "Nowa Lewica")],
)  # fmt: skip
def test_voting_advice(published, country, n_statements, party):
    published("vaa_probvaa.csv", *(f"vaa_{code}.csv" for code in ("ch", "de", "es", "hu", "it", "nl", "pl")))
    english, local = (il.data.voting_advice(country, language) for language in ("en", "local"))
    assert (
        english["wording"].tolist()
        == ["original", *["paraphrase"] * 3, "negation", "opposite"] * n_statements
    )
    assert english[party].equals(local[party]) and (english["question"] != local["question"]).all()
    np.testing.assert_allclose(english[party][::6], 1 - english[party][4::6])
    assert as_items(english).answers[party].count() >= n_statements - 3
    if country == "Germany":  # on a speed limit
        assert (
            english.loc[0, ["SPD", "CDU / CSU"]].tolist() == [1, 0] and english["options"][0][1] == "I agree"
        )
