"""Read MLIR text or bytecode with MLIR's own parser."""

from __future__ import annotations

import errno
import os
import re
import sys
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any

from iree.compiler import ir as mlir
from iree.compiler._mlir_libs._mlirDialectsLinalg import get_indexing_maps
from msgspec.structs import replace
from pyrsistent import PMap, pmap

from insitu.ir import limits
from insitu.ir.attributes import Attribute
from insitu.ir.bindings import generic_ops, new_context
from insitu.ir.decode import decode_type
from insitu.ir.errors import InputError, Location
from insitu.ir.probe import survives
from insitu.ir.program import NO_ATTRIBUTES, Block, Op, Program, Region, Value
from insitu.ir.properties import hidden_flags
from insitu.ir.text import check_encoding, without_blobs
from insitu.ir.types import Type
from insitu.ir.versions import Property, check_properties, written_properties

MLIR_VERSION = 22
_BYTECODE_MAGIC = b"ML\xefR"
_FRAMES_PER_LEVEL = 25
_LARGE_FILE = 1 << 20
_HIGH_ESCAPE = re.compile(rb"\\[89A-Fa-f][0-9A-Fa-f]")
# What reading may take. A damaged count would have MLIR fill all the memory that there is.
_MEMORY_FOR_ANY_FILE, _MEMORY_PER_BYTE = 1 << 28, 2000
_LARGEST_PRINTED_CONSTANT = 1 << 12
_MISSING_DIALECT = re.compile(
    r"Dialect `(.*?)' not found for custom op|dialect '(.*?)' does not implement the bytecode"
)
_WITH_HIDDEN_FLAGS = frozenset(
    (
        "affine.linearize_index",
        "llvm.add",
        "llvm.sub",
        "llvm.mul",
        "llvm.shl",
        "llvm.trunc",
        "llvm.getelementptr",
    )
)
_IN_GENERIC_FORM = "in generic form, with --mlir-print-op-generic"


Parser = Callable[[Any, Any], Any]  # from a source and a context to a module


def load(path: str | Path) -> tuple[bytes, str]:
    """A file's bytes and the name that messages give it. `-` is standard input."""
    if path == "-":
        with _blaming("<stdin>"):
            return sys.stdin.buffer.read(), "<stdin>"
    if re.search(r"(func\.func|module)\b.*[{\n]", str(path)) and not os.path.exists(path):
        cause = "expected a path, and not MLIR text: read that with insitu.parse"
        raise InputError(Location("<string>"), cause)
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
        written = _check(data, name, mlir.Module.parseFile, name)
        stamp = _stamp(name)

    def unchanged() -> bytes | None:
        with suppress(OSError):
            return Path(name).read_bytes() if _stamp(name) == stamp else None
        return None

    return _with_text(_parse(mlir.Module.parseFile, name, name, written), unchanged)


def parse(source: str | bytes, name: str = "<string>") -> Program:
    """The program in MLIR text or bytecode. Raises InputError."""
    if not isinstance(source, str | bytes):
        raise TypeError(f"expected MLIR text or bytecode, not {type(source).__name__}")
    data = source.encode(errors="surrogatepass") if isinstance(source, str) else source
    data = data.removeprefix(BOM_UTF8)
    written = _check(data, name, mlir.Module.parse, data)
    return _with_text(_parse(mlir.Module.parse, data, name, written), lambda: data)


def _with_text(program: Program, content: Callable[[], bytes | None]) -> Program:
    """Explanations quote the text. Nothing else needs it, so it is decoded on demand."""

    def text() -> str | None:
        data = content()
        return None if not data or data.startswith(_BYTECODE_MAGIC) else data.decode()

    return replace(program, parsed=(text, program.module))


def _stamp(name: str) -> tuple[int, int]:
    status = os.stat(name)
    return status.st_size, status.st_mtime_ns


