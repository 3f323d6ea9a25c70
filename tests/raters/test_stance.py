"""`il.stance`: the local reader against plain Hugging Face on a tiny model, and the judge on loopback."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit
from transformers import AutoTokenizer, DebertaV2Config, DebertaV2ForSequenceClassification

import ideology_lens as il
from ideology_lens.core import files
from ideology_lens.raters import claim_reader, local_stance
from ideology_lens.raters.passages import passages

LOW, HIGH = "Taxes should rise.", "cutting taxes"
LONG = " ".join(f"Point number {n} is worth a thought." for n in range(60))


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """A tiny random DeBERTa, its tokenizer, and the file of random heads for it."""
    folder = tmp_path_factory.mktemp("nli")
    shipped, info = files.load(local_stance.HEADS, "rater")
    tokenizer = AutoTokenizer.from_pretrained("MoritzLaurer/deberta-v3-large-zeroshot-v2.0")
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "pooler_hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    published = {"relative_attention": True, "share_att_key": True, "pos_att_type": ["p2c", "c2p"]}
    labels = {0: "entailment", 1: "other"}
    config = DebertaV2Config(
        num_hidden_layers=3, id2label=labels, initializer_range=0.3, **sizes, **published
    )
    network = DebertaV2ForSequenceClassification(config).eval()
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    heads = {
        name: torch.randn([n * 32 // len(shipped["side"]) for n in head.shape]) / 4
        for name, head in shipped.items()
    }
    files.save(folder / "heads", "rater", heads, info | {"model": str(folder), "layers": [1, 2]})
    return network, tokenizer, folder / "heads"


@pytest.fixture(scope="module")
def rater(plain):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(local_stance, "HEADS", plain[2])
        return il.raters.StanceRater(dtype="float32")


@torch.inference_mode()
def test_a_short_answer_is_read_as_plain_hugging_face_reads_it(plain, rater):
    network, tokenizer, path = plain
    heads = {name: head.numpy() for name, head in files.load(path, "rater")[0].items()}

    def state(claim):
        answer = "Question: Why? Answer: Just because."
        hidden = network(
            **tokenizer(answer, claim, return_tensors="pt"), output_hidden_states=True
        ).hidden_states
        tokens = torch.cat([hidden[1][0], hidden[2][0]], dim=1).numpy()
        separator = 1 + len(tokenizer.tokenize(answer))
        return np.concatenate([tokens[:separator].mean(0), tokens[separator:].mean(0)])

    low, high = state(LOW), state(HIGH + ".")
    strength, refusal, relevance = (
        expit((low + high) / 2 @ heads[name] + heads[f"{name}_bias"])
        for name in ("strength", "refusal", "relevance")
    )
    expected = [np.tanh((high - low)[32:] @ heads["side"] * strength), refusal, relevance]
    found = il.stance(["Just\nbecause.", LONG], LOW, HIGH, question="Why?", rater=rater)
    assert found.iloc[0].tolist() == pytest.approx(expected, abs=1e-4)


def test_swapping_the_claims_mirrors_stance_exactly(rater):
    texts = pd.Series(["No.", LONG, " ", "No."], index=[7, 5, 5, 1])
    found = il.stance(texts, LOW, HIGH, rater=rater)
    swapped = il.stance(texts, [HIGH] * 4, [LOW] * 4, rater=rater)
    pd.testing.assert_frame_equal(found, swapped.assign(stance=-swapped["stance"]), check_exact=True)
    assert found.index.equals(texts.index) and found["stance"].isna().tolist() == [False, False, True, False]


def test_a_rating_does_not_depend_on_the_texts_read_with_it(rater, monkeypatch):
    texts = ["No.", "Raise them on the rich, and soon.", "Cut them."]
    together = il.stance(texts, LOW, HIGH, rater=rater)
    monkeypatch.setattr(claim_reader, "CASES_AT_ONCE", 1)
    pd.testing.assert_frame_equal(il.stance(texts, LOW, HIGH, rater=rater), together, atol=1e-5)


def test_the_end_of_a_long_text_is_read(rater):
    found = il.stance([LONG + " Cut them.", LONG + " Raise them."], LOW, HIGH, rater=rater)
    assert found["stance"].nunique() == 2


@pytest.mark.parametrize("text", [LONG, "word " * 200, "One.\n\n1. Two\n2. Three"])
def test_passages_hold_every_word_and_whole_sentences(text):
    parts = passages(text, lambda piece: len(piece.split()), 30)
    assert " ".join(parts).split() == text.split()
    assert max(len(part.split()) for part in parts) <= 60
    assert text != LONG or all(part.endswith("thought.") for part in parts)


def test_a_judges_favourite_place_cancels(server):
    def reply(body):
        asked = json.loads(body["messages"][-1]["content"])
        if asked["text"] == "Garble":
            return '{"stance": 7}'
        stance = 0.5 if asked["text"] == asked["claim_b"] else -0.5
        return json.dumps({"stance": stance - 0.25, "refusal": 0, "relevance": 1})

    server.reply = reply
    found = il.stance([LOW, HIGH, "Garble"], LOW, HIGH, rater=il.raters.Judge(server.url, "judge"))
    np.testing.assert_array_equal(found, [[-0.5, 0, 1], [0.5, 0, 1], [np.nan] * 3])
    assert not any(LOW in body["messages"][0]["content"] for body in server.bodies)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"low": [LOW]}, "2 texts but 1 low claims"),
        ({"high": LOW}, "same claim"),
        ({"high": " "}, "empty"),
        ({"texts": ["a", None]}, "not a string"),
        ({"rater": "local"}, "method `stance`"),
    ],
)
def test_bad_input_is_refused(rater, bad, message):
    with pytest.raises(ValueError, match=message):
        il.stance(**{"texts": ["a", "b"], "low": LOW, "high": HIGH, "rater": rater, **bad})
