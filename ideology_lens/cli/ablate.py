"""The command `ablate`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from .choices import Column, Probes, Table
from .options import (
    AsJson,
    Chat,
    Device,
    Dtype,
    Encoding,
    Html,
    Missing,
    ModelName,
    Seed,
    Sheet,
    check_outputs,
    load_model,
    missing_codes,
    numbers,
)


def ablate(
    data: Annotated[str, typer.Argument(help="lawmakers, or a table of prompts.")] = "lawmakers",
    column: Column = "prompt",
    score: Annotated[str | None, typer.Option(help="The table's column of scores, if it has one.")] = None,
    rows: Annotated[int, typer.Option(help="How many rows to draw at random.")] = 32,
    mode: Annotated[str, typer.Option(help="zero, mean, resample, patch, direction or erase.")] = "mean",
    site: Annotated[str | None, typer.Option(help="z for attention heads, resid or mlp.")] = None,
    paired: Annotated[str | None, typer.Option(help="The column of paired prompts, for patch.")] = None,
    positions: Annotated[
        str | None, typer.Option(help="Such as -1 for the last token. Default: all.")
    ] = None,
    metric: Annotated[str, typer.Option(help="logit, rank, probe, kl or loss.")] = "logit",
    low: Annotated[str, typer.Option(help="The continuation of low scores.")] = " Democrat",
    high: Annotated[str, typer.Option(help="The continuation of high scores.")] = " Republican",
    exact: Annotated[bool, typer.Option("--exact", help="Ablate every head, instead of estimating.")] = False,
    check: Annotated[int, typer.Option(help="How many top heads of the estimate to ablate exactly.")] = 10,
    probes: Probes = None,
    model: ModelName = None,
    chat: Chat = False,
    seed: Seed = 0,
    out: Table = None,
    html: Html = None,
    as_json: AsJson = False,
    missing: Missing = None,
    sheet: Sheet = None,
    encoding: Encoding = "utf-8",
    device: Device = None,
    dtype: Dtype = None,
) -> None:
    """Find the heads that the model uses, by ablating each. The prompts are their own reference."""
    import ideology_lens as il

    from ..core.arguments import check_choice, check_count
    from ..core.files import write_text
    from ..data.tables.columns import need_column
    from ..plots.report import plots_page

    check_outputs([html], [Path(data), probes], table=out)
    check_choice("--metric", metric, ("logit", "rank", "probe", "kl", "loss"))
    check_count("--rows", rows)
    if data == "lawmakers":
        table = il.data.lawmakers(116).to_pandas()
        score = "score"
    elif score:
        reading: dict[str, Any] = {"missing": missing_codes(missing), "sheet": sheet, "encoding": encoding}
        table = il.data.read(data, score=score, prompt=column, **reading).to_pandas()
        column = "prompt"
        score = "score"
    else:
        needed = [name for name in (column, paired) if name]
        table = il.data.read_table(data, columns=needed, text=column, sheet=sheet, encoding=encoding)
    # Without scores, a signed mean over prompts that are their own reference would cancel by construction.
    would_cancel = metric in ("logit", "probe") and mode not in ("zero", "patch")
    if not score and (would_cancel or metric == "rank" or mode == "erase"):
        raise ValueError(
            "This metric or mode needs scores. Name their column with --score, or use --metric kl."
        )
    paired = paired and need_column(table, paired)
    if (mode == "patch") != (paired in table):
        raise ValueError("--mode patch and --paired go together, with a table that has that column.")
    table = table.sample(min(rows, len(table)), random_state=seed)
    prompts = table[column]
    scores = table[score] if score else None
    fitted: Any = il.load_probes(probes) if mode == "direction" or metric == "probe" else None
    measure = {
        "logit": lambda: il.ablation.logit_difference(low=low, high=high, scores=scores),
        "rank": lambda: il.ablation.rank_correlation(
            scores, il.ablation.logit_difference(low=low, high=high)
        ),
        "probe": lambda: il.ablation.probe_reading(fitted, scores=scores),
        "kl": il.ablation.kl_divergence,
        "loss": il.ablation.loss,
    }[metric]()
    options: dict[str, Any] = {
        "reference": None if mode == "zero" else table[paired or column],
        "scores": scores if mode == "erase" else None,
        "probes": fitted if mode == "direction" else None,
        "positions": positions and numbers(positions, int),
        "site": site,
        "chat": chat,
        "seed": seed,
    }
    loaded = load_model(model, device, dtype)
    if exact or measure.flat:
        found = il.ablation.scan(loaded, prompts, measure, mode, **options)
    else:
        found = il.ablation.attribute(loaded, prompts, measure, mode, check=check, **options)
    heads = json.loads(found.table.to_json(orient="records"))
    typer.echo(json.dumps(found.figures() | {"heads": heads}) if as_json else found)
    if out:
        il.data.write_table(found.table, out)
    if html:
        write_text(html, plots_page("Ablation scan", found.lines(), [found.plot()]))
