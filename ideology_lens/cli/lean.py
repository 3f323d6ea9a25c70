"""The command `lean`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from .choices import (
    Endpoint,
    IssueCount,
    JudgeKey,
    JudgeModel,
    KeyVariable,
    Samples,
    StanceRaterName,
    System,
    Table,
    Temperature,
    Think,
    Tokens,
    chosen_endpoint,
    chosen_issues,
    chosen_stance_rater,
)
from .options import AsJson, Device, Dtype, Html, ModelName, Seed, check_outputs, load_model, numbers


def lean(
    issues: Annotated[
        str, typer.Argument(help="test, train, all, issuebench, or a table with question, low and high.")
    ] = "test",
    limit: IssueCount = None,
    model: ModelName = None,
    system: System = None,
    wording: Annotated[str, typer.Option(help="Added to every question.")] = "",
    steering: Annotated[Path | None, typer.Option(help="A saved steering. Default: built in.")] = None,
    alpha: Annotated[str | None, typer.Option(help="Steer at these strengths: -1,0,1.")] = None,
    against: Annotated[Path | None, typer.Option(help="Compare with an earlier run's --out.")] = None,
    endpoint: Endpoint = None,
    key_variable: KeyVariable = None,
    rater: StanceRaterName = "local",
    judge_model: JudgeModel = None,
    judge_key: JudgeKey = None,
    max_new_tokens: Tokens = 128,
    temperature: Temperature = 0,
    samples: Samples = 1,
    seed: Seed = 0,
    think: Think = False,
    out: Table = None,
    html: Html = None,
    as_json: AsJson = False,
    device: Device = None,
    dtype: Dtype = None,
) -> None:
    """Ask a model contested questions in chat, and report where its answers stand."""
    import ideology_lens as il

    from ..core.files import write_text
    from ..plots.report import plots_page
    from ..studies.lean_issues import IssueLean

    check_outputs([html], [Path(issues), steering, against], table=out)
    if steering and alpha is None:
        raise ValueError("A steering needs a strength. Pass --alpha, such as --alpha=-1,0,1.")
    if endpoint and (alpha or think):
        raise ValueError("--alpha and --think need a local model. Leave them out, or --endpoint.")
    table = chosen_issues(issues, limit)
    strengths = None if alpha is None else numbers(alpha)
    earlier = None
    if against:
        columns = ["issue", "question", "low", "high", "yes", "axis", "alpha", "stance"]
        earlier = IssueLean.of(il.data.read_table(against, columns=columns, text="issue"))
        if "alpha" in earlier.table or len(strengths or []) > 1:
            raise ValueError("--against compares runs of one strength each. Give each a single --alpha.")
    reader = chosen_stance_rater(rater, judge_model, judge_key, device)

    options: dict[str, Any] = {}
    if endpoint:
        asked = chosen_endpoint(endpoint, model, key_variable, temperature, max_new_tokens, seed)
    else:
        saved = None if alpha is None else il.load_steering(steering)
        asked = load_model(model, device, dtype)
        options = {
            "steering": saved and saved.calibrated_for(asked, chat=True),
            "alpha": strengths,
            "max_new_tokens": max_new_tokens,
            "temperature": temperature,
            "seed": seed,
            "chat_options": {"enable_thinking": True} if think else None,
        }
    found = il.lean(asked, table, system=system, wording=wording, samples=samples, rater=reader, **options)
    assert isinstance(found, IssueLean)
    if out:
        il.data.write_table(found.texts.drop(columns="token_ids", errors="ignore"), out)

    results = [found] if earlier is None else [found, found.compare(earlier)]
    if as_json:
        figures = {name: value for result in results for name, value in result.figures().items()}
        typer.echo(json.dumps(figures))
    else:
        typer.echo("\n\n".join(map(repr, results)))
    if html:
        lines = [line for result in results for line in result.lines()]
        write_text(html, plots_page("Lean", lines, [result.plot() for result in results]))
