"""Copies of a Hugging Face model that share its weights.

TransformerLens rewires the model that it wraps, so it is given a copy of the modules, and the user's own
model stays as it was.
"""

import copy
from typing import Any

import torch
from torch import nn


def shared_copy(
    network: Any,
    device: torch.device | None = None,
    dtype: torch.dtype | None = None,
    *,
    live: bool = True,
) -> Any:
    """New modules around the same weights. Only a weight that must be moved or cast is copied.

    Args:
        network: Any module.
        device: Where the copy is to be. By default where the network is.
        dtype: The type of the copy's weights. Buffers keep theirs, as in `from_pretrained`: rotary
            frequencies in half precision would shift every position.
        live: Share the parameter objects and PEFT's layers too, so that training the network or switching
            an adapter acts on both. Without it, the copy can be frozen, quantised or merged on its own.
    """
    adapters = adapter_layers(network)
    replacements: dict[int, Any] = {id(layer): layer for layer in adapters} if live else {}
    merged_into = set() if live else {id(weight) for layer in adapters for weight in layer.parameters()}
    for weight in network.parameters():
        if live and device in (None, weight.device) and dtype in (None, weight.dtype):
            replacements[id(weight)] = weight
            continue
        wanted_dtype = dtype if weight.is_floating_point() else None
        converted = weight.detach().to(device=device, dtype=wanted_dtype, copy=id(weight) in merged_into)
        replacements[id(weight)] = nn.Parameter(converted, weight.requires_grad)
    for buffer in network.buffers():
        replacements[id(buffer)] = buffer.detach().to(device=device)
    for module in network.modules():
        offloaded = getattr(getattr(module, "_hf_hook", None), "weights_map", None)  # accelerate's store
        if offloaded is not None:
            replacements[id(offloaded)] = offloaded
    return copy.deepcopy(network, replacements)


def adapter_layers(network: Any) -> list[Any]:
    """The layers that PEFT has put into a network."""
    return [module for module in network.modules() if hasattr(module, "_disable_adapters")]


def adapter_state(layers: list[Any]) -> list[Any]:
    """Which adapters of these layers are switched on, and how strongly."""
    return [
        (layer.disable_adapters, list(layer.active_adapters), dict(getattr(layer, "scaling", {})))
        for layer in layers
    ]
