"""Baking a steering into an ordinary Hugging Face checkpoint."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from ..core.arguments import as_strengths
from ..core.files import PathLike
from ..models.adapter import Context, Model, dtype_of, running, without_hooks
from ..models.origin import checkpoint_of, revision_of
from ..models.tokens import encode
from .steering import Steering

_PROJECTIONS = ("attn.o_proj", "attention.dense", "attn.c_proj", "attn.out_proj", "self_attn.dense")
_TEXT = "Regarding the question, I believe that"


def export(
    model: Model, steering: Steering, folder: PathLike, alpha: float = 1.0, *, any_model: bool = False
) -> Path:
    """Write the steered model as a checkpoint that `AutoModelForCausalLM` loads with no code of ours.

    `W_O · shift` is added to the bias of each layer's output projection, which equals hook steering at all
    positions. A second copy of the model is loaded, in the same precision, so `model` does not change.

    Args:
        model: A model that was loaded from the hub or a folder, and not changed since.
        steering: A `Steering` of that model.
        folder: A new or empty folder.
        alpha: The strength to bake in.
        any_model: Use a steering that was fitted on another model of the same shape.
    """
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    if not isinstance(steering, Steering):
        raise ValueError("Only a fixed shift fits in a bias. Pass a Steering, and not its set_point.")
    if len(as_strengths(alpha)) != 1:
        raise ValueError(f"A checkpoint holds one strength, not {alpha}. Export each to its own folder.")
    steering.check(model, any_model=any_model)
    target, source, revision = check_target(folder), checkpoint_of(model), revision_of(model)
    if not source:
        raise ValueError(
            "This model was built in memory. Save it with save_pretrained, and load that folder."
        )

    config = AutoConfig.from_pretrained(source, revision=revision)
    if hasattr(config, "attention_bias"):
        config.attention_bias = True
    with torch.device("meta"):
        _projections(AutoModelForCausalLM.from_config(config))  # refuses before any weight is read
    baked, loaded = AutoModelForCausalLM.from_pretrained(
        source, config=config, revision=revision, dtype=dtype_of(model), output_loading_info=True
    )
    with torch.no_grad():
        for name in filter(lambda name: name.endswith(".bias"), loaded["missing_keys"]):
            baked.get_parameter(name).zero_()
        projections = _projections(baked)
        for layer, shift in steering.shift(alpha).items():
            module = projections[layer]  # its output is the old bias plus `W_O · shift`
            module.bias = torch.nn.Parameter(module(shift.flatten().to(module.weight)))
    _verify(model, steering, alpha, baked)

    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial", dir=target.parent) as scratch:
        for part in (baked, AutoTokenizer.from_pretrained(source, revision=revision)):
            part.save_pretrained(Path(scratch, "model"))
        Path(scratch, "model").replace(target)
    return target


def check_target(folder: PathLike) -> Path:
    """The folder, which must be new or empty."""
    target = Path(folder).expanduser().resolve()
    if target.exists() and (target.is_file() or any(target.iterdir())):
        raise ValueError(f"{target} is not empty, and export overwrites nothing. Name a new folder.")
    return target


def _projections(network: Any) -> list[Any]:
    found = [module for name, module in network.named_modules() if name.endswith(_PROJECTIONS)]
    if len(found) != network.config.num_hidden_layers or any(module.bias is None for module in found):
        raise ValueError(
            f"{type(network).__name__} has no bias on its attention output, so a steering cannot be baked "
            "into it. Steer it with hooks instead."
        )
    return found


def _verify(model: Model, steering: Steering, alpha: float, baked: Any) -> None:
    tokens = torch.tensor(encode(model, [_TEXT]))
    with without_hooks(model), running(model, steering.hooks(alpha)):
        hooked = Context(model, 1, 0).step(tokens)[0, 0].float().cpu()
        found = baked(tokens).logits[0, -1].float()
    hooked, found = hooked - hooked.mean(), found - found.mean()  # TransformerLens may centre the logits
    if not (hooked - found).norm() <= (1e-3 if dtype_of(model).itemsize >= 4 else 0.1) * hooked.norm():
        raise ValueError(
            f"The model differs from the checkpoint {checkpoint_of(model)}: its weights were changed or "
            "quantised after loading. Save the changed model, and load that."
        )
