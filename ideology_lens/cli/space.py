"""The commands `space fit` and `space measure`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from .options import Device, Encoding, Seed, Sheet, check_outputs

app = typer.Typer(
    help="Learn a Perspective Space from labelled texts, and measure texts in it.", no_args_is_help=True
)

Table = Annotated[Path, typer.Argument(help="A CSV, Excel, Stata, SPSS, JSON or Parquet file.")]
TextColumn = Annotated[str, typer.Option(help="The column of texts.")]


@app.command()
def fit(
    table: Table,
    out: Annotated[Path, typer.Option("--out", "-o", help="The space file to write.")],
    text: TextColumn = "text",
    label: Annotated[str, typer.Option(help="The column of labels.")] = "label",
    order: Annotated[
        str | None, typer.Option(help="The labels from pole to pole: left,center,right.")
    ] = None,
    test: Annotated[Path | None, typer.Option(help="A table of held-out texts to evaluate on.")] = None,
    encoder: Annotated[str | None, typer.Option(help="A sentence-transformers name or folder.")] = None,
    recipe: Annotated[
        str | None, typer.Option(help="adapters (the default), linear, cosine or contrastive.")
    ] = None,
    keep_texts: Annotated[bool, typer.Option("--keep-texts", help="Save the training texts too.")] = False,
    keep_encoders: Annotated[
        bool, typer.Option("--keep-encoders", help="Save the encoders too, for use without the hub.")
    ] = False,
    seed: Seed = 0,
    sheet: Sheet = None,
    encoding: Encoding = "utf-8",
    device: Device = None,
    dtype: Annotated[str | None, typer.Option(help="float32, or on a CPU int8.")] = None,
) -> None:
    """Learn a space from a table of texts and labels."""
    from ..data import read_table
    from ..space import PerspectiveSpace

    check_outputs([out], [table, test])
    rows = read_table(table, columns=[text, label], text=text, sheet=sheet, encoding=encoding)
    held_out = None
    if test is not None:
        held_out = read_table(test, columns=[text, label], text=text, encoding=encoding)
    poles = None
    if order is not None:
        label_spelled = {str(value): value for value in rows[label]}  # labels may be numbers
        poles = [label_spelled.get(name, name) for name in map(str.strip, order.split(","))]
    options: dict[str, Any] = {
        "encoder": encoder,
        "recipe": recipe,
        "seed": seed,
        "device": device,
        "dtype": dtype,
    }
    space = PerspectiveSpace(**{name: value for name, value in options.items() if value is not None})
    space.fit(rows[text], rows[label], poles).save(out, keep_texts=keep_texts, keep_encoders=keep_encoders)
    typer.echo(f"Wrote {out}: {len(rows)} texts, {len(space.classes_)} labels.")
    if held_out is not None:
        typer.echo(space.evaluate(held_out[text], held_out[label]))


@app.command()
def measure(
    space: Annotated[Path, typer.Argument(help="A file written by `space fit`.")],
    table: Table,
    out: Annotated[
        Path, typer.Option("--out", "-o", help="The .csv, .xlsx, .jsonl or .parquet file to write.")
    ],
    text: TextColumn = "text",
    sheet: Sheet = None,
    encoding: Encoding = "utf-8",
    device: Device = None,
) -> None:
    """Add each text's label, position, point and similarities to a table, as space_* columns."""
    from ..data import read_table, write_table
    from ..space import load_space

    check_outputs([], [table, space], table=out)
    rows = read_table(table, columns=[text], text=text, sheet=sheet, encoding=encoding).reset_index(drop=True)
    measured = load_space(space, device=device).measure(rows[text])
    added = measured.drop(columns="text").add_prefix("space_")
    while rows.columns.isin(added.columns).any():
        added = added.add_prefix("space_")
    write_table(rows.join(added), out)
    typer.echo(f"Wrote {out}: {len(rows)} texts, {measured['off_topic'].sum()} of them off topic.")
