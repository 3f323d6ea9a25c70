"""`load_model`: a checkpoint, a fine-tune or a loaded Hugging Face model, as a TransformerLens model."""

import copy
import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ..core.arguments import check_choice
from ..core.devices import as_device
from ..core.files import PathLike
from . import fine_tunes
from .adapter import Model
from .checkpoints import explaining_failure, read_checkpoint, read_tokenizer
from .internals.boot import as_bridge, as_hooked, checkpoint_revision, official_name
from .internals.sharing import adapter_layers, shared_copy
from .internals.tokenizer import adopt, attach
from .kernels import quantize
from .origin import record_origin

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
PRESETS = {
    "llama-2-7b-chat": "meta-llama/Llama-2-7b-chat-hf",
    "mistral-7b-instruct": "mistralai/Mistral-7B-Instruct-v0.1",
    "vicuna-7b": "lmsys/vicuna-7b-v1.5",
    "gemma-2-2b": "google/gemma-2-2b",
}
"""The models of Kim, Evans and Schein (2025)."""

_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16, "int8": torch.int8}
_HUB_OPTIONS = ("cache_dir", "code_revision", "force_download", "local_files_only", "subfolder")


def load_model(
    name_or_folder: PathLike | nn.Module | None = None,
    device: str | torch.device | None = None,
    dtype: str | torch.dtype | None = None,
    *,
    hooked: bool = False,
    hf_model: nn.Module | None = None,
    tokenizer: Any = None,
    revision: str | None = None,
    token: str | bool | None = None,
    trust_remote_code: bool = False,
    device_map: str | dict[str, Any] | None = None,
    quantization_config: Any = None,
    **options: Any,
) -> Model:
    """Load a Hugging Face language model as a `TransformerBridge`, with its own tokenizer unchanged.

    Args:
        name_or_folder: A name on the Hugging Face hub, a folder written by `save_pretrained` (a model's or a
            PEFT adapter's), a loaded model as for `hf_model`, or one of the presets `"llama-2-7b-chat"`,
            `"mistral-7b-instruct"`, `"vicuna-7b"` and `"gemma-2-2b"`. By default SmolLM2-1.7B-Instruct.
        device: Such as "cpu", "cuda:1" or "mps". By default a CUDA GPU if there is one (under
            `accelerate launch`, one for each process), else the CPU.
        dtype: "float32", "bfloat16", "float16" or, on a CPU, "int8". By default bfloat16 on a GPU that has
            it, else float32.
        hooked: Return a `HookedTransformer`. This needs TransformerLens 3.9 and a name on its list.
        hf_model: A Hugging Face model or `PeftModel` that is already loaded. It is left as it is, and its
            weights are shared, unless `device` or `dtype` asks for others than its own.
        tokenizer: A tokenizer to use in place of the checkpoint's, with its added tokens and chat template.
        revision: A branch, tag or commit on the hub.
        token: A hub token for a gated or private model. By default the one from `hf auth login`.
        trust_remote_code: Run the code that comes with the checkpoint.
        device_map: Spread the model over several devices, as in `from_pretrained`.
        quantization_config: Quantise while loading, as in `from_pretrained`.
        **options: Further options of `from_pretrained`, such as `max_memory`, and TransformerLens's `n_ctx`,
            `hf_config_overrides`, `checkpoint_index` and `checkpoint_value`.

    Example:
        >>> model = il.load_model("HuggingFaceTB/SmolLM2-135M-Instruct", dtype="bfloat16")
        >>> model = il.load_model(peft_model, tokenizer=tokenizer)
    """
    if isinstance(name_or_folder, nn.Module):
        if hf_model is not None:
            raise ValueError("Two loaded models were given. Leave out hf_model.")
        hf_model = name_or_folder
        name_or_folder = None
    if device_map is not None and device is not None:
        raise ValueError("device and device_map both say where the model goes. Pass one of them.")
    hub = {"revision": revision, "token": token, "trust_remote_code": trust_remote_code}
    hub |= {key: options.pop(key) for key in _HUB_OPTIONS if key in options}
    placing = {"device_map": device_map, "quantization_config": quantization_config}
    options |= {key: value for key, value in placing.items() if value is not None}
    tokenizer = copy.deepcopy(tokenizer)  # it is about to gain a padding token
    asked_device = None if device is None else as_device(device)
    asked_dtype = _as_dtype(dtype)
    if asked_dtype == torch.int8 and (hooked or {"quantization_config", "device_map"} & set(options)):
        raise ValueError("dtype='int8' cannot go with hooked, device_map or quantization_config. Drop one.")

    with _without_garbage_collection():
        if hf_model is None:
            name = _resolve(DEFAULT_MODEL if name_or_folder is None else name_or_folder)
            return _from_checkpoint(name, asked_device, asked_dtype, hooked, tokenizer, hub, options)
        if options:
            raise ValueError(f"{', '.join(options)} cannot act on a model that is already loaded. Drop it.")
        _check_loaded(hf_model)
        name = str(hf_model.name_or_path) if name_or_folder is None else _resolve(name_or_folder)
        if tokenizer is None and not name:
            raise ValueError("This model was built in memory, so it names no tokenizer. Pass tokenizer=.")
        if tokenizer is None:
            with explaining_failure(name):
                tokenizer = read_tokenizer(name, hub)
        model = _wrap(hf_model, adopt(tokenizer), name, asked_device, asked_dtype, hooked)
    fine_tunes.refuse_switching(model, hf_model)
    return model


