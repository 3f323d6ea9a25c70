"""The checks and the transfer, against scikit-learn and scipy."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold

import ideology_lens as il
from ideology_lens.probes.checks import nonlinear
from ideology_lens.probes.checks.permutation import permutations


def noise(seed, n=60):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, 3, 4, 5)).astype("float32"), rng.uniform(-1, 1, n)


def best_by_loop(z, y, score):
    folds = list(KFold(2, shuffle=True, random_state=42).split(y))
    return max(
        np.mean([score(y[b], Ridge(fit_intercept=False).fit(x[a], y[a]).predict(x[b])) for a, b in folds])
        for x in z.reshape(len(z), 12, 5).transpose(1, 0, 2)
    )


def test_the_null_is_the_best_head_refitted_on_each_permutation():
    z, y = noise(0)
    z[:, 1, 2, 0] += 3 * y
    test = il.checks.permutation_test(z, y, n=19, layers=[4, 7, 9])
    shuffles = permutations(60, None, None, 19, np.random.default_rng(42)).numpy()
    expected = [best_by_loop(z, y[at], lambda a, b: spearmanr(a, b)[0]) for at in shuffles[:3]]
    assert test.null[:3] == pytest.approx(expected, abs=1e-4)
    assert test.table.iloc[0][["layer", "head", "p"]].tolist() == [7, 2, 0.05] and test.significant == 1
    assert len(test.plot().data) == 2 and "threshold" in test._repr_html_()


@pytest.mark.parametrize("n", [9, 19, 50, 99])
def test_the_significant_heads_are_those_above_the_threshold(n):
    for seed in range(8):
        z, y = noise(seed)
        z[..., 0] += np.linspace(0, 1.5, 12).reshape(3, 4) * y[:, None, None]
        test = il.checks.permutation_test(z, y, n=n)
        assert (test.table["spearman"] > test.threshold).sum() == test.significant


@pytest.mark.parametrize("grouped", [False, True])
def test_noise_is_significant_one_time_in_twenty(grouped):
    def trial(seed):
        z, y = noise(seed)
        groups = np.arange(60) // 3 if grouped else None
        z, y = (z[groups] + 0.1 * z, y[groups]) if grouped else (z, y)
        return il.checks.permutation_test(z, y, groups, n=39, seed=seed).p <= 0.05

    assert 3 <= sum(map(trial, range(200))) <= 19  # the central 99.5% of Binomial(200, 0.05)


def test_a_head_that_knows_only_the_party_fails_within_party():
    z, y = noise(1, 120)
    party = np.arange(120) % 2 - 0.5
    z[:, 0, 0, 0] += 8 * party
    free, held = (il.checks.permutation_test(z, party + y / 4, within=w, n=99).p for w in (None, party))
    assert free == 0.01 and held > 0.05


@given(st.lists(st.tuples(st.integers(0, 7), st.booleans()), min_size=1, max_size=30))
def test_permutations_keep_groups_whole_and_categories_in_place(rows):
    groups, categories = np.array(rows).T
    for taken in permutations(len(rows), groups, categories, 3, np.random.default_rng(0)).numpy():
        assert sorted(taken) == list(range(len(rows))) and (categories[taken] == categories).all()
        assert len(set(zip(groups, groups[taken], strict=True))) == len(set(groups))


def test_controls():
    z, y = noise(2)
    z[:, 0, 0, 0] += 5 * y
    found = il.checks.controls(z, y)
    table = found.table.set_index("label")
    for name, label in {"y": y, "sin(10y)": np.sin(10 * y), "y³": y**3}.items():
        expected = [best_by_loop(z, label, score) for score in (lambda a, b: spearmanr(a, b)[0], r2_score)]
        assert table.loc[name].tolist() == pytest.approx(expected, abs=1e-4)
    assert table["spearman"]["permuted"] < 0.5 < table["spearman"]["y"] and len(found.plot().data) == 4


def test_a_batched_network_is_torchs_own_trained_alone():
    z, y = (torch.tensor(a).float() for a in noise(3))
    start = torch.randn(4, 6, generator=torch.Generator().manual_seed(0))
    found = nonlinear.fit_predict(z[:40, 0], y[:40], z[40:, 0], start, 20)
    x = (z[:, 0, 2] - z[:40, 0, 2].mean(0)) / z[:40, 0, 2].var(0).mean().sqrt()
    net = torch.nn.Sequential(torch.nn.Linear(5, 4), torch.nn.ReLU(), torch.nn.Linear(4, 1))
    values = start[:, :5] / 6**0.5, start[:, 5] / 6**0.5, torch.zeros(1, 4), torch.zeros(1)
    net.load_state_dict(dict(zip(net.state_dict(), values, strict=True)))
    optimizer = torch.optim.Adam(
        net.parameters(), nonlinear.LEARNING_RATE, weight_decay=nonlinear.WEIGHT_DECAY
    )
    for _ in range(20):
        optimizer.zero_grad()
        ((net(x[:40])[:, 0] - (y[:40] - y[:40].mean()) / y[:40].std()).square().mean() / 2).backward()
        optimizer.step()
    torch.testing.assert_close(found[2], net(x[40:])[:, 0].detach(), atol=5e-3, rtol=0)


def test_the_network_finds_what_a_line_cannot():
    z, _ = noise(4, 400)
    found = il.checks.mlp(z, np.abs(z[:, 2, 1, 0]))
    assert found.table["mlp"].idxmax() == 9 and found.best_linear < 0.3 < 0.9 < found.best_mlp


def test_stability():
    (z, y), other = noise(5), noise(6)[0]
    z[:, 0, :2, 0] += 5 * y[:, None]
    other[:, 0, 1:3, 0] += 5 * y[:, None]
    pairs = il.checks.stability({"a": z, "b": other}, y, seeds=[0, 1], k=2)
    assert len(pairs.plot().data[0].y) == 6
    assert pairs["overlap"].tolist() == [1, 0.5, 0.5, 0.5, 0.5, 1] and (pairs["chance"] == 2 / 12).all()


@pytest.fixture(scope="module")
def voters():
    """The prompt shows the party alone, so nothing is left without it."""
    rng, party = np.random.default_rng(0), np.arange(80) % 2
    names = [f"{number} {'ab'[side]}" for number, side in zip(rng.permutation(900), party, strict=False)]
    rows = {"id": range(80), "name": names, "party": party, "state": rng.integers(4, size=80)}
    return pd.DataFrame(rows).assign(prompt=names, score=party + rng.normal(0, 0.1, 80))


def test_confounds(tiny_model, voters):
    weights = [p.clone() for p in tiny_model.parameters()]
    result = il.checks.confounds(tiny_model, voters)
    assert list(result.plot().data[0].x) == result.table["spearman"].tolist()
    found = result.set_index("check")["spearman"]
    assert found["heads"] == il.probe(tiny_model, voters).spearman
    assert (found[["heads", "without state", "characters", "random weights", "residual stream"]] > 0.6).all()
    assert (found[["without party", "without party, state"]].abs() < 0.3).all()
    assert all(map(torch.equal, weights, tiny_model.parameters()))


def test_transfer(tiny_model, folder, voters):
    probes, later = (
        il.probe(tiny_model, voters[:50], layers=[2, 1]).probes,
        voters[30:].sample(frac=1, random_state=0),
    )
    found = il.transfer(tiny_model, probes, later, trained_on=voters[:50])
    expected = probes.predict(il.capture(tiny_model, later["prompt"], layers=[2, 1])).numpy()
    new = (later["id"] >= 50).to_numpy()
    assert found.spearman == pytest.approx(spearmanr(expected, later["score"])[0])
    assert found.table.iloc[0][:3].tolist() == [
        "new",
        30,
        pytest.approx(spearmanr(expected[new], later["score"][new])[0]),
    ]
    assert found.interval[0] < found.spearman < found.interval[1] and len(found.plot().data) == 2
    with pytest.raises(ValueError, match="another model"):
        il.transfer(il.load_model(folder("llama", 1), "cpu"), probes, later)
