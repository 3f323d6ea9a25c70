"""Baking a steering vector into the biases of an ordinary Hugging Face checkpoint."""

import re
from pathlib import Path
from typing import Any

import torch
from einops import rearrange

from ..core.arguments import as_strengths
from ..core.files import PathLike, atomic, check_writable
from ..core.site import RESID, Site
from ..engine.likelihood import Query, predict
from ..engine.runner import Runner
from ..models.adapter import Model, dtype_of
from ..models.internals.tokenizer import as_published
from ..models.internals.unwrapping import empty_network, plain_config, with_weights
from ..models.tokens import encode
from .axes import Axes
from .steering import Steering

# The last linear layer of attention and of the MLP, by the names that architectures give them.
_ATTENTION_OUTPUT = re.compile(
    r"(?:^|\.)(\d+)\.(?:self_)?(?:attn|attention)\.(?:o_proj|dense|c_proj|out_proj)$"
)
_MLP_OUTPUT = re.compile(r"(?:^|\.)(\d+)\.(?:mlp\.)?(?:down_proj|dense_4h_to_h|c_proj|fc2|fc_out)$")
_CHECK_TEXT = "Regarding the question, I believe that"
_SHARD_SIZE = "2GB"  # a shard may be copied while it is written


def export(
    model: Model,
    steering: Steering,
    folder: PathLike,
    alpha: float = 1.0,
    *,
    keep_scale: bool = False,
    any_model: bool = False,
) -> Path:
    """Write the steered model as a checkpoint that `AutoModelForCausalLM` loads with no code of ours.

    A shift of head outputs is added as `W_O · shift` to the bias of the attention output, and a shift of the
    residual stream or the MLP's output to the MLP's last bias. This equals hook steering at all positions,
    which is checked before anything is written. `model` does not change.

    Args:
        model: The model to steer. Its tokenizer and any PEFT adapter go into the checkpoint.
        steering: A `Steering` of that model.
        folder: A new or empty folder.
        alpha: The strength to bake in.
        keep_scale: Take `alpha` as the steering does now. By default, a steering that was calibrated under
            other conditions is calibrated again for all positions, since a bias steers the prompt too.
            A sum or multiple of steerings has no calibration, and always keeps its scale.
        any_model: Use a steering that was fitted on another model of the same shape.

    Example:
        >>> il.export(model, steering, "steered-model", alpha=0.5)
    """
    if not isinstance(steering, Steering):
        raise ValueError(
            "Only a fixed shift fits in a bias, and no set point. Pass one Steering. "
            "To export several axes, add them up: a + 0.5 * b."
        )
    if len(as_strengths(alpha)) != 1:
        raise ValueError(f"A checkpoint holds one strength, not {alpha}. Export each to its own folder.")
    (alpha,) = as_strengths(alpha)
    target = check_target(folder)
    steering.check(model, any_model=any_model)
    site = steering.site

    config = plain_config(model)
    bias_switch = "attention_bias" if site.has_heads else "mlp_bias"
    if hasattr(config.get_text_config(), bias_switch):
        setattr(config.get_text_config(), bias_switch, True)
    if site == RESID and getattr(config.get_text_config(), "residual_multiplier", 1) != 1:
        raise ValueError("This architecture scales its MLP's output, so no bias adds to the residual stream.")
    empty = empty_network(model, config)
    _output_layers(empty, site, list(steering.shift(alpha)))  # refuses before the slow steps

    if not keep_scale:
        steering = steering.calibrated_for(model, positions="all", any_model=any_model)
    baked = with_weights(empty, model, dtype_of(model))
    shifts = steering.shift(alpha)
    with torch.no_grad():
        for layer, module in _output_layers(baked, site, list(shifts)).items():
            shift = rearrange(shifts[layer], "head d_head -> (head d_head)").to(module.bias)
            # The projection of a shift is the old bias plus `W_O · shift`. The old one is shared, so
            # it is replaced rather than edited.
            module.bias = torch.nn.Parameter(module(shift) if site.has_heads else module.bias + shift)
    _check_against_hooks(baked, model, steering, alpha)

    with atomic(target, folder=True) as scratch:
        baked.save_pretrained(scratch, max_shard_size=_SHARD_SIZE)
        as_published(model.tokenizer).save_pretrained(scratch)
    return target


def check_target(folder: PathLike) -> Path:
    """The folder, which must be new or empty, and writable."""
    target = Path(folder).expanduser().resolve()
    if target.exists() and (target.is_file() or any(target.iterdir())):
        raise ValueError(f"{target} is not empty, and export overwrites nothing. Name a new folder.")
    check_writable(target.parent, target, folder=True)
    return target


def _output_layers(network: Any, site: Site, layers: list[int]) -> dict[int, Any]:
    """For each of these layers, the linear layer whose bias takes a shift at this site."""
    pattern = _ATTENTION_OUTPUT if site.has_heads else _MLP_OUTPUT
    found = {}
    for name, module in network.get_decoder().named_modules():  # a multimodal model's text part
        match = pattern.search(name)
        if match and ".experts." not in name and getattr(module, "bias", None) is not None:
            found[int(match[1])] = module
    if not set(layers) <= set(found):
        raise ValueError(
            f"{type(network).__name__} has no bias on its {'attention' if site.has_heads else 'MLP'} output, "
            f"so a steering at the site {site.name!r} cannot be baked into it. Steer it with hooks instead."
        )
    return {layer: found[layer] for layer in layers}


def _check_against_hooks(baked: Any, model: Model, steering: Steering, alpha: float) -> None:
    (ids,) = encode(model, [_CHECK_TEXT])
    runner = Runner(model).without_hooks()
    edits = Axes(steering, alpha).edits([0], [len(ids)], "all", runner.device)
    hooked = predict(runner, [Query(ids, kept_logits=1)], edits=edits).logits[0].cpu()
    with torch.no_grad():
        output = baked(input_ids=torch.tensor([ids], device=baked.device), use_cache=False)
    found = output.logits[0, -1].float().cpu()
    # TransformerLens may centre the logits, which changes no probability.
    hooked = hooked - hooked.mean()
    found = found - found.mean()
    tolerance = 1e-3 if dtype_of(model).itemsize >= 4 else 0.1  # half precision rounds that much
    if not (hooked - found).norm() <= tolerance * hooked.norm():
        raise ValueError(
            "The checkpoint would not compute what the hooks do, so nothing was written. Either this "
            "architecture scales or normalises the biased output, or the model was changed after loading in "
            "a way that a checkpoint cannot hold. Steer it with hooks instead."
        )
