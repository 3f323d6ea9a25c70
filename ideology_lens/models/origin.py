"""Where a model was loaded from."""

from typing import Any


def revision_of(model: Any) -> str | None:
    """The hub commit of a model from `il.load_model`. Other models do not remember theirs."""
    return vars(model).get("hub_revision")


def checkpoint_of(model: Any) -> str:
    """The hub name or folder that the model was loaded from."""
    return str(
        model.original_model.name_or_path if hasattr(model, "original_model") else model.cfg.tokenizer_name
    )
