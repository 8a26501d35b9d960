"""Tries in a child process what may crash MLIR, whose bytecode reader trusts its input."""

from __future__ import annotations

import faulthandler
import os
import signal
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

if sys.platform != "win32":
    import resource


def survives(attempt: Callable[[], object], memory: int) -> bool:
    """False if it raises, crashes, or asks for more than `memory` further bytes."""
    if sys.platform == "win32":
        return True
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of other threads' locks, which the child does not take
        child = os.fork()
    if not child:
        try:
            _confine(memory)
            attempt()
            os._exit(0)
        finally:
            os._exit(1)
    try:
        return os.waitpid(child, 0)[1] == 0
    except ChildProcessError:  # the host program ignores SIGCHLD, so the status is lost
        return True
    except BaseException:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        raise


def _confine(memory: int) -> None:
    faulthandler.disable()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError, ValueError):  # there is no /proc, or the limit is lower already
        held = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (held + memory, held + memory))
