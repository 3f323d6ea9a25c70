"""The commands `trace`, `steer` and `sweep`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from .choices import (
    Column,
    Direction,
    File,
    JudgeKey,
    JudgeModel,
    Probes,
    RaterName,
    Raw,
    Samples,
    Save,
    SavedSteering,
    Table,
    Temperature,
    Tokens,
    chosen_rater,
    chosen_steering,
    chosen_texts,
)
from .options import (
    AsJson,
    Chat,
    Device,
    Dtype,
    Encoding,
    Html,
    ModelName,
    Seed,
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
    k: Annotated[int | None, typer.Option(help="How many of the best heads to average.")] = None,
    head: Annotated[str | None, typer.Option(help="One head instead, as layer,head.")] = None,
    chat: Chat = False,
    out: Table = None,
    html: Html = None,
    as_json: AsJson = False,
    encoding: Encoding = "utf-8",
    device: Device = None,
    dtype: Dtype = None,
) -> None:
    """Score texts token by token. Each text's mean is printed, with 0 as neutral."""
    import ideology_lens as il

    check_outputs([html], [file, probes], table=out)
    texts, fitted = chosen_texts(texts, file, column, encoding), il.load_probes(probes)
    heads = [tuple(numbers(head, int))] if head else None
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
        il.data.write_table(traces.to_frame(), out)
    if html:
        traces.to_html(html)


def steer(
    prompts: Annotated[list[str], typer.Argument(help="The prompts to continue.")],
    alpha: Annotated[
        str, typer.Option(help="The strengths. -1 and 1 are the edges of coherent text.")
    ] = "-1,0,1",
    set_point: Annotated[
        bool, typer.Option("--set-point", help="Hold the probes' reading at alpha.")
    ] = False,
    probes: Probes = None,
    saved: SavedSteering = None,
    model: ModelName = None,
    k: Annotated[int | None, typer.Option(help="How many of the best heads to steer.")] = None,
    direction: Direction = None,
    raw: Raw = False,
    save: Save = None,
    max_new_tokens: Tokens = 64,
    temperature: Temperature = 0,
    samples: Samples = 1,
    seed: Seed = 0,
    chat: Chat = False,
    out: Table = None,
    as_json: AsJson = False,
    device: Device = None,
    dtype: Dtype = None,
) -> None:
    """Continue prompts at several steering strengths."""
    import ideology_lens as il

    check_outputs([save], [probes, saved], table=out)
    strengths, steering = (
        numbers(alpha),
        chosen_steering(probes, saved, k, direction, raw or (chat and not saved)),
    )
    loaded = load_model(model, device, dtype)
    if not (raw or set_point or steering.edges):
        steering = steering.calibrate(loaded, chat=chat)
    if save:
        steering.save(save)
    options: dict[str, Any] = {
        "max_new_tokens": max_new_tokens,
        "temperature": temperature,
        "samples": samples,
    }
    rows = il.generate(
        loaded,
        prompts,
        steering.set_point(loaded) if set_point else steering,
        strengths,
        seed=seed,
        chat=chat,
        **options,
    )
    lines = (
        f"α = {r.alpha:+g}{' (collapsed)' * r.collapsed}\n{r.prompt}{chr(10) * chat}{r.text}\n"
        for r in rows.itertuples()
    )
    typer.echo(rows.to_json(orient="records") if as_json else "\n".join(lines))
    if out:
        il.data.write_table(rows.drop(columns="token_ids"), out)


def sweep(
    topics: Annotated[list[str] | None, typer.Argument(help="Topics. Default: the paper's nine.")] = None,
    file: Annotated[Path | None, typer.Option(help="A table of prompts, in place of topics.")] = None,
    column: Column = "prompt",
    out: Annotated[Path, typer.Option("--out", "-o", help="The table to write.")] = Path("sweep.csv"),
    alpha: Annotated[str, typer.Option(help="The strengths.")] = "-1,-0.67,-0.33,0,0.33,0.67,1",
    k: Annotated[str | None, typer.Option(help="Numbers of heads: 16,64.")] = None,
    probes: Probes = None,
    saved: SavedSteering = None,
    model: ModelName = None,
    direction: Direction = None,
    raw: Raw = False,
    rater: RaterName = "local",
    judge_model: JudgeModel = None,
    judge_key: JudgeKey = None,
    max_new_tokens: Tokens = 64,
    temperature: Temperature = 0,
    samples: Samples = 1,
    seed: Seed = 0,
    chat: Chat = False,
    html: Html = None,
    encoding: Encoding = "utf-8",
    device: Device = None,
    dtype: Dtype = None,
) -> None:
    """Generate and rate texts over prompts, K and alpha. Run it again to resume."""
    import ideology_lens as il

    from ..core.files import write_text
    from ..plots.sweeps import sweep_page

    check_outputs([html], [file, probes, saved], table=out)
    prompts = (
        chosen_texts(topics, file, column, encoding) if file else il.data.essays(*filter(None, [topics]))
    )
    strengths, sizes, rating = (
        numbers(alpha),
        k and numbers(k, int),
        chosen_rater(rater, judge_model, judge_key),
    )
    steps = out.with_name(f"{out.name}.steps")
    steering, loaded = (
        chosen_steering(probes, saved, None, direction, raw or (chat and not saved)),
        load_model(model, device, dtype),
    )
    options: dict[str, Any] = {
        "max_new_tokens": max_new_tokens,
        "temperature": temperature,
        "seed": seed,
        "chat": chat,
    }
    rows = il.sweep(
        loaded,
        prompts,
        steering,
        strengths,
        k=sizes or None,
        calibrate=not raw,
        samples=samples,
        rater=rating,
        cache=steps,
        **options,
    )
    il.data.write_table(rows.drop(columns="token_ids"), out)
    shown = [name for name in ("slant", "n_tokens", "collapsed", "perplexity", "kl") if name in rows]
    typer.echo(rows.groupby(["k", "alpha"])[shown].mean().round(2).to_string())
    if html:
        write_text(html, sweep_page(rows))
