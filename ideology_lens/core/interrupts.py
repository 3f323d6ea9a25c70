"""Keeping Ctrl-C out of the code that sets a model up and restores it."""

import signal
import threading
import traceback
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack
from types import FrameType
from typing import Any, TypeVar

T = TypeVar("T")


def call_within(contexts: Iterable[AbstractContextManager[Any]], work: Callable[[], T]) -> T:
    """Call `work` inside context managers, which Ctrl-C cannot leave half entered or half exited.

    Ctrl-C stops `work` at once. While a context is being entered or exited, it waits until that is over.
    """
    with _Shield() as shield, ExitStack() as stack:
        for context in contexts:
            stack.enter_context(context)
        try:
            shield.is_open = True
            shield.deliver()
            return work()
        finally:
            shield.is_open = False


class _Shield:
    """Stands in for the handler of SIGINT, and passes the signal on only while it is open."""

    def __init__(self) -> None:
        self.is_open = False
        self._waiting: tuple[Any, ...] = ()
        # Python runs signal handlers in the main thread alone.
        is_main = threading.current_thread() is threading.main_thread()
        handler = signal.getsignal(signal.SIGINT)
        self._handler = handler if is_main and callable(handler) else None

    def __enter__(self) -> "_Shield":
        if self._handler:
            signal.signal(signal.SIGINT, self._receive)
        return self

    def __exit__(self, *_: Any) -> None:
        if self._handler:
            signal.signal(signal.SIGINT, self._handler)
            self.deliver()

    def deliver(self) -> None:
        """Pass on the signal that is waiting, if there is one."""
        if self._waiting and self._handler:
            arguments = self._waiting
            self._waiting = ()
            self._handler(*arguments)

    def _receive(self, number: int, frame: FrameType | None) -> None:
        self._waiting = (number, frame)
        # For one call, torch may take a function mode off its stack, and must get to put it back.
        modules = (caller.f_globals.get("__name__") for caller, _ in traceback.walk_stack(frame))
        if self.is_open and "torch.overrides" not in modules:
            self.deliver()
