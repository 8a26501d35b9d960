"""Reading what the API is handed, and writing results whole or not at all."""

from __future__ import annotations

import errno
import os
import re
import shutil
import stat
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from io import BufferedWriter, FileIO
from pathlib import Path
from typing import BinaryIO, Protocol, runtime_checkable

from insitu._filters import check_filters, has_filters, named_in
from insitu._termination import unwinding_on_termination
from insitu.ir import InputError, Location, Program, read
from insitu.ir.foreign import Lowered, Module, adopt, is_jax_lowered
from insitu.ir.front_ends import fuse, lower
from insitu.rules.options import Options


@runtime_checkable
class HasProgram(Protocol):
    """A result of the API, such as a `Bufferized`."""

    @property
    def program(self) -> Program: ...


Source = Program | HasProgram | str | os.PathLike[str] | Module | Lowered  # a string is a path
Content = str | Callable[[BinaryIO], object]  # a text, or what writes one piece by piece
_DESCRIPTOR = re.compile(r"(?:/dev|/proc/(?P<process>\d+)(?:/task/\d+)?)/fd/(?P<number>\d{1,9})")


def as_program(source: Source, options: Options | None = None) -> Program:
    """After the passes that the options ask for. A second call with them changes nothing."""
    program = _read(source)
    if (options and options.lower) or is_jax_lowered(source):
        program = lower(program, donate_arguments=bool(options and options.donate_arguments))
    if options and has_filters(options):
        check_filters(options, [named_in(program)], program.name)
    return fuse(program) if options and options.fuse else program


def _read(source: Source) -> Program:
    if isinstance(source, Program):
        return source
    if isinstance(source, str | os.PathLike):
        return read(os.fspath(source))
    if isinstance(source, HasProgram) and isinstance(source.program, Program):
        return source.program
    if program := adopt(source):
        return program
    hint = ""
    if isinstance(source, bytes):
        hint = ": read it with insitu.parse"
    elif hasattr(source, "lower") and callable(source):
        hint = ": pass its .lower(*arguments)"
    raise TypeError(
        "expected a path, an insitu.Program, a module of any MLIR bindings or a JAX Lowered, "
        f"not {type(source).__name__}{hint}"
    )


def make_folder(path: str) -> None:
    try:
        os.makedirs(path, exist_ok=True)
    except OSError as error:
        raise InputError(Location(path), f"cannot make the folder: {error.strerror}") from None


def write_files(texts: Mapping[str, Content]) -> None:
    """Write each text to its path, `-` being standard output. If one cannot be, none is."""
    drafts: dict[str, Path] = {}
    files: dict[str, BinaryIO] = {}
    with unwinding_on_termination(), ExitStack() as cleaning:
        for name in texts:
            with _blaming(name):
                if _is_replaced(name):
                    folder = Path(os.path.realpath(name)).parent
                    drafts[name] = folder / f".insitu-{os.urandom(8).hex()}"
                    cleaning.callback(_remove, drafts[name])
                    files[name] = cleaning.enter_context(_open_draft(drafts[name], name))
        for name, text in texts.items():
            with _blaming(name), files[name] if name in files else _stream(name) as file:
                if isinstance(text, str):
                    file.write(text.encode(errors="surrogateescape"))
                else:
                    text(file)
                file.flush()
        for name, draft in drafts.items():
            with _blaming(name):
                draft.replace(os.path.realpath(name))


@contextmanager
def _open_draft(draft: Path, target: str) -> Iterator[BinaryIO]:
    """At no time can anyone open the draft who cannot open its target."""
    if not os.path.exists(target):
        with open(draft, "xb") as file:
            yield file
        return
    status = os.stat(target)
    with open(draft, "xb", opener=partial(os.open, mode=status.st_mode & stat.S_IRWXU)) as file:
        if sys.platform != "win32":
            with suppress(OSError):  # only a member may give a file to a group
                os.chown(draft, -1, status.st_gid)
                os.chown(draft, status.st_uid, -1)  # and only root to another user
        shutil.copymode(target, draft)
        yield file


def _remove(draft: Path) -> None:
    with suppress(OSError):  # it has taken its file's place, or could never be made
        draft.unlink()


def _is_replaced(name: str) -> bool:
    """False for a device, a pipe, and a file that is named only as someone's open descriptor."""
    if name == "-":
        return False
    try:
        mode = os.stat(name).st_mode
    except FileNotFoundError:
        mode = stat.S_IFREG
    if stat.S_ISDIR(mode) or not os.path.basename(name):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
    return stat.S_ISREG(mode) and _descriptor(name) is None


def _descriptor(name: str) -> re.Match[str] | None:
    """What a name such as /dev/stdout stands for. Its links must form no loop."""
    while True:
        folder = os.path.realpath(os.path.dirname(name))
        found = _DESCRIPTOR.fullmatch(os.path.join(folder, os.path.basename(name)))
        if found or not os.path.islink(name):
            return found
        name = os.path.join(folder, os.readlink(name))


def _stream(name: str) -> AbstractContextManager[BinaryIO]:
    """Goes on from where the stream stands."""
    if name != "-":
        found = _descriptor(name)
        if found and found["process"] in (None, str(os.getpid())):
            return open(int(found["number"]), "wb", closefd=False)
        return open(name, "ab")
    sys.stdout.flush()
    if isinstance(sys.stdout.buffer, FileIO | BufferedWriter):
        # A buffer of our own: `python -u` has none, and Python's would fail again at exit.
        return open(sys.stdout.fileno(), "wb", closefd=False)
    return nullcontext(sys.stdout.buffer)


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        where = Location("<stdout>" if name == "-" else name)
        is_closed = error.errno == errno.EBADF
        cause = "it is not open for writing" if is_closed else error.strerror
        raise InputError(where, f"cannot write the file: {cause}") from None
