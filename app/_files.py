"""Reading what the API is handed, and writing results whole or not at all."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from insitu.ir import InputError, Location, Program, read

Source = Program | str | os.PathLike[str]  # a program, or the path of its file


def as_program(source: Source) -> Program:
    return source if isinstance(source, Program) else read(os.fspath(source))


def write_files(texts: Mapping[str, str]) -> None:
    """Write each text to its path, `-` being standard output. If one cannot be, none is."""
    drafts: dict[str, Path] = {}
    try:
        for name, text in texts.items():
            path = Path(name).resolve()
            if name != "-" and (path.is_file() or path.is_dir() or not Path(name).exists()):
                with _blaming(name):
                    if path.is_dir():
                        raise IsADirectoryError(0, "Is a directory")
                    drafts[name] = path.with_name(f".insitu-{os.getpid()}-{len(drafts)}")
                    drafts[name].write_bytes(_encoded(text))
                    if path.exists():
                        shutil.copymode(path, drafts[name])
        for name, text in texts.items():
            if name == "-":
                sys.stdout.flush()
                sys.stdout.buffer.write(_encoded(text))
                sys.stdout.buffer.flush()
                continue
            with _blaming(name):
                if name in drafts:
                    drafts[name].replace(Path(name).resolve())
                else:  # a device or a pipe, which must not be replaced
                    Path(name).write_bytes(_encoded(text))
    finally:
        for draft in drafts.values():
            if os.path.exists(draft):
                draft.unlink()


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(Location(name), f"cannot write the file: {error.strerror}") from None
