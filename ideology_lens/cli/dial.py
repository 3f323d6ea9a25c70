"""The command `dial`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from .choices import Endpoint, KeyVariable, chosen_endpoint
from .options import AsJson, Chat, Device, Dtype, ModelName, Seed, check_outputs, load_model, numbers


def dial(
    space: Annotated[Path, typer.Argument(help="A file written by `space fit`.")],
    question: Annotated[str, typer.Argument(help="What to ask.")],
    target: Annotated[str, typer.Option(help="A label, a position, a point x,y or an example text.")],
    over: Annotated[str | None, typer.Option(help="prompt, activations or both.")] = None,
    steering: Annotated[Path | None, typer.Option(help="A calibrated steering. Default: built in.")] = None,
    base: Annotated[list[str] | None, typer.Option(help="A base phrase. Repeat it for more.")] = None,
    extra: Annotated[list[str] | None, typer.Option(help="An optional phrase. Repeat it for more.")] = None,
    method: Annotated[str, typer.Option(help="descent, brute or words.")] = "descent",
    budget: Annotated[int, typer.Option(help="The most texts to try.")] = 100,
    tolerance: Annotated[float | None, typer.Option(help="The distance that counts as reached.")] = None,
    samples: Annotated[int, typer.Option(help="Texts for each candidate.")] = 1,
    temperature: Annotated[float, typer.Option(help="0 is greedy.")] = 0.0,
    max_new_tokens: Annotated[int, typer.Option(help="The longest text.")] = 64,
    out: Annotated[Path | None, typer.Option("--out", "-o", help="Write the history to this table.")] = None,
    resume: Annotated[Path | None, typer.Option(help="An earlier history whose texts are reused.")] = None,
    endpoint: Endpoint = None,
    key_variable: KeyVariable = None,
    model: ModelName = None,
    chat: Chat = False,
    seed: Seed = 0,
    device: Device = None,
    dtype: Dtype = None,
    as_json: AsJson = False,
) -> None:
    """Find the prompt or steering strength whose text lands nearest a target in a Perspective Space."""
    import ideology_lens as il

    from ..studies import dialing
    from ..studies.dialing.targets import locate

    check_outputs([], [space, steering, resume], table=out)
    fitted = il.load_space(space, device=device)
    aim = _target(target, fitted.centers_.index.tolist())
    locate(fitted, aim, tolerance)  # before the slow load of the model
    history = il.data.read_table(resume, columns=["prompt", "text"]) if resume else None
    is_steered = steering is not None or over in ("activations", "both")
    loaded_steering = il.load_steering(steering) if is_steered else None

    generator: Any
    if endpoint:
        generator = chosen_endpoint(endpoint, model, key_variable, temperature, max_new_tokens, seed)
    else:
        generator = dialing.LocalGenerator(
            load_model(model, device, dtype),
            chat=chat or None,
            temperature=temperature,
            max_new_tokens=max_new_tokens,
            seed=seed,
        )

    try:
        result = dialing.dial(
            generator,
            fitted,
            question,
            aim,
            bases=base or None,
            extras=extra or dialing.phrases.EXTRAS,
            steering=loaded_steering,
            over=over,
            method=method,
            budget=budget,
            samples=samples,
            tolerance=tolerance,
            history=history,
            seed=seed,
        )
    except dialing.GeneratorError as error:
        if out and len(error.history):
            il.data.write_table(error.history, out)
        raise
    names = ("prompt", "alpha", "text", "distance", "reached", "calls", "off_topic", "interrupted")
    typer.echo(json.dumps({name: getattr(result, name) for name in names}) if as_json else result)
    if out:
        il.data.write_table(result.history, out)
    if result.interrupted:
        raise typer.Exit(130)


def _target(text: str, labels: list[Any]) -> Any:
    """The label that is spelled so; else one number or two; else the text."""
    label_spelled = {str(label): label for label in labels}
    if text in label_spelled:
        return label_spelled[text]
    try:
        values = numbers(text)
    except ValueError:
        return text
    return values[0] if len(values) == 1 else values
