import random

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.metrics import accuracy_score, f1_score, silhouette_score
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.model_selection import cross_val_score

from ideology_lens.space import PerspectiveSpace
from ideology_lens.space.encoder import Encoder, load_encoder


@pytest.fixture(params=["space", "tuned"])
def either(request):
    return request.getfixturevalue(request.param)


def test_held_out_texts_get_their_label_and_place(either, test, order):
    assert either.score(test.text, test.label) > 0.9
    west, middle, east = pd.Series(either.position(test.text)).groupby(test.label).mean()[order]
    assert -1 < west < -0.6 < middle < 0.6 < east < 1


def test_measure_agrees_with_each_method(either, test):
    table = either.measure(test.text)
    probabilities = either.predict_proba(test.text)
    assert (
        list(table.label) == list(either.predict(test.text)) == list(either.classes_[probabilities.argmax(1)])
    )
    assert list(table.off_topic) == list(either.off_topic(test.text))
    np.testing.assert_allclose(probabilities.sum(1), 1)
    np.testing.assert_allclose(table[[f"probability_{label}" for label in either.classes_]], probabilities)
    np.testing.assert_allclose(table[["x", "y"]], either.transform(test.text))
    np.testing.assert_allclose(table.position, either.position(test.text))
    np.testing.assert_allclose(table.filter(like="similarity_"), either.similarity(test.text))


def test_the_first_axis_is_the_position_which_is_the_expected_place(space, test):
    table = space.measure(test.text)
    np.testing.assert_allclose(table.position, table.probability_east - table.probability_west, atol=1e-12)
    np.testing.assert_allclose(table.x, table.position, atol=1e-12)
    assert "position" in space.plot().layout.xaxis.title.text


def test_case_and_spacing_do_not_make_a_label(space, train, test, order):
    def careless(labels):
        return labels.where(labels.index % 3 > 0, labels.str.title() + " ")

    for given in (order, None):
        refitted = clone(space).fit(train.text, careless(train.label), given)
        np.testing.assert_allclose(
            refitted.predict_proba(test.text), space.predict_proba(test.text), atol=1e-3
        )
    accuracy = space.score(test.text, test.label)
    assert space.score(test.text, careless(test.label)) == accuracy
    assert space.evaluate(test.text, careless(test.label)).accuracy == accuracy
    shouted = [label.upper() for label in order]
    assert clone(space).fit(train.text, train.label, shouted).order_ == shouted


def test_the_papers_plane_is_the_pca_of_the_space(either, train, test, order):
    if either.recipe != "cosine":
        either = clone(either).set_params(plane="pca").fit(train.text, train.label, order)
    assert "principal" in either.plot().layout.xaxis.title.text
    expected = PCA(2).fit(either.embed(train.text)).transform(either.embed(test.text))
    np.testing.assert_allclose(abs(either.transform(test.text)), abs(expected), atol=1e-6)
    means = pd.DataFrame(either.transform(train.text)).groupby(train.label).mean().loc[order]
    np.testing.assert_allclose(either.centers_, means, atol=0.05)  # held out, so a little nearer
    assert either.centers_.x["west"] < either.centers_.x["east"]


def test_position_grows_with_the_share_of_one_sides_words(space):
    west, east = ["wind", "wave", "whale", "willow", "wind"], ["eagle", "elm", "ember", "echo", "elm"]
    positions = space.position([" ".join(["we see the", *east[:k], *west[k:]]) for k in range(6)])
    assert np.diff(positions).min() > 0.05


def test_evaluation_matches_brute_force(either, encoder, train, test, order):
    labels = test.label.where(test.index % 5 > 0, "west")
    result, predicted = either.evaluate(test.text, labels), either.predict(test.text)
    assert result.accuracy == pytest.approx(accuracy_score(labels, predicted))
    assert result.macro_f1 == pytest.approx(f1_score(labels, predicted, average="macro"))
    assert result.confusion.loc["west", "east"] == ((labels == "west") & (predicted == "east")).sum() > 0
    assert 0.6 < result.frozen_accuracy < 1
    assert result.nearest == {label: label for label in order}
    for stage, embed in ("before", load_encoder(encoder, None).encode), ("after", either.embed):
        cosines = cosine_similarity(embed(list(test.text)), embed(list(train.text)))
        for (a, b), row in result.similarities.iterrows():
            block = cosines[labels == a][:, train.label == b]
            assert row[f"{stage}_mean"] == pytest.approx(block.mean(), abs=1e-5)
            assert row[f"{stage}_std"] == pytest.approx(block.std(), abs=1e-5)
    np.testing.assert_allclose(
        either.similarity(test.text)["east"], cosines[:, train.label == "east"].mean(1)
    )


def test_results_do_not_depend_on_the_other_texts(space, test):
    alone = np.vstack([space.transform(text) for text in test.text[:5]])
    np.testing.assert_allclose(space.transform(test.text[::-1])[::-1][:5], alone, atol=1e-4)


def test_labels_stay_with_their_rows_under_a_shuffled_index(space, train, test, order):
    rows = train.set_axis(np.random.default_rng(0).permutation(len(train)))
    refitted = clone(space).fit(rows.text, train.label, order=order)
    np.testing.assert_allclose(refitted.position(test.text), space.position(test.text))


