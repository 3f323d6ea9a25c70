"""The command `probe`."""

import json
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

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


def probe(
    data: Annotated[str, typer.Argument(help="lawmakers, statements, or a file of your own.")] = "lawmakers",
    model: ModelName = None,
    congress: Annotated[int, typer.Option(help="Which Congress, for lawmakers.")] = 116,
    template: Annotated[str | None, typer.Option(help="A prompt with {column} placeholders.")] = None,
    score: Annotated[str, typer.Option(help="Your file's column of scores.")] = "score",
    prompt: Annotated[str | None, typer.Option(help="Your file's column of ready-made prompts.")] = None,
    group: Annotated[str | None, typer.Option(help="The column whose equal values share a fold.")] = None,
    category: Annotated[
        str | None, typer.Option(help="The column behind the baseline, such as party.")
    ] = None,
    protocol: Annotated[
        str, typer.Option(help="nested, or paper for the paper's exact protocol.")
    ] = "nested",
    order: Annotated[
        str | None, typer.Option(help="Your file's labels from low to high: Green,Reform.")
    ] = None,
    site: Annotated[
        str, typer.Option(help="z for head outputs, resid for the residual stream, or mlp.")
    ] = "z",
    cv: Annotated[int | None, typer.Option(help="How many folds. By default the protocol's.")] = None,
    k: Annotated[
        int | None, typer.Option(help="The ensemble's size: by default 32 heads, or 1 layer.")
    ] = None,
    l2: Annotated[str | None, typer.Option(help="The penalty, or several to choose from: 0.1,1,10.")] = None,
    layers: Annotated[str | None, typer.Option(help="Only these layers: 10,11,12.")] = None,
    pool: Annotated[str, typer.Option(help="last token, or mean over tokens.")] = "last",
    chat: Chat = False,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="Save the study, with its probes, here.")
    ] = None,
    keep_columns: Annotated[
        bool, typer.Option("--keep-columns", help="Save the prompts and all other columns in the study.")
    ] = False,
    html: Html = None,
    as_json: AsJson = False,
    cache: Annotated[Path | None, typer.Option(help="A folder that keeps the activations.")] = None,
    seed: Seed = 42,
    missing: Missing = None,
    sheet: Sheet = None,
    encoding: Encoding = "utf-8",
    decimal: Annotated[str | None, typer.Option(help="Your file's decimal mark, if it is ambiguous.")] = None,
    device: Device = None,
    dtype: Dtype = None,
) -> None:
    """Find the heads that predict a score, and measure how well on held-out rows."""
    import ideology_lens as il

    check_outputs([out, html], [Path(data)], folders=[cache])
    options: dict[str, Any] = {"l2": l2 and numbers(l2), "layers": layers and numbers(layers, int)}
    if data in ("lawmakers", "statements"):
        rows = (
            il.data.lawmakers(congress, template=template)
            if data == "lawmakers"
            else il.data.statements(template=template)
        )
        options |= {"group": group, "category": category}
    else:
        columns: dict[str, Any] = {
            "decimal": decimal,
            "missing": missing_codes(missing),
            "score": score,
            "order": order and [label.strip() for label in order.split(",")],
            "prompt": prompt,
            "group": group,
            "category": category,
        }
        rows = il.data.read(data, template=template, sheet=sheet, encoding=encoding, **columns)
    study = il.probe(
        load_model(model, device, dtype),
        rows,
        site=site,
        protocol=protocol,
        cv=cv,
        k=k,
        pool=pool,
        chat=chat,
        cache=cache,
        seed=seed,
        **options,
    )
    typer.echo(json.dumps(study.summary(), indent=2) if as_json else study)
    for path, write in ((out, partial(study.save, keep_columns=keep_columns)), (html, study.to_html)):
        if path:
            write(path)
            typer.echo(f"Wrote {path}", err=True)
