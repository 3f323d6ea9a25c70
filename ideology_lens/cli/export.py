"""The command `export`."""

from pathlib import Path
from typing import Annotated

import typer

from .choices import Direction, Heads, Probes, Raw, SavedSteering, chosen_steering
from .options import (
    Device,
    Dtype,
    ModelName,
    load_model,
)


def export(
    folder: Annotated[Path, typer.Argument(help="A new folder for the files.")],
    alpha: Annotated[float, typer.Option(help="The strength. Text stays coherent from -1 to 1.")],
    format: Annotated[
        str, typer.Option(help="checkpoint, lora (a learned steering) or gguf (a residual shift).")
    ] = "checkpoint",
    probes: Probes = None,
    saved: SavedSteering = None,
    model: ModelName = None,
    k: Heads = None,
    direction: Direction = None,
    raw: Raw = False,
    keep: Annotated[
        bool, typer.Option("--keep-scale", help="Take alpha as the saved steering does.")
    ] = False,
    device: Device = None,
    dtype: Dtype = None,
) -> None:
    """Write a steering as a Hugging Face checkpoint, a LoRA adapter or a GGUF control vector."""
    import ideology_lens as il

    from ..core.arguments import check_choice
    from ..interventions.export import check_target
    from ..interventions.export_formats import FORMATS

    check_choice("--format", format, FORMATS)
    check_target(folder)
    steering = chosen_steering(probes, saved, k, direction, raw)
    loaded = load_model(model, device, dtype)
    # As `steer` does, give alpha a scale where the options make a new steering.
    if (probes or k is not None or direction) and not (raw or keep):
        steering = steering.calibrate(loaded, positions="all")
    written = il.export(loaded, steering, folder, alpha, format=format, keep_scale=keep)  # type: ignore[arg-type]
    typer.echo(f"Wrote {written}")
