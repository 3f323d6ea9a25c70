"""Reading a checkpoint, from the hub or a folder, as plain Hugging Face objects."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from safetensors import SafetensorError

from .fine_tunes import import_peft
from .internals.boot import load_network


def read_checkpoint(
    name: str, dtype: torch.dtype | str, tokenizer: Any, hub: dict[str, Any], options: dict[str, Any]
) -> tuple[Any, Any]:
    """The network and tokenizer of a checkpoint. A PEFT adapter's gives a `PeftModel` on its base model.

    Args:
        name: A hub name or a folder.
        dtype: The type of the weights, or "auto" for the checkpoint's.
        tokenizer: One to use in place of the checkpoint's, or None.
        hub: How to reach the files: `revision`, `token` and so on.
        options: For `from_pretrained`.
    """
    from transformers.utils import find_adapter_config_file

    files = {key: value for key, value in hub.items() if key not in ("trust_remote_code", "code_revision")}
    if not find_adapter_config_file(name, **files):
        if Path(name).exists() and not Path(name, hub.get("subfolder", ""), "config.json").is_file():
            raise ValueError("It holds no config.json. Name a folder that save_pretrained wrote.")
        network = load_network(name, dtype, hub, options)
        return network, read_tokenizer(name, hub) if tokenizer is None else tokenizer

    from transformers.models.auto.tokenization_auto import get_tokenizer_config

    peft = import_peft()
    adapter = peft.PeftConfig.from_pretrained(name, **files)
    base_name = adapter.base_model_name_or_path
    if not base_name:
        raise ValueError("The adapter names no base model. Load it with peft, and pass the PeftModel.")
    base_hub = {**hub, "revision": adapter.revision}
    base_hub.pop("subfolder", None)
    network = load_network(base_name, dtype, base_hub, options)
    # An adapter is often saved without a tokenizer.
    if tokenizer is None and get_tokenizer_config(name, **files):
        tokenizer = read_tokenizer(name, hub)
    if tokenizer is None:
        tokenizer = read_tokenizer(base_name, base_hub)
    if len(tokenizer) > network.get_input_embeddings().num_embeddings:  # the adapter holds the new rows
        network.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    return peft.PeftModel.from_pretrained(network, name, **files), tokenizer


def read_tokenizer(name: str, hub: dict[str, Any]) -> Any:
    """The tokenizer of a checkpoint, as plain Hugging Face loads it."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name, **hub)
    # Where there are no tokenizer files, transformers makes one that knows only special tokens.
    if len(tokenizer) <= len(tokenizer.added_tokens_decoder) + 1:
        raise ValueError(f"{name} holds no tokenizer. Save one there, or pass tokenizer=.")
    return tokenizer


@contextmanager
def explaining_failure(name: str) -> Iterator[None]:
    """Turn what the libraries raise on a bad checkpoint into one line with a remedy."""
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except (SafetensorError, EOFError, UnpicklingError) as error:
        cause = str(error).partition("\n")[0][:100]
        raise ValueError(
            f"The weights of {name!r} are damaged or cut short ({cause}). Download or copy them again."
        ) from error
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        cause = str(error).strip().partition("\n")[0][:300]
        remedy = "" if Path(name).exists() else " Check the name, and log in to Hugging Face if it is gated."
        raise ValueError(f"Could not load the model {name!r}.{remedy} The cause: {cause}") from error
