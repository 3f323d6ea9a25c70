"""How often the intervals of `il.scale` cover a group's mean code, on simulated corpora and with no model.

A text spells out its score. The scorer is biased in each group and for each speaker, and a tenth of the rows
are coded. The truth is the mean code of the group's population, or of all its rows in the corpus.
"""

import numpy as np
import pandas as pd

import ideology_lens as il

CASES = {
    "10 groups of 300": {"groups": 10, "size": 300},
    "20 groups of 30": {},
    "60 groups of 10": {"groups": 60, "size": 10},
    "2 groups of 100": {"groups": 2, "size": 100},
    "groups of unequal size and spread": {"size": 60, "unequal": True},
    "codes of −1, 0 or 1": {"discrete": True},
    "skewed errors": {"size": 100, "skewed": True},
    "a scorer of pure noise": {"signal": 0},
    "6 speakers a group": {"groups": 10, "size": 120, "speakers": 6},
    "the same, of unequal output": {"groups": 10, "size": 120, "speakers": 6, "unequal": True},
    "30 speakers a group, coded whole": {"groups": 10, "size": 150, "speakers": 30, "whole": True},
    "half of the groups have no codes": {"size": 100, "half": True},
}


class Spelled:
    def rate(self, texts):
        return pd.DataFrame({"slant": [4 + 3 * float(text) for text in texts], "coherence": 1.0})


def group_rows(random, size, speakers, signal, unequal, discrete, skewed):
    """One group's rows, and the mean code of its population."""
    centre, bias = random.normal(0, [0.4, 0.2])
    spread = random.uniform(0.5, 1.5) if unequal else 1
    size = int(size * random.lognormal(0, 0.7)) + 6 if unequal else size

    def draw(n, n_speakers):
        output = random.dirichlet(np.full(n_speakers, 2 if unequal else 1000))
        speaker = random.choice(n_speakers, n, p=output) if speakers else np.arange(n)
        view, style = random.normal(0, 0.3 if speakers else 0, (2, n_speakers))[:, speaker]
        meaning = centre + view + random.normal(0, 0.5, n)
        error = random.exponential(size=n) - 1 if skewed else random.normal(size=n)
        code = meaning + 0.4 * spread * error
        score = signal * meaning + bias + style + random.normal(0, 0.3, n)
        truth = code.round().clip(-1, 1) if discrete else code
        return pd.DataFrame({"speaker": speaker, "score": score, "truth": truth})

    population = draw(20_000, 20_000)["truth"].mean() if discrete else centre
    return draw(size, speakers or size), population


def run(seed, groups=20, size=30, speakers=0, signal=1, whole=False, half=False, **kinds):
    random = np.random.default_rng(seed)
    kinds = dict.fromkeys(["unequal", "discrete", "skewed"], False) | kinds
    parts, means = zip(
        *(group_rows(random, size, speakers, signal, **kinds) for _ in range(groups)), strict=True
    )
    rows = pd.concat(dict(enumerate(parts)), names=["group"]).reset_index("group").reset_index(drop=True)
    unit = rows.groupby(["group", "speaker"]).ngroup()
    drawn = random.random(len(rows)) < 0.1
    is_coded = (drawn[unit] if whole else drawn) & ((rows["group"] % 2 == 0) | (not half))
    rows = rows.assign(text=rows["score"].map(str), unit=unit, code=rows["truth"].where(is_coded))
    if is_coded.sum() < 10:
        return None
    options = {"by": "group", "unit": "unit" if speakers else None, "split": False}
    table = il.scale(rows, human="code", missing=[], scorer=Spelled(), **options).table
    in_corpus = rows.groupby("group")["truth"].mean()
    return pd.DataFrame(
        {
            "population": pd.Series(means).between(table["low"], table["high"]),
            "corpus": in_corpus.between(table["low"], table["high"]),
            "width": table["high"] - table["low"],
            "error": table["position"] - means,
        }
    )


for name, case in CASES.items():
    found = pd.concat(run(seed, **case) for seed in range(min(100, 600 // case.get("groups", 20))))
    print(name, len(found), found.mean().round(3).to_dict(), flush=True)
