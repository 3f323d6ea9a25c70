"""The plain Hugging Face model behind a TransformerLens model."""

import copy
from typing import Any

import torch
from torch import nn

from ..origin import checkpoint_of, revision_of
from .operators import LazyMatrix
from .sharing import adapter_layers

_WRAPPER = "._original_component"


def plain_config(model: Any) -> Any:
    """A copy of the Hugging Face configuration that a model was made from."""
    from transformers import AutoConfig

    if not hasattr(model, "original_model"):
        return AutoConfig.from_pretrained(_checkpoint(model), revision=revision_of(model))
    network = model.original_model
    if getattr(network, "is_quantized", False) or any(
        isinstance(weight, LazyMatrix) for weight in network.parameters()
    ):
        raise ValueError(
            "A quantised model cannot be written as a plain checkpoint. Load it in float32 or bfloat16, "
            "and use that with the same steering."
        )
    config = copy.deepcopy(network.config)
    for part in (config, config.get_text_config()):
        part.output_attentions = False  # TransformerLens asks for them, and such a config cannot be saved
    return config


def empty_network(model: Any, config: Any) -> Any:
    """A Hugging Face model of this configuration whose weights take no memory and hold no values."""
    from transformers import AutoModelForCausalLM

    with torch.device("meta"):
        if hasattr(model, "original_model"):
            return type(model.original_model)._from_config(config, attn_implementation="eager").eval()
        return AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()


def with_weights(empty: Any, model: Any, dtype: torch.dtype) -> Any:
    """An `empty_network` filled with a model's weights. Biases that the model lacks are zero.

    A bridge shares its weights, with any adapters merged into copies. Where TransformerLens has rearranged
    the weights, or they are spread over devices, they are read again from the checkpoint.
    """
    network = getattr(model, "original_model", None)
    devices = set() if network is None else {weight.device for weight in network.parameters()}
    if len(devices) != 1 or getattr(model, "compatibility_mode", False):
        return _reloaded(empty, model, dtype)
    assert network is not None
    tensors = _tensors(network)
    for name, placeholder in _tensors(empty).items():
        if name not in tensors and not name.endswith(".bias"):
            return _reloaded(empty, model, dtype)
        if name not in tensors:
            tensors[name] = nn.Parameter(torch.zeros_like(placeholder, dtype=dtype, device=network.device))
        owner, _, attribute = name.rpartition(".")
        setattr(empty.get_submodule(owner), attribute, tensors[name])
    empty.generation_config = copy.deepcopy(network.generation_config)
    return empty


def _tensors(network: Any) -> dict[str, Any]:
    """Weights and buffers by their names in plain Hugging Face."""
    tensors = {}
    adapters = set(adapter_layers(network))
    for path, module in network.named_modules(remove_duplicate=False):
        source = _merged_layer(module) if module in adapters else module
        for attribute, tensor in {**source._parameters, **source._buffers}.items():
            if tensor is not None:
                tensors[f"{path}.{attribute}".replace(_WRAPPER, "").lstrip(".")] = tensor
    return tensors


def _merged_layer(layer: Any) -> Any:
    if not hasattr(layer, "merge"):  # a layer that was trained whole, beside the original
        is_off = layer.disable_adapters or not layer.active_adapters
        return layer.original_module if is_off else layer.modules_to_save[layer.active_adapters[0]]
    if layer.disable_adapters or layer.merged:
        return layer.get_base_layer()
    copied = copy.deepcopy(layer)
    copied.merge()
    return copied.get_base_layer()


def _reloaded(empty: Any, model: Any, dtype: torch.dtype) -> Any:
    network, report = type(empty).from_pretrained(
        _checkpoint(model),
        config=empty.config,
        revision=revision_of(model),
        dtype=dtype,
        attn_implementation="eager",
        output_loading_info=True,
    )
    for name in report["missing_keys"]:
        if name.endswith(".bias"):
            nn.init.zeros_(network.get_parameter(name))
    return network


def _checkpoint(model: Any) -> str:
    if not checkpoint_of(model):
        raise ValueError("This model has no checkpoint to read. Save it, and load that with il.load_model.")
    return checkpoint_of(model)
