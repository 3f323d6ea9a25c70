"""Chat completions from an OpenAI-compatible endpoint that the user names."""

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from threading import Event
from typing import Any
from urllib.parse import urlsplit

from ..core.arguments import check_count
from ..core.files import PathLike, write_text
from ..core.progress import progress


class EndpointError(ValueError):
    """An endpoint could not be reached, or refused a request, even after retries."""


class Endpoint:
    """A chat model behind an OpenAI-compatible API.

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
        try:
            import openai
        except ImportError as error:
            raise ImportError("Endpoints need an extra: pip install 'ideology-lens[openai]'.") from error

        is_openai = (address.scheme, address.netloc) == ("https", "api.openai.com")
        self.base_url, self.model, self.concurrency = base_url.rstrip("/"), model, concurrency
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
        self, requests: Sequence[dict[str, Any]], *, keep: Callable[[str], bool] = bool
    ) -> list[str]:
        """The text of the reply to each request, in order; "" for a reply without text.

        Args:
            requests: The `messages` and options of each chat completion. Equal ones are sent once.
            keep: Which replies are worth caching.

        Raises:
            EndpointError: At the first request that fails for good. Earlier replies stay cached.
        """
        keys = [self._key(request) for request in requests]
        distinct, stopped = dict(zip(keys, requests, strict=True)), Event()

        def reply(key: str) -> str:
            file = self.cache / f"{key}.txt" if self.cache else None
            if file and file.is_file():
                return file.read_text(encoding="utf-8")
            try:
                text = "" if stopped.is_set() else self._send(distinct[key])
            except EndpointError:
                stopped.set()
                raise
            if file and text and keep(text):
                write_text(file, text)
            return text

        with ThreadPoolExecutor(self.concurrency) as pool, progress(len(distinct), "Asking", "reply") as bar:
            try:
                futures = {key: pool.submit(reply, key) for key in distinct}
                for future in as_completed(futures.values()):
                    future.result()
                    bar.update()
            finally:
                stopped.set()
        return [futures[key].result() for key in keys]

    def _key(self, request: dict[str, Any]) -> str:
        identity = json.dumps([self.base_url, self.model, request], sort_keys=True)
        return hashlib.sha256(identity.encode()).hexdigest()

    def _send(self, request: dict[str, Any]) -> str:
        import openai

        try:
            completion = self._client.chat.completions.create(model=self.model, **request)
            text = completion.choices[0].message.content if completion.choices != [] else None
        except (openai.OpenAIError, ValueError, AttributeError, TypeError) as error:
            raise EndpointError(
                f"{self.base_url} gave no chat completion from {self.model!r} ({error!s:.300}). "
                "Check base_url, model and api_key, or raise retries and timeout."
            ) from error
        return text if isinstance(text, str) else ""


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
