"""Chat completions from an OpenAI-compatible endpoint that the user names."""

import hashlib
import json
import os
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from threading import Event
from typing import Any
from urllib.parse import urlsplit

from ..core.arguments import check_count
from ..core.files import PathLike, WriteError, check_writable, write_text
from ..core.progress import progress
from .chat import split_reasoning
from .endpoint_quirks import is_about_the_text, rejected_part, without

_REASONING_TOKENS = 4096
_MAX_UNEXPLAINED = 8
"""After this many refusals in a row that do not blame the text, the fault is taken to be the settings'."""


class EndpointError(ValueError):
    """An endpoint could not be reached, or refused a request, even after retries."""


class Endpoint:
    """A chat model behind an OpenAI-compatible API.

    If the model rejects `temperature`, `max_tokens` or a system message, requests are sent in the form that
    it takes: at its own temperature, with `max_completion_tokens`, or with the instructions in a user's turn.

    Args:
        base_url: The root of the API, such as `http://localhost:8000/v1`. Redirects are not followed.
        model: The name by which the endpoint knows the model.
        api_key: The key to send. `OPENAI_API_KEY` and the other `OPENAI_` variables are used for
            `https://api.openai.com` alone.
        concurrency: The most requests in flight at once.
        retries: Further tries, with growing pauses, after a timeout, a rate limit or a server error.
        timeout: Seconds to wait for one reply.
        cache: A folder in which replies are kept, so that no request is paid for twice.
    """

    def __init__(
        self,
        base_url: str,
        model: str,
        *,
        api_key: str | None = None,
        concurrency: int = 4,
        retries: int = 3,
        timeout: float = 60,
        cache: PathLike | None = None,
    ) -> None:
        address = urlsplit(str(base_url))
        if address.scheme not in ("http", "https") or not address.hostname:
            raise ValueError("base_url must be an http or https address, such as http://localhost:8000/v1.")
        if address.username is not None:
            raise ValueError("base_url must not hold a user name or password. Pass the key as api_key.")
        if not isinstance(model, str) or not model.strip():
            raise ValueError(f"model must be the name by which the endpoint knows it, not {model!r}.")
        if api_key is not None and not (api_key.isascii() and api_key.isprintable()):
            raise ValueError("api_key holds a line break or another stray character. Copy it again.")
        check_count("concurrency", concurrency)
        check_count("retries", retries, 0)
        if not timeout > 0:
            raise ValueError(f"timeout must be a positive number of seconds, not {timeout!r}.")
        check_writable(cache, folder=True)
        try:
            import openai
        except ImportError as error:
            raise ImportError("Endpoints need an extra: pip install 'ideology-lens[openai]'.") from error

        is_openai = (address.scheme, address.netloc) == ("https", "api.openai.com")
        self.base_url = base_url.rstrip("/")
        self.model = model
        self.concurrency = concurrency
        self._rejected: set[str] = set()
        self.cache = None if cache is None else Path(cache).expanduser()
        self._client = openai.OpenAI(
            base_url=self.base_url,
            api_key=api_key or (is_openai and os.environ.get("OPENAI_API_KEY")) or "none",
            max_retries=retries,
            timeout=timeout,
            http_client=openai.DefaultHttpxClient(
                follow_redirects=False, event_hooks={"request": [] if is_openai else [_own_headers(api_key)]}
            ),
        )

    def __repr__(self) -> str:
        return f"Endpoint({self.base_url!r}, {self.model!r})"

    def complete(
        self, requests: Sequence[dict[str, Any]], *, keep: Callable[[str], bool] = bool, whole: bool = False
    ) -> list[str]:
        """The answer to each request, in order and without reasoning. "" where there is none.

        A text that the service filters or refuses has no answer, and stops nothing.

        Args:
            requests: The `messages` and options of each chat completion. Equal ones are sent once.
            keep: Which answers are worth caching.
            whole: Count a reply that a token limit cut off as no answer.

        Raises:
            EndpointError: At the first failure that is not one text's own. Earlier replies stay cached.
        """
        keys = [self._key(request) for request in requests]
        distinct = dict(zip(keys, requests, strict=True))
        stopped = Event()
        refusals = _Refusals()

        def answer(key: str) -> str:
            file = self.cache / f"{key}.txt" if self.cache else None
            if file and file.is_file():
                return split_reasoning("", file.read_text(encoding="utf-8"))[1]
            if stopped.is_set():
                return ""
            try:
                text = self._answer(distinct[key], whole, refusals)
            except EndpointError:
                stopped.set()
                raise
            if file and text and keep(text):
                _store(file, text)
            return text

        with ThreadPoolExecutor(self.concurrency) as pool, progress(len(distinct), "Asking", "reply") as bar:
            try:
                futures = {key: pool.submit(answer, key) for key in distinct}
                for future in as_completed(futures.values()):
                    future.result()
                    bar.update()
            finally:
                stopped.set()
        answers = [futures[key].result() for key in keys]
        if refusals.unexplained and not any(answers):
            raise self._failure(refusals.unexplained[-1])
        if refusals.errors:
            warnings.warn(
                f"{self.base_url} refused {len(refusals.errors)} of {len(distinct)} texts, which are "
                f"recorded as missing. The first reason: {refusals.errors[0]!s:.200}",
                stacklevel=2,
            )
        return answers

    def _key(self, request: dict[str, Any]) -> str:
        identity = json.dumps([self.base_url, self.model, request], sort_keys=True)
        return hashlib.sha256(identity.encode()).hexdigest()

    def _answer(self, request: dict[str, Any], whole: bool, refusals: "_Refusals") -> str:
        import openai

        try:
            text, finish = self._send(request)
            if not text and finish == "length" and "max_tokens" in self._rejected & set(request):
                # max_tokens was meant for the answer, but this model's limit counts its reasoning too.
                text, finish = self._send(
                    {**request, "max_tokens": request["max_tokens"] + _REASONING_TOKENS}
                )
        except openai.APIStatusError as error:
            if not refusals.excuse(error):
                raise self._failure(error) from error
            return ""
        except (openai.OpenAIError, ValueError, AttributeError, TypeError) as error:
            raise self._failure(error) from error
        refusals.unexplained.clear()
        return "" if finish == "content_filter" or (whole and finish == "length") else text

    def _send(self, request: dict[str, Any]) -> tuple[str, str | None]:
        """The answer and why it ended. What the endpoint rejects is left out, now and from then on."""
        import openai

        while True:
            sent = without(request, self._rejected)
            try:
                completion = self._client.chat.completions.create(model=self.model, **sent)
            except openai.APIStatusError as error:
                # llama.cpp reports a template's refusal as a server error.
                part = rejected_part(str(error), sent) if error.status_code in (400, 422, 500) else None
                if part is None or is_about_the_text(str(error)):
                    raise
                self._rejected.add(part)
                continue
            if completion.choices == []:
                return "", None
            choice = completion.choices[0]
            text = choice.message and choice.message.content
            return split_reasoning("", text)[1] if isinstance(text, str) else "", choice.finish_reason

    def _failure(self, error: Exception) -> EndpointError:
        return EndpointError(
            f"{self.base_url} gave no chat completion from {self.model!r} ({error!s:.300}). "
            "Check base_url, model and api_key, or raise retries and timeout."
        )


