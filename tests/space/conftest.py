"""A tiny random encoder, and texts whose perspective shows in their words."""

import numpy as np
import pandas as pd
import pytest
import torch

from ideology_lens.space import PerspectiveSpace

WORDS = {
    "west": ["wind", "wave", "whale", "willow"],
    "middle": ["maple", "meadow", "moss", "mist"],
    "east": ["eagle", "elm", "ember", "echo"],
}
FILLER = ["the", "a", "of", "and", "we", "see"]
FOREIGN = ["quark", "gluon", "boson"]


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """The folder of a BERT with a window of 32 tokens."""
    from transformers import BertConfig, BertModel, BertTokenizer

    folder = tmp_path_factory.mktemp("encoder")
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    vocabulary = [*special, *FILLER, *FOREIGN, *np.ravel(list(WORDS.values())).tolist()]
    BertTokenizer({word: i for i, word in enumerate(vocabulary)}).save_pretrained(folder)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        config = BertConfig(vocab_size=len(vocabulary), max_position_embeddings=32, **sizes)
        BertModel(config).save_pretrained(folder)
    return folder


def write(count, seed):
    rng = np.random.default_rng(seed)
    rows = [
        (" ".join(rng.permutation([*rng.choice(words, 5), *rng.choice(FILLER, rng.integers(2, 6))])), label)
        for label, words in WORDS.items()
        for _ in range(count)
    ]
    return pd.DataFrame(rows, columns=["text", "label"])


@pytest.fixture(scope="session")
def order():
    return list(WORDS)


@pytest.fixture(scope="session")
def train():
    return write(20, seed=0)


@pytest.fixture(scope="session")
def test():
    return write(8, seed=1)


@pytest.fixture(scope="session")
def space(encoder, train, order):
    return PerspectiveSpace(encoder).fit(train.text, train.label, order=order)


@pytest.fixture(scope="session")
def tuned(encoder, train, order):
    space = PerspectiveSpace(encoder, recipe="cosine", epochs=15, learning_rate=5e-3)
    return space.fit(train.text, train.label, order=order)
