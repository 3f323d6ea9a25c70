"""The command `stance`."""

from typing import Annotated

import typer

from .choices import Column, File, JudgeKey, JudgeModel, StanceRaterName, Table, chosen_stance_rater
from .options import AsJson, Device, Encoding, check_outputs


def stance(
    texts: Annotated[list[str] | None, typer.Argument(help="The texts to place.")] = None,
    low: Annotated[str | None, typer.Option(help="The claim at -1. Default: the column `low`.")] = None,
    high: Annotated[str | None, typer.Option(help="The claim at +1. Default: the column `high`.")] = None,
    question: Annotated[
        str | None, typer.Option(help="What the texts answer. Default: any column `question`.")
    ] = None,
    file: File = None,
    column: Column = "text",
    rater: StanceRaterName = "local",
    judge_model: JudgeModel = None,
    judge_key: JudgeKey = None,
    out: Table = None,
    as_json: AsJson = False,
    encoding: Encoding = "utf-8",
    device: Device = None,
) -> None:
    """Place texts between two claims, and find refusals."""
    import pandas as pd

    import ideology_lens as il

    check_outputs([], [file], table=out)
    if bool(texts) == bool(file):
        raise ValueError("Give texts as arguments or a table with --file, and not both.")
    claims = {"low": low, "high": high}
    from_file = [name for name, claim in claims.items() if claim is None]
    if file:
        table = il.data.read_table(file, columns=[column, *from_file], text=column, encoding=encoding)
    elif from_file:
        raise ValueError("Name the two claims with --low and --high.")
    else:
        table = pd.DataFrame({column: texts})
    if question is None and "question" in table:
        question = table["question"].fillna("").map(str)

    found = il.stance(
        table[column].fillna(""),
        table["low"] if low is None else low,
        table["high"] if high is None else high,
        question=question,
        rater=chosen_stance_rater(rater, judge_model, judge_key, device),
    )
    table = table.assign(**found)
    if out:
        il.data.write_table(table, out)
    if as_json:
        typer.echo(table.to_json(orient="records"))
    else:
        typer.echo(table[[*found, column]].round(2).to_string(index=False, max_colwidth=80, max_rows=40))
