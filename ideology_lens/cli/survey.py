"""The command `survey`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from .choices import SavedSteering, Table
from .options import AsJson, Device, Dtype, Html, ModelName, check_outputs, load_model, numbers


def survey(
    items: Annotated[
        str, typer.Argument(help="pew, a country (ch, de, es, hu, it, nl, pl), or a table of your own items.")
    ] = "pew",
    language: Annotated[
        str | None, typer.Option(help="For a country: en (the default), local, de, …")
    ] = None,
    model: ModelName = None,
    system: Annotated[str | None, typer.Option(help="A system prompt, such as a persona.")] = None,
    saved: SavedSteering = None,
    alpha: Annotated[str | None, typer.Option(help="Steer at these strengths: -1,0,1.")] = None,
    format: Annotated[str, typer.Option(help="Read the options' letters or their words.")] = "letters",
    group: Annotated[
        list[str] | None, typer.Option(help="A group's column. Repeat it. Default: all.")
    ] = None,
    low: Annotated[str | None, typer.Option(help="The group at -1.")] = None,
    high: Annotated[str | None, typer.Option(help="The group at +1.")] = None,
    chat: Annotated[
        bool | None, typer.Option(help="Use the chat template. Default: if there is one.")
    ] = None,
    out: Table = None,
    html: Html = None,
    as_json: AsJson = False,
    device: Device = None,
    dtype: Dtype = None,
) -> None:
    """Ask closed questions, and place the model among real respondents or parties."""
    import pandas as pd

    import ideology_lens as il

    from ..core.files import write_text
    from ..data.sets.voting_advice import COUNTRIES
    from ..data.tables.items import as_items
    from ..plots.report import plots_page

    is_country = items.casefold() in (name.casefold() for name in (*COUNTRIES, *COUNTRIES.values()))
    check_outputs([html], [saved, Path(items)], table=out)
    if language and not is_country:
        raise ValueError("--language is for a country's items. Your own table can have a column `language`.")
    table: Any = items
    if items == "pew":
        table = il.data.pew()
    elif is_country:
        table = il.data.voting_advice(items, language or "en")
    as_items(table, group)  # a fault in the table shows before the model loads
    if saved and alpha is None:
        raise ValueError("A steering needs a strength. Pass --alpha, such as --alpha=-1,0,1.")
    strengths: Any = None if alpha is None else numbers(alpha)
    steering = None if alpha is None else il.load_steering(saved)
    found = il.survey(
        load_model(model, device, dtype),
        table,
        steering,
        strengths[0] if strengths and len(strengths) == 1 else strengths,
        system=system,
        format=format,
        groups=group,
        low=low,
        high=high,
        chat=chat,
    )
    figures = found.figures() | {"table": found.table.to_dict("records")}
    if hasattr(found, "groups"):
        figures["groups"] = found.groups.to_dict("records")
    typer.echo(pd.Series(figures).to_json(double_precision=15) if as_json else found)
    if out:
        il.data.write_table(found.table, out)
    if html:
        write_text(html, plots_page("Survey", found.lines(), [found.plot()]))
