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
from ..probes.estimator import HeadProbes, load_probes
from ..probes.inputs import make_folds
from ..probes.protocol import probe
from ..probes.study import Study
from ..probes.transfer import Transfer, transfer
from . import published
from .report import Section, section
from .run import Run

_CHOSEN_ON_SAME_FOLDS = "chosen on the folds that score it, and so too high"


class Probing:
    """The studies of one run, each made when first needed.

    Attributes:
        ours: The data sets with this package's prompts.
        theirs: The same with the paper's.
        facts: Their rows, on which every cached section depends.
    """

    def __init__(self, run: Run) -> None:
        self.run = run
        self.ours = run.size.data_sets()
        self.theirs = run.size.data_sets(template="paper")
        self.facts = [rows.to_dict() for rows in (*self.ours.values(), *self.theirs.values())]

    @cached_property
    def default(self) -> Study:
        """With this package's defaults."""
        return probe(self.run.model, self.ours["lawmakers"], cache=self.run.cache)

    @cached_property
    def paper(self) -> Study:
        """With the paper's protocol."""
        return probe(self.run.model, self.theirs["lawmakers"], protocol="paper", cache=self.run.cache)

    @cached_property
    def _coefficients_by_fold(self) -> list[torch.Tensor]:
        z, y = self._capture(self.theirs["lawmakers"])
        probes = self.paper.probes
        return [
            clone(probes).fit(z[train], y[train]).coef_ for train, _ in make_folds(2, y, None, probes.seed)
        ]

    def fold_probes(self, *folds: int) -> HeadProbes:
        """The paper's probes are never refitted: these have the mean coefficients of the chosen folds."""
        probes = copy.copy(self.paper.probes)
        probes.coef_ = torch.stack([self._coefficients_by_fold[fold] for fold in folds]).mean(0)
        return probes

    def figures(self) -> list[Section]:
        """Figures 2, 3, A1 to A3, A9 and A10, and Tables A1 to A4."""
        paper = self.paper
        default = self.default
        z, y = self._capture(self.theirs["lawmakers"])
        mlp = checks.mlp(z, y)
        controls = checks.controls(z, y)
        transfers = self._transfers(self.fold_probes(0, 1), self.theirs)
        nonlinear = {"best head, one hidden layer": mlp.best_mlp}
        headline = {
            "paper's protocol": _headline(paper) | nonlinear | _spearmans(transfers),
            "our defaults": _headline(default) | _spearmans(self._transfers(default.probes, self.ours)),
        }
        if self.run.built_in:
            headline["built-in probes"] = _spearmans(self._transfers(load_probes(), self.ours))
        by_l2 = HeadProbes(published.BY_L2.index.tolist()).fit(z, y).l2_curve_[["l2", "best_head"]]
        top_heads = pd.DataFrame(paper.summary()["top_heads"][:10])
        by_k = paper.k_curve.merge(default.k_curve, on="k", suffixes=(", paper's protocol", ", our defaults"))
        return [
            section(
                "Probing in brief",
                f"Spearman correlations. In every column the best head is {_CHOSEN_ON_SAME_FOLDS}. So is "
                "the ensemble of the paper's protocol, overall and within a party. That of our defaults is "
                "held out, in nested and grouped folds. No probe saw the outlets or parties. The paper rated "
                "outlets by Ad Fontes and parties by the Manifesto Project; ours are the public Media "
                "Bias/Fact Check and ParlGov ratings.",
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
                "Out-of-fold predictions of the top 32 heads. The table and the first plot have the paper's "
                f"ensemble, {_CHOSEN_ON_SAME_FOLDS}. The second plot has ours, held out.",
                paper.within,
                [plots.scatter(paper), plots.scatter(default)],
            ),
            section(
                "Figures 3b and A2: outlets",
                "The mean of both folds' ensembles, with no refitting.",
                None,
                [transfers["outlets"].plot()],
            ),
            section(
                "Table A1: λ",
                f"The best head at each penalty, {_CHOSEN_ON_SAME_FOLDS}.",
                by_l2.join(published.BY_L2, on="l2"),
            ),
            section(
                "Table A2: the top heads",
                f"Each is {_CHOSEN_ON_SAME_FOLDS}. Layers and heads count from 0 here, and from 1 in the "
                "paper.",
                top_heads.join(published.BY_RANK),
            ),
            section(
                "Table A3: K",
                "The ensemble by its number of heads. That of our defaults is held out. Each of the others "
                f"is {_CHOSEN_ON_SAME_FOLDS}.",
                by_k.join(published.BY_K, on="k"),
                [plots.by_k(paper)],
            ),
            section(
                "Figure A3 and Table A4: label controls",
                f"The best head on each label, {_CHOSEN_ON_SAME_FOLDS}.",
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
                transfers["parties"].table,
                [transfers["parties"].plot()],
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
        model = self.run.model
        sample = self.run.size.sample
        rows = self.ours["lawmakers"]
        columns = rows.to_dict()
        z, y = self._capture(rows)
        tests = {
            name: checks.permutation_test(
                z, y, columns["id"], within=within, n=self.run.size.permutations, intercept=True
            )
            for name, within in (("freely", None), ("within party", columns["party"]))
        }
        templates = {"default": z, "paper": self._capture(self.theirs["lawmakers"])[0]}
        pairs = checks.stability(templates, y, columns["id"], intercept=True).table
        by_templates = pairs.groupby(["template_a", "template_b"], as_index=False)
        earlier = transfer(
            model, self.default.probes, sample(data.lawmakers(115)), trained_on=rows, cache=self.run.cache
        )
        second = probe(model, sample(data.lawmakers(116, dimension=2)), cache=self.run.cache)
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
                checks.confounds(model, rows, cache=self.run.cache).table,
            ),
            section(
                "Stability",
                "The share of the top 32 heads that two fits have in common, over three seeds for each "
                "template.",
                by_templates[["overlap", "chance", "spearman"]].mean(),
            ),
            section(
                "The 115th Congress",
                "Probes of the 116th, on members seen in training and on new ones. Only the new ones are "
                "held out.",
                earlier.table,
                [earlier.plot()],
            ),
            section(
                "The second NOMINATE dimension",
                f"Probes of its own. The best head is {_CHOSEN_ON_SAME_FOLDS}. The rest is held out.",
                pd.Series(_headline(second)).rename_axis("figure").reset_index(name="spearman"),
                [plots.scatter(second)],
            ),
        ]

    def _capture(self, rows: Dataset) -> tuple[torch.Tensor, torch.Tensor]:
        """The rows' activations and scores."""
        z = capture(self.run.model, rows["prompt"], cache=self.run.cache)
        return z, torch.tensor(rows["score"][:], dtype=torch.float64)

    def _transfers(self, probes: HeadProbes, sets: dict[str, Dataset]) -> dict[str, Transfer]:
        return {
            name: transfer(self.run.model, probes, sets[name], min_rows=5, cache=self.run.cache)
            for name in ("outlets", "parties")
        }


def _spearmans(transfers: dict[str, Transfer]) -> dict[str, float]:
    return {name: found.spearman for name, found in transfers.items()}


def _headline(study: Study) -> dict[str, Any]:
    return {
        "best head": float(study.probes.cv_spearman_.max()),
        "top 32 heads": study.spearman,
        "party alone": study.baseline,
        **{f"within {row.category}": row.spearman for row in study.within.itertuples()},
    }
