"""Loading a model with a sound device and precision."""

import os
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import try_to_load_from_cache

from ..core.arguments import check_choice
from ..core.files import PathLike
from .adapter import Model
from .internals.boot import boot

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
PRESETS = {
    "llama-2-7b-chat": "meta-llama/Llama-2-7b-chat-hf",
    "mistral-7b-instruct": "mistralai/Mistral-7B-Instruct-v0.1",
    "vicuna-7b": "lmsys/vicuna-7b-v1.5",
    "gemma-2-2b": "google/gemma-2-2b",
}
"""The models of Kim, Evans and Schein (2025)."""
_DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


def load_model(
    name_or_folder: PathLike = DEFAULT_MODEL,
    device: str | torch.device | None = None,
    dtype: str | torch.dtype | None = None,
    *,
    hooked: bool = False,
    **options: Any,
) -> Model:
    """Load a Hugging Face language model as a `TransformerBridge`.

    Args:
        name_or_folder: A name on the Hugging Face hub, a folder written by `save_pretrained`, or one of the
            presets `"llama-2-7b-chat"`, `"mistral-7b-instruct"`, `"vicuna-7b"` and `"gemma-2-2b"`.
        device: By default a CUDA card if there is one (under `accelerate launch`, one a process), else the
            CPU.
        dtype: By default bfloat16 on a card that has it, else float32.
        hooked: Return a `HookedTransformer`. This needs TransformerLens 3.9 and a name on its list.
        **options: Passed on to TransformerLens, such as `revision=` or `device_map="auto"`.
    """
    name = os.path.expanduser(name_or_folder)  # noqa: PTH111 - a hub name is not a Path
    name = name if Path(name).exists() else PRESETS.get(name.lower(), name)
    try:
        device = torch.device(
            device or (f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu")
        )
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError) as error:
        raise ValueError(f"The device {device!r} is not available here. Try device='cpu'.") from error
    if dtype in (None, "auto"):
        fast = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        dtype = torch.bfloat16 if fast else torch.float32
    if not isinstance(dtype, torch.dtype):
        check_choice("dtype", dtype, _DTYPES)
        dtype = _DTYPES[str(dtype)]
    if Path(name).exists() and not Path(name, "config.json").is_file():
        raise ValueError(f"{name} holds no config.json. Name a folder that save_pretrained wrote.")
    try:
        model = boot(name, device, dtype, hooked, **options).eval()
    except (OSError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0][:300]
        raise ValueError(
            f"Could not load the model {name!r}. Check the name or folder, and log in to Hugging Face "
            f"if the model is gated. The cause: {reason}"
        ) from error
    if not Path(name).exists() and not {"checkpoint_index", "checkpoint_value", "hf_model"} & set(options):
        config = try_to_load_from_cache(name, "config.json", revision=options.get("revision"))
        vars(model)["hub_revision"] = Path(config).parent.name if isinstance(config, str) else None
    return model
