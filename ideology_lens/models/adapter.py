"""The one module that knows how `HookedTransformer` and `TransformerBridge` differ."""

import copy
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
import xxhash
from jaxtyping import Float, Int
from torch import Tensor

from ..engine.products import few_rows
from .origin import checkpoint_of, revision_of

Model = Any
"""A `TransformerBridge` or a `HookedTransformer`. Neither is imported, since importing them takes seconds."""

Hook = tuple[str, Callable[..., Tensor | None]]
"""A hook point's name and its function, as `model.hooks(fwd_hooks=...)` takes them."""


def hook_z(layer: int) -> str:
    """The hook point of a layer's head outputs, shaped `[batch, pos, head, d_head]`."""
    return f"blocks.{layer}.attn.hook_z"


def hook_resid(layer: int) -> str:
    """The hook point of the residual stream after a layer, shaped `[batch, pos, d_model]`."""
    return f"blocks.{layer}.hook_resid_post"


def depth_guard(layer: int) -> list[Any]:
    """Entries for `fwd_hooks` that refuse a model without this layer, which a 3.9 bridge would pass over.

    They hook nothing. The first is a filter that sees every hook point's name, and the second judges those.
    """
    names: set[str] = set()

    def judge(_: str) -> None:
        lacking = names and not any(name.startswith(f"blocks.{layer}.") for name in names)
        names.clear()
        if lacking:
            raise ValueError(f"Layer {layer} is out of range for this model. Layers count from 0.")

    return [(sees, lambda z, hook: None) for sees in (names.add, judge)]


def check_model(model: Model) -> None:
    """Refuse anything that is not a TransformerLens model with a tokenizer."""
    if not (hasattr(model, "cfg") and hasattr(model, "hook_dict")):
        raise ValueError(
            f"Expected a TransformerBridge or HookedTransformer but got a {type(model).__name__}. "
            "Load one with il.load_model(name)."
        )
    if getattr(model, "tokenizer", None) is None:
        raise ValueError("The model has no tokenizer. Set model.tokenizer first.")


def device_of(model: Model) -> torch.device:
    """Where the model takes its tokens."""
    device = next(_network(model).parameters()).device
    return torch.device("cpu") if device.type == "meta" else device  # weights offloaded to disk


def dtype_of(model: Model) -> torch.dtype:
    """The type in which the model computes."""
    return next(p.dtype for p in _network(model).parameters() if p.is_floating_point())


def checksum(model: Model) -> str:
    """A digest of the model's settings and weights, which is the same in every process."""
    check_model(model)
    network = _network(model)
    settings = (network.config if _is_bridge(model) else model.cfg).to_dict()
    kept = {k: v for k, v in settings.items() if k != "device" and not k.startswith("_")}
    facts = type(network).__name__, revision_of(model), sorted(end_tokens(model)), sorted(kept.items())
    found = xxhash.xxh3_128(repr(facts).encode())
    for weight in network.parameters():
        found.update(str(weight.dtype).encode())
        if weight.is_meta:  # offloaded to disk
            found.update(checkpoint_of(model).encode())
        else:
            found.update(weight.data.flatten().view(torch.uint8).numpy(force=True).data)
    return found.hexdigest()


def weights_key(model: Model) -> int:
    """A number that changes when a weight is moved, replaced or trained."""
    weights = _network(model).parameters()
    return hash(tuple((p.data_ptr(), 0 if p.is_inference() else p._version) for p in weights))


def end_tokens(model: Model) -> set[int]:
    """The tokens that end a text: the tokenizer's, and those of the model's generation settings."""
    listed = getattr(getattr(_network(model), "generation_config", None), "eos_token_id", None)
    return {model.tokenizer.eos_token_id, *(listed if isinstance(listed, list) else [listed])} - {None}


def is_recurrent(model: Model) -> bool:
    """Whether some layers keep a state other than keys and values, which `Context` cannot copy."""
    config = getattr(_network(model), "config", None)
    kinds = getattr(config, "layer_types", None) or getattr(config, "layers_block_type", None) or []
    return bool(set(kinds) - {"full_attention", "sliding_attention", "chunked_attention", "attention"})


def cache_room(model: Model) -> int:
    """How many positions a KV cache may hold in all: 4 GiB of them, or half a card's free memory."""
    cfg, device = model.cfg, device_of(model)
    budget = torch.cuda.mem_get_info(device)[0] // 2 if device.type == "cuda" else 4 * 2**30
    heads = getattr(cfg, "n_key_value_heads", None) or cfg.n_heads
    return budget // (2 * cfg.n_layers * heads * cfg.d_head * dtype_of(model).itemsize)


