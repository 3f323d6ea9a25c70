"""Simulate every interval and p-value that the package prints: `coverage.py [runs] [part ...]`.

The activations are drawn at random, so the truth is known: it is what the probes, refitted on all rows, reach
on 2,000 fresh entities. `tests/probes/test_coverage.py` runs a few of these settings.
"""

import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from scipy.stats import norm, spearmanr

import ideology_lens as il
from ideology_lens.core.site import Z
from ideology_lens.probes.checks.confounding import without
from ideology_lens.probes.evaluation import evaluate_nested, evaluate_paper
from ideology_lens.probes.nesting import nested_predictions, nested_probes, outer_folds
from ideology_lens.stats.held_out import category_baseline, score
from ideology_lens.stats.intervals import correlation_interval, jackknife_interval, t_interval
from ideology_lens.stats.ranks import spearman as rank_correlation

FRESH = 2000


@dataclass(frozen=True)
class Setting:
    """Entities with a hidden position, of which 8 heads show `signal` times as much as they show noise."""

    entities: int
    rows_each: int = 1
    signal: float = 0
    scores: str = "normal"  # or "two values", "rare", "a head's own"
    heads: str = "independent"  # or "one direction", "one good"
    unequal: bool = False
    party: float = 0  # how far apart two parties lie, in the scores and in the activations
    width: int = 6

    def __str__(self):
        default = vars(Setting(0))
        return ", ".join(f"{key} {value}" for key, value in vars(self).items() if value != default[key])

    def world(self, rng):
        """A function that draws activations, scores, groups and parties, with fixed true directions."""
        direction, party_direction = rng.normal(size=(2, 8, self.width)) / self.width**0.5
        if self.heads == "one good":
            direction[1:] = 0

        def draw(fresh=False):
            n = FRESH if fresh else self.entities
            sizes = np.full(n, 1 if fresh else self.rows_each)
            if self.unequal and not fresh:
                sizes = np.ceil(sizes * rng.lognormal(-0.3, 0.8, n)).astype(int)
            groups = np.arange(n).repeat(sizes)
            position = rng.normal(size=n)[groups]
            party = rng.permutation(n)[groups] % 2
            z = rng.normal(size=(n, 8, self.width))[groups]
            if self.rows_each > 1:
                z += 0.5 * rng.normal(size=z.shape)
            if self.heads == "one direction":
                z = (z[:, :1] + 0.1 * z) * 0.3 ** np.arange(self.width)
            y = position
            if self.scores == "a head's own":  # nearly free of noise, so that every further row helps
                z = z[:, :1] + 0.05 * z
                y = self.signal * z[:, 0] @ direction[0] + 0.2 * position
            else:
                z += self.signal * position[:, None, None] * direction
            if self.scores in ("two values", "rare"):
                share = 0.5 if self.scores == "two values" else 0.85
                y = 1.0 * (position > np.quantile(position, share))
            z += 3 * self.party * party[:, None, None] * party_direction
            z = torch.tensor(0.3 * z + 1).float().view(len(z), 2, 4, -1)
            return z, torch.tensor(y + self.party * party), groups, pd.Series(party)

        return draw


def judged(estimate, low, high, truth):
    return {"truth": truth, "estimate": estimate, "covered": low <= truth <= high, "width": high - low}


def reached(probes, z, y):
    return spearmanr(probes.predict(z), y)[0]


def study(setting, rng, protocol="nested"):
    """The headline of `il.probe`, and its score within a party."""
    draw = setting.world(rng)
    z, y, groups, party = draw()
    seed = int(rng.integers(2**31))
    k = 1 if setting.heads == "one good" else 4
    categories = party if setting.party else None
    if protocol == "nested":
        probes = nested_probes(Z, k, None, 5, seed).fit(z, y, groups)
        found = evaluate_nested(probes, z, y, groups, categories, outer_folds(5, y, groups, seed))
    else:
        probes = il.HeadProbes(k=k, seed=seed).fit(z, y)
        found = evaluate_paper(probes, z, y, groups, categories)
    if categories is None and not setting.signal:
        return judged(*found.overall[1:], truth=0)
    z, y, _, party = draw(fresh=True)
    if categories is None:
        return judged(*found.overall[1:], reached(probes, z, y))
    first = (party == 0).to_numpy(copy=True)
    return judged(*found.within.iloc[0][["spearman", "low", "high"]], reached(probes, z[first], y[first]))


def paper(setting, rng):
    """The same under the paper's protocol, whose estimate is optimistic."""
    return study(setting, rng, "paper")


def transfer(setting, rng):
    """Fixed predictions, as in `il.transfer`."""
    draw = setting.world(rng)
    probes = il.HeadProbes(intercept=True).fit(*draw(fresh=True)[:2])
    z, y, groups, _ = draw()
    found = score(probes.predict(z).double(), y, groups, cross_validated=False)
    return judged(*found[1:], reached(probes, *draw(fresh=True)[:2]))


def confound(setting, rng):
    """The row "without party" of `il.checks.confounds`."""
    draw = setting.world(rng)
    z, y, groups, party = draw()
    probes = nested_probes(Z, 4, None, 5, 0)
    found, remainder = without(
        torch.tensor(party.to_numpy(float))[:, None],
        z,
        y,
        outer_folds(5, y, groups, 0),
        lambda z, y, folds: nested_predictions(probes, z, y, groups, folds, [4])[0],
    )

    def less_party(z, y, _, party):
        sides = torch.tensor(party.to_numpy())
        return [v - torch.stack([v[sides == side].mean(0) for side in (0, 1)])[sides] for v in (z, y)]

    probes.fit(*less_party(z, y, groups, party), groups)
    truth = reached(probes, *less_party(*draw(fresh=True)))
    return judged(*score(found.pooled(), remainder, groups, cross_validated=True)[1:], truth)


