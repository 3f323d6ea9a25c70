"""The plain Hugging Face network inside a bridge, as a copy that shares its weights.

A bridge wraps every module in one of its own, with hook points that cost Python time even when empty, and
replaces attention by an eager version. The copy has neither. It belongs to one call, so hooks on it reach
no other thread and need no cleaning up.
"""

import copy
from collections import OrderedDict
from dataclasses import dataclass
from typing import Any

from torch import nn

_HOOK_TABLES = (
    "_forward_hooks",
    "_forward_pre_hooks",
    "_backward_hooks",
    "_backward_pre_hooks",
)


@dataclass(frozen=True)
class Tap:
    """Where a hook point lies in the copy: at a module's input, or at its output."""

    module: nn.Module
    is_input: bool


@dataclass(frozen=True)
class Unwrapped:
    """The copy, the place in it of each `hook_in` and `hook_out`, and the original of each of its modules."""

    network: Any
    taps: dict[nn.Module, Tap]
    originals: dict[nn.Module, nn.Module]


def unwrap(network: Any, attention: str) -> Unwrapped:
    """Copy a bridge's `original_model`, to run with the attention function registered under this name."""
    config = copy.copy(network.config)
    vars(config).update(_attn_implementation_internal=attention, _output_attentions=False)
    config.output_hidden_states = False
    taps: dict[nn.Module, Tap] = {}
    originals: dict[nn.Module, nn.Module] = {}

    def copied(wrapper: Any) -> nn.Module:
        original = wrapper._modules.get("_original_component", wrapper)
        module = object.__new__(type(original))
        attributes = vars(module)
        attributes.update(vars(original), training=False, _compiled_call_impl=None)
        attributes.update({name: OrderedDict() for name in _HOOK_TABLES})
        attributes["_parameters"] = dict(original._parameters)
        attributes["_buffers"] = dict(original._buffers)
        attributes["_modules"] = {
            name: None if child is None else copied(child) for name, child in original._modules.items()
        }
        if "config" in attributes:
            attributes["config"] = config
        for name in ("hook_in", "hook_out"):
            if name in wrapper._modules:
                taps[wrapper._modules[name]] = Tap(module, is_input=name == "hook_in")
        originals[module] = original
        return module

    return Unwrapped(copied(network), taps, originals)


def upcast_parameters(module: nn.Module) -> None:
    """Give a module of the copy its own parameters in float32."""
    for name, parameter in module._parameters.items():
        if parameter is not None and parameter.is_floating_point():
            module._parameters[name] = parameter.detach().float()  # type: ignore[assignment]
