"""The text of a file as far as it needs checking, which leaves out its large constants."""

from __future__ import annotations

from mmap import mmap

from insitu.ir.errors import InputError, Location

_BLOB_START = b'"0x'
_SHORTEST_BLOB = 4096


def without_blobs(data: bytes | mmap) -> bytes:
    """Empties long hexadecimal strings. `find` passes over them at the speed of memory."""
    pieces, kept_from, end = [], 0, 0
    while (start := data.find(_BLOB_START, end)) >= 0:
        start += len(_BLOB_START)
        if (end := data.find(b'"', start)) < 0:
            break
        is_long = end - start >= _SHORTEST_BLOB
        if is_long and all(data.find(stop, start, end) < 0 for stop in (b"\n", b"\r", b"\\")):
            pieces.append(data[kept_from:start])
            kept_from = end
    return b"".join([*pieces, data[kept_from:]])


def check_encoding(data: bytes, name: str) -> None:
    try:
        data.decode()
    except UnicodeDecodeError as error:
        location = Location.at(name, data, error.start)
        raise InputError(location, "the file is neither UTF-8 text nor MLIR bytecode") from None
