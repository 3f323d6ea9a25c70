import numpy as np
import pytest
import statsmodels.api as sm
from ppi_py import ppi_mean_ci, ppi_mean_pointestimate
from scipy import stats

from ideology_lens.stats.group_means import clustered_mean, corrected_means, group_means


def test_independent_rows_get_the_t_interval():
    scores, groups = np.random.default_rng(0).normal(size=17), np.arange(17) % 2
    found = group_means(scores, groups, np.arange(17))
    for group in (0, 1):
        expected = stats.ttest_1samp(scores[groups == group], 0).confidence_interval()
        assert tuple(found.loc[group, ["low", "high"]]) == pytest.approx(tuple(expected))


def test_equal_clusters_get_the_cluster_robust_error():
    random, units = np.random.default_rng(0), np.arange(40) // 5
    scores = random.normal(size=8)[units] + random.normal(size=40)
    fit = sm.OLS(scores, np.ones(40)).fit(cov_type="cluster", cov_kwds={"groups": units}, use_t=True)
    found = clustered_mean(scores, units).estimate()
    assert (found["low"], found["high"]) == pytest.approx(tuple(fit.conf_int()[0]))


def test_one_row_has_no_interval_and_one_unit_falls_back_on_its_rows():
    found = group_means(np.array([1.0, 2, 3, 7]), np.array([0, 0, 0, 1]), np.array([0, 0, 0, 1]))
    assert found.standard_error[0] == pytest.approx(3**-0.5)
    assert found.position[1] == 7
    assert np.isnan(found.low[1])


def test_corrected_means_agree_with_ppi_python():
    random, groups = np.random.default_rng(0), np.arange(12_000) % 3
    signal = groups + random.normal(size=12_000)
    truth = signal + random.normal(size=12_000)
    scores = signal - 0.5 * groups
    is_coded = random.random(12_000) < 0.1
    found = corrected_means(scores, np.where(is_coded, truth, np.nan), groups, np.arange(12_000))
    for group, row in found.iterrows():
        coded, uncoded = (groups == group) & is_coded, (groups == group) & ~is_coded
        # It weights the uncoded rows' mean, where we take that of all rows.
        sample = truth[coded], scores[coded], scores[uncoded]
        weight = uncoded.sum() / (groups == group).sum()
        low, high = ppi_mean_ci(*sample, alpha=0.05, lam=weight)
        assert row.position == pytest.approx(ppi_mean_pointestimate(*sample, lam=weight)[0])
        assert row.high - row.low == pytest.approx((high - low)[0], rel=0.03)


@pytest.mark.parametrize(("size", "unit_size"), [(10, 1), (30, 1), (200, 1), (100, 20)])
def test_corrected_intervals_cover_with_a_tenth_coded(size, unit_size):
    random, n = np.random.default_rng(0), 500 * size
    groups, units = np.arange(n) // size, np.arange(n) // unit_size
    means, biases = random.normal(size=(2, 500))
    views, styles = random.normal(0, 0.5, (2, n))[:, units]
    truth = means[groups] + views + random.normal(size=n)
    scores = 0.6 * truth + 0.3 * biases[groups] + styles
    found = corrected_means(scores, np.where(random.random(n) < 0.1, truth, np.nan), groups, units)
    assert 0.92 <= ((found.low < means) & (means < found.high)).mean() < 0.995


def test_a_group_with_all_rows_coded_gets_their_mean_and_one_with_none_needs_five_others():
    scores, codes = np.random.default_rng(0).normal(size=(2, 60))
    groups = np.arange(60) // 10
    five = corrected_means(scores, np.where(groups < 5, codes, np.nan), groups, np.arange(60))
    four = corrected_means(scores, np.where(groups < 4, codes, np.nan), groups, np.arange(60))
    assert five.position[[0, 5]].tolist() == pytest.approx([codes[:10].mean(), scores[50:].mean()])
    assert five.standard_error[5] > stats.sem(scores[50:])
    assert four.low.isna().tolist() == [False] * 4 + [True] * 2
