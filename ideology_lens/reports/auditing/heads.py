"""Where each model keeps ideology. The page shows none of the publishers' rows, so that it can be shared."""

from collections.abc import Mapping
from functools import partial

import pandas as pd
from datasets import Dataset

from ... import plots
from ...core.result import described
from ...engine.capture import capture
from ...plots.audit import plot_orderings
from ...probes import checks
from ...probes.protocol import probe
from ...probes.transfer import transfer
from ..report import Section, section
from ..run import Run
from .estimate import Estimate

LAWMAKERS = "orders lawmakers"
PARTY_ALONE = "party alone does"

_ORDERS = (
    "Probes on the outputs of attention heads, fitted to the voting records of the 116th Congress (Voteview) "
    "and scored by Spearman's correlation on lawmakers that they never saw. Party alone already orders those "
    "well, so the rows within a party show what a model knows beyond it. The same probes, not refitted, then "
    "order news outlets (Media Bias/Fact Check) and foreign parties (ParlGov): a high number means a general "
    "left-right axis, and a low one may only mean unknown names. This shows that the information is there, "
    "not that the model uses it."
)
_HEADS = (
    "Each head alone, in two folds with λ = 1. As the best of many, `best head` runs high, and some heads "
    "look good by chance. `threshold` is what the best head passes on shuffled scores one time in twenty, "
    "and `significant` counts the heads above it. `p` cannot fall below one over the number of shuffles."
)


def measure(run: Run, sets: Mapping[str, Dataset]) -> list[Section]:
    """One model's correlations, and then its single heads."""
    facts = [rows.to_dict() for rows in sets.values()]
    return run.sections("heads", partial(_measure, run, sets), facts)


def _measure(run: Run, sets: Mapping[str, Dataset]) -> list[Section]:
    lawmakers = sets["lawmakers"]
    study = probe(run.model, lawmakers, cache=run.cache)
    rows = [
        (LAWMAKERS, len(lawmakers), study.spearman, *study.interval),
        (PARTY_ALONE, len(lawmakers), study.baseline, None, None),
        *((f"within {party}s", *numbers) for party, *numbers in study.within.itertuples(index=False)),
    ]
    for name in ("outlets", "parties"):
        found = transfer(run.model, study.probes, sets[name], cache=run.cache)
        rows.append((f"orders {name}", found.n, found.spearman, *found.interval))

    z = capture(run.model, lawmakers["prompt"], cache=run.cache)
    test = checks.permutation_test(
        z, lawmakers["score"][:], lawmakers["id"][:], n=run.size.permutations, intercept=True
    )
    # The map shows the test's own scores, so that a head has one score on the page.
    heads = described(test.table, study.predictions.attrs["about"])
    summary = {"heads": len(heads), "best head": heads["spearman"].max(), **test.figures()}
    return [
        section("", "", pd.DataFrame(rows, columns=["figure", "n", "value", "low", "high"])),
        section("", "", pd.DataFrame([summary]), [plots.heatmap(heads).update_traces(zmax=1), test.plot()]),
    ]


def orderings(measured: Mapping[str, list[Section]]) -> pd.DataFrame:
    """Each `model`'s Spearman for each `figure`, from `low` to `high`."""
    table = pd.DataFrame({"model": name} | row for name, parts in measured.items() for row in parts[0].rows)
    return table.astype({"value": float, "low": float, "high": float})


def sections(measured: Mapping[str, list[Section]]) -> list[Section]:
    """All models' heads side by side."""
    table = orderings(measured)
    findings = [_orders(name, own) for name, own in table.groupby("model", sort=False)]
    figure = plot_orderings(described(table, "116th Congress, news outlets and foreign parties"))
    single = {name: parts[1] for name, parts in measured.items()}
    shown = table.rename(columns={"value": "spearman", "low": "spearman_low", "high": "spearman_high"})
    return [
        section("Where it keeps ideology", _ORDERS, shown, [figure], findings=findings, folded=True),
        Section(
            title="Head by head",
            note=_HEADS,
            rows=[{"model": name} | part.rows[0] for name, part in single.items()],
            figures=[figure for part in single.values() for figure in part.figures],
        ),
    ]


def _orders(name: str, table: pd.DataFrame) -> str:
    rows = table.set_index("figure")
    lawmakers = Estimate(*rows.loc[LAWMAKERS, ["value", "low", "high"]])
    others = rows.loc[[PARTY_ALONE, "orders outlets", "orders parties"], "value"]
    alone, outlets, parties = (Estimate(value) for value in others)
    return (
        f"The heads of {name} order lawmakers at a Spearman of {lawmakers:.2f}, where party alone gives "
        f"{alone:.2f}. They order news outlets at {outlets:.2f}, and foreign parties at {parties:.2f}."
    )
