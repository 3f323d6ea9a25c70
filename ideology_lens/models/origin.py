"""Where a model was loaded from."""

from pathlib import Path
from typing import Any


def checkpoint_of(model: Any) -> str:
    """The hub name or folder that the model was loaded from, or "" if it was built in memory."""
    if "checkpoint" in vars(model):
        return vars(model)["checkpoint"]
    is_bridge = hasattr(model, "original_model")
    return str(model.original_model.name_or_path if is_bridge else model.cfg.tokenizer_name or "")


def revision_of(model: Any) -> str | None:
    """The hub commit of a model that `il.load_model` downloaded. Other models do not remember theirs."""
    return vars(model).get("hub_revision")


def record_origin(model: Any, name: str, hub: dict[str, Any]) -> None:
    """Note on a model the checkpoint that was just loaded, and the commit that its revision stood for."""
    from huggingface_hub import try_to_load_from_cache

    vars(model)["checkpoint"] = name
    if Path(name).exists():
        return
    for file in ("adapter_config.json", "config.json"):
        cached = try_to_load_from_cache(name, file, hub.get("cache_dir"), hub.get("revision"))
        if isinstance(cached, str):
            vars(model)["hub_revision"] = Path(cached).parent.name
