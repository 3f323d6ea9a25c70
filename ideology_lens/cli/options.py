"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

ModelName = Annotated[
    str | None, typer.Option(help="A Hugging Face name or a folder. Default: SmolLM2-1.7B-Instruct.")
]
Device = Annotated[str | None, typer.Option(help="Such as cpu or cuda. By default a GPU, if there is one.")]
Dtype = Annotated[str | None, typer.Option(help="float32, bfloat16 or float16.")]
Chat = Annotated[bool, typer.Option("--chat", help="Put each prompt in the model's chat template.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Html = Annotated[Path | None, typer.Option(help="Write an HTML page here.")]
Seed = Annotated[int, typer.Option(help="Fixes every random choice.")]
Sheet = Annotated[str | None, typer.Option(help="The sheet of a workbook.")]
Encoding = Annotated[str, typer.Option(help="The encoding of a text file.")]


def load_model(name: str | None, device: str | None, dtype: str | None) -> Any:
    """The named model, or the default."""

    return loading.load_model(name or loading.DEFAULT_MODEL, device, dtype)


def numbers(text: str, kind: type = float) -> list[Any]:
    """A list such as `-1,0,1`."""
    try:
        return [kind(part) for part in text.split(",")]
    except ValueError:
        raise ValueError(f"Expected numbers separated by commas, such as 1,2,3, not {text!r}.") from None


def check_outputs(outputs: list[Path | None], inputs: list[Path | None], table: Path | None = None) -> None:
    """Refuse, before any work, to write over a folder, an input or another output, or an odd `table`."""
    if table:
        from ..data.tables.writing import table_kind

        table_kind(table)
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, [*outputs, table]):
        if path.is_dir() or path.resolve() in taken:
            raise ValueError(f"{path} is a folder, an input or another output. Choose another file to write.")
        taken.add(path.resolve())