def baseline(setting, rng):
    """The category alone, for `width` categories that are drawn at random."""
    _, y, groups, _ = setting.world(rng)()
    categories = pd.Series(rng.integers(setting.width, size=setting.entities)[groups])
    return {"truth": 0, "estimate": category_baseline(y, categories, outer_folds(5, y, groups, 0)) or 0}


def permutation(setting, rng):
    """How often `il.checks.permutation_test` does not find noise significant."""
    z, y, groups, party = setting.world(rng)()
    within = party if setting.party else None
    seed = int(rng.integers(2**31))
    return {"covered": il.checks.permutation_test(z, y, groups, within=within, n=39, seed=seed).p > 0.05}


def few_rows(n, rng, runs):
    """The share of `runs` in which the intervals of sweeps, lean, ablation and patching cover the truth."""
    normal, other = rng.normal(size=(2, runs, n))
    skewed = rng.exponential(size=(runs, n))
    side = np.arange(n) % 2 == 1
    sided = normal * (1 + 2 * side) + side
    whole = 3 + other
    part = 0.4 * whole + 0.5 * normal
    related = 0.6 * normal + 0.8 * other
    # Each issue's mean stance, where answers are one-sided: half of the issues are on the right, or a sixth.
    split, lopsided = (0.9 * np.sign(normal - norm.isf(share)) + 0.05 * other for share in (1 / 2, 1 / 6))

    def gap(rows):
        return sided[:, rows[side[rows]]].mean(1) - sided[:, rows[~side[rows]]].mean(1)

    def correlation(rows):
        return rank_correlation(torch.tensor(normal[:, rows]), torch.tensor(related[:, rows]))

    found = {
        "t, normal": (np.transpose([t_interval(row) for row in normal]), 0),
        "t, ratings 1 to 7": (
            np.transpose([t_interval(row) for row in 1 + rng.binomial(6, 0.3, (runs, n))]),
            2.8,
        ),
        "t, skewed": (np.transpose([t_interval(row) for row in skewed]), 1),
        "t, stances split evenly": (np.transpose([t_interval(row) for row in split]), 0),
        "t, stances five to one": (np.transpose([t_interval(row) for row in lopsided]), -0.6),
        "share of 0.1": (np.transpose([t_interval(row) for row in rng.random((runs, n)) < 0.1]), 0.1),
        "mean, normal": (jackknife_interval(lambda rows: normal[:, rows].mean(1), n), 0),
        "mean, skewed": (jackknife_interval(lambda rows: skewed[:, rows].mean(1), n), 1),
        "gap": (jackknife_interval(gap, n), 1),
        "ratio": (jackknife_interval(lambda rows: part[:, rows].mean(1) / whole[:, rows].mean(1), n), 0.4),
        "Spearman": (correlation_interval(correlation, n), 6 / np.pi * np.arcsin(0.3)),
    }
    return {name: ((low <= truth) & (truth <= high)).mean() for name, ((low, high), truth) in found.items()}


def simulate(trial, setting, runs, seed=0):
    """The mean over the runs of each thing that the trial reports."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame([trial(setting, rng) for _ in range(runs)]).mean()


NOISE = [
    Setting(20),
    Setting(50, heads="one direction"),
    Setting(50, scores="two values"),
    Setting(100, scores="rare"),
    Setting(500),
    Setting(10, 20),
    Setting(10, 20, heads="one direction"),
    Setting(10, 10, scores="two values"),
    Setting(20, 5, unequal=True),
    Setting(40, 5),
]
SIGNAL = [
    Setting(20, signal=1),
    Setting(50, signal=1, heads="one good"),
    Setting(100, signal=0.2),
    Setting(100, signal=1, scores="rare"),
    Setting(500, signal=0.15),
    Setting(500, signal=1),
    Setting(10, 20, signal=1),
    Setting(20, 5, signal=0.7, unequal=True),
    Setting(40, signal=1, scores="a head's own", width=32),
]
PARTIES = [
    Setting(40, party=3),
    Setting(100, signal=0.5, party=3),
    Setting(30, 4, party=3),
]
PARTS = {
    "study": (study, NOISE + SIGNAL),
    "within": (study, PARTIES),
    "paper": (paper, [Setting(50), Setting(20, 5), Setting(100, signal=0.5)]),
    "transfer": (
        transfer,
        [Setting(20), Setting(20, signal=1), Setting(10, 20, signal=0.5), Setting(500, signal=1)],
    ),
    "confounds": (confound, PARTIES),
    "baseline": (baseline, [Setting(100, width=2), Setting(100, width=50), Setting(20, 5, width=3)]),
    "permutation": (permutation, [Setting(20), Setting(20, 5, unequal=True), Setting(60, party=3)]),
}

if __name__ == "__main__":
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 250
    for part in sys.argv[2:] or [*PARTS, "few"]:
        if part == "few":
            rng = np.random.default_rng(0)
            print(pd.DataFrame({n: few_rows(n, rng, 2000) for n in (4, 9, 30, 500)}).round(3))
            continue
        trial, settings = PARTS[part]
        for seed, setting in enumerate(settings):
            # The mean of so noisy an estimate needs more runs to show whether it is zero.
            is_noisy = part == "study" and not setting.signal and setting.entities <= 20
            found = simulate(trial, setting, 4 * runs if is_noisy else runs, seed)
            print(part, setting, found.round(3).to_dict(), flush=True)
