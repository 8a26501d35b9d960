"""Keep Ctrl-C from being lost, as it is in a `__del__`, in Z3, or in a search that catches it."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

_Handler = Callable[[int, FrameType | None], object]


@contextmanager
def insisting_on_interrupt() -> Iterator[None]:
    """Raise KeyboardInterrupt again at the end, if the block has swallowed one."""
    was_raised = False

    def on_signal(usual: _Handler, frame: FrameType | None) -> None:
        nonlocal was_raised
        try:
            usual(signal.SIGINT, frame)
        except KeyboardInterrupt:
            was_raised = True
            raise

    with _intercepted(on_signal):
        yield
    if was_raised:
        raise KeyboardInterrupt


@contextmanager
def deferring_interrupt() -> Iterator[None]:
    """Hold Ctrl-C back until the end of a short block that could not pass it on."""
    held: list[_Handler] = []
    try:
        with _intercepted(lambda usual, frame: held.append(usual)):
            yield
    finally:
        if held:
            held[0](signal.SIGINT, None)


@contextmanager
def _intercepted(on_signal: Callable[[_Handler, FrameType | None], None]) -> Iterator[None]:
    usual = signal.getsignal(signal.SIGINT)
    if not callable(usual) or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, lambda number, frame: on_signal(usual, frame))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
