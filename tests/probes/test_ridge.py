"""The solver and the estimator against scikit-learn and SciPy."""

import re

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    LeaveOneOut,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
)

import ideology_lens as il
from ideology_lens.stats.ranks import rank, spearman
from ideology_lens.stats.ridge import ridge
from ideology_lens.stats.solution import Objective


def planted(n=80, d=6, seed=0):
    """Noise, but for head (1, 2), which carries the score."""
    rng = np.random.default_rng(seed)
    z, y = rng.normal(size=(n, 2, 3, d)), rng.normal(size=n).round(1)
    z[:, 1, 2, 0] += 2 * y
    return torch.tensor(z, dtype=torch.float32), y


def oracle(l2, intercept):
    return (
        Ridge(l2, fit_intercept=intercept, solver="svd")
        if l2
        else LinearRegression(fit_intercept=intercept, tol=1e-9)
    )


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=2, max_size=40))
def test_ranks_handle_ties(pairs):
    a, b = torch.tensor(pairs, dtype=torch.float64).T
    np.testing.assert_array_equal(rank(a) + 1, stats.rankdata(a))
    expected = stats.spearmanr(a, b)[0] if a.std() > 0 and b.std() > 0 else 0
    assert float(spearman(a, b)) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("intercept", [False, True])
@given(
    n=st.sampled_from([12, 90]),
    d=st.sampled_from([1, 5, 32, 70, 260]),
    l2=st.sampled_from([0, 1e-3, 1, 1e3]),
    scale=st.sampled_from([0.01, 1, 100]),
    decay=st.sampled_from([0, 3]),
    offset=st.sampled_from([0, 30]),
)
def test_solutions_are_scikit_learns(intercept, n, d, l2, scale, decay, offset):
    rng = np.random.default_rng(0)
    mixing = stats.ortho_group.rvs(d, random_state=0) if d > 1 else np.ones((1, 1))
    x = torch.tensor(
        scale * ((rng.normal(size=(n, 2, d)) * np.logspace(0, -decay, d)) @ mixing + offset)
    ).float()
    y, train, test = torch.tensor(rng.normal(size=(n, 3)) + 2), torch.arange(n)[3:], torch.arange(3)
    (solved,) = ridge(
        x, y, Objective([l2], intercept), [(train, test), (torch.arange(n), test)], lambda block: block
    )
    for head in range(2):
        fitted = oracle(l2, intercept).fit(x[train, head].double(), y[train])
        coef, expected = solved.coef[0, 0, head].numpy(), fitted.predict(x[test, head].double())
        assert np.abs(coef - fitted.coef_).max() <= 2e-3 * np.abs(fitted.coef_).max()
        assert (
            np.abs(solved.predicted[0][0, head].T.numpy() - expected).max()
            <= 2e-3 * np.abs(expected).max() + 1e-6
        )


SPLITTERS = [
    2,
    KFold(3),
    RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
    ShuffleSplit(2, random_state=0),
    TimeSeriesSplit(3),
]


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("cv", SPLITTERS, ids=lambda cv: type(cv).__name__)
def test_the_estimator_is_the_loop_over_heads(cv, intercept):
    z, y = planted()
    probes = il.HeadProbes(3, intercept, cv, k=2).fit(z, y)
    folds = list((KFold(2, shuffle=True, random_state=42) if cv == 2 else cv).split(y))
    refits = {}
    for at in np.ndindex(2, 3):
        x = z[:, at[0], at[1]].double().numpy()
        held = [
            (y[test], oracle(3, intercept).fit(x[train], y[train]).predict(x[test])) for train, test in folds
        ]
        assert probes.cv_spearman_[at] == pytest.approx(
            np.mean([stats.spearmanr(*h)[0] for h in held]), abs=1e-5
        )
        assert probes.cv_r2_[at] == pytest.approx(np.mean([r2_score(*h) for h in held]), abs=1e-4)
        refit = oracle(3, intercept).fit(x, y)
        np.testing.assert_allclose(probes.coef_[at], refit.coef_, atol=1e-5)
        np.testing.assert_allclose(probes.std_[at], x.std(0), atol=1e-5)
        np.testing.assert_allclose(probes.slope_[at], np.polyfit(y, x, 1)[0], atol=1e-5)
        refits[at] = refit.predict(x)
    assert probes.top_heads(1) == [(1, 2)]
    np.testing.assert_allclose(
        probes.predict(z), np.mean([refits[at] for at in probes.top_heads()], 0), atol=1e-5
    )


def test_a_path_keeps_the_best_penalty():
    z, y = planted(40, 30)
    path = il.HeadProbes([0, 1e-3, 30], k=1).fit(z, y)
    singles = [il.HeadProbes(l2, k=1).fit(z, y) for l2 in path.l2]
    scores = [stats.spearmanr(single.cv_predictions_, y)[0] for single in singles]
    np.testing.assert_allclose(path.l2_curve_["spearman"], scores, atol=1e-3)
    assert path.l2_ == path.l2[np.argmax(scores)]
    torch.testing.assert_close(path.coef_, singles[np.argmax(scores)].coef_, atol=1e-4, rtol=1e-3)
    assert path.k_curve_["k"].tolist() == [1, 2, 4, 6]


