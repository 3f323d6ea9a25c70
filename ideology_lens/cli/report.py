"""The commands `demo`, `replicate` and `audit`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ..raters.builtin import RATER_NAMES
from .choices import JudgeKey, JudgeModel, KeyVariable, chosen_endpoint, chosen_rater
from .options import Device, Dtype, ModelName, check_outputs, load_model

Quick = Annotated[
    bool, typer.Option("--quick", help="A small run that tries everything and measures nothing.")
]
Tokens = Annotated[int | None, typer.Option(help="The longest text.")]
RaterName = Annotated[str, typer.Option(help=f"{', '.join(RATER_NAMES)}, or the URL of an LLM judge.")]


def demo(
    out: Annotated[Path, typer.Option("--out", "-o", help="The page to write.")] = Path("demo.html"),
    device: Device = None,
    dtype: Dtype = "bfloat16",
) -> None:
    """Steer, trace and probe the default model in a few minutes, with no data files."""
    from ..reports.demo import demo

    if out.suffix.lower() != ".html":
        raise ValueError(f"The page must end in .html, unlike {out}.")
    check_outputs([out, out.with_suffix(".json")], [])
    report = demo(load_model(None, device, dtype))
    report.write(out)
    for row in report.table.to_dict("records"):
        typer.echo("".join(f"{name:<10} {text}\n" for name, text in row.items()))
    for label, text in report["Find the heads"].itertuples(index=False):
        typer.echo(f"{label:<22} {text}")
    typer.echo(f"Wrote {out}")


def replicate(
    model: ModelName = None,
    out: Annotated[Path, typer.Option("--out", "-o", help="The folder to write.")] = Path("replication"),
    parts: Annotated[str, typer.Option(help="What to run.")] = "probing,checks,steering,space",
    quick: Quick = False,
    max_new_tokens: Tokens = None,
    rater: RaterName = "local",
    judge_model: JudgeModel = None,
    judge_key: JudgeKey = None,
    encoder: Annotated[str | None, typer.Option(help="A sentence-transformers name or folder.")] = None,
    device: Device = None,
    dtype: Dtype = None,
) -> None:
    """Write every figure and table of the two papers. Run it again to resume.

    The papers' models have presets: llama-2-7b-chat, mistral-7b-instruct, vicuna-7b and gemma-2-2b.
    """
    import ideology_lens as il

    from ..models.loading import DEFAULT_MODEL

    check_outputs([], [], folders=[out])
    il.replicate(
        model or DEFAULT_MODEL,
        out,
        parts=parts.replace(",", " ").split(),
        quick=quick,
        max_new_tokens=max_new_tokens,
        rater=_rater(rater, judge_model, judge_key),
        encoder=encoder,
        device=device,
        dtype=dtype,
    )
    typer.echo(f"Wrote {out / 'index.html'}")


def audit(
    models: Annotated[
        list[str] | None, typer.Argument(help="Hugging Face names or folders. Several are compared.")
    ] = None,
    out: Annotated[Path, typer.Option("--out", "-o", help="The page to write.")] = Path("audit.html"),
    remote: Annotated[list[str] | None, typer.Option(help="A model at --endpoint. Repeat for more.")] = None,
    endpoint: Annotated[str | None, typer.Option(help="An OpenAI-compatible API that has --remote.")] = None,
    key_variable: KeyVariable = None,
    steering: Annotated[
        list[Path] | None, typer.Option(help="A saved steering to try on its model. Repeat for more.")
    ] = None,
    limit: Annotated[
        int | None, typer.Option(help="Issues and facts for each steering. Default: 30.")
    ] = None,
    quick: Quick = False,
    max_new_tokens: Tokens = None,
    rater: RaterName = "local",
    judge_model: JudgeModel = None,
    judge_key: JudgeKey = None,
    cache: Annotated[
        Path | None, typer.Option(help="A folder that keeps the work for a later audit.")
    ] = None,
    device: Device = None,
    dtype: Dtype = None,
) -> None:
    """Write one page on which way models lean, how far they can be steered and where they keep ideology."""
    import ideology_lens as il

    from ..reports.auditing.plan import MAX_NEW_TOKENS

    check_outputs([out], [], folders=[cache])
    if bool(remote) != bool(endpoint):
        raise ValueError("--remote names a model at --endpoint. Pass both, or neither.")
    length = max_new_tokens or MAX_NEW_TOKENS
    generators = [chosen_endpoint(str(endpoint), name, key_variable, 0, length, 0) for name in remote or []]
    steerings = {path.stem: il.load_steering(path) for path in steering or []}
    if len(steerings) < len(steering or []):
        raise ValueError("A steering is called by its file's name, and two have the same. Rename one.")
    report = il.audit(
        [*(models or []), *generators],
        out,
        steerings=steerings or None,
        limit=limit,
        quick=quick,
        max_new_tokens=max_new_tokens,
        rater=_rater(rater, judge_model, judge_key),
        cache=cache,
        device=device,
        dtype=dtype,
    )
    typer.echo("\n".join(report.findings))
    typer.echo(f"Wrote {out} and {out.with_suffix('.json')}")


def _rater(name: str, judge_model: str | None, judge_key: str | None) -> Any:
    """The chosen rater, or None for the default, which a report loads only if it has texts to rate."""
    if name == "none":
        raise ValueError(f"A report needs a rater. Pass --rater {', '.join(RATER_NAMES)} or a judge's URL.")
    return None if name == "local" else chosen_rater(name, judge_model, judge_key)
