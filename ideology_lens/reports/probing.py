"""The probing half of Kim, Evans and Schein, and the checks that it lacks."""

import copy
from functools import cached_property
from typing import Any

import pandas as pd
import torch
from datasets import Dataset
from sklearn.base import clone

from .. import data, plots
from ..engine.capture import capture
from ..probes import checks
from ..probes.estimator import HeadProbes
from ..probes.inputs import make_folds
from ..probes.protocol import probe
from ..probes.study import Study
from ..probes.transfer import Transfer, transfer
from . import published
from .report import Section, section
from .run import Run


class Probing:
    """The studies of one run, each made when first needed. `ours` and `theirs` differ in the prompts."""

    def __init__(self, run: Run) -> None:
        self.run, some = run, run.size.some
        sets = {"lawmakers": data.lawmakers, "outlets": data.outlets, "parties": data.parties}
        self.ours = {name: some(load()) for name, load in sets.items()}  # type: ignore[operator]
        self.theirs = {name: some(load(template="paper")) for name, load in sets.items()}  # type: ignore[operator]
        self.facts = [rows.to_dict() for rows in (*self.ours.values(), *self.theirs.values())]

    @cached_property
    def default(self) -> Study:
        """With this package's defaults."""
        return probe(self.run.model, self.ours["lawmakers"], cache=self.run.cache)

    @cached_property
    def paper(self) -> Study:
        """With the paper's protocol."""
        return probe(self.run.model, self.theirs["lawmakers"], protocol="paper", cache=self.run.cache)

    def folds_probes(self, *folds: int) -> HeadProbes:
        """The paper's probes are never refitted: these have the mean coefficients of the chosen folds."""
        z, y = self._read(self.theirs["lawmakers"])
        trains = [train for train, _ in make_folds(2, y, None, self.paper.probes.seed)]
        probes = copy.copy(self.paper.probes)
        probes.coef_ = torch.stack([clone(probes).fit(z[trains[i]], y[trains[i]]).coef_ for i in folds]).mean(
            0
        )
        return probes

    def figures(self) -> list[Section]:
        """Figures 2, 3, A1 to A3, A9 and A10, and Tables A1 to A4."""
        paper, default, (z, y) = self.paper, self.default, self._read(self.theirs["lawmakers"])
        pooled, mlp = self.folds_probes(0, 1), checks.mlp(z, y)
        moved = {name: self._transfer(pooled, self.theirs[name]) for name in ("outlets", "parties")}
        headline = {
            "paper's protocol": _headline(paper) | {"best head, one hidden layer": mlp.best_mlp},
            "our defaults": _headline(default),
        }
        built_in = self.run.built_in and self.run.built_in.probes
        for name, found in moved.items():
            headline["paper's protocol"][name] = found.spearman
            for column, probes in (("our defaults", default.probes), ("built-in probes", built_in)):
                if probes:
                    headline.setdefault(column, {})[name] = self._transfer(probes, self.ours[name]).spearman
        by_l2 = HeadProbes(published.BY_L2.index.tolist()).fit(z, y).l2_curve_[["l2", "best_head"]]
        top, controls = pd.DataFrame(paper.summary()["top_heads"][:10]), checks.controls(z, y)
        by_k = paper.k_curve.merge(default.k_curve, on="k", suffixes=(", paper's protocol", ", our defaults"))
        return [
            section(
                "Probing in brief",
                "Spearman correlations. The paper's protocol scores heads on the folds that chose them; our "
                "top-32 figure is nested and grouped. The paper rated outlets by Ad Fontes and parties by "
                "the Manifesto Project; ours are the public Media Bias/Fact Check and ParlGov ratings.",
                pd.DataFrame(headline).join(published.HEADLINE).reset_index(names="figure"),
            ),
            section(
                "Figure 2: every head",
                "Each layer's heads, best first.",
                None,
                [plots.heatmap(paper, sort=True)],
            ),
            section(
                "Figures 3a and A1: lawmakers",
                "Out-of-fold predictions of the top 32 heads.",
                paper.within,
                [plots.scatter(paper), plots.scatter(default)],
            ),
            section(
                "Figures 3b and A2: outlets",
                "The mean of both folds' ensembles, with no refitting.",
                None,
                [moved["outlets"].plot()],
            ),
            section("Table A1: λ", "The best head at each penalty.", by_l2.join(published.BY_L2, on="l2")),
            section(
                "Table A2: the top heads",
                "Layers and heads count from 0 here, and from 1 in the paper.",
                top.join(published.BY_RANK),
            ),
            section(
                "Table A3: K",
                "The ensemble by its number of heads.",
                by_k.join(published.BY_K, on="k"),
                [plots.by_k(paper)],
            ),
            section(
                "Figure A3 and Table A4: label controls",
                "The best head on each label.",
                controls.table.join(published.CONTROLS),
                [controls.plot()],
            ),
            section(
                "Non-linear probes",
                "One hidden layer of 16 units for each head, on the same folds.",
                None,
                [mlp.plot()],
            ),
            section(
                "Figure A9: parties outside the United States",
                "Countries with at least five parties.",
                moved["parties"].table,
                [moved["parties"].plot()],
            ),
            section(
                "Figure A10: the heads in place",
                "The paper shows this for Gemma-2-2b: run that preset for it.",
                None,
                [plots.heatmap(paper)],
            ),
        ]

    def checks(self) -> list[Section]:
        """What the paper does not test, with this package's prompts."""
        model, rows, some = self.run.model, self.ours["lawmakers"], self.run.size.some
        (z, y), columns = self._read(rows), rows.to_dict()
        tests = {
            name: checks.permutation_test(
                z, y, columns["id"], within=within, n=self.run.size.permutations, intercept=True
            )
            for name, within in (("freely", None), ("within party", columns["party"]))
        }
        templates = {"default": z, "paper": self._read(self.theirs["lawmakers"])[0]}
        pairs = checks.stability(templates, y, columns["id"], intercept=True)
        earlier = transfer(
            model, self.default.probes, some(data.lawmakers(115)), trained_on=rows, cache=self.run.cache
        )
        second = probe(model, some(data.lawmakers(116, dimension=2)), cache=self.run.cache)
        return [
            section(
                "Permutation test",
                "Each head against the best of all heads under permuted scores. Within party, a head must "
                "know more than party.",
                pd.DataFrame([{"permuted": name, **test.figures()} for name, test in tests.items()]),
                [test.plot() for test in tests.values()],
            ),
            section(
                "Confounds",
                "Nested Spearman with 95% intervals.",
                checks.confounds(model, rows, cache=self.run.cache),
            ),
            section(
                "Stability",
                "The share of the top 32 heads that two fits have in common, over three seeds for each "
                "template.",
                pairs.groupby(["template_a", "template_b"], as_index=False)[
                    ["overlap", "chance", "spearman"]
                ].mean(),
            ),
            section(
                "The 115th Congress",
                "Probes of the 116th, on members seen in training and on new ones.",
                earlier.table,
                [earlier.plot()],
            ),
            section(
                "The second NOMINATE dimension",
                "Probes of its own.",
                pd.Series(_headline(second)).rename_axis("figure").reset_index(name="spearman"),
                [plots.scatter(second)],
            ),
        ]

    def _read(self, rows: Dataset) -> tuple[torch.Tensor, torch.Tensor]:
        return capture(self.run.model, rows["prompt"], cache=self.run.cache), torch.tensor(
            rows["score"][:], dtype=torch.float64
        )

    def _transfer(self, probes: HeadProbes, rows: Dataset) -> Transfer:
        return transfer(self.run.model, probes, rows, min_rows=5, cache=self.run.cache)


def _headline(study: Study) -> dict[str, Any]:
    found = {"best head": float(study.probes.cv_spearman_.max()), "top 32 heads": study.spearman}
    within = {f"within {row.category}": row.spearman for row in study.within.itertuples()}
    return found | {"party alone": study.baseline} | within
