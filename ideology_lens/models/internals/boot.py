"""Wrapping a Hugging Face model for TransformerLens."""

import copy
import dataclasses
from typing import Any

import torch

from ..adapter import Model, device_of, dtype_of
from ..origin import checkpoint_of


def boot(name: str, device: torch.device, dtype: torch.dtype, hooked: bool, **options: Any) -> Model:
    """Load a checkpoint as a bridge, or as a `HookedTransformer` with its weights unprocessed."""
    if not hooked:
        from transformer_lens.model_bridge import TransformerBridge

        place = {} if "device_map" in options else {"device": device}
        return TransformerBridge.boot_transformers(name, dtype=dtype, **place, **options)
    try:
        from transformer_lens import HookedTransformer
    except ImportError as error:
        raise ValueError(
            "TransformerLens 4 has no HookedTransformer. Install 3.9, or drop hooked=True."
        ) from error
    return HookedTransformer.from_pretrained_no_processing(name, device=device, dtype=dtype, **options)


def random_twin(model: Model, seed: int) -> Model:
    """A model of the same architecture and tokenizer that was never trained."""
    device, dtype = device_of(model), dtype_of(model)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        if not hasattr(model, "original_model"):
            settings = dataclasses.replace(model.cfg, init_weights=True, seed=None)
            return type(model)(settings, model.tokenizer).to(dtype).eval()
        from transformers import AutoModelForCausalLM

        with device:
            network = AutoModelForCausalLM.from_config(
                copy.deepcopy(model.original_model.config), dtype=dtype
            )
        return boot(
            checkpoint_of(model), device, dtype, False, hf_model=network, tokenizer=model.tokenizer
        ).eval()
