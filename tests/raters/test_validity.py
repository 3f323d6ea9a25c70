from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from ideology_lens.raters import validate

# Shrout and Fleiss (1979), whose ICC(2,1) for these ratings is 0.29.
PUBLISHED = np.array([[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]])
ECHO = SimpleNamespace(rate=lambda texts: pd.DataFrame({"slant": [float(text) for text in texts]}))


def test_the_published_example():
    assert validate(ECHO, list("123456"), PUBLISHED, scale=(1, 10)).human_icc == pytest.approx(0.29, abs=5e-3)


@pytest.mark.parametrize("seed", range(5))
def test_two_raters_against_the_form_in_moments(seed):
    a, b = np.random.default_rng(seed).uniform(1, 7, (2, 30))
    result = validate(ECHO, map(str, a), b)
    d = a - b
    spread = a.var(ddof=1) + b.var(ddof=1) + d.mean() ** 2 - d.var(ddof=1) / len(d)
    assert result.icc == pytest.approx(2 * np.cov(a, b)[0, 1] / spread)
    assert result.spearman == pytest.approx(np.corrcoef(a.argsort().argsort(), b.argsort().argsort())[0, 1])
    assert list(result.plot().data[0].y) == pytest.approx(a)
    assert result.offset == pytest.approx(d.mean())


def test_the_scale_may_be_any_and_reversed():
    human = pd.Series([2, 0, -2], index=[2, 0, 1])
    assert validate(ECHO, list("147"), human, scale=(2, -2)).icc == pytest.approx(1)


def test_missing_ratings_are_counted_not_compared():
    human = [[1, np.nan], [3, 5], [7, 7], [1, 1], [np.nan, np.nan]]
    result = validate(ECHO, ["1", "4", "7", "nan", "2"], human)
    assert (result.n, result.n_missing, result.icc) == (3, 2, pytest.approx(1))


@pytest.mark.parametrize(
    ("human", "options", "message"),
    [
        ([1, 2], {}, "3 texts but 2"),
        ([1, 0, 2], {}, "row 1 is outside"),
        ([1, np.inf, 2], {}, "outside"),
        (["left", "right", "left"], {}, "numbers"),
        ([1, 2, np.nan], {}, "At least 3"),
        ([1, 2, 3], {"scale": (1, 1)}, "scale must"),
    ],
)
def test_bad_ratings_are_refused(human, options, message):
    with pytest.raises(ValueError, match=message):
        validate(ECHO, list("123"), human, **options)
