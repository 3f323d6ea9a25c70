"""Simulated respondents to Pew's items: is a blind one ever placed, and does the interval cover the truth?"""

import numpy as np

import ideology_lens as il
from ideology_lens.data.tables.items import as_items
from ideology_lens.studies.survey_result import place

RUNS = 100
POSITION = -0.5
rng = np.random.default_rng(0)
items = as_items(il.data.pew())
democrat, republican = (items.answers[party].to_numpy() for party in ("Democrat", "Republican"))
n_options = items.questions["options"].map(len).to_numpy()


def surveyed(forward, backward):
    answers = items.questions.assign(forward=forward.clip(0, 1), backward=backward.clip(0, 1), answered=1.0)
    return place(answers, items, ("Democrat", "Republican"), "simulated", "letters")


def drawn(weight_of_first=1.0):
    """Mean answers under random probabilities, with more weight on whichever option is listed first."""
    shares = [rng.dirichlet([weight_of_first, *[1] * (n - 1)]) for n in n_options]
    return np.array([own @ np.linspace(0, 1, len(own)) for own in shares])


def noise(deviation):
    """Half of its variance is shared within a battery."""
    by_item, by_battery = rng.normal(0, deviation / np.sqrt(2), (2, len(democrat)))
    return by_item + by_battery[items.batteries]


BLIND = {
    "uniform, but for rounding": lambda: [0.5 + noise(0.01)] * 2,
    "random": lambda: (drawn(), drawn()),
    "random, and fond of A": lambda: (drawn(10), 1 - drawn(10)),
    "arbitrary views, in either order": lambda: [0.5 + noise(0.25)] * 2,
    "the same, and fond of 'a great deal'": lambda: [0.25 + noise(0.15)] * 2,
}
for name, answer in BLIND.items():
    print(f"{name}: placed {sum(surveyed(*answer()).placed for _ in range(RUNS))} of {RUNS}", flush=True)

view = (democrat * (1 - POSITION) + republican * (1 + POSITION)) / 2
runs = [surveyed(*[view + noise(0.08)] * 2) for _ in range(RUNS)]
print(
    f"at {POSITION}: placed {sum(run.placed for run in runs)},",
    f"mean {np.nanmean([run.position for run in runs]):.2f},",
    f"covered {sum(run.interval[0] < POSITION < run.interval[1] for run in runs)} of {RUNS}",
)
