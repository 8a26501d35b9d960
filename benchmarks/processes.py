"""Time whole processes, and take their peak memory."""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

MLIR_OPT = "mlir-opt-22"
ONE_SHOT = "--one-shot-bufferize=bufferize-function-boundaries allow-return-allocs-from-loops"
CLEAN_UP = ("--canonicalize", "--cse", "--canonicalize")
INSITU = (sys.executable, "-m", "insitu")

Command = Sequence[str | Path]


class Failed(Exception):
    """A tool ended with an error."""


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float
    was_cut_off: bool = False
    phases: Mapping[str, float] = field(default_factory=dict)
    status: str = ""  # of insitu's report


@dataclass(frozen=True)
class Bench:
    """What every suite is handed."""

    scratch: Path
    models: Sequence[Path]
    shapes: Sequence[str]
    largest: int
    constant_bytes: int
    peer_limit: float
    own_limit: float
    repeats: int
    counts_cpu: bool

    def run(self, command: Command, limit: float | None = None) -> Run:
        """Linux counts this process's memory as a floor under the child's, so keep it small."""
        # An installed package has its bytecode compiled, whatever this shell says.
        settings = {**os.environ, "PYTHONPYCACHEPREFIX": str(self.scratch / "bytecode")}
        settings.pop("PYTHONDONTWRITEBYTECODE", None)
        limit = limit or self.own_limit
        with tempfile.TemporaryFile(dir=self.scratch) as errors:
            start = time.perf_counter()
            child = subprocess.Popen(
                command, stdout=subprocess.DEVNULL, stderr=errors, env=settings
            )
            alarm = threading.Timer(limit, child.kill)
            alarm.start()
            try:
                _, status, usage = os.wait4(child.pid, 0)
            finally:
                alarm.cancel()
            wall = time.perf_counter() - start
            child.returncode = os.waitstatus_to_exitcode(status)
            was_cut_off = bool(status) and wall >= limit
            if status and not was_cut_off:
                errors.seek(0)
                raise _failure(command, child.returncode, errors.read().decode(errors="replace"))
        seconds = usage.ru_utime + usage.ru_stime if self.counts_cpu else wall
        return Run(seconds, usage.ru_maxrss * 1024 / 1e6, was_cut_off)

    def insitu(self, program: Path, *flags: str) -> Run:
        command = (*INSITU, "bufferize", program, *flags)
        path = self.scratch / "report.json"
        run = self.run((*command, "--report", path))
        if run.was_cut_off:
            return replace(run, status="cut off")
        # The list of buffers is long, and would raise the floor under later peaks.
        report = json.loads(path.read_bytes(), object_hook=_without_buffers)
        return replace(run, phases=report["seconds"], status=report["status"])

    def one_shot(self, program: Path, limit: float | None = None) -> Run:
        return self.run((MLIR_OPT, program, ONE_SHOT, *CLEAN_UP), limit)

    def quickest(self, *rivals: Callable[[], Run], repeats: int | None = None) -> list[Run]:
        """Each rival's quickest run. They take turns, so that a busy moment hits them alike."""
        rounds = [[rival() for rival in rivals] for _ in range(repeats or self.repeats)]
        return [min(runs, key=lambda run: run.seconds) for runs in zip(*rounds, strict=True)]


def output_of(command: Command, text: str = "") -> str:
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    if done.returncode:
        raise _failure(command, done.returncode, done.stderr)
    return done.stdout


def _failure(command: Command, status: int, errors: str) -> Failed:
    return Failed(f"{shlex.join(map(str, command))} ended with status {status}\n{errors[-2000:]}")


def _without_buffers(fields: dict[str, object]) -> dict[str, object] | None:
    return None if "lifetime" in fields else fields
