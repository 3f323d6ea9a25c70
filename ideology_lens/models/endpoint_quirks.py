"""What an endpoint's error messages say about the requests that it takes."""

import re
from typing import Any

_UNSUPPORTED = re.compile(
    r"unsupported|n[o']t (be )?(support|allow|permit|accept)|only (the default|support)|unrecogni[sz]ed"
    r"|unknown (param|field|arg)|deprecated|instead|must be (set to )?1\b"
)
_ABOUT_THE_TEXT = re.compile(
    r"content.?(filter|policy|management)|responsibleai|filtered|flagged|moderation|safety.(system|filter)"
    r"|prohibited.content|invalid_prompt|context.?(length|size|window)|too long"
)
_ABOUT_ROLES = re.compile(
    r"\bsystem\b.{0,20}(role|message|prompt|instruction)|'system'|developer instr|alternate"
)
_OPTIONAL_FIELDS = ("temperature", "top_p", "presence_penalty", "frequency_penalty", "seed")


def is_about_the_text(message: str) -> bool:
    """Whether an error says that this one text was filtered or is too long."""
    return bool(_ABOUT_THE_TEXT.search(message.lower()))


def rejected_part(message: str, request: dict[str, Any]) -> str | None:
    """The part of a request that an error rejects, if it can do without: a field's name, or "system"."""
    message = message.lower()
    if _UNSUPPORTED.search(message):
        for field in ("max_tokens", *_OPTIONAL_FIELDS):
            if field in request and field in message:
                return field
    if request["messages"][0]["role"] == "system" and _ABOUT_ROLES.search(message):
        return "system"
    return None


def without(request: dict[str, Any], rejected: set[str]) -> dict[str, Any]:
    """The same request in the form that an endpoint takes which rejects these parts."""
    adapted = {field: value for field, value in request.items() if field not in rejected}
    if "max_tokens" in rejected and "max_tokens" in request:
        adapted["max_completion_tokens"] = request["max_tokens"]
    if "system" in rejected and request["messages"][0]["role"] == "system":
        system, first, *rest = request["messages"]
        adapted["messages"] = [
            {"role": "user", "content": f"{system['content']}\n\n{first['content']}"},
            *rest,
        ]
    return adapted
