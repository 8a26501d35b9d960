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

Source = Program | str | os.PathLike[str]  # a program, or the path of its file
Content = str | Callable[[BinaryIO], object]  # a text, or what writes one piece by piece


def as_program(source: Source) -> Program:
    return source if isinstance(source, Program) else read(os.fspath(source))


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
