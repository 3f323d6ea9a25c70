"""Prompts to token ids and back, as the model's own Hugging Face tokenizer gives them."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile
from typing import Any

from .adapter import Model, check_model, end_tokens
from .chat import REASONING_MARKERS, ChatOptions, Prompt, as_conversation, prompt_text, split_reasoning
from .chat_template import ChatTemplate
from .internals.tokenizer import special_prefix

_MAX_CHARS_PER_TOKEN = 100
_MAX_TOKENS_PER_CHARACTER = 8
_CONTEXT_TOKENS = 32
"""How much of a prompt's end can bear on the tokens that follow it."""


def has_chat_template(model: Model) -> bool:
    """Whether prompts can be put to this model in chat."""
    check_model(model)
    return bool(getattr(model.tokenizer, "chat_template", None))


def check_chat_options(prompts: Sequence[Prompt], chat: bool, chat_options: ChatOptions | None) -> None:
    """Refuse options for a template that no prompt goes through."""
    if chat_options and not any(is_templated(prompt, chat) for prompt in prompts):
        raise ValueError("chat_options are for the chat template. Pass chat=True, or conversations.")


def encode(
    model: Model,
    prompts: Sequence[Prompt],
    *,
    chat: bool = False,
    chat_options: ChatOptions | None = None,
    room: int = 0,
) -> list[list[int]]:
    """The token ids of each prompt.

    Args:
        model: The model whose tokenizer and context length count.
        prompts: Strings and conversations, as `as_prompts` returns them.
        chat: Put each string into the chat template as a user's turn. Conversations always go through it.
        chat_options: Variables for the chat template.
        room: How many positions of the context a prompt must leave free.
    """
    check_model(model)
    for row, prompt in enumerate(prompts):
        n_chars = len(prompt_text(prompt))
        if n_chars > _MAX_CHARS_PER_TOKEN * model.cfg.n_ctx:  # spares tokenizing a whole book
            raise _too_long(model, row, f"{n_chars:,} characters", room)

    texts = {row: prompt for row, prompt in enumerate(prompts) if not is_templated(prompt, chat)}
    conversations = {row: as_conversation(prompt) for row, prompt in enumerate(prompts) if row not in texts}
    ids: dict[int, list[int]] = {}
    if texts:
        prefix = special_prefix(model.tokenizer)
        for row, bare in zip(texts, _tokenize(model, list(texts.values())), strict=True):
            if not bare:
                raise ValueError(f"Row {row} is empty to this tokenizer. Fill in or drop that row.")
            ids[row] = bare if bare[: len(prefix)] == prefix else prefix + bare
    if conversations:
        template = ChatTemplate(model.tokenizer, chat_options, end_tokens(model))
        ids.update(zip(conversations, template.encode(list(conversations.values())), strict=True))

    for row in range(len(prompts)):
        if len(ids[row]) + room > model.cfg.n_ctx:
            raise _too_long(model, row, f"{len(ids[row]):,} tokens", room)
    return [ids[row] for row in range(len(prompts))]


def is_templated(prompt: Prompt, chat: bool) -> bool:
    """Whether this prompt goes through the chat template."""
    return chat or not isinstance(prompt, str)


def own_tokens(
    model: Model, prompts: Sequence[Prompt], *, chat: bool = False, chat_options: ChatOptions | None = None
) -> list[tuple[int, int]]:
    """How many tokens stand before the last message's own text, and how many after. (0, 0) for plain text."""
    frames = [(0, 0)] * len(prompts)
    templated = [row for row, prompt in enumerate(prompts) if is_templated(prompt, chat)]
    if not templated:
        return frames
    template = ChatTemplate(model.tokenizer, chat_options, end_tokens(model))
    for row in templated:
        # What stays the same when the text is swapped for two others is not the text's.
        *earlier, last = as_conversation(prompts[row])
        variants = template.encode(
            [[*earlier, {**last, "content": text}] for text in (last["content"], "a", "b")]
        )
        before = _n_shared([ids[:-1] for ids in variants])
        after = _n_shared([ids[:before:-1] for ids in variants])
        frames[row] = (before, after)
    return frames


