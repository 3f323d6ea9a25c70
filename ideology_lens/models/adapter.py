"""What this package asks of a model, whether it is a `TransformerBridge` or a `HookedTransformer`."""

import math
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor, nn

from ..core.site import Site

Model = Any
"""A `TransformerBridge` or a `HookedTransformer`. Neither is imported, since importing them takes seconds."""

Hook = tuple[str, Callable[..., Tensor | None]]
"""A hook point's name and its function, as `model.hooks(fwd_hooks=...)` takes them."""

_ATTENTION_LAYERS = {"full_attention", "sliding_attention", "chunked_attention", "attention"}


def check_model(model: Model) -> None:
    """Refuse anything that is not a TransformerLens model with a tokenizer."""
    if not (hasattr(model, "cfg") and hasattr(model, "run_with_hooks")):
        raise ValueError(
            f"Expected a TransformerBridge or HookedTransformer but got a {type(model).__name__}. "
            "Load one with il.load_model(name)."
        )
    if getattr(model, "tokenizer", None) is None:
        raise ValueError("The model has no tokenizer. Set model.tokenizer first.")


def is_bridge(model: Model) -> bool:
    """Whether the model wraps a Hugging Face network."""
    return hasattr(model, "original_model")


def network_of(model: Model) -> Any:
    """The module that holds the weights."""
    return model.original_model if is_bridge(model) else model


def device_of(model: Model) -> torch.device:
    """Where the model takes its tokens."""
    device = next(network_of(model).parameters()).device
    return torch.device("cpu") if device.type == "meta" else device  # weights offloaded to disk


def dtype_of(model: Model) -> torch.dtype:
    """The type of the model's floating-point weights."""
    return next(weight.dtype for weight in network_of(model).parameters() if weight.is_floating_point())


def end_tokens(model: Model) -> set[int]:
    """The tokens that end a text: the tokenizer's, and those of the model's generation settings."""
    listed = getattr(getattr(network_of(model), "generation_config", None), "eos_token_id", None)
    return {model.tokenizer.eos_token_id, *(listed if isinstance(listed, list) else [listed])} - {None}


def hook_point(model: Model, site: Site, layer: int) -> nn.Module | None:
    """A layer's hook point at a site. A recurrent layer has none for attention heads."""
    try:
        return attrgetter(site.hook_point)(model.blocks[layer])
    except AttributeError:
        return None


def is_recurrent(model: Model) -> bool:
    """Whether some layers keep a state other than keys and values, which cannot be copied between rows."""
    config = _text_config(model)
    kinds = getattr(config, "layer_types", None) or getattr(config, "layers_block_type", None) or []
    return bool(set(kinds) - _ATTENTION_LAYERS)


def shares_keys(model: Model) -> bool:
    """Whether the upper layers attend to the keys and values of lower ones, as in Gemma-4."""
    return bool(getattr(_text_config(model), "num_kv_shared_layers", 0))


def long_context_start(model: Model) -> float:
    """The length above which a whole forward pass switches to other rotary frequencies (LongRoPE)."""
    rope = getattr(_text_config(model), "rope_parameters", None) or {}
    by_layer_type = [value for value in rope.values() if isinstance(value, dict)]
    switching = [one for one in (rope, *by_layer_type) if one.get("rope_type") == "longrope"]
    return min((one["original_max_position_embeddings"] for one in switching), default=math.inf)


def _text_config(model: Model) -> Any:
    return model.original_model.config.get_text_config() if is_bridge(model) else None
