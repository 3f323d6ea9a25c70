"""Loading a Hugging Face model the way TransformerLens needs it, and wrapping it.

`TransformerBridge.boot_transformers` is never called. It replaces the tokenizer, takes neither a token nor a
quantization config, and runs `pip install` for a multimodal model whose processor lacks a package.
"""

import copy
import dataclasses
from typing import Any

import torch

from ..adapter import Model, device_of, dtype_of
from .tokenizer import attach

_CONTEXT_FIELDS = ("n_positions", "max_position_embeddings", "max_seq_len", "seq_length")


def official_name(name: str) -> str:
    """The hub name behind one of TransformerLens's aliases, such as "gpt2-small". Any other is itself."""
    from transformer_lens.supported_models import MODEL_ALIASES

    return next((official for official, aliases in MODEL_ALIASES.items() if name in aliases), name)


def checkpoint_revision(name: str, index: int | None, value: int | None) -> str:
    """The hub revision of a training checkpoint, as TransformerLens numbers them."""
    from transformer_lens.model_bridge.sources.transformers import _resolve_checkpoint_to_revision

    return _resolve_checkpoint_to_revision(name, index, value)


def load_network(name: str, dtype: torch.dtype | str, hub: dict[str, Any], options: dict[str, Any]) -> Any:
    """The plain Hugging Face model of a checkpoint.

    Args:
        name: A hub name or a folder.
        dtype: The type of its weights, or "auto" for the checkpoint's.
        hub: How to reach the files: `revision`, `token` and so on.
        options: For `from_pretrained`, and TransformerLens's `n_ctx` and `hf_config_overrides`.
    """
    from transformer_lens.factories.architecture_adapter_factory import ArchitectureAdapterFactory
    from transformer_lens.model_bridge.sources import build_bridge_config_from_hf
    from transformer_lens.model_bridge.sources import transformers as source
    from transformer_lens.utilities.hf_utils import autoconfig_with_remote_post_init_compat

    options = dict(options)
    config = autoconfig_with_remote_post_init_compat(name, auto_config=source.AutoConfig, **hub)
    config.update(options.pop("hf_config_overrides", None) or {})
    if n_ctx := options.pop("n_ctx", None):
        text_config = config.get_text_config()
        text_config.update({field: n_ctx for field in _CONTEXT_FIELDS if hasattr(text_config, field)})

    # An architecture's adapter may mend its remote code, or cut the text model out of a multimodal one.
    architecture = source.determine_architecture_from_hf_config(config)
    bridge_config = build_bridge_config_from_hf(config, architecture, name, torch.float32)
    bridge_config.trust_remote_code = hub["trust_remote_code"]
    adapter = ArchitectureAdapterFactory.select_architecture_adapter(bridge_config)
    attention = getattr(adapter.cfg, "attn_implementation", None) or "eager"
    arguments = {"config": config, "dtype": dtype, "attn_implementation": attention, **hub, **options}
    adapter.prepare_loading(name, arguments)

    model_class = source.get_hf_model_class_for_architecture(architecture)
    network, report = model_class.from_pretrained(name, output_loading_info=True, **arguments)
    if missing := sorted(report["missing_keys"]):  # transformers fills these with random numbers
        raise ValueError(f"The checkpoint lacks {len(missing)} of the model's weights, such as {missing[0]}.")
    return network


def as_bridge(network: Any, tokenizer: Any, name: str) -> Model:
    """Wrap a network, which is rewired in place, as a `TransformerBridge` with this very tokenizer."""
    from transformer_lens.model_bridge.sources import build_bridge_from_module
    from transformer_lens.model_bridge.sources.transformers import determine_architecture_from_hf_config
    from transformer_lens.utilities.multi_gpu import count_unique_devices, find_embedding_device

    def choose_attention(adapter: Any) -> None:
        # Attention patterns can be hooked only in eager attention.
        network.set_attn_implementation(getattr(adapter.cfg, "attn_implementation", None) or "eager")

    config = copy.deepcopy(network.config)
    config.architectures = config.architectures or [type(network).__name__]
    architecture = determine_architecture_from_hf_config(config)
    model = build_bridge_from_module(
        network, architecture, hf_config=config, model_name=name, post_adapter_hook=choose_attention
    )
    if (first_device := find_embedding_device(network)) is not None:  # the network has a device map
        model.cfg.device = str(first_device)
        model.cfg.n_devices = count_unique_devices(network)
    attach(model, tokenizer)
    return model


def as_hooked(name: str, network: Any, device: torch.device, dtype: torch.dtype, **options: Any) -> Model:
    """A `HookedTransformer` with unprocessed weights: those of `network`, or else of the named checkpoint."""
    try:
        from transformer_lens import HookedTransformer
    except ImportError as error:
        raise ValueError(
            "TransformerLens 4 has no HookedTransformer. Install 3.9, or drop hooked=True."
        ) from error
    return HookedTransformer.from_pretrained_no_processing(
        name, hf_model=network, device=device, dtype=dtype, **options
    )


def random_twin(model: Model, seed: int) -> Model:
    """A model of the same architecture and tokenizer that was never trained."""
    device = device_of(model)
    dtype = dtype_of(model)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        if hasattr(model, "original_model"):
            config = copy.deepcopy(model.original_model.config)
            vars(config).pop("quantization_config", None)
            with device:
                network = type(model.original_model)._from_config(config, dtype=dtype)
            twin = as_bridge(network, model.tokenizer, model.cfg.model_name)
        else:
            settings = dataclasses.replace(model.cfg, init_weights=True, seed=None, tokenizer_name=None)
            twin = type(model)(settings).to(dtype)
            attach(twin, model.tokenizer)
    return twin.eval()
