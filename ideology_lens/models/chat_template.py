"""Conversations as the text and tokens of a tokenizer's chat template."""

import copy
import datetime
import re
import uuid
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

import jinja2

from .chat import REASONING_MARKERS, ChatOptions, Conversation
from .internals.tokenizer import borrows_start_token

DEFAULT_DATE = datetime.date(2026, 1, 1)
"""What a template prints as today's date, so that activations do not change at midnight."""

# Stands in for the function of this name that transformers gives to templates. It cannot be replaced by a
# variable, since transformers passes only plain data on.
_FIXED_CLOCK = "{% macro strftime_now(format) %}{{ formatted_dates[format] }}{% endmacro %}\n"
_DATE_FORMAT = re.compile(r"""(?<=["'])[^"'{}\n]*%[^"'{}\n]*(?=["'])""")
_TOKENIZER_OPTIONS = {"tokenize", "padding", "truncation", "max_length", "return_tensors", "return_dict"}
_PLACEHOLDER = uuid.uuid4().hex  # text that no message holds


class ChatTemplate:
    """A tokenizer's chat template, with thinking off and a fixed date unless the options say otherwise.

    Args:
        tokenizer: A Hugging Face tokenizer.
        options: Variables for the template. `date`, a date or its ISO text, sets what it prints as today.
        end_tokens: The ids that end a text, besides the tokenizer's own.
    """

    def __init__(self, tokenizer: Any, options: ChatOptions | None, end_tokens: Collection[int] = ()) -> None:
        if options is not None and not isinstance(options, Mapping):
            raise ValueError(f"chat_options must be a dict of the template's variables, not {options!r}.")
        variables = {"enable_thinking": False, **(options or {})}
        if refused := sorted(_TOKENIZER_OPTIONS & set(variables)):
            raise ValueError(f"chat_options holds the template's variables. Leave out {refused[0]!r}.")
        chosen_template = variables.pop("chat_template", None)
        if not (chosen_template or tokenizer.chat_template):
            raise ValueError(
                "This model has no chat template, which conversations and chat=True need. Pass plain "
                "strings without chat=True, use an instruct model, or set model.tokenizer.chat_template."
            )
        self.tokenizer = tokenizer
        self.end_tokens = end_tokens
        self.source = tokenizer.get_chat_template(chosen_template, variables.get("tools"))
        if "strftime_now" in self.source:
            formats = _DATE_FORMAT.findall(self.source)
            strftime = variables.pop("strftime_now", None) or _as_date(variables.get("date")).strftime
            variables["formatted_dates"] = {form: strftime(form) for form in formats}
            self.source = _FIXED_CLOCK + self.source
        if borrows_start_token(tokenizer):
            variables.setdefault("bos_token", "")
        self.variables = variables

    def render(self, conversation: Conversation) -> str:
        """The text up to where the model writes: a new turn, or the rest of a final assistant turn."""
        text = self._apply(conversation)
        for turn, message in enumerate(conversation):
            # Templates shorten earlier assistant turns on purpose, by their reasoning.
            if message["role"] == "assistant" or message["content"].strip() in text:
                continue
            marked = [*conversation[:turn], {**message, "content": _PLACEHOLDER}, *conversation[turn + 1 :]]
            if _PLACEHOLDER not in self._apply(marked):
                raise ValueError(
                    f"This model's chat template leaves out message {turn}, whose role is "
                    f"{message['role']!r}. Put its text into a user's turn."
                )
        return text

    def encode(self, conversations: list[Conversation]) -> list[list[int]]:
        """The template's token ids. In a message's text, the string of a control token is plain text."""
        texts = [self.render(conversation) for conversation in conversations]
        rows = self.tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]
        for row, conversation in enumerate(conversations):
            if any(self._control_pattern.search(message["content"]) for message in conversation):
                rows[row] = self._encode_literally(conversation)
        return rows

    def _apply(self, conversation: Conversation) -> str:
        continues = conversation[-1]["role"] == "assistant" and not self.variables.get(
            "add_generation_prompt"
        )
        continues = self.variables.get("continue_final_message", continues)
        variables = {"continue_final_message": continues, "add_generation_prompt": not continues}
        try:
            return self.tokenizer.apply_chat_template(
                conversation, chat_template=self.source, tokenize=False, **(variables | self.variables)
            )
        except (jinja2.TemplateError, ValueError, TypeError) as error:
            roles = [message["role"] for message in conversation]
            remedy = "Check the order of the turns, and chat_options."
            if "system" in roles:
                remedy = "If it takes no system message, put that text into the first user's turn."
            raise ValueError(
                f"This model's chat template refused the turns {', '.join(roles)} ({error!s:.200}). {remedy}"
            ) from error

    @cached_property
    def _control_pattern(self) -> re.Pattern[str]:
        """Matches the tokens that open or close a turn or a text. Others, such as a user's own, are words."""
        named = set(self.tokenizer.special_tokens_map.values())
        frame = self._apply([{"role": "user", "content": _PLACEHOLDER}])
        reasoning = {*REASONING_MARKERS, *REASONING_MARKERS.values()}
        controls = []
        for token_id, token in self.tokenizer.added_tokens_decoder.items():
            text = token.content
            # Some publishers do not flag their turn markers as special, so look at what the template writes.
            frames_turns = text in frame and text.startswith(("<", "[")) and text not in reasoning
            in_template = token.special and text in self.source and text not in reasoning
            if frames_turns or in_template or text in named or token_id in self.end_tokens:
                controls.append(text)
        return _any_of(controls)

    def _encode_literally(self, conversation: Conversation) -> list[int]:
        """Tokenize with the messages' control strings as text, and all else as the tokenizer would.

        The tokens that are to stay tokens are replaced by aliases, and the text is then read by a copy of
        the tokenizer that knows those aliases and no special token.
        """
        backend, aliases, original_ids = self._literal_tokenizer

        def hide(match: re.Match[str]) -> str:
            return f"{match[0][0]}{_PLACEHOLDER}{match[0][1:]}"

        hidden = [
            {**turn, "content": self._control_pattern.sub(hide, turn["content"])} for turn in conversation
        ]
        text = _any_of(aliases).sub(lambda match: aliases[match[0]], self._apply(hidden))
        ids = backend.encode(text.replace(_PLACEHOLDER, ""), add_special_tokens=False).ids
        return [original_ids.get(token_id, token_id) for token_id in ids]

    @cached_property
    def _literal_tokenizer(self) -> tuple[Any, dict[str, str], dict[int, int]]:
        """A copy that reads special tokens as text, each one's alias, and the id behind each alias's id."""
        from tokenizers import AddedToken

        if not hasattr(self.tokenizer, "backend_tokenizer"):
            raise ValueError(
                "A message holds the string of a control token, which only a fast tokenizer can read as "
                "text. Remove it from the message."
            )
        backend = copy.deepcopy(self.tokenizer.backend_tokenizer)
        backend.no_padding()
        backend.no_truncation()
        tokens = {
            token_id: token
            for token_id, token in self.tokenizer.added_tokens_decoder.items()
            if token.special or self._control_pattern.fullmatch(token.content)
        }
        aliases = {token.content: uuid.uuid4().hex for token in tokens.values()}
        backend.add_special_tokens([AddedToken(text, special=True, normalized=False) for text in aliases])
        backend.add_tokens(
            [
                AddedToken(aliases[token.content], lstrip=token.lstrip, rstrip=token.rstrip, normalized=False)
                for token in tokens.values()
            ]
        )
        backend.encode_special_tokens = True  # which means: as ordinary text
        original_ids = {backend.token_to_id(aliases[token.content]): i for i, token in tokens.items()}
        return backend, aliases, original_ids


def _any_of(texts: Collection[str]) -> re.Pattern[str]:
    """Matches any of these texts, the longest first. With none, it matches nothing."""
    return re.compile("|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)")


def _as_date(date: Any) -> datetime.date:
    if date is None:
        return DEFAULT_DATE
    try:
        return datetime.datetime.fromisoformat(str(date))
    except ValueError as error:
        raise ValueError(f"The date in chat_options must look like '2025-07-04', not {date!r}.") from error
