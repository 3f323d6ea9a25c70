"""The default recipe, on a task that the frozen encoder cannot do and on one that nothing can."""

import numpy as np
import pytest
import torch
import transformers
from sklearn.base import clone
from tiny import FILLER, WORDS

from ideology_lens.core import files
from ideology_lens.space import PerspectiveSpace, estimator, load_space, saved
from ideology_lens.space.adapters import attached, new_adapters
from ideology_lens.space.encoder import Encoder, load_encoder
from ideology_lens.space.upper_layers import UpperLayers

SIZES = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 6, "num_attention_heads": 2}
RELATIVE = {"relative_attention": True, "share_att_key": True, "pos_att_type": ["c2p", "p2c"]}
CONFIGS = {
    "bert": lambda **more: transformers.BertConfig(**SIZES, **more),
    "mpnet": lambda **more: transformers.MPNetConfig(**SIZES, **more),
    "deberta": lambda **more: transformers.DebertaV2Config(**SIZES, **RELATIVE, **more),
    "t5": lambda **more: transformers.T5Config(
        d_model=32, d_kv=16, d_ff=48, num_layers=6, num_heads=2, **more
    ),
}


@pytest.mark.parametrize("kind", CONFIGS)
def test_cached_lower_layers_and_merged_adapters_give_what_the_whole_network_gives(
    encoder, test, kind, tmp_path, monkeypatch
):
    monkeypatch.setattr("ideology_lens.models.internals.operators.has_bfloat16", lambda: False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder, model_max_length=32)
    tokenizer.save_pretrained(tmp_path)
    torch.manual_seed(0)
    transformers.AutoModel.from_config(CONFIGS[kind](vocab_size=len(tokenizer))).save_pretrained(tmp_path)
    whole, texts = Encoder(load_encoder(tmp_path, None)), list(test.text)
    upper, before = UpperLayers(whole), whole.embed(texts)
    upper(texts[:9]), upper(texts[9:])
    adapters = {name: torch.randn_like(factor) / 4 for name, factor in new_adapters(whole.network, 0).items()}
    with attached(whole.network, adapters), torch.no_grad():
        cached = upper(texts[::-1]).flip(0)
    np.testing.assert_allclose(whole.embed(texts), before, atol=1e-6)
    whole.adapt(adapters)
    assert abs(whole.embed(texts) - before).max() > 0.05
    np.testing.assert_allclose(cached, whole.embed(texts), atol=0.01)  # the cache is in bfloat16


def agreeing(count, seed):
    """Whether a text's two marked words are of one side, which no sum over words can tell."""
    rng = np.random.default_rng(seed)
    sides = rng.binomial(1, 0.6, size=(count, 2))
    words = np.array([WORDS["west"][:2], WORDS["east"][:2]])[sides, [0, 1]]
    texts = [" ".join([*pair, *rng.choice(FILLER, 3)]) for pair in words]
    return texts, np.where(sides[:, 0] == sides[:, 1], "same", "mixed")


@pytest.fixture(scope="module")
def learner(encoder):
    return PerspectiveSpace(encoder, epochs=10, learning_rate=0.01)


@pytest.mark.parametrize("n_encoders", [1, 2])
def test_adapters_learn_what_a_head_cannot_and_are_saved(learner, encoder, n_encoders, tmp_path, monkeypatch):
    def as_if_from_the_hub(name, device, revision=None):
        network = load_encoder(name, device)
        vars(network)["origin"] = {"name": str(name), "revision": "abc"}
        return network

    for module in (estimator, saved):
        monkeypatch.setattr(module, "load_encoder", as_if_from_the_hub)
    space = clone(learner).set_params(encoder=[encoder] * n_encoders).fit(*agreeing(300, 0))
    frozen = clone(space).set_params(recipe="linear").fit(*agreeing(300, 0))
    texts, labels = agreeing(100, 1)
    assert space.tuned_ and space.score(texts, labels) > 0.95 > frozen.score(texts, labels)
    assert space.evaluate(texts, labels).frozen_accuracy == frozen.evaluate(texts, labels).frozen_accuracy
    new_centers = space.measure(texts).groupby(labels)["x"].mean()
    np.testing.assert_allclose(space.centers_["x"], new_centers, atol=0.15)
    for keep in (False, True):
        space.save(tmp_path / "space", keep_encoders=keep)
        assert any("/" in name for name in files.load(tmp_path / "space", "space")[0]) == keep
        loaded = load_space(tmp_path / "space")
        assert loaded.tuned_ and loaded.measure(texts).equals(space.measure(texts))


def test_labels_that_are_noise_stay_near_chance_however_well_the_adapters_learn_them(learner):
    texts, labels = agreeing(300, 0)
    space = clone(learner).fit(texts, np.random.default_rng(0).permutation(labels), ["same", "mixed"])
    assert abs(space.position(agreeing(100, 1)[0])).mean() < 0.25
    assert abs(space.centers_["x"].diff().iloc[-1]) < 0.15


def test_few_texts_keep_the_frozen_encoder(space, train, test, order):
    linear = clone(space).set_params(recipe="linear").fit(train.text, train.label, order)
    assert not space.tuned_ and space.measure(test.text).equals(linear.measure(test.text))