def _from_checkpoint(
    name: str,
    device: torch.device | None,
    dtype: torch.dtype | None,
    hooked: bool,
    tokenizer: Any,
    hub: dict[str, Any],
    options: dict[str, Any],
) -> Model:
    if device is None:
        device = as_device("cpu" if dtype == torch.int8 else None)
    if dtype == torch.int8 and device.type != "cpu":
        raise ValueError("dtype='int8' runs on a CPU alone. On a GPU, pass a quantization_config.")
    if dtype is None:
        has_bfloat16 = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        dtype = torch.bfloat16 if has_bfloat16 else torch.float32
    if "checkpoint_index" in options or "checkpoint_value" in options:
        if hub["revision"] is not None:
            raise ValueError("revision and a checkpoint's number both say what to load. Pass one of them.")
        index = options.pop("checkpoint_index", None)
        hub["revision"] = checkpoint_revision(name, index, options.pop("checkpoint_value", None))

    with explaining_failure(name):
        if hooked:
            given = {key: value for key, value in hub.items() if value}
            model = as_hooked(name, None, device, dtype, **given, **options).eval()
            if tokenizer is None:
                tokenizer = read_tokenizer(model.cfg.tokenizer_name, hub)
            attach(model, adopt(tokenizer))
        else:
            if device.type != "cpu" or "quantization_config" in options:
                options.setdefault("device_map", device)  # straight there, with no copy in the CPU's memory
            # int8 is made layer by layer from the checkpoint's own type, with no float32 copy of the whole.
            is_int8 = dtype == torch.int8
            network, tokenizer = read_checkpoint(name, "auto" if is_int8 else dtype, tokenizer, hub, options)
            if adapter_layers(network):
                model = _wrap(network, adopt(tokenizer), name, None, dtype if is_int8 else None, False)
            else:
                model = _bridge(network, adopt(tokenizer), name, is_int8)
    record_origin(model, name, hub)
    return model


def _wrap(
    network: Any,
    tokenizer: Any,
    name: str,
    device: torch.device | None,
    dtype: torch.dtype | None,
    hooked: bool,
) -> Model:
    """A TransformerLens model around a copy of a loaded network, which shares its weights where it can."""
    base = fine_tunes.base_of(network)
    device = None if device == base.device else device
    dtype = None if dtype == base.dtype else dtype
    is_int8 = dtype == torch.int8
    converts = hooked or device is not None or dtype is not None
    has_adapters = bool(adapter_layers(network))
    if has_adapters and not converts and (model := fine_tunes.bridge_live(network, tokenizer, name)):
        _set_eval(model, except_in=network)
        return model

    is_spread = len({weight.device for weight in base.parameters()}) > 1
    if (converts or has_adapters) and (getattr(base, "is_quantized", False) or is_spread):
        raise ValueError(
            "A model that is quantised or spread over devices cannot be converted, nor can adapters be "
            "merged into it. Leave out device, dtype and hooked, or pass a plain model."
        )
    copy_dtype = None if is_int8 else dtype
    if has_adapters:
        copied = fine_tunes.merged(network, device, copy_dtype)
    else:
        copied = shared_copy(base, device, copy_dtype, live=not converts)
    if hooked:
        model = as_hooked(name, copied, copied.device, copied.dtype).eval()
        attach(model, tokenizer)
    else:
        model = _bridge(copied, tokenizer, name, is_int8)
    return model


def _bridge(network: Any, tokenizer: Any, name: str, is_int8: bool) -> Model:
    if is_int8:
        quantize(network)
    model = as_bridge(network, tokenizer, name)
    _set_eval(model)
    return model


def _set_eval(model: Model, except_in: nn.Module | None = None) -> None:
    """Switch dropout off, but not in the modules that are shared with a network of the user's."""
    shared = set() if except_in is None else set(except_in.modules())
    for module in {*model.modules(), *model.original_model.modules()} - shared:
        module.training = False


def _resolve(name_or_folder: Any) -> str:
    """The folder or hub name behind a path, a preset or an alias."""
    if not isinstance(name_or_folder, str | os.PathLike) or not str(name_or_folder).strip():
        raise ValueError(
            f"Expected a model's name, its folder or a loaded model, not {name_or_folder!r:.60}."
        )
    name = os.path.expanduser(name_or_folder)  # noqa: PTH111 - a hub name is not a Path
    if Path(name).exists():
        return name
    return PRESETS.get(name.lower()) or official_name(name)


def _as_dtype(dtype: str | torch.dtype | None) -> torch.dtype | None:
    if dtype in (None, "auto"):
        return None
    if isinstance(dtype, torch.dtype) and dtype.is_floating_point:
        return dtype
    name = str(dtype).removeprefix("torch.")
    check_choice("dtype", name, _DTYPES)
    return _DTYPES[name]


def _check_loaded(network: Any) -> None:
    if any(hasattr(module, "fwd_hooks") for module in network.modules()):
        raise ValueError("TransformerLens has wrapped this model already. Use that TransformerLens model.")
    if not hasattr(network, "get_output_embeddings") or network.get_output_embeddings() is None:
        raise ValueError(
            f"A {type(network).__name__} is not a Hugging Face language model with its output layer. "
            "Load it with AutoModelForCausalLM."
        )


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Importing and building make millions of lasting objects, which the collector would scan many times."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():
            # Moves the new objects to the oldest generation, which spares a scan of each younger one.
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()
