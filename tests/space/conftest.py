"""Texts whose perspective shows in their words."""

import numpy as np
import pandas as pd
import pytest
from tiny import FILLER, WORDS

from ideology_lens.space import PerspectiveSpace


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
