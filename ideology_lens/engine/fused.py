"""Shorter forward functions for Llama's layers and their kin, for decoding on a CPU.

A step over a few rows is bound by the number of calls to torch, not by their arithmetic. These compute what
Hugging Face's functions do in about a third of the calls.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import rms_norm

from .attention import LayerAttention

Product = Callable[[Tensor], Tensor]

_FAMILIES = ("Llama", "Mistral", "Qwen2", "Qwen3", "SmolLM3")
_SHARED_INPUTS = {"Attention": ("q_proj", "k_proj", "v_proj"), "MLP": ("gate_proj", "up_proj")}


def shared_input_layers(module: nn.Module) -> list[nn.Module]:
    """The linear layers of a module that `fuse` computes as one, if it knows the module."""
    return [getattr(module, name) for name in _SHARED_INPUTS.get(_kind(module), ())]


def fuse(module: Any, joint: Product) -> None:
    """Give an attention module or an MLP a forward function that gets those layers' outputs from `joint`."""
    if _kind(module) == "MLP":
        vars(module)["forward"] = partial(_mlp, joint, module.act_fn.forward, module.down_proj.forward)
        return
    # Mistral has one window for all layers, and the others one for each.
    is_mistral = type(module).__name__.startswith("Mistral")
    window = getattr(module.config if is_mistral else module, "sliding_window", None)
    how = LayerAttention(module.layer_idx, module.scaling, window, None)
    norms = [module.q_norm, module.k_norm] if hasattr(module, "q_norm") else []
    shape = (module.config.num_attention_heads, module.config.num_key_value_heads, module.head_dim)
    rotates = bool(getattr(module, "use_rope", True))  # SmolLM3 leaves some layers without positions
    vars(module)["forward"] = partial(_attention, joint, module.o_proj, norms, how, shape, rotates)


def shorten_norm(module: Any) -> None:
    """Make an RMS norm one call, if it is of a known kind."""
    if _kind(module) == "RMSNorm":
        options = {"normalized_shape": module.weight.shape, "eps": module.variance_epsilon}
        vars(module)["forward"] = partial(rms_norm, weight=module.weight, **options)


def _kind(module: nn.Module) -> str:
    name = type(module).__name__
    is_stock = type(module).__module__.startswith("transformers.models.")
    return next(
        (name.removeprefix(family) for family in _FAMILIES if is_stock and name.startswith(family)), ""
    )


def _mlp(joint: Product, activation: Product, down: Product, x: Tensor) -> Tensor:
    gate, up = joint(x).chunk(2, dim=-1)
    return down(activation(gate).mul_(up))


def _attention(
    joint: Product,
    output: nn.Module,
    norms: Sequence[nn.Module],
    how: LayerAttention,
    shape: tuple[int, int, int],
    rotates: bool,
    hidden_states: Float[Tensor, "1 token d_model"],
    position_embeddings: tuple[Tensor, Tensor],
    attention: Callable[..., Tensor],
    **_: Any,
) -> tuple[Tensor, None]:
    n_heads, n_key_heads, d_head = shape
    n_tokens = hidden_states.shape[1]
    heads = joint(hidden_states).view(n_tokens, -1, d_head)
    queries_and_keys, values = heads.split_with_sizes([n_heads + n_key_heads, n_key_heads], 1)
    if norms:
        parts = queries_and_keys.split_with_sizes([n_heads, n_key_heads], 1)
        queries_and_keys = torch.cat([norm(part) for norm, part in zip(norms, parts, strict=True)], 1)
    if rotates:
        cos, signed_sin = _rotation(*position_embeddings)
        queries_and_keys = (
            queries_and_keys.roll(d_head // 2, -1).mul_(signed_sin).addcmul_(queries_and_keys, cos)
        )
    queries, keys = queries_and_keys.split_with_sizes([n_heads, n_key_heads], 1)
    return output(attention(how, queries, keys, values).reshape(1, n_tokens, -1)), None


@lru_cache(maxsize=1)  # every layer of a pass asks with the same tensors
def _rotation(cos: Tensor, sin: Tensor) -> tuple[Float[Tensor, "token 1 d_head"], ...]:
    """RoPE's `rotate_half` swaps the halves of a head and negates the first, so the sine takes that sign."""
    first, second = sin[0, :, None].chunk(2, dim=-1)
    return cos[0, :, None], torch.cat([-first, second], dim=-1)
