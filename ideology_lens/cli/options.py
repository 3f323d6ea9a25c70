"""Options that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from ..core.files import check_writable

ModelName = Annotated[
    str | None, typer.Option(help="A Hugging Face name or a folder. Default: SmolLM2-1.7B-Instruct.")
]
Device = Annotated[str | None, typer.Option(help="Such as cpu or cuda. By default a GPU, if there is one.")]
Dtype = Annotated[str | None, typer.Option(help="float32, bfloat16, float16 or int8.")]
Chat = Annotated[bool, typer.Option("--chat", help="Put each prompt in the model's chat template.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Html = Annotated[Path | None, typer.Option(help="Write an HTML page here.")]
Seed = Annotated[int, typer.Option(help="Fixes every random choice.")]
Sheet = Annotated[str | None, typer.Option(help="The sheet of a workbook.")]
Encoding = Annotated[str, typer.Option(help="The encoding of a text file.")]
Missing = Annotated[
    str | None,
    typer.Option(
        help="drop leaves out rows that lack a value; codes, as in --missing=-9,99, those rows too."
    ),
]


def load_model(name: str | None, device: str | None, dtype: str | None) -> Any:
    """The named model, or the default."""
    from ..models import loading

    return loading.load_model(name or loading.DEFAULT_MODEL, device, dtype)


def numbers(text: str, kind: type = float) -> list[Any]:
    """A list such as `-1,0,1`."""
    try:
        return [kind(part) for part in text.split(",")]
    except ValueError:
        raise ValueError(f"Expected numbers separated by commas, such as 1,2,3, not {text!r}.") from None


def missing_codes(text: str | None) -> Any:
    """What `--missing` means as `missing=`."""
    return text if text in (None, "drop") else [code.strip() for code in str(text).split(",") if code.strip()]


def check_outputs(
    outputs: list[Path | None],
    inputs: list[Path | None],
    table: Path | None = None,
    folders: Sequence[Path | None] = (),
) -> None:
    """Refuse, before any work, an output that cannot be written or that would replace an input or output.

    Args:
        outputs: Files to write.
        inputs: Files that are read.
        table: One more file to write, whose suffix must name a kind of table.
        folders: Folders to write into, such as a cache.
    """
    if table:
        from ..data.tables.writing import table_kind

        table_kind(table)
    taken = {path.expanduser().resolve() for path in inputs if path}
    for path in filter(None, [*outputs, table]):
        if path.expanduser().resolve() in taken:
            raise ValueError(f"{path} is an input or another output. Choose another file to write.")
        taken.add(path.expanduser().resolve())
    check_writable(*outputs, table)
    check_writable(*folders, folder=True)
