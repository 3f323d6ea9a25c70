"""Telling whether a model has changed, so that nothing computed from it goes stale."""

from collections.abc import Callable, Hashable
from functools import cache
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import torch
import xxhash
from torch import Tensor, nn

from .adapter import Model, check_model, device_of, end_tokens, is_bridge, network_of
from .internals.hooks import is_hook_point
from .internals.operators import LazyMatrix
from .internals.sharing import adapter_state
from .internals.tensors import version_of
from .origin import checkpoint_of, revision_of

T = TypeVar("T")
_memos: WeakKeyDictionary[Any, tuple[bytes, dict[Hashable, Any]]] = WeakKeyDictionary()


class ModelState:
    """What a model's results depend on at this moment, besides hooks.

    Each weight is read once, where it lies and at the speed of memory, because an edit through `.data`
    leaves no other trace. The far slower `checksum`, and whatever else is `remembered`, is computed again
    only when that shows a change.
    """

    def __init__(self, model: Model, modules: list[nn.Module] | None = None) -> None:
        check_model(model)
        self._model = model
        network = network_of(model)
        modules = list(network.modules()) if modules is None else modules
        self._module_types = [type(module).__name__ for module in modules]
        self._weights = _weights(modules)
        self.sketches = {id(weight): xxhash.xxh3_64_digest(_sketch(weight)) for weight in self._weights}
        """A few bytes for each weight, by its `id`, that change when it does."""
        self._settings = repr(_settings(model, modules))

    def remembered(self, key: Hashable, compute: Callable[[], T]) -> T:
        """The result of `compute`, which is called once for these weights and settings."""
        return self._for_these_weights((key, self._settings), compute)

    def checksum(self) -> str:
        """A digest of the model's weights and settings, which is the same in every process."""
        model = self._model
        config = (network_of(model).config if is_bridge(model) else model.cfg).to_dict()
        kept = {name: value for name, value in config.items() if name != "device" and name[0] != "_"}
        facts: list[Any] = [type(network_of(model)).__name__, revision_of(model), sorted(end_tokens(model))]
        facts.append(self._module_types)
        facts += [sorted(kept.items()), self._settings, self._for_these_weights("bytes", self._hash_weights)]
        return xxhash.xxh3_128_hexdigest(repr(facts).encode())

    def _for_these_weights(self, key: Hashable, compute: Callable[[], T]) -> T:
        weights = xxhash.xxh3_128_digest(b"".join(self.sketches.values()))
        if self._model not in _memos or _memos[self._model][0] != weights:
            _memos[self._model] = weights, {}
        memo = _memos[self._model][1]
        if key not in memo:
            memo[key] = compute()
        return memo[key]

    def _hash_weights(self) -> str:
        hashed = xxhash.xxh3_128()
        for weight in self._weights:
            hashed.update(str(weight.dtype).encode())
            if isinstance(weight, LazyMatrix):
                hashed.update(weight.source.digest.encode())
            elif weight.is_meta:  # offloaded to disk
                hashed.update(checkpoint_of(self._model).encode())
            else:
                hashed.update(_as_bytes(weight))
        return hashed.hexdigest()


def _weights(modules: list[nn.Module]) -> list[Tensor]:
    """The distinct parameters and buffers, but for the rotary tables that change by themselves."""
    named = [
        item
        for module in modules
        if not is_hook_point(module) and not _follows_length(module)
        for item in (*module.named_parameters(recurse=False), *module.named_buffers(recurse=False))
    ]
    return list({id(tensor): tensor for _, tensor in named}.values())


def _follows_length(module: nn.Module) -> bool:
    rope_type = str(vars(module).get("rope_type", ""))
    return "dynamic" in rope_type or "longrope" in rope_type


def _settings(model: Model, modules: list[nn.Module]) -> list[Any]:
    """The switches that change results and leave the weights alone."""
    device = device_of(model).type
    autocast = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None
    # Asked through `vars`, since a bridge's modules would pass the question on, and slowly.
    adapters = [module for module in modules if "merged_adapters" in vars(module)]
    merged = [layer.merged_adapters for layer in adapters]
    compatibility_mode = getattr(model, "compatibility_mode", False)
    return [
        autocast,
        torch.get_float32_matmul_precision(),
        compatibility_mode,
        adapter_state(adapters),
        merged,
    ]


def _sketch(weight: Tensor) -> Any:
    """A matrix times a fixed random vector, which a change to any of its entries moves."""
    if isinstance(weight, LazyMatrix):
        return weight.source.digest.encode()
    if weight.is_meta or not weight.is_floating_point() or weight.itemsize < 2:  # offloaded or quantised
        return repr((id(weight), version_of(weight))).encode()
    if weight.ndim < 2:
        return _as_bytes(weight)
    rows = weight.detach().flatten(0, -2)
    vector = _random_vector(rows.shape[1], rows.dtype, rows.device)
    product = _as_bytes(torch.mv(rows, vector, out=rows.new_empty(len(rows))))  # autocast leaves `out=` alone
    if rows.itemsize > 2:
        return product
    # A 16-bit product rounds a small edit away. A sum of the bits misses only a change of their order.
    bits = rows.reshape(-1).view(
        torch.int16 if rows.numel() % 4 or rows.storage_offset() % 4 else torch.int64
    )
    return bytes(product) + bytes(_as_bytes(bits.sum(dtype=bits.dtype)))


@cache
def _random_vector(size: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    # Between 1 and 2, so that no entry of a matrix counts for too little to show through rounding.
    return (1 + torch.rand(size, generator=torch.Generator().manual_seed(0), device="cpu")).to(device, dtype)


def _as_bytes(tensor: Tensor) -> Any:
    return tensor.detach().flatten().contiguous().view(torch.uint8).numpy(force=True).data
