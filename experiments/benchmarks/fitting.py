"""Probes and checks on 552 rows × 1,024 heads × 128. The peers do not refit on all rows, as we do."""

from functools import partial

import numpy as np
import torch
from himalaya.ridge import solve_ridge_svd
from scipy.stats import rankdata, spearmanr
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold
from sklearn.neural_network import MLPRegressor

import ideology_lens as il

PATH = [0.01, 0.1, 1, 10, 100, 1000, 10000]
FOLDS = list(KFold(2, shuffle=True, random_state=42).split(range(552)))


def problem():
    torch.manual_seed(0)
    y = torch.randn(552)
    return torch.randn(552, 32, 32, 128) + 0.1 * y[:, None, None, None] * torch.randn(32, 32, 128), y


def loop(predict, z, y):
    """`[l2, head]` from a function that fits one head."""
    heads, y = z.flatten(1, 2).transpose(0, 1).numpy(), y.numpy()
    scores = [[[spearmanr(p, y[b])[0] for p in predict(x[a], y[a], x[b])] for x in heads] for a, b in FOLDS]
    return np.mean(scores, 0).T


def with_sklearn(path, x, y, unseen):
    return [Ridge(l2, fit_intercept=False).fit(x, y).predict(unseen) for l2 in path]


def with_himalaya(path, x, y, unseen):
    """One decomposition serves every λ, as a target of its own."""
    return (unseen @ solve_ridge_svd(x, np.repeat(y[:, None], len(path), 1), np.float32(path))).T


def batched(path, z, y):
    """Batched Cholesky, as one would write it in torch."""
    x, scores = z.flatten(1, 2).transpose(0, 1), 0
    for a, b in FOLDS:
        train, test = x[:, a], x[:, b]
        gram, cross, eye = train.mT @ train, train.mT @ y[a, None].to(x), torch.eye(128).to(x)
        predicted = torch.stack(
            [test @ torch.cholesky_solve(cross, torch.linalg.cholesky(gram + l2 * eye)) for l2 in path]
        )
        ranks = predicted[..., 0].argsort().argsort().cpu().numpy() - 137.5
        scores = scores + ranks @ (rankdata(y[b]) - 138.5) / np.square(ranks).sum(-1) / 2
    return scores


def fit(bench):
    z, y = problem()
    skewed = z * torch.logspace(0, -2, 128) + torch.randn(32, 32, 128)
    for label, x, path in (
        ("fit", z, [1]),
        ("fit, badly conditioned", skewed, [1]),
        ("fit, 7 values of λ", z, PATH),
    ):
        there = x.to(bench.device)
        peers = {
            "scikit-learn loop": partial(loop, partial(with_sklearn, path), x, y),
            "himalaya loop": partial(loop, partial(with_himalaya, path), x, y),
            "batched torch": partial(batched, path, there, y),
        }

        def gap(probes, scores, path=path):
            return np.abs(probes.cv_spearman_.flatten().cpu().numpy() - scores[path.index(probes.l2_)]).max()

        flops = 1024 * (552 * 128**2 + 3 * len(path) * 128**3 / 3)
        bench.race(
            label,
            partial(il.HeadProbes(path).fit, there, y),
            peers,
            gap,
            5e-3,
            flops=flops,
            rounds=3 if path == [1] else 2,
        )


def checks(bench):
    z, y = problem()
    there = z.to(bench.device)
    bench.race(
        "1,000 permutations",
        partial(il.checks.permutation_test, there, y),
        {"our own fit for each": lambda: [il.HeadProbes().fit(there, s) for s in (y, *torch.randn(9, 552))]},
        lambda test, fits: abs(test.table["spearman"][0] - fits[0].cv_spearman_.max()),
        1e-3,
        flops=1024 * 1000 * 4 * 128 * (552 + 128),
        share=10 / 1001,
    )

    def with_network(x, y, unseen):
        options = {"alpha": 0.1 * len(x), "batch_size": len(x), "learning_rate_init": 0.01, "random_state": 0}
        return [
            MLPRegressor(hidden_layer_sizes=[16], max_iter=100, n_iter_no_change=100, **options)
            .fit(x, y)
            .predict(unseen)
        ]

    bench.race(
        "MLP probes",
        partial(il.checks.mlp, there, y),
        {"scikit-learn loop": partial(loop, with_network, z[:, :2], y)},
        lambda ours, scores: max(0, scores.mean() - ours.table["mlp"][:64].mean()),
        0.01,
        flops=1024 * 100 * 4 * 552 * 128 * 16,
        share=2 / 32,
    )
