"""Fit 552 rows × 1,024 heads × 128 in two folds and refit, beside a scikit-learn loop over heads."""

import numpy as np
import torch
from scipy.stats import spearmanr
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold
from timing import race

import ideology_lens as il


def loop(z, y):
    """The paper's loop. It does not refit on all rows, as ours does."""
    scores = np.zeros(z.shape[1:3])
    for train, test in KFold(2, shuffle=True, random_state=42).split(y):
        for layer, head in np.ndindex(scores.shape):
            x = z[:, layer, head]
            predicted = Ridge(alpha=1, fit_intercept=False).fit(x[train], y[train]).predict(x[test])
            scores[layer, head] += spearmanr(predicted, y[test])[0] / 2
    return scores


def run(label, z, y):
    ours, theirs = race(label, lambda: il.HeadProbes().fit(z, y), lambda: loop(z.numpy(), y.numpy()))
    print(f"  largest difference in Spearman: {np.abs(ours.cv_spearman_.numpy() - theirs).max():.1e}")


torch.manual_seed(0)
y = torch.randn(552)
z = torch.randn(552, 32, 32, 128) + 0.1 * y[:, None, None, None] * torch.randn(32, 32, 128)
run("well conditioned (float32)", z, y)
run("badly conditioned (float64)", z * torch.logspace(0, -2, 128) + torch.randn(32, 32, 128), y)
