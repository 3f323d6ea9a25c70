"""Probabilities, positions and the plane, on embeddings whose true probabilities are known."""

from itertools import combinations

import numpy as np
import pytest
from scipy.special import softmax

from ideology_lens.space.geometry import fit_geometry
from ideology_lens.space.head import calibrated, fit_head, label_means


def draw(rng, means, count):
    """Gaussian clusters, beside a direction of content that varies more than they do."""
    codes = rng.permutation(np.arange(count) % len(means))
    noise = rng.normal(size=(count, means.shape[1] + 1)) * np.r_[np.ones(means.shape[1]), 10]
    return np.pad(means[codes], ((0, 0), (0, 1))) + noise, codes


def fit(embeddings, codes, ordered=True):
    head = calibrated(fit_head(embeddings, codes, seed=0), codes)
    targets = np.eye(codes.max() + 1)
    return fit_geometry(embeddings, codes, head, targets, ordered=ordered, plane="labels", seed=0)


@pytest.mark.parametrize("gap", [0, 0.7, 1.5, 5])
def test_probabilities_and_positions_are_calibrated(gap):
    rng, means = np.random.default_rng(0), gap * np.eye(3, 10)
    geometry, _ = fit(*draw(rng, means, 600))
    embeddings, codes = draw(rng, means, 30_000)
    probabilities = geometry.probabilities(embeddings)
    for said, found in [
        (probabilities.max(1), probabilities.argmax(1) == codes),
        (geometry.position(embeddings), codes - 1),
    ]:
        tenths = np.array_split(said.argsort(), 10)
        assert np.mean([abs(said[rows].mean() - found[rows].mean()) for rows in tenths]) < 0.05
    bayes = softmax(embeddings[:, :-1] @ means.T, axis=1)
    assert abs(probabilities - bayes).mean() < 0.08


@pytest.mark.parametrize("ordered", [True, False])
@pytest.mark.parametrize("n_labels", [2, 3, 4, 7])
def test_labels_that_can_be_told_apart_are_apart_in_the_plane(n_labels, ordered):
    rng, means = np.random.default_rng(n_labels), 4 * np.eye(n_labels, 10)
    geometry, _ = fit(*draw(rng, means, 40 * n_labels), ordered)
    embeddings, codes = draw(rng, means, 100 * n_labels)
    points = geometry.points(embeddings)
    centers = label_means(points, codes)
    assert min(np.linalg.norm(a - b) for a, b in combinations(centers, 2)) > 0.25
    assert (np.linalg.norm(points[:, None] - centers, axis=2).argmin(1) == codes).mean() > 0.85
    if ordered:
        np.testing.assert_allclose(points[:, 0], geometry.position(embeddings), atol=1e-12)


def test_a_dial_aims_where_its_label_is_clearly_the_likeliest():
    embeddings, codes = draw(np.random.default_rng(0), np.eye(3, 10), 600)
    geometry, points = fit(embeddings, codes)
    aims = geometry.plane.aims(points, codes)
    probabilities = np.linalg.solve(
        np.vstack([geometry.plane.corners.T, np.ones(3)]), np.c_[aims, np.ones(3)].T
    )
    assert probabilities.diagonal().min() > 0.55


def test_copies_of_a_text_do_not_pass_for_held_out():
    embeddings, codes = draw(np.random.default_rng(0), np.zeros((3, 100)), 60)
    _, points = fit(np.tile(embeddings, (3, 1)), np.tile(codes, 3))
    assert abs(points[:, 0]).mean() < 0.2


def test_two_sides_of_one_sentence_do_not_hide_what_new_topics_show():
    def pairs(count):
        sides = np.tile([0, 1], count)
        topics = rng.normal(size=(count, 200)).repeat(2, axis=0)
        return topics + np.outer(sides - 0.5, np.full(200, 0.15)) + 0.1 * rng.normal(size=topics.shape), sides

    rng = np.random.default_rng(0)
    embeddings, codes = pairs(40)
    geometry, points = fit(embeddings, codes)
    new, new_codes = pairs(500)
    expected = label_means(geometry.points(new), new_codes)[:, 0]
    assert np.diff(expected) > 0.5
    np.testing.assert_allclose(np.diff(label_means(points, codes)[:, 0]), np.diff(expected), atol=0.3)


def test_labels_that_are_confused_are_neighbours():
    means = 5 * np.eye(3, 8)[[0, 1, 2, 0, 1, 2]] + np.eye(6, 8, 2)
    geometry, _ = fit(*draw(np.random.default_rng(0), means, 300), ordered=False)
    corners = geometry.plane.corners
    np.testing.assert_allclose(np.linalg.norm(corners[:3] - corners[3:], axis=1), 1)  # a hexagon's side
