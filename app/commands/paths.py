"""Keeps a command's outputs off its inputs, and off each other."""

from __future__ import annotations

import os
import stat
from collections.abc import Hashable, Iterable

from insitu.commands.flags import UsageError
from insitu.rules.options import Options

_STDIN, _STDOUT = 0, 1


def check_apart(
    outputs: Iterable[str | None], inputs: Iterable[str | None], options: Options
) -> None:
    """Rule files and plugins count as inputs. None stands for a flag that was not given."""
    read = [os.fspath(x) for x in (*inputs, *options.rules, *options.plugins) if x is not None]
    if read.count("-") > 1:
        raise UsageError("only one file can be standard input")
    taken = {_identity(name, _STDIN): f"the input '{name}'" for name in read}
    for name in outputs:
        if name is None or (file := _identity(name, _STDOUT)) is None:
            continue
        if file in taken:
            raise UsageError(f"each output needs a file of its own, and '{name}' is {taken[file]}")
        taken[file] = f"the output '{name}'"


def check_writable(outputs: Iterable[str | None]) -> None:
    """For a command that runs long before it writes."""
    from insitu.ir import InputError, Location

    for name in outputs:
        if name is None or name == "-":
            continue
        place = os.path.realpath(name)
        if os.path.isdir(place):
            raise InputError(Location(name), "cannot write the file: it is a folder")
        if not os.path.isdir(os.path.dirname(place)):
            raise InputError(Location(name), "cannot write the file: its folder does not exist")


def _identity(name: str, stream: int) -> Hashable:
    """The same for all names and links of one file. None for a device or a pipe with a name."""
    try:
        status = os.stat(stream if name == "-" else name)
    except OSError:  # it is yet to be made, or whoever opens it will report the cause
        return stream if name == "-" else os.path.realpath(name)
    if stat.S_ISREG(status.st_mode):
        return status.st_dev, status.st_ino
    return stream if name == "-" else None
