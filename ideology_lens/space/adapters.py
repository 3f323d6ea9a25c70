"""Low-rank adapters (Hu et al., 2021) on an encoder's upper layers, which train over cached lower layers."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

RANK = 8
MAX_TUNED_LAYERS = 8
# DeBERTa projects its position embeddings with these too, which the fast attention does once for all passes.
_LEFT_ALONE = ("query_proj", "key_proj")

Adapters = dict[str, Tensor]
"""For each linear layer, the factors `NAME.up` and `NAME.down` whose product is added to its weights."""


def layers_of(network: Any) -> list[nn.Module]:
    """The transformer layers of a `SentenceTransformer`. Static embeddings have none."""
    depth = getattr(getattr(network.transformers_model, "config", None), "num_hidden_layers", None)
    stacks = (module for module in network.modules() if isinstance(module, nn.ModuleList))
    return next((list(stack) for stack in stacks if len(stack) == depth), [])


def count_lower(layers: list[nn.Module]) -> int:
    """How many of the layers stay frozen: at least half."""
    return max(math.ceil(len(layers) / 2), len(layers) - MAX_TUNED_LAYERS)


def new_adapters(network: Any, seed: int) -> Adapters:
    """Adapters for the upper layers, which change nothing yet."""
    layers = layers_of(network)
    upper = set(nn.ModuleList(layers[count_lower(layers) :]).modules())
    generator = torch.Generator().manual_seed(seed)
    adapters = {}
    for name, module in network.named_modules():
        if module in upper and isinstance(module, nn.Linear) and not name.endswith(_LEFT_ALONE):
            bound = 1 / math.sqrt(module.in_features)
            down = torch.empty(RANK, module.in_features).uniform_(-bound, bound, generator=generator)
            adapters[f"{name}.down"] = down.to(network.device)
            adapters[f"{name}.up"] = torch.zeros(module.out_features, RANK, device=network.device)
    return adapters


def merge(network: nn.Module, adapters: Mapping[str, Tensor]) -> None:
    """Add the adapters to the weights, for good."""
    with torch.no_grad():
        for linear, up, down in _by_layer(network, adapters):
            linear.weight += (up.double() @ down.double()).to(linear.weight)


@contextmanager
def attached(network: nn.Module, adapters: Mapping[str, Tensor]) -> Iterator[None]:
    """Run the network with adapters that are still being trained."""
    hooks = [
        linear.register_forward_hook(lambda _, args, out, up=up, down=down: out + args[0] @ down.T @ up.T)
        for linear, up, down in _by_layer(network, adapters)
    ]
    try:
        yield
    finally:
        for hook in hooks:
            hook.remove()


def _by_layer(network: nn.Module, adapters: Mapping[str, Tensor]) -> Iterator[tuple[Any, Tensor, Tensor]]:
    for name in (key.removesuffix(".up") for key in adapters if key.endswith(".up")):
        yield network.get_submodule(name), adapters[f"{name}.up"], adapters[f"{name}.down"]
