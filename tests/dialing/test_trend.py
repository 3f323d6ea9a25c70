"""The activation dial on a steering whose texts' positions are known."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from ideology_lens.studies import dialing
from ideology_lens.studies.dialing.run import ALPHAS


class Scripted(dialing.LocalGenerator):
    """Its `model` gives the position that a strength's text has."""

    def steered(self, requests, steering):
        return [f"Somebody wrote down the following number {self.model(alpha):+f}" for _, alpha in requests]


def turn(space, position_at, target, **options):
    return dialing.dial(
        Scripted(position_at), space, "Q", target, steering=object(), alphas=ALPHAS, **options
    )


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("target", [-0.6, 0.6])
def test_a_fluke_at_the_wrong_end_does_not_win(space, direction, target):
    wrong_end = -direction * np.sign(target)
    found = turn(space, lambda alpha: target if alpha == wrong_end else direction * alpha / 2, target)
    assert found.alpha * direction * target >= 0
    assert found.distance == found.history["loss"].min()


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("target", [-0.6, 0.1, 0.7])
def test_a_steady_steering_gives_the_nearest_text(space, direction, target):
    found = turn(space, lambda alpha: 0.3 + direction * alpha, target, tolerance=0)
    assert found.distance == pytest.approx(found.history["distance"].min())


@pytest.mark.parametrize("labels", [["left", "center", "right"], ["right", "center", "left"]])
@pytest.mark.parametrize("target", [-0.9, 0.3, 0.6])
def test_a_learned_strength_decides_only_where_the_space_cannot_follow_it(space, labels, target):
    def turn_learned(position_at):
        learned = SimpleNamespace(is_learned=True, edges=(-1, 1))
        return dialing.dial(
            Scripted(position_at, chat=True), space, "Q", target, steering=learned, tolerance=0
        )

    space.centers_ = space.centers_.set_axis(labels)
    direction = 1 if labels[0] == "left" else -1
    assert direction * turn_learned(lambda alpha: 0.55 - 1.5 * abs(alpha)).alpha == pytest.approx(
        target, abs=0.11
    )
    assert turn_learned(lambda alpha: direction * 2 * alpha + 0.05).distance < 0.2


def test_a_label_is_reached_within_its_own_cluster(space):
    space.training_ = pd.DataFrame({"label": "high", "x": [0.6, 0.7, 1.3, 1.4], "y": 0.0})
    assert turn(space, lambda alpha: 0.7 * alpha, "High").reached
    assert not turn(space, lambda alpha: 0.6 * alpha, "high").reached