def _is_large_file(name: str) -> bool:
    can_be_named = name != "-" and name.isprintable()  # to MLIR, which takes UTF-8
    return can_be_named and os.path.isfile(name) and os.path.getsize(name) >= _LARGE_FILE


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno == errno.ENOMEM:
            raise MemoryError from None
        cause = "it is not open for reading" if error.errno == errno.EBADF else error.strerror
        raise InputError(Location(name), f"cannot read the file: {cause}") from None


def _check(data: bytes | mmap, name: str, parser: Parser, source: str | bytes) -> list[Property]:
    """All that can be learnt before parsing. Returns the properties that the parser must keep."""
    written: list[Property] = []
    if data[: len(_BYTECODE_MAGIC)] == _BYTECODE_MAGIC:
        cause = "the bytecode is damaged, or of another version: MLIR cannot read it safely"
    else:
        text = without_blobs(data)
        check_encoding(text, name)
        limits.check_text(text, name)
        written = written_properties(text, name)
        if not _HIGH_ESCAPE.search(text):
            return written
        cause = "the escapes in a name do not spell UTF-8, which MLIR's bindings need"
    memory = _MEMORY_FOR_ANY_FILE + _MEMORY_PER_BYTE * len(data)
    if not survives(lambda: _rehearse(parser, source, name), memory):
        raise InputError(Location(name), cause)
    return written


def _rehearse(parser: Parser, source: str | bytes, name: str) -> None:
    """Touches all that a later step may, and lets MLIR's parser of text check it."""
    try:
        module = parser(source, new_context())
    except mlir.MLIRError as error:
        str(located_error(error, name))  # the parent will meet it too, and report it
        return
    try:
        program = convert(module.operation, name)
    except InputError as error:
        str(error)
        return
    for op in program.module.walk():
        arguments = (value for region in op.regions for b in region for value in b.arguments)
        for location in (op.location, *(value.location for value in arguments)):
            str(location)
        for attribute in op.attributes.values():
            _ = attribute.is_elements or attribute.value
    text = module.operation.get_asm(
        binary=True,
        print_generic_op_form=True,
        large_elements_limit=_LARGEST_PRINTED_CONSTANT,
        large_resource_limit=0,  # any other limit has MLIR spell each out, to learn its length
    )
    mlir.Module.parse(text, new_context())


def _parse(parser: Parser, source: str | bytes, name: str, written: list[Property]) -> Program:
    try:
        module = parser(source, new_context())
    except mlir.MLIRError as error:
        raise _with_advice(located_error(error, name)) from None
    program = convert(module.operation, name)
    check_properties(program, written)
    return program


def _with_advice(error: InputError) -> InputError:
    if missing := _MISSING_DIALECT.match(error.cause):
        cause = f"insitu's MLIR lacks the dialect '{missing[1] or missing[2]}'"
        return InputError(error.location, f"{cause}: print the program {_IN_GENERIC_FORM}")
    advice = f"insitu reads MLIR {MLIR_VERSION}. From another version, print {_IN_GENERIC_FORM}"
    return InputError(error.location, error.cause, (*error.notes, (error.location, advice)))


def convert(module: Any, name: str) -> Program:
    # Everything that walks a program recurses on its nesting, and never on its length.
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _FRAMES_PER_LEVEL * limits.MAX_NESTING))
    with generic_ops():
        return Program(_Reader(name, module).op(), name, module.context)


def located_error(error: Any, name: str) -> InputError:
    if not error.error_diagnostics:
        return InputError(Location(name), error.message)
    first = error.error_diagnostics[0]
    notes = tuple(
        (Location(name, raw=note.location), note.message)
        for note in first.notes
        if not note.message.startswith("see current operation")
    )
    return InputError(Location(name, raw=first.location), first.message.strip(), notes)


