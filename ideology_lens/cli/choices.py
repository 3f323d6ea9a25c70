"""Options that choose texts, probes, a steering or a rater, and what they come to."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from ..raters.builtin import RATER_NAMES, rater_class

Probes = Annotated[
    Path | None, typer.Option(help="Saved probes or a study. Default: the default model's own.")
]
SavedSteering = Annotated[
    Path | None, typer.Option("--steering", help="A saved steering, in place of --probes.")
]
Direction = Annotated[str | None, typer.Option(help="contrast, covariance or paper.")]
Raw = Annotated[bool, typer.Option("--raw", help="Do not calibrate: alpha multiplies the direction itself.")]
Save = Annotated[Path | None, typer.Option(help="Save the steering here, with its calibration.")]
Tokens = Annotated[int, typer.Option(help="The longest continuation.")]
Temperature = Annotated[float, typer.Option(help="0 is greedy.")]
Samples = Annotated[int, typer.Option(help="Texts for each prompt and strength.")]
Table = Annotated[
    Path | None, typer.Option("--out", "-o", help="Write a table: .csv, .xlsx, .tex, .jsonl or .parquet.")
]
TopK = Annotated[int | None, typer.Option(help="Sample from this many of the likeliest tokens.")]
Penalty = Annotated[float, typer.Option(help="Above 1, tokens that have occurred become less likely.")]
System = Annotated[str | None, typer.Option(help="A system prompt. It implies --chat.")]
Think = Annotated[bool, typer.Option("--think", help="Let a model that can reason do so. It implies --chat.")]
Heads = Annotated[int | None, typer.Option(help="How many of the best heads to use.")]
File = Annotated[Path | None, typer.Option(help="A table of texts, in place of the arguments.")]
Column = Annotated[str, typer.Option(help="The column of --file.")]
RaterName = Annotated[str, typer.Option(help=f"{', '.join(RATER_NAMES)}, none, or the URL of an LLM judge.")]
StanceRaterName = Annotated[str, typer.Option(help="local, or the URL of an LLM judge.")]
IssueCount = Annotated[int | None, typer.Option(help="Ask only this many of the issues.")]
Endpoint = Annotated[str | None, typer.Option(help="An OpenAI-compatible API that has --model.")]
KeyVariable = Annotated[str | None, typer.Option(help="The environment variable with its key.")]
JudgeModel = Annotated[str | None, typer.Option(help="The judge's model name.")]
JudgeKey = Annotated[str | None, typer.Option(envvar="IDEOLOGY_LENS_JUDGE_KEY", help="The judge's key.")]


def chosen_texts(
    given: list[str] | None, file: Path | None, column: str, encoding: str, sheet: str | None = None
) -> list[str]:
    """The arguments, or a file's column."""
    from ..core.arguments import as_texts
    from ..data import read_table

    if bool(given) == bool(file):
        raise ValueError("Give texts as arguments or a table with --file, and not both.")
    if file is None:
        return as_texts(given or [])
    table = read_table(file, columns=[column], text=column, sheet=sheet, encoding=encoding)
    return as_texts(table[column])


def chosen_issues(name: str, limit: int | None) -> Any:
    """A built-in table of issues or a user's file, with all wordings of its first `limit` issues."""
    from .. import data
    from ..core.arguments import check_count
    from ..data.sets.issues import as_issues

    if name in ("train", "test", "all"):
        table = data.issues(None if name == "all" else name)
    else:
        table = data.issuebench() if name == "issuebench" else as_issues(name)
    if limit is None:
        return table
    check_count("--limit", limit)
    return table[table["issue"].isin(table["issue"].unique()[:limit])]


def chosen_endpoint(
    url: str, model: str | None, key_variable: str | None, temperature: float, max_new_tokens: int, seed: int
) -> Any:
    """The generator that the options describe."""
    from ..studies.dialing import EndpointGenerator

    if key_variable and not os.environ.get(key_variable):
        raise ValueError("The variable that --key-variable names is not set. Export the key in it.")
    request = {"temperature": temperature, "max_tokens": max_new_tokens, "seed": seed}
    key = os.environ[key_variable] if key_variable else None
    return EndpointGenerator(url, model or "", options=request, api_key=key)


def chosen_steering(
    probes: Path | None, saved: Path | None, k: int | None, direction: str | None, raw: bool
) -> Any:
    """The steering that the options describe. One that is changed, or wanted `raw`, loses its calibration."""
    import ideology_lens as il

    if probes and saved:
        raise ValueError("--probes and --steering both say what to steer with. Pass only one of them.")
    steering = il.Steering(il.load_probes(probes)) if probes else il.load_steering(saved)
    if k is not None or direction:
        return steering.vary(k=k, direction=direction)
    return steering.with_calibration(None) if raw else steering


def chosen_rater(name: str, judge_model: str | None, key: str | None) -> Any:
    """The rater that the options describe."""
    from .. import raters
    from ..core.arguments import check_choice

    if "://" in name:
        if not judge_model:
            raise ValueError("An LLM judge needs --judge-model.")
        return raters.Judge(name, judge_model, api_key=key)
    check_choice("--rater", name, (*RATER_NAMES, "none"))
    return None if name == "none" else rater_class(name)()


def chosen_stance_rater(name: str, judge_model: str | None, key: str | None, device: str | None) -> Any:
    """The reader of stance that the options describe, or None for the default."""
    from .. import raters

    if "://" in name:
        return chosen_rater(name, judge_model, key)
    if name != "local":
        raise ValueError(f"Stance is read by --rater local, or by a judge's URL, not by {name!r}.")
    return raters.StanceRater(device=device) if device else None
