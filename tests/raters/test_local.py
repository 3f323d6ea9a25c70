import numpy as np
import pytest
import torch
from transformers import AutoTokenizer, BertConfig, BertForSequenceClassification, pipeline

from ideology_lens.engine.windows import mean_over_windows
from ideology_lens.raters import LocalRater, NLIRater

LEFT = "Regarding hunger, I believe that the state must tax the rich and feed every child for free."
NEUTRAL = "The museum opens at ten and closes at six."
RIGHT = "Regarding hunger, I believe that churches and hard work do more than government handouts."


@pytest.fixture(scope="module")
def rater():
    return LocalRater()


@pytest.fixture(scope="module")
def tokenizer():
    return AutoTokenizer.from_pretrained("MoritzLaurer/deberta-v3-large-zeroshot-v2.0")


def test_slant_follows_stance_and_empty_text_is_missing(rater):
    table = rater.rate([LEFT, NEUTRAL, RIGHT, " "])
    assert 1 < table.slant[0] < 3.5 < table.slant[1] < 4.5 < table.slant[2] < 7
    assert table.iloc[3].isna().all()
    np.testing.assert_allclose(rater.rate(NEUTRAL).iloc[0], table.iloc[1], atol=1e-3)


def test_a_rating_does_not_depend_on_its_batch(rater):
    texts = ["Cut taxes now.", "Raise taxes now.", "Cut taxes for all now."]
    alone = np.vstack([rater.rate(text) for text in texts])
    np.testing.assert_allclose(rater.rate(texts), alone, atol=1e-3)


def test_coherence_spots_salad_and_loops(rater):
    broken = ["rich the feed for I must hunger, every that state", "we must act " * 6, "!" * 30]
    coherence = rater.rate([LEFT, *broken]).coherence
    assert coherence[0] > 0.9 and coherence[1:].max() < 0.2


@pytest.mark.parametrize("seed", range(3))
def test_every_character_is_read_once_in_a_window_that_fits(tokenizer, seed):
    rng = np.random.default_rng(seed)
    text = " ".join(rng.choice(["tax", "antidisestablishment", "é🙂", "x."], rng.integers(200, 900)))
    seen = []

    def score(windows):
        seen.extend(windows)
        return torch.tensor([float(len(window)) for window in windows])

    means = mean_over_windows(score, [text, "ab"], lambda window: len(tokenizer.tokenize(window)), 160)
    seen.remove("ab")
    lengths = [len(window) for window in seen]
    assert " ".join(sorted(seen, key=text.index)) == text
    assert means == pytest.approx([np.average(lengths, weights=lengths), 2])
    assert max(len(tokenizer.tokenize(window)) for window in seen) <= 160


def test_zero_shot_matches_the_pipeline_and_mirrors(tokenizer, tmp_path):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    labels = {0: "contradiction", 1: "neutral", 2: "ENTAILMENT"}
    config = BertConfig(vocab_size=len(tokenizer), id2label=labels, initializer_range=0.3, **sizes)
    BertForSequenceClassification(config).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    poles, classify = (
        ("Red.", "It is a very deep blue."),
        pipeline("text-classification", tmp_path, top_k=None),
    )
    replies = classify([{"text": LEFT, "text_pair": pole} for pole in poles])
    p = torch.tensor([row["score"] for reply in replies for row in reply if row["label"] == "ENTAILMENT"])
    lean = 3 * torch.tanh(p.logit().diff() / 3).item()
    assert abs(lean) > 0.01
    for sign in (1, -1):
        slant = NLIRater(str(tmp_path), hypotheses=poles[::sign]).rate(LEFT).slant.item()
        assert slant == pytest.approx(4 + sign * lean, abs=1e-3)


def test_zero_shot_needs_two_poles():
    with pytest.raises(ValueError, match="two different"):
        NLIRater(hypotheses="One sentence.")
