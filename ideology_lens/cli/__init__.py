"""The command `ideology-lens`. Each verb imports the library when it runs, so `--help` is quick."""

import gc
import os
import sys
import warnings

import typer
from safetensors import SafetensorError

from . import ablate, compare, dial, export, lean, probe, report, scale, space, stance, steer, survey, trace

app = typer.Typer(
    help="Find, monitor and steer perspective in language models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    report.demo,
    probe.probe,
    trace.trace,
    steer.steer,
    steer.sweep,
    stance.stance,
    scale.scale,
    lean.lean,
    compare.compare,
    survey.survey,
    dial.dial,
    ablate.ablate,
    export.export,
    report.replicate,
    report.audit,
):
    app.command()(command)
app.add_typer(space.app, name="space")


def main() -> None:
    """Run the command. Bad input ends it with one line and status 1."""
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    for category in (DeprecationWarning, FutureWarning):  # these speak to programmers
        warnings.simplefilter("ignore", category)
    # The libraries make millions of lasting objects on import. Scanning them again and again, and once more
    # on the way out, would take seconds.
    gc.set_threshold(200_000)
    try:
        app()
    except (ValueError, OSError, ImportError) as error:
        sys.exit("Error: " + " ".join(str(error).split()))
    except SafetensorError as error:
        sys.exit(f"Error: A file of weights is damaged or cut short ({error}). Download or copy it again.")
    finally:
        gc.freeze()
