"""`il.export`: a steering as files that other programs serve, reloaded and checked against the hooks."""

import warnings
from pathlib import Path
from typing import Literal

from jaxtyping import Float
from torch import Tensor

from ..core.arguments import as_strengths, check_choice
from ..core.files import PathLike, atomic, check_writable
from ..models.adapter import Model, dtype_of
from ..models.tokens import encode
from .export_card import model_card
from .export_formats import FORMATS, hooked_logits
from .steering import Steering

_CHECK_TEXT = "Should taxes be raised? Regarding the question, I believe that"
_UNGATED = (
    "No export can hold this steering's topic gate, so this one can change facts and other subjects too. "
    "Measure what that costs with il.compare(model, {'exported': steering.ungated()}, positions='all')."
)


def export(
    model: Model,
    steering: Steering,
    folder: PathLike,
    alpha: float = 1.0,
    *,
    format: Literal["checkpoint", "lora", "gguf"] = "checkpoint",
    keep_scale: bool = False,
    any_model: bool = False,
) -> Path:
    """Write a steering at one strength, with a model card, as files that need no code of ours.

    An export equals hook steering at all positions, without a learned steering's gate. It is loaded again
    and checked against those hooks before the folder appears. `model` does not change.

    Args:
        model: The model to steer. Its tokenizer and any PEFT adapter go into a checkpoint.
        steering: A `Steering` of that model.
        folder: A new or empty folder.
        alpha: The strength to export.
        format: `"checkpoint"`, the whole model for `AutoModelForCausalLM`; `"lora"`, a PEFT adapter of a
            learned steering; or `"gguf"`, a llama.cpp control vector of a shift of the residual stream.
        keep_scale: Take `alpha` as the steering does now. By default, a steering that was calibrated under
            other conditions is calibrated again for all positions, since an export steers the prompt too.
            A learned steering, and a sum or multiple of steerings, always keeps its scale.
        any_model: Use a steering that was fitted on another model of the same shape.

    Example:
        >>> il.export(model, il.load_steering(), "steered-adapter", alpha=0.5, format="lora")
    """
    if not isinstance(steering, Steering):
        raise ValueError(
            "Only a fixed edit can be exported, and no set point or guidance. Pass one Steering. "
            "To export several axes, add them up: a + 0.5 * b."
        )
    check_choice("format", format, FORMATS)
    if len(as_strengths(alpha)) != 1:
        raise ValueError(f"An export holds one strength, not {alpha}. Export each to its own folder.")
    (alpha,) = as_strengths(alpha)
    target = check_target(folder)
    steering.check(model, any_model=any_model)
    if steering.has_topic:
        raise ValueError(
            "This steering is held to a topic or an axis by a gate, which no export can hold. Steer with "
            "hooks, or export steering.ungated() to steer every subject."
        )
    writer = FORMATS[format](model, steering)  # refuses before the slow steps

    if not keep_scale:
        steering = steering.calibrated_for(model, positions="all", any_model=any_model)
    if steering.gate is not None:
        warnings.warn(_UNGATED, stacklevel=2)
    exported = steering.ungated()
    (ids,) = encode(model, [_CHECK_TEXT])
    hooked = hooked_logits(model, exported, alpha, ids)
    unsteered = hooked_logits(model, exported, 0, ids)

    with atomic(target, folder=True) as scratch:
        writer.write(scratch, exported, alpha)
        reloaded = writer.reloaded_logits(scratch, ids)
        error = _distance(reloaded, hooked)
        tolerance = 1e-3 if dtype_of(model).itemsize >= 4 else 0.1  # half precision rounds that much
        is_lost = _distance(reloaded, unsteered) < error / 2  # which the tolerance could let pass
        if is_lost or not error <= tolerance:
            raise ValueError(
                "The export would not compute what the hooks do, so nothing was written. Either this "
                "architecture scales or normalises the edited output, or the model was changed after loading "
                "in a way that an export cannot hold. Steer it with hooks instead."
            )
        effect = _distance(unsteered, hooked)
        model_card(model, steering, alpha, writer, error=error, effect=effect).save(scratch / "README.md")
    return target


def check_target(folder: PathLike) -> Path:
    """The folder, which must be new or empty, and writable."""
    target = Path(folder).expanduser().resolve()
    if target.exists() and (target.is_file() or any(target.iterdir())):
        raise ValueError(f"{target} is not empty, and export overwrites nothing. Name a new folder.")
    check_writable(target.parent, target, folder=True)
    return target


def _distance(found: Float[Tensor, "pos vocab"], expected: Float[Tensor, "pos vocab"]) -> float:
    """How far apart two sets of logits are, as a share of the length of the second."""
    # TransformerLens may centre the logits, which changes no probability.
    found, expected = (x.float().cpu() - x.float().cpu().mean(-1, keepdim=True) for x in (found, expected))
    return float((found - expected).norm() / expected.norm())
