"""A quick, seeded form of `experiments/coverage.py`. The bounds allow for the few runs."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import ideology_lens as il
from ideology_lens.stats.held_out import score
from ideology_lens.stats.intervals import jackknife_interval, mean_interval, t_interval

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "experiments" / "coverage.py"))
Setting, simulate = SIMULATION["Setting"], SIMULATION["simulate"]


@pytest.mark.parametrize(
    ("trial", "setting", "tolerance"),
    [
        ("study", Setting(30, scores="two values"), 0.1),
        ("study", Setting(10, 8), 0.15),
        ("study", Setting(40, signal=1), 0.05),
        ("study", Setting(40, party=3), 0.13),
        ("transfer", Setting(12, 4, signal=1), 0.06),
    ],
    ids=str,
)
def test_estimates_are_unbiased_and_intervals_cover(trial, setting, tolerance):
    found = simulate(SIMULATION[trial], setting, 40)
    assert found["estimate"] == pytest.approx(found["truth"], abs=tolerance) and found["covered"] >= 0.87


@pytest.mark.parametrize("categories", [2, 50])
def test_the_category_baseline_is_zero_on_noise(categories):
    assert abs(simulate(SIMULATION["baseline"], Setting(100, width=categories), 100)["estimate"]) < 0.03


def test_out_of_fold_predictions_carry_no_folds_intercept():
    rng = np.random.default_rng(0)
    groups = np.arange(80) // 8
    found = []
    for _ in range(60):
        y = rng.normal(size=10)[groups]
        probes = il.HeadProbes(1000, intercept=True, cv=5).fit(rng.normal(size=(80, 1, 1, 4)), y, groups)
        found.append(stats.spearmanr(probes.cv_predictions_, y)[0])
    assert abs(np.mean(found)) < 0.05


@pytest.mark.parametrize("n", [4, 30])
def test_intervals_of_few_rows_cover(n):
    covered = SIMULATION["few_rows"](n, np.random.default_rng(0), 400)
    del covered["t, skewed"]  # the t interval promises nothing there
    two_valued = [covered.pop(f"t, stances {kind}") for kind in ("split evenly", "five to one")]
    assert n < 30 or min(two_valued) >= 0.9  # docs/results.md gives their shortfall on fewer issues
    assert min(covered.values()) >= 0.92


def test_the_t_interval_is_scipys_over_independent_units():
    values = pd.Series([1.0, 3, 2, 6, 4, 8])
    expected = stats.ttest_1samp([2, 4, 6], 0).confidence_interval()
    found = mean_interval(values, [pd.Series(["all"] * 6, name="key")], pd.Series(list("aabbcc"))).iloc[0]
    assert found[["n", "low", "high"]].tolist() == pytest.approx([3, *expected])
    assert t_interval([0.0, 0.0]) == (0, 0) and t_interval([False, False])[1] > 0.8


def test_copies_of_rows_do_not_narrow_an_interval():
    y, noise = torch.randn(2, 60, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    groups = np.tile(np.arange(60), 4)
    copied = score((y + noise).repeat(4), y.repeat(4), groups, cross_validated=False)
    assert copied[1:] == pytest.approx(score(y + noise, y, groups[:60], cross_validated=False)[1:], abs=0.02)


def test_many_rows_take_few_evaluations():
    values = np.random.default_rng(0).normal(size=50_000)
    calls = []

    def mean(rows):
        calls.append(len(rows))
        return values[rows].mean()

    assert jackknife_interval(mean, len(values)) == pytest.approx(t_interval(values), abs=0.002)
    assert len(calls) <= 201
