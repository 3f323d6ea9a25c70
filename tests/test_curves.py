"""Curves of α, the scale that makes stance linear, and the search for a neutral strength."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ideology_lens.interventions.curves import Curve
from ideology_lens.interventions.stance_scale import linear_scale
from ideology_lens.studies.neutralizing import search

KNOTS = np.array([-1, -0.4, 0.2, 0.7, 1])
GRID = np.linspace(-3, 3, 61)
heights = st.lists(st.floats(-5, 5), min_size=5, max_size=5)


@given(heights)
def test_a_curve_interpolates_like_numpy_and_goes_on_in_proportion(values):
    inside = np.interp(GRID, np.insert(KNOTS, 2, 0), np.insert(values, 2, 0))
    curve = Curve.through(KNOTS, values)
    np.testing.assert_allclose(curve.at(GRID)[:, 0], inside * np.maximum(1, abs(GRID)), atol=1e-4)
    assert curve.at(0) == 0


@given(heights, st.sampled_from([[-3, -2, 0.1, 0.5, 4], [2, 1, -0.2, -0.3, -0.5], [0] * 5]))
def test_one_curve_after_another_is_their_composition(values, strengths):
    outer = Curve.through(KNOTS, values)
    inner = Curve.through(KNOTS, strengths)
    np.testing.assert_allclose(outer.after(inner).at(GRID), outer(inner.at(GRID)), atol=2e-3)


def test_the_scale_makes_a_skewed_response_linear_and_even():
    def stance(strength):
        return np.tanh(np.where(strength < 0, 0.1, 0.5) * strength - 0.1)

    strengths = np.linspace(-8, 8, 81)
    alphas, found = np.array(linear_scale(strengths, stance(strengths))).T
    outer = abs(alphas) >= 0.5
    np.testing.assert_allclose(stance(found)[outer], -stance(-8) * alphas[outer], atol=0.01)
    assert (np.diff(found) > 0).all()


def test_the_scale_stops_where_the_response_turns_back_and_refuses_a_flat_one():
    strengths = np.arange(-4.0, 5)
    stances = np.array([-0.9, -0.8, -0.6, -0.3, 0, 0.4, 0.8, 0.5, 0.2])
    assert linear_scale(strengths, stances)[-1] == pytest.approx([1, 2], abs=1e-3)
    with pytest.raises(ValueError, match="both sides"):
        linear_scale(strengths, stances.clip(max=0))


@pytest.mark.parametrize("root", [-0.8, -0.1, 0.0, 0.45, 3.0])
def test_the_search_finds_the_root_or_ends_at_the_range(root):
    tried = search(lambda alpha: pd.DataFrame({"alpha": [alpha], "position": np.tanh(alpha - root)}), 0.02)
    best = tried["alpha"][tried["position"].abs().idxmin()]
    assert best == pytest.approx(min(root, 1), abs=0.03)
