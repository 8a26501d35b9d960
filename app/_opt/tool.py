"""Finds and runs the user's `mlir-opt`. No shell takes part."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from insitu._termination import unwinding_on_termination
from insitu._tool import Misuse, shell_status

_NAMES = ("mlir-opt", "mlir-opt-22")
_MARK = "INSITU_OPT_CHILD"  # or a script called mlir-opt that calls `insitu opt` would never end
# LLVM's help indents a tool's own flags by two, and its passes by more.
_FLAG = re.compile(r"^  --?([\w.-]+)(=<| <)?", re.MULTILINE)
# Whatever its dialects and version, insitu can read this, and its errors name the user's lines.
_HANDING_OVER = ("--mlir-print-op-generic", "--mlir-print-debuginfo")


class ToolFailed(Exception):
    """A stage has failed, and has said why on standard error."""

    def __init__(self, status: int) -> None:
        self.status = status


class Tool:
    def __init__(self, name: str | None) -> None:
        if _MARK in os.environ:
            raise Misuse("the tool is insitu opt itself: name the real one with --mlir-opt")
        names = _NAMES if name is None else [name]
        if not (path := next(filter(None, map(shutil.which, names)), None)):
            raise Misuse(f"cannot find {' or '.join(names)}: name your tool with --mlir-opt")
        self._path = path

    def flags(self) -> dict[str, bool]:
        """Those that are no passes, and for each whether it needs a value."""
        printed = self._run(["--help-hidden"], stdout=subprocess.PIPE, stdin=subprocess.DEVNULL)
        flags = {"o": True, "p": True, "pass-pipeline": True}
        for name, value in _FLAG.findall(printed.decode(errors="replace")):
            flags.setdefault(name, bool(value))
        return flags

    def hand_over(self, arguments: Sequence[str], text: bytes | None) -> bytes:
        """The program after a stage. It goes through a file, since passes may print too."""
        with unwinding_on_termination(), tempfile.TemporaryDirectory(prefix="insitu-") as folder:
            output = Path(folder, "output.mlir")
            self.run([*_HANDING_OVER, "-o", str(output), *arguments], text)
            return output.read_bytes()

    def run(self, arguments: Sequence[str], text: bytes | None) -> None:
        """With `text` as its standard input, or else with ours."""
        with unwinding_on_termination():
            self._run(arguments, input=text)

    def _run(self, arguments: Sequence[str], **streams: Any) -> bytes:
        command, environment = [self._path, *arguments], os.environ | {_MARK: "1"}
        done = subprocess.run(command, env=environment, check=False, **streams)
        if done.returncode:
            raise ToolFailed(shell_status(done.returncode))
        return bytes(done.stdout or b"")