@pytest.mark.parametrize("l2", [0, 1])
@pytest.mark.parametrize("intercept", [False, True])
def test_large_halves_and_dead_heads_fit_finitely(l2, intercept):
    z, y = planted()
    z = (1000 + 20 * z).half()
    z[:, 0, 0], z[:, 0, 1] = 0, 999.5
    probes = il.HeadProbes(l2, intercept).fit(z, y)
    assert probes.coef_.isfinite().all() and probes.predict(z).isfinite().all()
    assert probes.cv_spearman_[0, :2].tolist() == [0, 0] and probes.top_heads(1) == [(1, 2)]


@pytest.mark.parametrize("d", [6, 300])
def test_a_relative_penalty_follows_each_heads_variance(d):
    z, y = planted(d=d)
    z[:, 1] *= 500
    probes = il.HeadProbes(0.5, intercept=True, relative_l2=True).fit(z, y)
    for at in [(0, 1), (1, 2)]:
        x = z[:, at[0], at[1]].double().numpy()
        expected = Ridge(0.5 * x.var(0).sum()).fit(x, y)
        np.testing.assert_allclose(probes.predict_heads(z)[:, at[0], at[1]], expected.predict(x), atol=1e-3)
        np.testing.assert_allclose(probes.std_[at], x.std(0), rtol=1e-4)


def test_folds_of_one_row_are_scored_together():
    z, y = planted(30)
    probes = il.HeadProbes(intercept=True, cv=LeaveOneOut(), k=1).fit(z, y)
    assert probes.top_heads() == [(1, 2)]
    assert probes.cv_spearman_[1, 2] == pytest.approx(stats.spearmanr(probes.cv_predictions_, y)[0], abs=1e-5)


def test_two_labels():
    z, y = planted()
    labels = np.where(y > 0, "pro", "anti")
    probes = il.HeadProbes(k=1, intercept=True).fit(z, labels)
    assert probes.classes_ == ["anti", "pro"] and (probes.classify(z) == labels).mean() > 0.8
    torch.testing.assert_close(probes.coef_, clone(probes).fit(z, np.where(y > 0, 1, -1)).coef_)


def test_groups_do_not_leak_and_an_index_is_ignored():
    z, y = planted(40, 40)
    z, y, groups = z.repeat(2, 1, 1, 1), np.tile(y, 2), np.tile(np.arange(40), 2)
    assert il.HeadProbes(cv=5).fit(z, y).cv_spearman_[0].mean() > 0.45  # twins do leak
    probes = il.HeadProbes(cv=5).fit(z, y, groups)
    assert probes.cv_spearman_[0].mean() < 0.15
    index = np.random.default_rng(0).permutation(80)
    again = clone(probes).fit(z.numpy(), pd.Series(y, index), pd.Series(groups, index))
    assert torch.equal(again.cv_spearman_, probes.cv_spearman_)


def test_works_in_a_grid_search():
    z, y = planted()
    assert GridSearchCV(il.HeadProbes(), {"k": [1, 6]}, cv=2).fit(z, y).best_params_ == {"k": 1}


def test_bad_input_is_named():
    z, y = planted()
    broken = z.clone()
    broken[17, 1, 0, 2] = torch.nan
    for message, arguments in {
        "row 17": (broken, y),
        "row 5": (z, np.where(np.arange(80) == 5, np.nan, y)),
        "constant": (z, 0 * y),
        "80 rows but 79 scores": (z, y[1:]),
        "80 rows but 2 groups": (z, y, [1, 2]),
        "Too few rows": (z[:4], y[:4]),
        "Too few groups": (z, y, [1] * 80),
        "layer, head, d_head": (z[0], y),
        "different labels": (z, list("abcd") * 20),
    }.items():
        with pytest.raises(ValueError, match=message):
            il.HeadProbes().fit(*arguments)
    with pytest.raises(ValueError, match="l2 must"):
        il.HeadProbes(-1).fit(z, y)
    with pytest.raises(ValueError, match="shape"):
        il.HeadProbes().fit(z, y).predict(z[:, :1])


def test_saved_probes_open_whole_and_damage_is_refused(tmp_path):
    z, y = planted()
    probes, file = (
        il.HeadProbes([1, 2], True, KFold(3), 2).fit(z, y > 0, layers=[4, 9]),
        tmp_path / "p.safetensors",
    )
    probes.save(file)
    loaded = il.load_probes(file)
    assert vars(loaded).keys() == vars(probes).keys() and loaded.top_heads(1) == [(9, 2)]
    assert torch.equal(loaded.predict(z), probes.predict(z)) and loaded.classes_ == [False, True]
    whole = file.read_bytes()
    for damaged in (whole[:-9], whole[:-1] + bytes([whole[-1] ^ 1]), b"", b"hello, world"):
        file.write_bytes(damaged)
        with pytest.raises(ValueError, match="damaged"):
            il.load_probes(file)
    file.write_bytes(re.sub(rb'"version":"\d"', b'"version":"9"', whole))
    with pytest.raises(ValueError, match="Upgrade"):
        il.load_probes(file)
    assert list(tmp_path.iterdir()) == [file]