def batch_room(model: Model) -> int:
    """How many tokens a pass should hold: enough to fill a CPU, or what a card's free memory allows."""
    device = device_of(model)
    if device.type != "cuda":
        return 1024
    token_bytes = 64 * model.cfg.d_model * dtype_of(model).itemsize
    return min(max(torch.cuda.mem_get_info(device)[0] // 2 // token_bytes, 256), 32768)


def hooked_points(model: Model) -> list[Any]:
    """The hook points that hold a forward hook now."""
    return list({point for point in model.hook_dict.values() if point.fwd_hooks})


@contextmanager
def without_hooks(model: Model) -> Iterator[None]:
    """Set the model's present hooks aside for a while."""
    held = {point: point._forward_hooks for point in hooked_points(model)}
    try:
        for point in held:
            point._forward_hooks = OrderedDict()
        yield
    finally:
        for point, hooks in held.items():
            point._forward_hooks = hooks


@contextmanager
def running(model: Model, hooks: Sequence[Hook] = ()) -> Iterator[None]:
    """Run with these hooks, without dropout or gradients, and leave the model as it was."""
    points = model.hook_dict
    if missing := [name for name, _ in hooks if name not in points]:
        raise ValueError(f"The model has no {missing[0]}. Choose layers that have attention heads.")
    training = [module for module in {*model.modules(), *_network(model).modules()} if module.training]
    try:
        for module in training:
            module.training = False
        with torch.no_grad(), model.hooks(fwd_hooks=list(hooks)):
            yield
    finally:
        for module in training:
            module.training = True


class Context:
    """What some rows have read so far: their keys, values and attention mask.

    Args:
        rows: The batch size.
        capacity: How many positions it will hold. With 0, the model runs without a cache.
    """

    def __init__(self, model: Model, rows: int, capacity: int) -> None:
        self.model = model
        self.mask = torch.ones(rows, 0, dtype=torch.long, device=device_of(model))
        self.cache: Any = None
        if capacity and _is_bridge(model):
            from ..engine.cache import new_cache

            self.cache = new_cache(model.cfg.n_layers, capacity)
        elif capacity:
            from transformer_lens.cache.key_value_cache import TransformerLensKeyValueCache

            self.cache = TransformerLensKeyValueCache.init_cache(model.cfg, model.cfg.device, rows)

    def step(
        self, tokens: Int[Tensor, "row pos"], mask: Int[Tensor, "row pos"] | None = None, *, last: int = 1
    ) -> Float[Tensor, "row pos vocab"]:
        """Read more tokens, and return the logits that follow the `last` of them."""
        tokens = tokens.to(self.mask.device)
        mask = torch.ones_like(tokens) if mask is None else mask.to(tokens)
        self.mask = torch.cat([self.mask, mask], dim=1)
        with few_rows(tokens.numel(), tokens.device):
            if not _is_bridge(self.model):
                return self.model(tokens, attention_mask=mask, past_kv_cache=self.cache)[:, -last:]
            return self.model.original_model(
                input_ids=tokens,
                attention_mask=self.mask,
                position_ids=(self.mask.cumsum(1) - 1).clamp(min=0)[:, -tokens.shape[1] :],
                past_key_values=self.cache,
                use_cache=self.cache is not None,
                output_attentions=False,
                logits_to_keep=last,
            ).logits[:, -last:]

    def select(self, rows: Sequence[int]) -> None:
        """Keep these rows, in this order. A row may be named several times."""
        index = torch.tensor(rows)
        self._map(lambda tensor: tensor[index.to(tensor.device)])

    def branch(self, rows: Sequence[int]) -> "Context":
        """A context of these rows, for one step that stores nothing. This one stays as it is."""
        other = copy.copy(self)
        other.cache = copy.copy(self.cache)
        name = "layers" if _is_bridge(self.model) else "entries"
        setattr(other.cache, name, [copy.copy(layer) for layer in getattr(self.cache, name)])
        for layer in getattr(other.cache, name):
            layer.frozen = True
        if len(self.mask) == 1:
            other._map(lambda tensor: tensor.expand(len(rows), *tensor.shape[1:]))
        else:
            other.select(rows)
        return other

    def _map(self, change: Callable[[Tensor], Tensor]) -> None:
        self.mask = change(self.mask)
        if _is_bridge(self.model):
            for layer in self.cache.layers:
                layer.map(change)
        else:
            self.cache.previous_attention_mask = self.mask
            for entry in self.cache.entries:
                entry.past_keys, entry.past_values = change(entry.past_keys), change(entry.past_values)


def _is_bridge(model: Model) -> bool:
    return hasattr(model, "original_model")


def _network(model: Model) -> Any:
    return model.original_model if _is_bridge(model) else model