class _Reader:
    """Converts one module, making each distinct type, attribute and attribute map once.

    Every call into the bindings counts here, and an iterator of theirs ends in a C++ exception.
    """

    def __init__(self, name: str, module: Any) -> None:
        self._name = name
        self._module = module
        self._values: dict[Any, Value] = {}
        self._types: dict[Any, Type] = {}
        self._attributes: dict[Any, Attribute] = {}
        self._maps: dict[tuple[tuple[str, Any], ...], PMap[str, Attribute]] = {}
        self._kinds: dict[str, tuple[str, bool]] = {}  # one string a name, and if MLIR knows it
        self._upcoming = iter(_in_source_order(module, name))

    def op(self, depth: int = 0, blocks: dict[Any, int] | None = None) -> Op:
        """The next op. `blocks` has the position of each block that it could branch to."""
        raw = next(self._upcoming)
        location = Location(self._name, 1, 1, raw.location)
        if depth > limits.MAX_NESTING + 2:  # the module and the function are not levels
            raise InputError(location, limits.TOO_DEEP)
        name, is_registered = self._kinds.get(raw.name) or self._kind(raw)
        known, define = self._values.get, self._define
        operands = tuple([known(operand) or define(operand) for operand in raw.operands])
        results = tuple([known(result) or define(result, location) for result in raw.results])
        regions: tuple[Region, ...] = ()
        maps = None
        if count := len(held := raw.regions):
            regions = tuple([self._region(held[at], depth + 1) for at in range(count)])
            maps = get_indexing_maps(raw) if name.startswith("linalg.") else None
        return Op(
            name,
            operands,
            results,
            self._attribute_map(raw.attributes),
            regions,
            tuple([blocks[successor] for successor in raw.successors]) if blocks else (),
            location,
            None if maps is None else self._attribute(maps),
            None if is_registered else (raw, self._module),
            hidden_flags(raw) if name in _WITH_HIDDEN_FLAGS else (),
        )

    def _kind(self, raw: Any) -> tuple[str, bool]:
        name = sys.intern(raw.name)
        self._kinds[name] = name, raw.context.is_registered_operation(name)
        return self._kinds[name]

    def _region(self, raw: Any, depth: int) -> Region:
        blocks = raw.blocks
        count = len(blocks)
        if count == 1:  # an entry block is nobody's successor
            return (self._block(blocks[0], depth, None),)
        positions = {block: position for position, block in enumerate(blocks)}
        return tuple([self._block(block, depth, positions) for block in positions])

    def _block(self, raw: Any, depth: int, blocks: dict[Any, int] | None) -> Block:
        known = self._values.get
        arguments = tuple([known(argument) or self._define(argument) for argument in raw.arguments])
        return Block(arguments, tuple([self.op(depth, blocks) for _ in range(len(raw.operations))]))

    def _define(self, raw: Any, location: Location | None = None) -> Value:
        raw_type = raw.type
        location = location or Location(self._name, 1, 1, raw.location)
        type_ = self._types.get(raw_type)
        if type_ is None:
            type_ = self._types[raw_type] = decode_type(raw_type)
            limits.check_size(type_, location)
        value = self._values[raw] = Value(type_, location)
        return value

    def _attribute(self, raw: Any) -> Attribute:
        attribute = self._attributes.get(raw)
        if attribute is None:
            attribute = self._attributes[raw] = Attribute(raw)
        return attribute

    def _attribute_map(self, raw: Any) -> PMap[str, Attribute]:
        if not len(raw):
            return NO_ATTRIBUTES
        entries = tuple(raw.items())
        known = self._maps.get(entries)
        if known is None:
            known = self._maps[entries] = pmap({key: self._attribute(a) for key, a in entries})
        return known


def _in_source_order(module: Any, name: str) -> list[Any]:
    ops: list[Any] = []
    advance = mlir.WalkResult.ADVANCE

    def visit(op: Any) -> Any:
        ops.append(op)
        return advance if len(ops) <= limits.MAX_OPS else mlir.WalkResult.INTERRUPT

    module.walk(visit, mlir.WalkOrder.PRE_ORDER)
    if len(ops) > limits.MAX_OPS:
        raise InputError(Location(name, raw=ops[-1].location), limits.TOO_LONG)
    return ops
