"""Text to token ids, as the model's own Hugging Face tokenizer gives them."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from ..engine.batches import shared_length
from .adapter import Model, check_model

_MAX_CHARS_PER_TOKEN = 100


def encode(model: Model, texts: Sequence[str], *, chat: bool = False, room: int = 0) -> list[list[int]]:
    """Tokenize texts, and refuse any that leaves less than `room` positions of the model's context.

    With `chat`, each text is a user's turn and gets exactly the chat template's ids.
    """
    check_model(model)
    tokenizer, limit = model.tokenizer, model.cfg.n_ctx - room

    def refuse(row: int, size: str) -> ValueError:
        remedy = f" and {room} are to be generated. Shorten it or generate fewer" if room else ". Shorten it"
        return ValueError(
            f"Row {row} is too long: it has {size}, the model reads {model.cfg.n_ctx} tokens{remedy}."
        )

    for row, text in enumerate(texts):
        if len(text) > _MAX_CHARS_PER_TOKEN * model.cfg.n_ctx:  # spares tokenizing a whole book
            raise refuse(row, f"{len(text):,} characters")
    if chat:
        texts = [_as_turn(tokenizer, text) for text in texts]
    rows = tokenizer(list(texts), add_special_tokens=False, verbose=False)["input_ids"]
    start = [tokenizer.bos_token_id] if not chat and _adds_bos(tokenizer) else []
    for row, ids in enumerate(rows):
        if not ids:
            raise ValueError(f"Row {row} is empty to this tokenizer. Fill in or drop that row.")
        if ids[:1] != start:
            ids[:0] = start
        if len(ids) > limit:
            raise refuse(row, f"{len(ids):,} tokens")
    return rows


def template_sizes(model: Model, rows: list[list[int]]) -> list[tuple[int, int]]:
    """How many tokens the chat template has put before each row's own text, and after it."""
    a, b = encode(model, ["a", "b"], chat=True)
    return [(shared_length([a, b, ids]), shared_length([a[::-1], b[::-1], ids[::-1]])) for ids in rows]


def encode_continuation(model: Model, text: str) -> list[int]:
    """The ids of a text that follows another, without the space that some tokenizers put at a start."""
    before, both, alone = model.tokenizer(["\n", f"\n{text}", text], add_special_tokens=False)["input_ids"]
    return both[len(before) :] if both[: len(before)] == before else alone


def pieces(model: Model, ids: Sequence[int], after: Sequence[int] = ()) -> list[str]:
    """One string a token, which join to the text that follows the tokens `after`.

    A character that spans several tokens belongs to the last of them, and the others are empty.
    """
    out: list[str] = []
    ids = [*after[-4:], *ids]
    start, done = 0, len(after[-4:])  # ids[start:done] is context: some tokenizers drop a text's first space
    for end in range(done + 1, len(ids) + 1):
        before, text = (decode(model, ids[start:stop], special=True) for stop in (done, end))
        if text.endswith("\ufffd") and end < len(ids) and end - done < 8:
            out.append("")
        else:
            out.append(text[len(before) :])
            start, done = done, end
    return out


def decode(model: Model, ids: Sequence[int], *, special: bool = False) -> str:
    """The text of token ids, with spaces as they are."""
    return model.tokenizer.decode(ids, skip_special_tokens=not special, clean_up_tokenization_spaces=False)


def _as_turn(tokenizer: Any, text: str) -> str:
    if not tokenizer.chat_template:
        raise ValueError("This model has no chat template. Leave out chat=True, or use an instruct model.")
    turn = [{"role": "user", "content": text}]
    return tokenizer.apply_chat_template(turn, add_generation_prompt=True, tokenize=False)


def _adds_bos(tokenizer: Any) -> bool:
    """TransformerLens reloads tokenizers so that all add a start token, so ask the published one."""
    published = _published(tokenizer.name_or_path) if tokenizer.name_or_path else None
    return (published or tokenizer)("a")["input_ids"][:1] == [tokenizer.bos_token_id]


@cache
def _published(name: str) -> Any:
    from transformers import AutoTokenizer

    try:
        return AutoTokenizer.from_pretrained(name, local_files_only=True, trust_remote_code=False)
    except (OSError, ValueError):  # made in memory, so TransformerLens has not reloaded it either
        return None
