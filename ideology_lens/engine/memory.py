"""How much work fits in memory at once."""

import torch

from ..models.adapter import Model, device_of, dtype_of

_CPU_BYTES = 4 * 2**30
_CPU_TOKENS = 1024  # enough to keep a CPU's matrix products at full rate
_LOGIT_COPIES = 6  # in float32: the logits, their softmax, and what sampling or a divergence makes of them


def spare_bytes(device: torch.device) -> int:
    """The memory that one kind of buffer may take: half of what a GPU can still give, or else 4 GiB."""
    if device.type != "cuda":
        return _CPU_BYTES
    # The driver counts blocks that PyTorch has freed, and keeps for reuse, as used.
    reusable = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return (torch.cuda.mem_get_info(device)[0] + reusable) // 2


def token_budget(model: Model) -> int:
    """How many tokens a forward pass should hold."""
    device = device_of(model)
    if device.type != "cuda":
        return _CPU_TOKENS
    token_bytes = 64 * model.cfg.d_model * dtype_of(model).itemsize  # the widest activations of one layer
    return min(max(spare_bytes(device) // token_bytes, 256), 32768)


def logit_budget(model: Model) -> int:
    """For how many tokens a forward pass may compute logits."""
    return max(1, spare_bytes(device_of(model)) // 2 // _logit_bytes(model))


def row_budget(model: Model, length: int) -> int:
    """How many texts of this length can be generated at once."""
    cfg = model.cfg
    device = device_of(model)
    key_heads = getattr(cfg, "n_key_value_heads", None) or cfg.n_heads
    itemsize = 4 if device.type == "cpu" else dtype_of(model).itemsize
    cache_bytes = 2 * cfg.n_layers * key_heads * cfg.d_head * itemsize * length
    return max(1, spare_bytes(device) // (cache_bytes + _logit_bytes(model)))


def _logit_bytes(model: Model) -> int:
    return _LOGIT_COPIES * 4 * model.cfg.d_vocab
