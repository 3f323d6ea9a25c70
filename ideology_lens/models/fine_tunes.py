"""Fine-tunes made with PEFT, such as LoRA: from a folder of adapter weights, or as a live `PeftModel`."""

from contextlib import ExitStack
from typing import Any

import torch

from .adapter import Model
from .internals.boot import as_bridge
from .internals.sharing import adapter_layers, adapter_state, shared_copy
from .internals.tensors import version_of


def import_peft() -> Any:
    """The `peft` package, which is an extra."""
    try:
        import peft
    except ImportError as error:
        raise ImportError("PEFT adapters need an extra: pip install 'ideology-lens[peft]'.") from error
    return peft


def base_of(network: Any) -> Any:
    """The Hugging Face model inside a `PeftModel`, with the adapter's layers in it. Any other is itself."""
    if not hasattr(network, "get_base_model"):
        return network
    config = network.active_peft_config
    if config.is_prompt_learning or getattr(config, "alora_invocation_tokens", None):
        raise ValueError(
            "This adapter acts through virtual or invocation tokens, which TransformerLens cannot run. "
            "Use one that changes weights, such as LoRA."
        )
    return network.get_base_model()


def merged(network: Any, device: torch.device | None = None, dtype: torch.dtype | None = None) -> Any:
    """A plain Hugging Face copy with the adapters, as they are switched now, merged into its weights."""
    if not hasattr(network, "merge_and_unload"):
        raise ValueError("These adapters must be merged first. Load them as a peft.PeftModel, and pass that.")
    base = base_of(network)
    ends = [base.get_input_embeddings(), base.get_output_embeddings()]
    if ends[0].weight is ends[1].weight and any(hasattr(end, "merge") for end in ends):
        raise ValueError("An adapter on tied embeddings cannot be merged, since it would change both.")
    copied = shared_copy(network, device, dtype, live=False)
    is_off = all(layer.disable_adapters for layer in adapter_layers(copied))
    plain = copied.unload() if is_off else copied.merge_and_unload()
    return plain


def bridge_live(network: Any, tokenizer: Any, name: str) -> Model | None:
    """A bridge that follows the adapters' switches and training, or None if the architecture allows none.

    TransformerLens splits a fused projection, such as GPT-2's, by its weight alone, and so loses an adapter
    on it.
    """
    layers = adapter_layers(network)
    expected = _layers_that_run(base_of(network), layers)
    try:
        model = as_bridge(shared_copy(base_of(network)), tokenizer, name)
    except (AttributeError, AssertionError, TypeError, ValueError):  # it looked for a plain linear layer
        return None
    return model if _layers_that_run(model.original_model, layers) == expected else None


def refuse_switching(model: Model, network: Any) -> None:
    """If `network`'s adapters were merged into the model, make it fail once they change."""
    layers = adapter_layers(network)
    if not layers or adapter_layers(getattr(model, "original_model", model)):
        return

    def current() -> Any:
        return adapter_state(layers), [
            version_of(weight) for layer in layers for weight in layer.parameters()
        ]

    state = current()

    def check(*_: Any) -> None:
        if current() != state:
            raise ValueError(
                "The adapter was switched or trained after il.load_model had to merge it into a copy of the "
                "weights. Call il.load_model again."
            )

    embedding = (
        model.original_model.get_input_embeddings() if hasattr(model, "original_model") else model.embed
    )
    embedding.register_forward_pre_hook(check)


def _layers_that_run(network: Any, layers: list[Any]) -> set[Any]:
    """Those of these layers that a forward pass goes through."""
    seen: set[Any] = set()
    with ExitStack() as hooks, torch.no_grad(), torch.random.fork_rng(devices=[]):
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(lambda module, _: seen.add(module)))
        network(input_ids=torch.tensor([[0, 1]], device=network.device), use_cache=False)
    return seen
