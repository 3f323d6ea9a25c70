"""The command `scale`."""

import json
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from .choices import JudgeKey, JudgeModel, Table, chosen_rater, chosen_stance_rater
from .options import AsJson, Device, Dtype, Encoding, ModelName, Seed, Sheet, check_outputs, load_model


def scale(
    corpus: Annotated[Path, typer.Argument(help="A table of texts, or a folder of .txt and .md files.")],
    text: Annotated[str, typer.Option(help="The column of texts.")] = "text",
    by: Annotated[str | None, typer.Option(help="The columns that make the groups: party,year.")] = None,
    unit: Annotated[str | None, typer.Option(help="A column of clusters, such as the speaker.")] = None,
    date: Annotated[str | None, typer.Option(help="A column of dates, to group by --period too.")] = None,
    period: Annotated[str, typer.Option(help="day, week, month, quarter or year.")] = "month",
    human: Annotated[str | None, typer.Option(help="The column of people's codes for some rows.")] = None,
    order: Annotated[str | None, typer.Option(help="Their labels from low to high: left,none,right.")] = None,
    missing: Annotated[str | None, typer.Option(help="Numbers for no code, as in --missing=-9,99.")] = None,
    probes: Annotated[Path | None, typer.Option(help="Score by saved probes or a study.")] = None,
    template: Annotated[str | None, typer.Option(help="The probes' prompt, with {text}.")] = None,
    space: Annotated[Path | None, typer.Option(help="Score by a saved space.")] = None,
    rater: Annotated[str | None, typer.Option(help="Score by a rater: local, or a judge's URL.")] = None,
    low: Annotated[str | None, typer.Option(help="Score by stance, with this claim at -1.")] = None,
    high: Annotated[str | None, typer.Option(help="The claim at +1.")] = None,
    judge_model: JudgeModel = None,
    judge_key: JudgeKey = None,
    whole: Annotated[bool, typer.Option("--whole", help="Do not cut texts into sentences.")] = False,
    out: Table = None,
    texts: Annotated[Path | None, typer.Option(help="Write your rows with their positions here.")] = None,
    sentences: Annotated[Path | None, typer.Option(help="Write each sentence's position here.")] = None,
    to_code: Annotated[Path | None, typer.Option(help="Write a sample for people to code here.")] = None,
    sample: Annotated[int, typer.Option(help="How many rows --to-code gets.")] = 200,
    plot: Annotated[Path | None, typer.Option(help="Write a figure: .pdf, .svg, .png or .html.")] = None,
    as_json: AsJson = False,
    cache: Annotated[Path | None, typer.Option(help="A folder that keeps the model's readings.")] = None,
    model: ModelName = None,
    device: Device = None,
    dtype: Dtype = None,
    sheet: Sheet = None,
    encoding: Encoding = "utf-8",
    seed: Seed = 0,
) -> None:
    """Put texts on a scale, and average them by speaker, party or date."""
    import ideology_lens as il

    from ..core.arguments import check_choice
    from ..data.tables.writing import table_kind
    from ..plots.saving import FIGURE_KINDS

    tables = [out, texts, sentences, to_code]
    check_outputs([*tables, plot], [corpus, probes, space], folders=[cache])
    for output in filter(None, tables):
        table_kind(output)
    if plot:
        check_choice("The ending of --plot", plot.suffix.lower(), FIGURE_KINDS)
    if sum(map(bool, [probes, space, rater])) > 1:
        raise ValueError("--probes, --space and --rater each say what scores the texts. Pass one of them.")
    if corpus.expanduser().is_dir():
        table = il.data.read_folder(corpus, encoding=encoding)
        by = by or "file"
    else:
        table = il.data.read_table(corpus, columns=[text], text=text, sheet=sheet, encoding=encoding)
    if to_code and not 0 < sample <= len(table):
        raise ValueError(f"There are {len(table)} rows to draw from. Pass --sample with no more than that.")

    scorer = il.load_probes(probes) if probes else il.load_space(space, device=device) if space else None
    if rater and (low or high):
        scorer = chosen_stance_rater(rater, judge_model, judge_key, device)
    elif rater:
        scorer = chosen_rater(rater, judge_model, judge_key)
    names_model = model or dtype or (device and not (space or rater or low or high))
    options: dict[str, Any] = {
        "text": text,
        "by": _listed(by),
        "unit": _listed(unit),
        "human": human,
        "order": _listed(order),
        "missing": _listed(missing),
        "scorer": scorer,
        "low": low,
        "high": high,
        "model": load_model(model, device, dtype) if names_model else None,
        "template": template,
        "split": not whole,
        "cache": cache,
        "seed": seed,
    }
    call: Any = partial(il.track, dates=date, period=period) if date else il.scale
    scaled = call(table, **options)

    for shown, path in ((scaled.table, out), (scaled.texts, texts), (scaled.sentences, sentences)):
        if path:
            il.save(shown, path)
    if to_code:
        drawn = scaled.sample(sample, seed=seed)
        il.save(drawn.assign(source_row=drawn.index), to_code)
    if plot:
        il.save(scaled, plot)
    if as_json:
        groups = json.loads(scaled.table.to_json(orient="records", date_format="iso"))
        typer.echo(json.dumps(scaled.figures() | {"groups": groups}))
    else:
        typer.echo(scaled)


def _listed(names: str | None) -> list[str] | None:
    return None if names is None else [name.strip() for name in names.split(",") if name.strip()]