class _Refusals:
    """Tells the refusal of one text from an endpoint that refuses everything."""

    def __init__(self) -> None:
        self.errors: list[Exception] = []
        self.unexplained: list[Exception] = []  # since the last reply

    def excuse(self, error: Any) -> bool:
        """Record an error and return True, if the other texts should still be sent."""
        if error.status_code not in (400, 403, 413, 422, 451):
            return False
        if error.status_code not in (413, 451) and not is_about_the_text(str(error)):
            # Each service words its filter differently, so only the other texts can show whose fault it is.
            gives_reason = isinstance(error.body, dict) and "message" in error.body
            self.unexplained.append(error)
            if not gives_reason or error.status_code == 403 or len(self.unexplained) >= _MAX_UNEXPLAINED:
                return False
        self.errors.append(error)
        return True


def _store(file: Path, text: str) -> None:
    try:
        write_text(file, text)
    except WriteError:
        warnings.warn(f"The cache {file.parent} cannot be written, so replies are not kept.", stacklevel=2)


def _own_headers(api_key: str | None) -> Callable[[Any], None]:
    """A request hook that replaces all headers, since the client adds some from the environment."""

    def replace(request: Any) -> None:
        request.headers.clear()
        request.headers["Host"] = request.url.netloc.decode()
        request.headers["User-Agent"] = "ideology-lens"
        request.headers["Content-Type"] = "application/json"
        request.headers["Content-Length"] = str(len(request.content))
        if api_key:
            request.headers["Authorization"] = f"Bearer {api_key}"

    return replace
