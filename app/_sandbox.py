"""Runs a generator in another process, which may hang or crash in native code.

This is a plain subprocess, since `multiprocessing` would run the user's script again, and cannot
start from a Dask worker. It is kept for the next call, which saves importing MLIR each time.
"""

from __future__ import annotations

import errno
import faulthandler
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any, TypeVar

import cloudpickle

T = TypeVar("T")

_LONGEST_SECONDS = 1e6  # what a watchdog can be set to on any system
_lock = threading.Lock()
_idle: list[_Process] = []
_busy: set[_Process] = set()
_ended: set[str] = set()


class Died(Exception):
    def __init__(self, status: str, message: str) -> None:
        super().__init__(status, message)
        self.status, self.message = status, message


class Exhausted(OSError):
    """The machine is out of memory or of space, which is no fault of the program in hand."""


def stream(run: str, seconds: float, produce: Callable[[], Iterator[T]]) -> Iterator[T]:
    """Raises Died if `produce` fails, or takes more than `seconds` over one item, or Exhausted.

    Only calls of the same `run` share a process, so none sees a plugin or a folder that is stale.
    """
    request = cloudpickle.dumps(produce)
    process = _take(run)
    try:
        failure = yield from process.answer(request, min(seconds, _LONGEST_SECONDS))
    except BaseException:
        process.close()
        with _lock:
            _busy.remove(process)
        raise
    with _lock:
        _busy.remove(process)
        _idle.append(process)
    if failure:
        raise failure


def end(run: str) -> None:
    """Stops the processes that were started here for a run, and starts no more."""
    with _lock:
        _ended.add(run)
        for process in _busy:
            if process.run == run:
                process.stop()
        _close_idle(lambda process: process.run == run)


def _take(run: str) -> _Process:
    with _lock:
        if run in _ended:
            raise CancelledError
        _close_idle(lambda process: process.run != run)
        process = _idle.pop() if _idle else _Process(run)
        _busy.add(process)
        return process


def _close_idle(is_stale: Callable[[_Process], bool]) -> None:
    for process in list(filter(is_stale, _idle)):
        _idle.remove(process)
        process.close()


class _Process:
    def __init__(self, run: str) -> None:
        self.run = run
        self._errors = tempfile.TemporaryFile("a+b")  # noqa: SIM115 (it lives as long as we do)
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            start_new_session=True,  # Ctrl-C would make a search return its best plan so far
        )

    def answer(self, request: bytes, seconds: float) -> Generator[Any, None, Exception | None]:
        """Yields the items, and returns what was raised instead of the next, if anything."""
        assert self._child.stdin and self._child.stdout
        self._errors.truncate(0)
        since = time.monotonic()
        try:
            pickle.dump((request, seconds), self._child.stdin)
            self._child.stdin.flush()
            while True:
                is_item, content = pickle.load(self._child.stdout)
                if not is_item:
                    return _exception(*content) if content else None
                since = time.monotonic()
                yield content
        except (EOFError, OSError, pickle.UnpicklingError):
            raise self._cause_of_death(time.monotonic() - since, seconds) from None

    def _cause_of_death(self, waited: float, seconds: float) -> Died:
        status = self._child.wait()
        if status == 1 and waited >= 0.9 * seconds:
            return Died("timeout", f"no answer in {seconds:g} s")
        self._errors.seek(0)
        last_words = self._errors.read().decode(errors="replace").strip().splitlines()[-1:]
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return Died("crashed", ": ".join([f"the process died ({cause})", *last_words])[:300])

    def stop(self) -> None:
        self._child.terminate()

    def close(self) -> None:
        self.stop()
        with suppress(BrokenPipeError), self._errors, self._child:
            pass  # leaving the block closes the pipes, and waits


def _described(error: Exception) -> tuple[bool, str]:
    """Whether the machine is at fault, and the cause."""
    if isinstance(error, MemoryError):
        return True, "out of memory"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return True, f"cannot write a temporary file: {error.strerror}"
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{os.path.basename(frame.filename)}:{frame.lineno}"
    return False, f"{type(error).__name__} at {place}: {error}"


def _exception(is_exhausted: bool, cause: str) -> Exception:
    return Exhausted(cause) if is_exhausted else Died("crashed", cause)


def _serve() -> None:
    """Ends with its input, or at its next answer once the parent has gone."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # a rule file `-` must not take a request
    os.dup2(2, 1)  # what a plugin prints must not pass for an answer

    def send(is_item: bool, content: Any) -> None:
        pickle.dump((is_item, content), answers)
        answers.flush()

    with open(os.devnull, "w") as nowhere, suppress(EOFError, BrokenPipeError):
        while True:
            request, seconds = pickle.load(requests)
            failure = None
            try:
                items = pickle.loads(request)()
                # This watchdog needs no interpreter lock, so it also ends a hang in native code.
                faulthandler.dump_traceback_later(seconds, exit=True, file=nowhere)
                for item in items:
                    send(True, item)
                    faulthandler.dump_traceback_later(seconds, exit=True, file=nowhere)
            except Exception as error:
                failure = _described(error)
            faulthandler.cancel_dump_traceback_later()
            send(False, failure)


if __name__ == "__main__":
    _serve()
