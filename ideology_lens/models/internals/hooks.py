"""Finding the hooks that a user has put on a model, and setting them aside."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from torch import nn
from torch.nn.modules import module as torch_module

_HOOK_TABLES = ("_forward_hooks", "_forward_pre_hooks")
# These libraries put hooks of their own on modules, which change no result.
_LIBRARIES = ("transformers.", "transformer_lens.model_bridge.")


def is_hook_point(module: nn.Module) -> bool:
    """Whether a module is a TransformerLens `HookPoint`."""
    return "fwd_hooks" in vars(module)


def hooked_modules(modules: Iterable[nn.Module]) -> list[nn.Module]:
    """The modules that hold a user's forward hook, whether TransformerLens's or plain PyTorch's."""
    return [
        module
        for module in modules
        if (module._forward_hooks or module._forward_pre_hooks)
        and not all(
            map(_is_a_librarys, [*module._forward_hooks.values(), *module._forward_pre_hooks.values()])
        )
    ]


def has_global_hooks() -> bool:
    """Whether a forward hook is registered for all modules at once."""
    return bool(torch_module._global_forward_hooks or torch_module._global_forward_pre_hooks)


@contextmanager
def without_hooks(modules: Iterable[nn.Module]) -> Iterator[None]:
    """Set the user's hooks on these modules aside for a while."""
    held = [(vars(module), name, vars(module)[name]) for module in modules for name in _HOOK_TABLES]
    try:
        for attributes, name, hooks in held:
            attributes[name] = OrderedDict((key, hook) for key, hook in hooks.items() if _is_a_librarys(hook))
        yield
    finally:
        for attributes, name, hooks in held:
            attributes[name] = hooks


def _is_a_librarys(hook: Any) -> bool:
    function = getattr(hook, "func", hook)  # a partial's
    return str(getattr(function, "__module__", "")).startswith(_LIBRARIES)


def has_patched_forward(network: nn.Module) -> bool:
    """Whether a module's `forward` was replaced, other than by accelerate, which only moves tensors."""
    return any("forward" in vars(module) and "_hf_hook" not in vars(module) for module in network.modules())
