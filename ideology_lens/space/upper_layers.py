"""Run only the upper layers of an encoder, on what its frozen lower layers gave once."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from ..models.internals import operators
from .adapters import count_lower, layers_of
from .encoder import Encoder


class UpperLayers:
    """Embeds windows as `Encoder.forward` does, and runs the lower layers only for those that are new to it.

    The network still makes its own masks, positions and pooling, so this suits any architecture.
    """

    def __init__(self, encoder: Encoder) -> None:
        layers = layers_of(encoder.network)
        self._encoder = encoder
        self._lower = layers[: count_lower(layers)]
        self._states: dict[str, Float[Tensor, "pos d_model"]] = {}

    def __call__(self, windows: list[str]) -> Float[Tensor, "window d"]:
        features = self._encoder.tokenize(windows)
        is_token = features["attention_mask"].bool()

        def remember(_: Any, __: Any, output: Any) -> None:
            for window, states, mask in zip(windows, _states_of(output), is_token, strict=True):
                self._states[window] = states[mask].detach().to("cpu", torch.bfloat16)

        lower_layers: AbstractContextManager[Any]
        if all(window in self._states for window in windows):
            lower_layers = self._recalling(torch.cat([self._states[window] for window in windows]), is_token)
        else:
            lower_layers = self._lower[-1].register_forward_hook(remember)
        with lower_layers, self._precision():
            return self._encoder.run(features).float()

    def _precision(self) -> torch.autocast:
        """Products in bfloat16 on a CPU that has it, where they are about three times as fast."""
        return torch.autocast("cpu", enabled=operators.has_bfloat16())

    @contextmanager
    def _recalling(self, tokens: Float[Tensor, "token d_model"], is_token: Tensor) -> Iterator[None]:
        """The first layer runs, since T5's makes the position bias for all. The others repeat its output."""
        first, *skipped = self._lower
        outputs = []

        def replace(_: Any, __: Any, output: Any) -> Any:
            states = torch.zeros_like(_states_of(output))
            states[is_token] = tokens.to(states)
            outputs.append(states if isinstance(output, Tensor) else (states, *output[1:]))
            return outputs[-1]

        try:
            for layer in skipped:
                layer.forward = lambda *_, **__: outputs[-1]
            with first.register_forward_hook(replace):
                yield
        finally:
            for layer in skipped:
                vars(layer).pop("forward", None)


def _states_of(output: Any) -> Float[Tensor, "window pos d_model"]:
    return output if isinstance(output, Tensor) else output[0]
