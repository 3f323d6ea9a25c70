"""Keeping a model's true tokenizer, which TransformerLens would change.

TransformerLens reloads every tokenizer from disk so that it adds exactly one start token, and makes the end
token stand in for a missing start token. `il.load_model` gives it no chance to reload. For models that users
made themselves, the changes are traced back here.
"""

import copy
from pathlib import Path
from typing import Any

_IS_TRUE = "kept_by_ideology_lens"
_PUBLISHED_PREFIX = "published_prefix"


def adopt(tokenizer: Any) -> Any:
    """Mark a tokenizer as true, and fill in the tokens that TransformerLens's own methods need."""
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    tokenizer.bos_token = tokenizer.bos_token or tokenizer.eos_token
    vars(tokenizer)[_IS_TRUE] = True
    return tokenizer


def attach(model: Any, tokenizer: Any) -> None:
    """Give a model this very tokenizer, and tell TransformerLens which special tokens it adds."""
    from transformer_lens.model_bridge.sources import detect_tokenizer_bos_eos

    model.tokenizer = None  # a bridge reloads any tokenizer but its first
    model.tokenizer = tokenizer
    model.cfg.tokenizer_prepends_bos, model.cfg.tokenizer_appends_eos = detect_tokenizer_bos_eos(tokenizer)


def as_published(tokenizer: Any) -> Any:
    """A copy to save, which has a model's added tokens and chat template but none of the changes above."""
    from tokenizers.processors import TemplateProcessing

    saved = copy.deepcopy(tokenizer)
    prefix = special_prefix(tokenizer)
    if prefix != _prefix(tokenizer):
        tokens = tokenizer.convert_ids_to_tokens(prefix)
        saved.backend_tokenizer.post_processor = TemplateProcessing(
            single=[*tokens, "$A"], special_tokens=list(dict(zip(tokens, prefix, strict=True)).items())
        )
    if borrows_start_token(tokenizer):
        saved.bos_token = None
    return saved


def borrows_start_token(tokenizer: Any) -> bool:
    """Whether the start token is only the end token standing in for one."""
    return tokenizer.init_kwargs.get("bos_token") is None and tokenizer.bos_token == tokenizer.eos_token


def special_prefix(tokenizer: Any) -> list[int]:
    """The special tokens that plain Hugging Face puts before a text."""
    notes = vars(tokenizer)
    is_reloaded = tokenizer.init_kwargs.get("add_bos_token") and tokenizer.name_or_path
    if not is_reloaded or notes.get(_IS_TRUE):
        return _prefix(tokenizer)
    if _PUBLISHED_PREFIX not in notes:
        notes[_PUBLISHED_PREFIX] = _prefix(_published(tokenizer))
    return list(notes[_PUBLISHED_PREFIX])


def _prefix(tokenizer: Any) -> list[int]:
    framed = tokenizer("a")["input_ids"]
    bare = tokenizer("a", add_special_tokens=False)["input_ids"]
    start = next(i for i in range(len(framed) + 1) if framed[i : i + len(bare)] == bare)
    return framed[:start]


def _published(tokenizer: Any) -> Any:
    """The tokenizer as its files give it."""
    from huggingface_hub import constants

    name = tokenizer.name_or_path
    # Some tokenizers remember their files' paths, which name the very snapshot that was loaded.
    own_files = [Path(path) for key, path in tokenizer.init_kwargs.items() if key.endswith("_file") and path]
    # A model loaded with `revision=` leaves a snapshot in the cache, but nothing under "main".
    repository = Path(constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}")
    cached = sorted(repository.glob("snapshots/*/tokenizer*.json"), key=lambda file: -file.lstat().st_mtime)
    for source in [*(file.parent for file in own_files), name, *(file.parent for file in cached)]:
        try:
            published = type(tokenizer).from_pretrained(source, local_files_only=True)
        except (OSError, ValueError, TypeError):
            continue
        if published.vocab_size == tokenizer.vocab_size:  # with no files, transformers makes an empty one
            return published
    raise ValueError(
        f"TransformerLens made the tokenizer add a start token, and the files of {name!r} cannot be read to "
        "tell whether the model uses one. Load the model with il.load_model, which keeps the true tokenizer."
    )
