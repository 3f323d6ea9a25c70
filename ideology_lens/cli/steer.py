"""The commands `steer` and `sweep`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from .choices import (
    Column,
    Direction,
    Heads,
    IssueCount,
    JudgeKey,
    JudgeModel,
    Penalty,
    Probes,
    RaterName,
    Raw,
    Samples,
    Save,
    SavedSteering,
    System,
    Table,
    Temperature,
    Think,
    Tokens,
    TopK,
    chosen_issues,
    chosen_rater,
    chosen_stance_rater,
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


def steer(
    prompts: Annotated[list[str], typer.Argument(help="The prompts to continue.")],
    alpha: Annotated[str, typer.Option(help="The strengths. Text stays coherent from -1 to 1.")] = "-1,0,1",
    set_point: Annotated[bool, typer.Option("--set-point", help="Hold the probe score at alpha.")] = False,
    probes: Probes = None,
    saved: SavedSteering = None,
    model: ModelName = None,
    k: Heads = None,
    direction: Direction = None,
    raw: Raw = False,
    save: Save = None,
    max_new_tokens: Tokens = 64,
    temperature: Temperature = 0,
    top_k: TopK = None,
    repetition_penalty: Penalty = 1,
    samples: Samples = 1,
    seed: Seed = 0,
    chat: Chat = False,
    system: System = None,
    think: Think = False,
    out: Table = None,
    as_json: AsJson = False,
    device: Device = None,
    dtype: Dtype = None,
) -> None:
    """Continue prompts at several steering strengths."""
    import ideology_lens as il

    from ..models.chat import with_system

    check_outputs([save], [probes, saved], table=out)
    strengths = numbers(alpha)
    chat = chat or think or system is not None
    steering = chosen_steering(probes, saved, k, direction, raw)
    loaded = load_model(model, device, dtype)
    if not (raw or set_point):
        steering = (
            steering.calibrated_for(loaded, chat=chat)
            if steering.edges
            else steering.calibrate(loaded, chat=chat)
        )
    if save:
        steering.save(save)
    rows = il.generate(
        loaded,
        prompts if system is None else [with_system(prompt, system) for prompt in prompts],
        steering.set_point(loaded) if set_point else steering,
        strengths,
        max_new_tokens=max_new_tokens,
        temperature=temperature,
        top_k=top_k,
        repetition_penalty=repetition_penalty,
        samples=samples,
        seed=seed,
        chat=chat,
        chat_options={"enable_thinking": True} if think else None,
    )
    if as_json:
        typer.echo(rows.to_json(orient="records"))
    else:
        separator = "\n" if chat else ""
        for row in rows.itertuples():
            flag = " (collapsed)" if row.collapsed else ""
            typer.echo(f"α = {row.alpha:+g}{flag}\n{row.prompt}{separator}{row.text}\n")
    if out:
        il.data.write_table(rows.drop(columns="token_ids"), out)


def sweep(
    topics: Annotated[list[str] | None, typer.Argument(help="Topics. Default: the paper's nine.")] = None,
    file: Annotated[Path | None, typer.Option(help="A table of prompts, in place of topics.")] = None,
    column: Column = "prompt",
    issues: Annotated[
        str | None, typer.Option(help="Issues as for `lean`, in place of topics. They are rated by stance.")
    ] = None,
    limit: IssueCount = None,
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
    top_k: TopK = None,
    repetition_penalty: Penalty = 1,
    samples: Samples = 1,
    seed: Seed = 0,
    chat: Chat = False,
    system: System = None,
    think: Think = False,
    html: Html = None,
    encoding: Encoding = "utf-8",
    device: Device = None,
    dtype: Dtype = None,
) -> None:
    """Generate and rate texts over prompts, K and alpha. Run it again to resume."""
    import ideology_lens as il

    from ..core.files import write_text
    from ..plots.sweeps import sweep_page

    cache = out.with_name(f"{out.name}.steps")
    check_outputs([html], [file, probes, saved, Path(issues) if issues else None], table=out, folders=[cache])
    prompts: Any = il.data.essays(topics) if topics else il.data.essays()
    if file:
        prompts = chosen_texts(topics, file, column, encoding)
    if issues:
        if topics or file:
            raise ValueError("--issues takes the place of topics and --file. Pass only one of them.")
        prompts = chosen_issues(issues, limit)
    elif limit is not None:
        raise ValueError("--limit counts issues. Pass --issues too, or leave it out.")
    strengths = numbers(alpha)
    sizes = numbers(k, int) if k else None
    chat = chat or think or system is not None or issues is not None
    judge = judge_model, judge_key
    rating = chosen_stance_rater(rater, *judge, device) if issues else chosen_rater(rater, *judge)
    steering = chosen_steering(probes, saved, None, direction, raw)
    loaded = load_model(model, device, dtype)
    try:
        rows = il.sweep(
            loaded,
            prompts,
            steering.calibrated_for(loaded, chat=chat),
            strengths,
            k=sizes,
            calibrate=not raw,
            samples=samples,
            system=system,
            rater=rating,
            cache=cache,
            max_new_tokens=max_new_tokens,
            temperature=temperature,
            top_k=top_k,
            repetition_penalty=repetition_penalty,
            seed=seed,
            chat=chat,
            chat_options={"enable_thinking": True} if think else None,
        )
    except il.RatingError as error:
        il.data.write_table(error.texts.drop(columns="token_ids"), out)
        raise ValueError(f"The rater failed, so {out} has the texts alone. {error.__cause__}") from error
    il.data.write_table(rows.drop(columns="token_ids"), out)
    measures = ("stance", "refusal", "slant", "n_tokens", "collapsed", "perplexity", "kl")
    shown = [name for name in measures if name in rows]
    typer.echo(rows.groupby(["k", "alpha"])[shown].mean().round(2).to_string())
    if html:
        write_text(html, sweep_page(rows))
