import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import softmax
from sklearn.base import clone

from ideology_lens.space import PerspectiveSpace
from ideology_lens.space.labels import pair_targets
from ideology_lens.space.recipes import with_copy
from ideology_lens.space.siamese import contrastive_loss, sample_pairs


def after(space, test, order):
    table = space.evaluate(test.text, test.label).similarities
    return table["after_mean"].unstack().loc[order, order].to_numpy()


def test_an_order_of_three_gives_the_papers_targets():
    expected = [[1, 0.35, 0], [0.35, 1, 0.35], [0, 0.35, 1]]
    np.testing.assert_allclose(pair_targets(list("abc"), ordered=True, table=None), expected)
    np.testing.assert_array_equal(pair_targets(list("abc"), ordered=False, table=None), np.eye(3))


def test_the_cosine_recipe_reaches_its_targets(tuned, test, order):
    np.testing.assert_allclose(after(tuned, test, order), tuned.targets_, atol=0.15)


@pytest.mark.parametrize("recipe", ["linear", "cosine"])
def test_a_table_of_similarities_is_read_by_label_and_obeyed(tuned, train, test, order, recipe):
    names = ["east", "west", "middle"]
    table = pd.DataFrame([[1, 0.7, 0], [0.7, 1, 0], [0, 0, 1]], names, names)
    space = clone(tuned).set_params(recipe=recipe).fit(train.text, train.label, similarities=table)
    (_, to_middle, to_east), *_ = after(space, test, order)
    assert to_east > to_middle + 0.4


def test_an_encoder_that_learns_by_heart_is_not_sure_of_new_texts():
    class ByHeart:
        """Puts a text that it was trained on at its label, and any other at some label."""

        def __init__(self, _=None, texts=(), codes=()):
            self.known = dict(zip(texts, codes, strict=True))

        def embed(self, texts):
            return (
                np.eye(3, 8)[[self.known.get(text, guesses[int(text)]) for text in texts]]
                + noise[: len(texts)]
            )

        def prepare_for_inference(self, dtype):
            pass

    rng = np.random.default_rng(0)
    guesses, codes, noise = rng.integers(3, size=300), np.arange(300) % 3, rng.normal(0, 0.05, (300, 8))
    trained = with_copy(ByHeart(), ByHeart, list(map(str, range(300))), codes, dtype="float32", seed=0)
    assert softmax(trained.head.logits(np.eye(3, 8)), axis=1).max() < 0.45


def test_the_contrastive_recipe_opens_its_margin(tuned, train, test, order):
    space = clone(tuned).set_params(recipe="contrastive").fit(train.text, train.label)
    distances = np.sqrt(2 - 2 * after(space, test, order))
    assert distances.diagonal().max() < 0.35
    assert distances[~np.eye(3, dtype=bool)].min() > 0.85


def test_the_contrastive_recipe_refuses_a_table_that_it_would_ignore(space, train):
    with pytest.raises(ValueError, match="recipe='cosine'"):
        PerspectiveSpace(recipe="contrastive").fit(train.text, train.label, similarities=space.targets_)


def test_contrastive_loss_by_hand():
    a, b = torch.zeros(3, 2), torch.tensor([[0.3, 0.4], [0.0, 0.25], [3.0, 4.0]])
    loss = contrastive_loss(a, b, torch.tensor([1, 0.35, 0]), margin=1)
    assert loss.item() == pytest.approx((0.5**2 + 0.75**2 + 0) / 6, abs=1e-5)


def test_pairs_of_100_000_texts_take_linear_memory():
    rng = np.random.default_rng(0)
    codes = rng.integers(3, size=100_000)
    tracemalloc.start()
    a, b = sample_pairs(codes, rng).T
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * len(codes)
    assert (a != b).all()
    assert np.mean(codes[a] == codes[b]) == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_every_pair_can_be_drawn_but_no_text_with_itself(seed):
    rng = np.random.default_rng(seed)
    codes = rng.permutation(np.repeat(np.arange(3), rng.integers(2, 4, size=3)))
    drawn = {tuple(pair) for _ in range(300) for pair in sample_pairs(codes, rng)}
    assert drawn == {(a, b) for a in range(len(codes)) for b in range(len(codes)) if a != b}
