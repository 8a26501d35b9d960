"""Reading what the API is handed, and writing results whole or not at all."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from io import BufferedWriter, FileIO
from pathlib import Path
from typing import BinaryIO

from insitu.ir import InputError, Location, Program, read
from insitu.ir.foreign import Lowered, Module, adopt
from insitu.ir.lowering import fuse, lower
from insitu.rules.options import Options

Source = Program | str | os.PathLike[str] | Module | Lowered  # a string is a path
Content = str | Callable[[BinaryIO], object]  # a text, or what writes one piece by piece


def as_program(source: Source, options: Options | None = None) -> Program:
    """After the passes that the options ask for. A second call with them changes nothing."""
    program = _read(source)
    if options and options.lower:
        program = lower(program)
    return fuse(program) if options and options.fuse else program


def _read(source: Source) -> Program:
    if isinstance(source, Program):
        return source
    if isinstance(source, str | os.PathLike):
        return read(os.fspath(source))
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


def write_files(texts: Mapping[str, Content]) -> None:
    """Write each text to its path, `-` being standard output. If one cannot be, none is."""
    drafts: dict[str, Path] = {}
    try:
        for name in texts:
            path = Path(name).resolve()
            if name != "-" and (path.is_file() or path.is_dir() or not Path(name).exists()):
                with _blaming(name):
                    if path.is_dir():
                        raise IsADirectoryError(0, "Is a directory")
                    drafts[name] = path.with_name(f".insitu-{os.getpid()}-{len(drafts)}")
                    drafts[name].write_bytes(b"")
        for name, text in texts.items():
            # What has no draft is a device or a pipe, which must not be replaced.
            with _blaming(name), _opened(drafts.get(name, name)) as file:
                if isinstance(text, str):
                    file.write(text.encode(errors="surrogateescape"))
                else:
                    text(file)
                file.flush()
        for name, draft in drafts.items():
            with _blaming(name):
                if Path(name).exists():
                    shutil.copymode(name, draft)
                draft.replace(Path(name).resolve())
    finally:
        for draft in drafts.values():
            if os.path.exists(draft):
                draft.unlink()


def _opened(target: str | Path) -> AbstractContextManager[BinaryIO]:
    if target != "-":
        return open(target, "wb")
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
        raise InputError(where, f"cannot write the file: {error.strerror}") from None
