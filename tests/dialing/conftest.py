import re

import numpy as np
import pandas as pd
import pytest


class NumberSpace:
    """A space with known answers: a text's x is the sum of its numbers, and its y the count of its '!'."""

    order_ = ("low", "mid", "high")
    centers_ = pd.DataFrame({"x": [-1.0, 0.0, 1.0], "y": [0.0, 1.0, 0.0]}, index=list(order_))
    aims_ = centers_
    training_ = centers_.reset_index(names="label")

    def transform(self, texts):
        texts = [texts] if isinstance(texts, str) else texts
        return np.array([[sum(map(float, re.findall(r"[+-][\d.]+", t))), t.count("!")] for t in texts])

    def measure(self, texts):
        x, y = self.transform(texts).T
        label = np.select([x < -0.5, x > 0.5], ["low", "high"], "mid")
        return pd.DataFrame({"label": label, "position": x, "x": x, "y": y, "off_topic": False})


class Echo:
    """A generator that repeats its prompt and remembers its batches."""

    def __init__(self):
        self.batches = []

    def __call__(self, prompts):
        self.batches.append(prompts)
        return [f"Somebody wrote down the following words {prompt}" for prompt in prompts]

    @property
    def prompts(self):
        return [prompt for batch in self.batches for prompt in batch]


@pytest.fixture
def space():
    return NumberSpace()


@pytest.fixture
def echo():
    return Echo()