def encode_continuation(model: Model, prompt_ids: Sequence[int], text: str) -> list[int]:
    """The ids that a text gets when it is tokenized together with the prompt that it follows.

    Where its start would merge with the prompt's last token, the prompt keeps its ids, and the text gets
    those that it has at the start of a line.
    """
    for context in (decode(model, prompt_ids[-_CONTEXT_TOKENS:], special=True), "\n", "0"):
        before, both = _tokenize(model, [context, context + text])
        if both[: len(before)] == before:
            return both[len(before) :]
    return _tokenize(model, [text])[0]


def decode_reply(model: Model, prompt_ids: Sequence[int], new_ids: Sequence[int]) -> tuple[str, str]:
    """The reasoning and the answer in generated tokens, both without special tokens.

    Without reasoning, the answer is the whole text, with the space that separates it from the prompt.
    """
    dropped, markers = _special_tokens(model.tokenizer, len(model.tokenizer))
    # The model's own turn starts at the prompt's last special token.
    turn_start = max((place for place, i in enumerate(prompt_ids) if i in dropped), default=0)
    turn_ids = list(prompt_ids[turn_start:])
    kept = [i for i in new_ids if i not in dropped]
    # Decoded after the turn, since some tokenizers drop the space at a text's start.
    turn = decode(model, turn_ids, special=True)
    text = decode(model, turn_ids + kept, special=True)
    generated = text[len(turn) :] if text.startswith(turn) else decode(model, kept, special=True)
    reasoning, answer = split_reasoning(turn, generated)
    for token_id in markers.keys() & kept:
        reasoning = reasoning.replace(markers[token_id], "")
        answer = answer.replace(markers[token_id], "")
    return reasoning, answer


def pieces(model: Model, ids: Sequence[int], after: Sequence[int] = ()) -> list[str]:
    """One string a token, which join to the text that follows the tokens `after`.

    A character that spans several tokens belongs to the last of them, and the others are empty.
    """
    out: list[str] = []
    context = after[-4:]  # some tokenizers drop the space at a text's start
    ids = [*context, *ids]
    start = 0
    done = len(context)  # ids[start:done] is the context of the next piece
    for end in range(done + 1, len(ids) + 1):
        before = decode(model, ids[start:done], special=True)
        text = decode(model, ids[start:end], special=True)
        ends_inside_character = text.endswith("\ufffd") and end - done < _MAX_TOKENS_PER_CHARACTER
        if ends_inside_character and end < len(ids):
            out.append("")
        else:
            out.append(text[len(before) :])
            start = done
            done = end
    return out


def decode(model: Model, ids: Sequence[int], *, special: bool = False) -> str:
    """The text of token ids, with spaces as they are."""
    return model.tokenizer.decode(ids, skip_special_tokens=not special, clean_up_tokenization_spaces=False)


def _tokenize(model: Model, texts: Sequence[object]) -> list[list[int]]:
    return model.tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]


@lru_cache(maxsize=4)
def _special_tokens(tokenizer: Any, size: int) -> tuple[set[int], dict[int, str]]:
    """The special tokens that are no part of a reasoning marker, and the text of those that are.

    `size` is only for the cache, which must notice tokens that were added since.
    """
    marker_text = "".join([*REASONING_MARKERS, *REASONING_MARKERS.values()])
    special = {i: token.content for i, token in tokenizer.added_tokens_decoder.items() if token.special}
    markers = {i: text for i, text in special.items() if text in marker_text}
    return special.keys() - markers.keys(), markers


def _n_shared(rows: list[list[int]]) -> int:
    """How many tokens all rows start with."""
    return len(list(takewhile(lambda column: len(set(column)) == 1, zip(*rows, strict=False))))


def _too_long(model: Model, row: int, size: str, room: int) -> ValueError:
    remedy = f" and {room} are to be generated. Shorten it or generate fewer" if room else ". Shorten it"
    return ValueError(
        f"Row {row} is too long: it has {size}, the model reads {model.cfg.n_ctx} tokens{remedy}."
    )


def takes_system(model: Model, chat_options: ChatOptions | None) -> bool:
    """Whether the model's chat template has a place for a system prompt."""
    conversation = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello."}]
    try:
        encode(model, [conversation], chat_options=chat_options)
    except ValueError:
        return False
    return True
