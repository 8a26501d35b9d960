"""Running another bufferizer on one program."""

from __future__ import annotations

import os
import shlex
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from insitu._termination import unwinding_on_termination
from insitu.rules.options import Options

_CANNOT_RUN = (126, 127)  # the shell's statuses for a command that it cannot find or execute


class Refusal(Exception):
    """The tool gave no program."""


class Misuse(ValueError):
    """The caller is at fault, whatever the program."""


class Finished(NamedTuple):
    status: int
    output: bytes
    errors: str


def run_tool(command: str, text: str, seconds: float) -> bytes:
    """What a bufferizer prints. Raises Refusal if it fails."""
    done = run_command(command, text, seconds)
    if done.status:
        raise Refusal(_complaint(done.errors)[:300] or f"exit status {done.status}")
    return done.output


def run_command(command: str, text: str, seconds: float) -> Finished:
    """Runs a shell command, with a file of this text in place of `{}`."""
    with unwinding_on_termination(), tempfile.TemporaryDirectory(prefix="insitu-") as folder:
        path = Path(folder, "program.mlir")
        path.write_text(text, encoding="utf-8")
        with subprocess.Popen(
            command.replace("{}", shlex.quote(str(path))),
            shell=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,  # so that a whole pipeline can be stopped
        ) as process:
            try:
                output, errors = process.communicate(timeout=min(seconds, 1e6))
            except subprocess.TimeoutExpired:
                raise Refusal(f"no answer in {seconds:g} s") from None
            finally:
                _stop(process)
    said = errors.decode(errors="replace").replace(f"{folder}{os.sep}", "")
    if process.returncode in _CANNOT_RUN:
        raise Misuse(f"cannot run the tool: {_complaint(said) or command}")
    return Finished(shell_status(process.returncode), output, said)


def shell_status(returncode: int) -> int:
    """128 and the number, for a signal."""
    return returncode if returncode >= 0 else 128 - returncode


def _complaint(errors: str) -> str:
    lines = errors.strip().splitlines()
    return next((line for line in lines if "error" in line), lines[0] if lines else "")


def files_of(command: str) -> list[str]:
    """The programs, scripts and other files that a shell command names, unless it writes them."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        words = list(lexer)
    except ValueError:  # a quote is left open, as in an argument such as "it's"
        return []
    found = []
    for before, word in zip(["", *words], words, strict=False):
        if ">" in before:
            continue
        for part in (word, word.partition("=")[2]):
            name = os.path.expanduser(os.path.expandvars(part))
            found += [path for path in (shutil.which(name), name) if path and os.path.isfile(path)]
        if " " in word and word != command:  # a command within, as for `sh -c`
            found += files_of(word)
    return list(dict.fromkeys(found))


def _stop(process: subprocess.Popen[bytes]) -> None:
    if os.name == "nt":
        process.kill()
    elif process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def seconds_for_a_run(options: Options) -> float:
    """What a contender may take on one program, where the user has not said."""
    return 60.0 if options.time_limit is None else options.time_limit
