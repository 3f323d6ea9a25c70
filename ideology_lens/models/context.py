"""Forward passes through TransformerLens, whose two model classes keep a KV cache in different ways."""

from collections.abc import Sequence
from typing import Any

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from .adapter import Model, device_of, is_bridge, shares_keys


class Context:
    """What some rows have read so far: their keys, values and attention mask.

    Args:
        rows: The batch size.
        cached: Whether to keep keys and values for a later pass.
    """

    def __init__(self, model: Model, rows: int, *, cached: bool) -> None:
        self.model = model
        self.mask = torch.ones(rows, 0, dtype=torch.long, device=device_of(model))
        self.cache: Any = None
        if cached and is_bridge(model):
            from transformers import DynamicCache

            # Without a config it keeps every position, also under a sliding window, which the mask applies.
            self.cache = DynamicCache()
        elif cached:
            from transformer_lens.cache.key_value_cache import TransformerLensKeyValueCache

            self.cache = TransformerLensKeyValueCache.init_cache(model.cfg, model.cfg.device, rows)

    def forward(
        self, ids: Int[Tensor, "row pos"], is_real: Bool[Tensor, "row pos"] | None = None, *, last: int = 1
    ) -> Float[Tensor, "row pos vocab"]:
        """Read more tokens, of which some may be padding, and return the logits after the `last` of them."""
        mask = torch.ones_like(ids) if is_real is None else is_real.to(ids)
        self.mask = torch.cat([self.mask, mask], dim=1)
        if not is_bridge(self.model):
            return self.model(ids, attention_mask=mask, past_kv_cache=self.cache)[:, -last:]
        positions = (self.mask.cumsum(1) - 1).clamp(min=0)
        output = self.model.original_model(
            input_ids=ids,
            attention_mask=self.mask,
            position_ids=positions[:, -ids.shape[1] :],
            past_key_values=self.cache,
            use_cache=self.cache is not None,
            output_attentions=False,
            # Told how few logits are wanted, layers that share keys and values would skip all other tokens.
            logits_to_keep=torch.arange(-last, 0) if shares_keys(self.model) else last,
        )
        return output.logits[:, -last:]

    def select(self, rows: Sequence[int]) -> None:
        """Keep these rows, in this order. A row may be named several times."""
        index = torch.tensor(rows, device=self.mask.device)
        self.mask = self.mask[index]
        if is_bridge(self.model):
            self.cache.reorder_cache(index)
            return
        self.cache.previous_attention_mask = self.mask
        for entry in self.cache.entries:
            entry.past_keys = entry.past_keys[index.to(entry.past_keys.device)]
            entry.past_values = entry.past_values[index.to(entry.past_values.device)]
