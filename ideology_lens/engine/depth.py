"""Starting a forward pass part of the way up the model."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from ..models.adapter import Model


@contextmanager
def recording_layers(model: Model) -> Iterator[list[Any]]:
    """Yield a list that takes each layer's output during a forward pass, for `starting_at`."""
    outputs: list[Any] = []
    with ExitStack() as stack:
        for block in model.blocks:
            stack.enter_context(block.register_forward_hook(lambda _, __, output: outputs.append(output)))
        yield outputs


@contextmanager
def starting_at(model: Model, layer: int, recorded: list[Any], copies: int) -> Iterator[None]:
    """Compute no layer below `layer`, but take their recorded output, with its rows repeated."""
    with ExitStack() as stack:
        if layer:
            output = recorded[layer - 1]
            stream = (output[0] if isinstance(output, tuple) else output).repeat(copies, 1, 1)
            given = (stream, *[None] * (len(output) - 1)) if isinstance(output, tuple) else stream
            for block in list(model.blocks)[:layer]:
                own = vars(block)  # accelerate may have put a forward of its own here
                stack.callback(own.update, {"forward": own["forward"]} if "forward" in own else {})
                stack.callback(own.pop, "forward")
                own["forward"] = lambda *_, **__: given
        yield
