"""Read MLIR text or bytecode with MLIR's own parser."""

from __future__ import annotations

import os
import sys
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any

from iree.compiler import ir as mlir
from iree.compiler._mlir_libs._mlirDialectsLinalg import get_indexing_maps
from pyrsistent import PMap, pmap

from insitu.ir import limits
from insitu.ir.attributes import Attribute
from insitu.ir.bindings import generic_ops, new_context
from insitu.ir.decode import decode_type
from insitu.ir.errors import InputError, Location
from insitu.ir.program import Block, Op, Program, Region, Value
from insitu.ir.text import decode_text, without_blobs
from insitu.ir.types import Type

MLIR_VERSION = 22
_BYTECODE_MAGIC = b"ML\xefR"
_UNNAMED = "-"  # MLIR's name for text that it was handed as a string
_FRAMES_PER_LEVEL = 25
_LARGE_FILE = 1 << 20


def load(path: str | Path) -> tuple[bytes, str]:
    """A file's bytes and the name that messages give it. `-` is standard input."""
    if path == "-":
        return sys.stdin.buffer.read(), "<stdin>"
    with _blaming(str(path)):
        return Path(path).read_bytes(), str(path)


def read(path: str | Path) -> Program:
    """The program in a file of text or bytecode. Raises InputError."""
    name = str(path)
    if not _is_large_file(name):
        return parse(*load(path))
    # MLIR maps the file itself, which spares two copies of its constants.
    with (
        _blaming(name),
        open(name, "rb") as file,
        mmap(file.fileno(), 0, access=ACCESS_READ) as data,
    ):
        if data[: len(BOM_UTF8)] == BOM_UTF8:
            return parse(data[len(BOM_UTF8) :], name)
        _check(data, name)
    return _parse(mlir.Module.parseFile, name, name)


def parse(source: str | bytes, name: str = "<string>") -> Program:
    """The program in MLIR text or bytecode. Raises InputError."""
    data = source.encode(errors="surrogatepass") if isinstance(source, str) else source
    _check(data, name)
    return _parse(mlir.Module.parse, data.removeprefix(BOM_UTF8), name)


def _is_large_file(name: str) -> bool:
    can_be_named = name != "-" and name.isprintable()  # to MLIR, which takes UTF-8
    return can_be_named and os.path.isfile(name) and os.path.getsize(name) >= _LARGE_FILE


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(Location(name), f"cannot read the file: {error.strerror}") from None


def _check(data: bytes | mmap, name: str) -> None:
    if data[: len(_BYTECODE_MAGIC)] != _BYTECODE_MAGIC:
        limits.check_text(decode_text(without_blobs(data), name), name)


def _parse(parser: Callable[[Any, Any], Any], source: str | bytes, name: str) -> Program:
    try:
        module = parser(source, new_context())
    except mlir.MLIRError as error:
        found = located_error(error, name)
        hint = (found.location, f"insitu reads the syntax of MLIR {MLIR_VERSION}")
        raise InputError(found.location, found.cause, (*found.notes, hint)) from None
    program = convert(module.operation, name)
    return replace(program, parsed=(source, program.module)) if isinstance(source, str) else program


def convert(module: Any, name: str) -> Program:
    # Everything that walks a program recurses on its nesting, and never on its length.
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _FRAMES_PER_LEVEL * limits.MAX_NESTING))
    with generic_ops():
        return Program(_Reader(name, module).op(module, 0, {}), name, module.context)


def located_error(error: Any, name: str) -> InputError:
    if not error.error_diagnostics:
        return InputError(Location(name), error.message)
    first = error.error_diagnostics[0]
    notes = tuple(
        (_location(note.location, name), note.message)
        for note in first.notes
        if not note.message.startswith("see current operation")
    )
    return InputError(_location(first.location, name), first.message.strip(), notes)


def _location(raw: Any, name: str) -> Location:
    """The first place in a file that MLIR's location mentions."""
    pending = [raw]
    while pending:
        inner = pending.pop()
        if inner.is_a_file():
            if inner.filename not in (_UNNAMED, name):
                return Location(inner.filename, inner.start_line, inner.start_col, raw)
            line, column = max(inner.start_line, 1), max(inner.start_col, 1)
            return Location(name, line, column, None if inner is raw else raw)
        if inner.is_a_name():
            pending.append(inner.child_loc)
        elif inner.is_a_callsite():
            pending.append(inner.callee)
        elif inner.is_a_fused():
            pending.extend(reversed(inner.locations))
    return Location(name, raw=raw)


class _Reader:
    """Converts one module, making each distinct type, attribute and attribute map once."""

    def __init__(self, name: str, module: Any) -> None:
        self._name = name
        self._module = module
        self._values: dict[Any, Value] = {}
        self._types: dict[Any, Type] = {}
        self._attributes: dict[Any, Attribute] = {}
        self._maps: dict[tuple[tuple[str, Any], ...], PMap[str, Attribute]] = {}
        self._registered: dict[str, bool] = {}
        self._count = 0

    def op(self, raw: Any, depth: int, blocks: dict[Any, int]) -> Op:
        name, location = raw.name, _location(raw.location, self._name)
        self._count += 1
        if self._count > limits.MAX_OPS:
            raise InputError(location, limits.TOO_LONG)
        if depth > limits.MAX_NESTING + 2:  # the module and the function are not levels
            raise InputError(location, limits.TOO_DEEP)
        if name not in self._registered:
            self._registered[name] = raw.context.is_registered_operation(name)
        attributes = self._attribute_map(raw.attributes)
        operands = tuple([self._value(operand, location) for operand in _items(raw.operands)])
        regions = tuple([self._region(region, depth + 1) for region in _items(raw.regions)])
        maps = get_indexing_maps(raw) if regions and name.startswith("linalg.") else None
        return Op(
            name,
            operands,
            tuple([self._value(result, location) for result in _items(raw.results)]),
            attributes,
            regions,
            tuple([blocks[successor] for successor in _items(raw.successors)]),
            location,
            None if maps is None else self._attribute(maps),
            None if self._registered[name] else (raw, self._module),
        )

    def _region(self, raw: Any, depth: int) -> Region:
        positions = {block: position for position, block in enumerate(raw.blocks)}
        return tuple([self._block(block, depth, positions) for block in positions])

    def _block(self, raw: Any, depth: int, blocks: dict[Any, int]) -> Block:
        arguments = [
            self._value(argument, _location(argument.location, self._name))
            for argument in _items(raw.arguments)
        ]
        ops = [self.op(op.operation, depth, blocks) for op in raw.operations]
        return Block(tuple(arguments), tuple(ops))

    def _value(self, raw: Any, location: Location) -> Value:
        value = self._values.get(raw)
        if value is None:
            raw_type = raw.type
            type_ = self._types.get(raw_type)
            if type_ is None:
                type_ = self._types[raw_type] = decode_type(raw_type)
            value = self._values[raw] = Value(type_, location)
        return value

    def _attribute(self, raw: Any) -> Attribute:
        if raw not in self._attributes:
            self._attributes[raw] = Attribute(raw)
        return self._attributes[raw]

    def _attribute_map(self, raw: Any) -> PMap[str, Attribute]:
        entries = tuple(raw.items())
        known = self._maps.get(entries)
        if known is None:
            known = self._maps[entries] = pmap({key: self._attribute(a) for key, a in entries})
        return known


def _items(sequence: Any) -> list[Any]:
    """Indexing is several times quicker than iterating, which ends in a C++ exception."""
    return [sequence[position] for position in range(len(sequence))]
