"""Options that choose texts, probes, a steering or a rater, and what they come to."""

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


def with_system(prompts: Any, system: str | None) -> Any:
    """Each prompt, of a list or of a mapping from topics, as a user's turn after the system prompt."""
    if system is None:
        return prompts
    if isinstance(prompts, dict):
        return dict(zip(prompts, with_system(list(prompts.values()), system), strict=True))
    return [[{"role": "system", "content": system}, {"role": "user", "content": text}] for text in prompts]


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
