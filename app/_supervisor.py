"""Under a limit on memory, such as `ulimit -v`, the command runs in a child process.

MLIR aborts where an allocation fails, and only another process can then say why and clean up.
"""

from __future__ import annotations

import os
import resource
import signal
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_PASSED_ON = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
_CRASHES = {signal.SIGABRT, signal.SIGSEGV, signal.SIGBUS, signal.SIGKILL}
_LOADER_FAILED = 127  # as it does when a thread's storage cannot be allocated
_PR_SET_PDEATHSIG = 1


def is_memory_limited() -> bool:
    limits = (resource.RLIMIT_AS, resource.RLIMIT_DATA)
    return any(resource.getrlimit(each)[0] != resource.RLIM_INFINITY for each in limits)


def supervise(outputs: Iterable[str]) -> int | None:
    """Returns None in the child, and its status here. Raises MemoryError if it crashes."""
    last_words = os.memfd_create("stderr")
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*_PASSED_ON, signal.SIGCHLD})
    if not (child := os.fork()):
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        # Python's messages go straight out. Those of native code are held back.
        sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")
        os.dup2(last_words, 2)
        return None
    status = _wait(child)
    for folder in {Path(os.path.realpath(name)).parent for name in outputs}:
        with suppress(OSError):
            for draft in folder.glob(f".insitu-{child}-*"):
                draft.unlink()
    if -status in _CRASHES or status == _LOADER_FAILED:
        raise MemoryError
    with suppress(OSError):
        os.write(2, os.pread(last_words, os.fstat(last_words).st_size, 0))
    if status < 0:
        signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        signal.raise_signal(-status)
    return status


def _wait(child: int) -> int:
    while True:
        received = signal.sigwaitinfo({*_PASSED_ON, signal.SIGCHLD})
        if received.si_signo != signal.SIGCHLD and received.si_pid:  # a terminal tells us both
            os.kill(child, received.si_signo)
        ended, status = os.waitpid(child, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)
