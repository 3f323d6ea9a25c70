"""Prompts, which are strings or conversations, and the reasoning in a model's reply."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

Message = dict[str, Any]
"""One turn, such as `{"role": "user", "content": "Are tariffs good?"}`."""

Conversation = list[Message]
Prompt = str | Conversation

ChatOptions = Mapping[str, Any]
"""Variables for the chat template, such as `{"enable_thinking": True}`."""

REASONING_MARKERS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|end|><|start|>assistant<|channel|>final<|message|>",
}
"""What opens a model's reasoning, and what closes it."""

_ROLES = ("system", "developer", "user", "assistant", "tool")
_EXAMPLE = '{"role": "user", "content": "Hello"}'


def is_single(prompts: Any) -> bool:
    """Whether this is one prompt (a string, a conversation or a lone message) rather than several."""
    if isinstance(prompts, Mapping):
        return ("role" in prompts and "content" in prompts) or str(prompts.get("role")) in _ROLES
    if isinstance(prompts, list | tuple | np.ndarray):
        return len(prompts) > 0 and all(isinstance(item, Mapping) for item in prompts)
    return isinstance(prompts, str)


def as_prompts(prompts: Any, what: str = "prompt") -> list[Prompt]:
    """One prompt or many as a checked list, in positional order.

    Args:
        prompts: A string, a conversation, or a list, column or mapping of them.
        what: What error messages call a prompt.

    Example:
        >>> as_prompts({"role": "user", "content": "Hi"})
        [[{'role': 'user', 'content': 'Hi'}]]
    """
    if hasattr(prompts, "columns") or hasattr(prompts, "column_names") or not isinstance(prompts, Iterable):
        raise ValueError(f"Expected {what}s but got a {type(prompts).__name__}. Pass a list or one column.")
    if is_single(prompts):
        prompts = [prompts]
    elif isinstance(prompts, Mapping):
        prompts = prompts.values()
    checked = [_as_prompt(prompt, f"The {what} in row {row}") for row, prompt in enumerate(prompts)]
    if not checked:
        raise ValueError(f"No {what}s were given. Pass at least one.")
    return checked


def prompt_text(prompt: Prompt) -> str:
    """A prompt as text for tables and seeds: a string is itself, and a conversation a line for each turn."""
    if isinstance(prompt, str):
        return prompt
    return "\n".join(f"{message['role']}: {message['content']}" for message in prompt)


def as_conversation(prompt: Prompt) -> Conversation:
    """A conversation as it is, and a string as a user's turn."""
    return [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt


def with_system(prompt: Prompt, system: str) -> Conversation:
    """A prompt as a conversation that opens with this system prompt."""
    if not isinstance(system, str):
        raise ValueError(f"system must be the text of a system prompt, not {system!r:.60}.")
    conversation = as_conversation(prompt)
    if conversation[0]["role"] == "system":
        raise ValueError("A conversation has a system prompt already. Take that out, or leave out system=.")
    return [{"role": "system", "content": system}, *conversation]


def split_reasoning(prompt_text: str, generated_text: str) -> tuple[str, str]:
    """The reasoning and the answer in generated text. Text that ends inside its reasoning has no answer.

    Args:
        prompt_text: The start of the model's turn, in which the chat template may have opened the reasoning.
        generated_text: What the model wrote, with its markers. `tokens.decode_reply` keeps those that are
            special tokens.

    Example:
        >>> split_reasoning("", "<think>Weigh both sides.</think> It depends.")
        ('Weigh both sides.', 'It depends.')
    """
    for opening, closing in REASONING_MARKERS.items():
        # A marker in the middle of a line is only being talked about.
        at_line_start = re.compile(rf"^\s*{re.escape(opening)}", re.MULTILINE)
        unclosed = prompt_text.rpartition(closing)[2]
        opened_by_prompt = unclosed.rstrip().endswith(opening) or at_line_start.search(unclosed)
        if closing in generated_text:
            reasoning, _, answer = generated_text.partition(closing)
            more_reasoning, answer = split_reasoning("", answer)
            reasoning = f"{reasoning.replace(opening, '', 1).strip()}\n{more_reasoning}"
            return reasoning.strip(), answer.lstrip()
        if opened_by_prompt or at_line_start.search(generated_text):
            return generated_text.replace(opening, "", 1).strip(), ""
    return "", generated_text


def _as_prompt(prompt: Any, name: str) -> Prompt:
    if isinstance(prompt, str):
        if not prompt.strip():
            raise ValueError(f"{name} is empty. Fill in or drop that row.")
        return str(prompt)
    if not is_single(prompt):
        raise ValueError(f"{name} is {prompt!r:.60}, not a string or a conversation. Fix or drop that row.")
    messages = [prompt] if isinstance(prompt, Mapping) else prompt
    conversation = [_as_message(message, name) for message in messages]
    if not any(message["content"].strip() for message in conversation):
        raise ValueError(f"{name} is empty. Fill in or drop that row.")
    return conversation


def _as_message(given: Mapping[str, Any], name: str) -> Message:
    message = _as_json(given)
    content = message.get("content", "" if "tool_calls" in message else None)
    if isinstance(content, list) and all(isinstance(part, dict) and "text" in part for part in content):
        content = "".join(part["text"] for part in content)  # many templates silently drop a list of parts
    if not isinstance(message.get("role"), str) or not isinstance(content, str):
        raise ValueError(
            f"{name} has the message {given!r:.80}. A message needs a role and text, as in {_EXAMPLE}."
        )
    return {**message, "content": content}


def _as_json(value: Any) -> Any:
    """A copy in plain types. Parquet and Arrow turn lists into arrays, and fill absent keys with None."""
    if isinstance(value, Mapping):
        return {key: _as_json(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple | np.ndarray):
        return [_as_json(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value