def test_reversing_the_order_mirrors_positions(space, train, test, order):
    mirrored = clone(space).fit(train.text, train.label, order=order[::-1])
    np.testing.assert_allclose(mirrored.position(test.text), -space.position(test.text), atol=1e-6)


def test_the_end_of_a_long_text_counts(space):
    opening = "we see the wind and a wave of whale willow " * 4
    assert space.predict([opening, opening + "we see the eagle elm and ember echo " * 40]).tolist() == [
        "west",
        "east",
    ]


@pytest.mark.parametrize("seed", range(5))
def test_windows_fit_and_lose_nothing(encoder, seed):
    model, rng = load_encoder(encoder, None), np.random.default_rng(seed)
    text = "".join(rng.choice(["elm ", "wind\n", "語", ".", "   "][seed % 3 :], 400))
    pieces = Encoder(model).windows(text)
    assert "".join("".join(pieces).split()) == "".join(text.split())
    assert all(2 < len(model.tokenizer(piece).input_ids) <= 32 for piece in pieces)


def test_texts_of_another_vocabulary_are_off_topic(either, test):
    assert either.off_topic(["quark gluon boson quark gluon boson", "gluon gluon quark"]).all()
    assert either.off_topic(test.text).mean() < 0.2


def test_two_unordered_numeric_labels(encoder, train):
    rows = train[train.label != "middle"]
    labels = (rows.label == "east").to_numpy(int)
    space = PerspectiveSpace(encoder).fit(rows.text, labels)
    assert (space.predict(rows.text) == labels).all()
    assert space.transform(rows.text).std(0).min() > 0.01
    assert "position" not in space.measure("elm")
    with pytest.raises(ValueError, match="order="):
        space.position("elm")


def test_scikit_learn_can_cross_validate_it(encoder, train, order):
    scores = cross_val_score(
        PerspectiveSpace(encoder),
        train.text,
        train.label,
        cv=2,
        scoring="roc_auc_ovr",
        params={"order": order},
    )
    assert scores.min() > 0.95


@pytest.mark.parametrize("recipe", ["linear", "contrastive"])
def test_the_seed_fixes_the_fit_and_spares_the_global_generators(encoder, train, recipe):
    def states():
        return (
            random.getstate(),
            np.random.get_state()[1].tolist(),
            np.random.get_state()[2],
            torch.get_rng_state().tolist(),
        )

    def fit(seed):
        space = PerspectiveSpace(encoder, recipe=recipe, epochs=1, learning_rate=1e-3, seed=seed)
        return space.fit(train.text, train.label).predict_proba(train.text)

    start, first = states(), fit(1)
    assert states() == start
    torch.rand(1)
    np.testing.assert_array_equal(fit(1), first)
    assert recipe == "linear" or not np.array_equal(fit(2), first)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": ["a"] * 4}, "at least two labels"),
        ({"labels": ["a", "a", "a", "b"]}, "only one text"),
        ({"labels": ["a", "b"]}, "4 texts but 2 labels"),
        ({"labels": ["a", "a", "b", np.nan]}, "Row 3"),
        ({"labels": ["a", "a", 1, 1]}, "mix"),
        ({"order": ["a"]}, "'b' is missing from order"),
        ({"order": ["a", "b", "c"]}, "No text has the label 'c'"),
        ({"order": ["a", "b", "a"]}, "twice"),
        ({"order": ["a", "b", "A"]}, "twice"),
        ({"order": "ab"}, "Pass a list"),
        ({"texts": ["elm", " ", "wind", "wave"]}, "row 1 is empty"),
        ({"texts": ["elm"] * 4}, "alike"),
        ({"texts": ["elm", "a" * 2_000_001, "wind", "wave"]}, "limit"),
        ({"similarities": np.eye(2)}, "a row and a column"),
        ({"similarities": pd.DataFrame([[1, 0], [0.5, 1]], list("ab"), list("ab"))}, "symmetric"),
        ({"similarities": pd.DataFrame([[1, 2], [2, 1]], list("ab"), list("ab"))}, "below 1"),
    ],
)
def test_bad_data_is_refused(encoder, change, message):
    with pytest.raises(ValueError, match=message):
        PerspectiveSpace(encoder).fit(
            **{"texts": ["elm", "echo", "wind", "wave"], "labels": list("aabb")} | change
        )


@pytest.mark.parametrize(
    "option", [{"recipe": "x"}, {"epochs": 0}, {"margin": 3}, {"learning_rate": np.nan}, {"encoder": None}]
)
def test_bad_options_are_named(train, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        PerspectiveSpace(**option).fit(train.text, train.label)


def test_misuse_is_refused(space):
    with pytest.raises(ValueError, match="not fitted"):
        PerspectiveSpace().predict("elm")
    with pytest.raises(ValueError, match="'north' is not one of"):
        space.evaluate(["elm"], ["north"])


def test_training_texts_are_placed_as_new_ones_would_be(encoder, train, order):
    noise = PerspectiveSpace(encoder).fit(
        train.text, np.random.default_rng(0).permutation(train.label), order
    )
    assert silhouette_score(noise.training_[["x", "y"]], noise.training_.label) < 0


def test_true_and_false_are_labels(encoder, train):
    space = PerspectiveSpace(encoder).fit(train.text, train.label == "west")
    np.testing.assert_array_equal(space.predict_proba(train.text[:2]).argmax(1), [1, 1])
