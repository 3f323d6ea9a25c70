"""The command `trace`."""

import json
from typing import Annotated, Any

import typer

from .choices import (
    Column,
    File,
    Heads,
    Probes,
    Table,
    chosen_texts,
)
from .options import (
    AsJson,
    Device,
    Dtype,
    Encoding,
    Html,
    ModelName,
    Sheet,
    check_outputs,
    load_model,
    numbers,
)


def trace(
    texts: Annotated[list[str] | None, typer.Argument(help="The texts to score.")] = None,
    file: File = None,
    column: Column = "text",
    probes: Probes = None,
    model: ModelName = None,
    k: Heads = None,
    head: Annotated[str | None, typer.Option(help="One head instead, as layer,head.")] = None,
    chat: Annotated[
        bool | None, typer.Option(help="Use the chat template. Default: as for the probes' prompts.")
    ] = None,
    out: Table = None,
    html: Html = None,
    as_json: AsJson = False,
    sheet: Sheet = None,
    encoding: Encoding = "utf-8",
    device: Device = None,
    dtype: Dtype = None,
) -> None:
    """Score texts token by token. Each text's mean is printed, with 0 as neutral."""
    import ideology_lens as il

    check_outputs([html], [file, probes], table=out)
    texts = chosen_texts(texts, file, column, encoding, sheet)
    fitted = il.load_probes(probes)
    heads: Any = [tuple(numbers(head, int))] if head else None
    traces = il.trace(load_model(model, device, dtype), fitted, texts, heads=heads, k=k, chat=chat)
    if as_json:
        found = [
            {"mean": t.mean, "neutral": t.neutral, "tokens": t.tokens, "scores": t.scores.tolist()}
            for t in traces
        ]
        typer.echo(json.dumps(found))
    else:
        typer.echo("\n".join(f"{one.mean:+.3f}  {text}" for one, text in zip(traces, texts, strict=True)))
    if out:
        il.data.write_table(traces.table, out)
    if html:
        traces.to_html(html)
