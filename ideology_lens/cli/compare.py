"""The command `compare`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from .choices import JudgeKey, JudgeModel, Probes, StanceRaterName, Table, Tokens, chosen_stance_rater
from .options import AsJson, Device, Dtype, Html, ModelName, check_outputs, load_model, numbers


def compare(
    steerings: Annotated[
        list[str] | None,
        typer.Argument(help="Saved steerings, or the words built-in and guidance. Default: only baselines."),
    ] = None,
    baselines: Annotated[
        str, typer.Option(help="Some of prompt, CAA and paper, or none.")
    ] = "prompt,CAA,paper",
    issues: Annotated[Path | None, typer.Option(help="A table with question, low and high.")] = None,
    facts: Annotated[Path | None, typer.Option(help="A table with question, answer and wrong.")] = None,
    limit: Annotated[int | None, typer.Option(help="Use this many issues, facts and other subjects.")] = None,
    wordings: Annotated[int, typer.Option(help="How many of each issue's questions to ask.")] = 1,
    alpha: Annotated[str | None, typer.Option(help="The strengths. Default: seven from -1 to 1.")] = None,
    max_new_tokens: Tokens = 48,
    model: ModelName = None,
    probes: Probes = None,
    rater: StanceRaterName = "local",
    judge_model: JudgeModel = None,
    judge_key: JudgeKey = None,
    cache: Annotated[Path | None, typer.Option(help="A folder of finished work to resume from.")] = None,
    out: Table = None,
    texts: Annotated[Path | None, typer.Option(help="Write every answer to this table.")] = None,
    html: Html = None,
    as_json: AsJson = False,
    device: Device = None,
    dtype: Dtype = None,
) -> None:
    """Compare steerings with prompting, CAA and the paper's direction, in effect and in damage."""
    import ideology_lens as il

    from ..core.files import write_text
    from ..plots.report import plots_page

    inputs = [*map(Path, steerings or ()), issues, facts, probes]
    check_outputs([html, texts], inputs, table=out, folders=[cache])
    check_outputs([], [], table=texts)
    methods: dict[str, Any] = {}
    for name in steerings or ():
        is_built_in = name == "built-in"
        methods[name] = (
            il.Guidance() if name == "guidance" else il.load_steering(None if is_built_in else name)
        )
    options: dict[str, Any] = {} if alpha is None else {"alpha": numbers(alpha)}
    reader = chosen_stance_rater(rater, judge_model, judge_key, device)

    found = il.compare(
        load_model(model, device, dtype),
        methods,
        baselines=[] if baselines == "none" else [name.strip() for name in baselines.split(",")],
        issues=issues,
        facts=facts,
        limit=limit,
        wordings=wordings,
        max_new_tokens=max_new_tokens,
        probes=il.load_probes(probes) if probes else None,
        rater=reader,
        cache=cache,
        **options,
    )
    typer.echo(json.dumps(found.figures()) if as_json else repr(found))
    for table, path in ((found.table, out), (found.texts, texts)):
        if path:
            il.data.write_table(table, path)
    if html:
        write_text(html, plots_page("Steering methods", found.lines(), [found.plot()]))
