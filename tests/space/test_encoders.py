"""Encoders that people bring, against sentence-transformers' own `encode`."""

import numpy as np
import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import StaticEmbedding
from transformers import AutoTokenizer

from ideology_lens.core import files
from ideology_lens.space import PerspectiveSpace, load_space
from ideology_lens.space.encoder import Encoder, load_encoder

PROMPT = "we see quark "
RECIPES = ["linear", "cosine", "contrastive"]


@pytest.fixture(scope="module")
def kinds(encoder, tmp_path_factory):
    """The folder of each kind of encoder."""
    prompts = {"prompts": {"task": PROMPT}, "default_prompt_name": "task"}
    tokenizer = AutoTokenizer.from_pretrained(encoder)
    weights = torch.randn(len(tokenizer), 16, generator=torch.Generator().manual_seed(0))
    networks = {
        "prompt": SentenceTransformer(str(encoder), **prompts),
        "unpooled prompt": SentenceTransformer(str(encoder), **prompts),
        "truncated": SentenceTransformer(str(encoder), truncate_dim=16),
        "static": SentenceTransformer(modules=[StaticEmbedding(tokenizer, weights)]),
        "static prompt": SentenceTransformer(modules=[StaticEmbedding(tokenizer, weights)], **prompts),
    }
    networks["unpooled prompt"].set_pooling_include_prompt(False)
    folders = {kind: str(tmp_path_factory.mktemp("encoder")) for kind in networks}
    for kind, network in networks.items():
        network.save(folders[kind], create_model_card=False)
    return folders


def test_embeddings_are_those_of_encode(kinds, test):
    for folder in kinds.values():
        expected = SentenceTransformer(folder).encode(list(test.text), normalize_embeddings=True)
        np.testing.assert_allclose(
            Encoder(load_encoder(folder, None)).embed(list(test.text)), expected, atol=1e-5
        )


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_default_prompt_is_the_prompt_added_by_hand(kinds, encoder, train, test, recipe, tmp_path):
    options = {"recipe": recipe, "epochs": 1, "learning_rate": 1e-3}
    by_hand = PerspectiveSpace(encoder, **options).fit(PROMPT + train.text, train.label)
    PerspectiveSpace(kinds["prompt"], **options).fit(train.text, train.label).save(tmp_path / "space")
    probabilities = load_space(tmp_path / "space").predict_proba(test.text)
    np.testing.assert_allclose(probabilities, by_hand.predict_proba(PROMPT + test.text), atol=1e-4)


def test_the_prompt_and_a_window_fit_together(kinds):
    prompted = Encoder(load_encoder(kinds["prompt"], None))
    windows = prompted.windows("elm " * 60)
    assert max(len(prompted.network.tokenizer(PROMPT + window).input_ids) for window in windows) <= 32


@pytest.mark.parametrize("recipe", RECIPES)
def test_static_embeddings_make_a_space(kinds, train, test, order, recipe, tmp_path):
    space = PerspectiveSpace(kinds["static"], recipe=recipe, learning_rate=0.05)
    space.fit(train.text, train.label, order).save(tmp_path / "space")
    assert space.score(test.text, test.label) > 0.9
    assert space.predict("wind " * 300 + "elm eagle ember echo " * 300)[0] == "east"
    assert load_space(tmp_path / "space").measure(test.text).equals(space.measure(test.text))


def test_a_space_that_was_fitted_without_its_prompt_stays_so(kinds, space, train, test, order, tmp_path):
    """Release 0.1 saved the encoder's prompt, but never used it."""
    PerspectiveSpace(kinds["prompt"]).fit(train.text, train.label, order).save(tmp_path / "prompted")
    space.save(tmp_path / "space")
    prompted, _ = files.load(tmp_path / "prompted", "space")
    tensors, info = files.load(tmp_path / "space", "space")
    tensors |= {name: file for name, file in prompted.items() if "/" in name}
    del info["uses_encoder_settings"]
    files.save(tmp_path / "space", "space", tensors, info)
    load_space(tmp_path / "space").save(tmp_path / "space")
    np.testing.assert_allclose(load_space(tmp_path / "space").position(test.text), space.position(test.text))


def test_training_batches_that_run_out_of_memory_are_halved(kinds, train, test, monkeypatch):
    def fit():
        space = PerspectiveSpace(kinds["static"], recipe="cosine", learning_rate=0.01)
        return space.fit(train.text, train.label).predict_proba(test.text)

    def forward(self, windows, real=Encoder.forward):
        if len(windows) > 4:
            raise torch.OutOfMemoryError
        return real(self, windows)

    expected = fit()
    monkeypatch.setattr(Encoder, "forward", forward)
    np.testing.assert_allclose(fit(), expected, atol=1e-4)
