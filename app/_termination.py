"""Lets `finally` and `with` blocks run before SIGTERM ends the process."""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


class _Terminated(BaseException):
    pass


@contextmanager
def unwinding_on_termination() -> Iterator[None]:
    """For code that has temporary files or child processes. The signal still ends the process.

    Python's handlers wait for native code to return, so a search should stay outside.
    """
    is_main = threading.current_thread() is threading.main_thread()
    taken = [each for each in _SIGNALS if is_main and signal.getsignal(each) == signal.SIG_DFL]
    received: list[int] = []

    def unwind(number: int, _frame: object) -> None:
        received.append(number)
        if len(received) == 1:  # a second one must not cut the cleaning short
            raise _Terminated

    try:
        for each in taken:
            signal.signal(each, unwind)
        yield
    finally:
        for each in taken:
            signal.signal(each, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
