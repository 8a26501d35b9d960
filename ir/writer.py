"""Write programs with MLIR's own verifier and printer, and run its passes on them."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any, BinaryIO

from iree.compiler import ir as mlir
from iree.compiler.passmanager import PassManager
from msgspec.structs import replace
from pyrsistent import PMap

from insitu.ir.attributes import Attribute
from insitu.ir.bindings import generic_ops
from insitu.ir.decode import decode_type
from insitu.ir.dominance import successor_operands
from insitu.ir.errors import UNNAMED, InputError, Location
from insitu.ir.program import Op, Program, Region, Value
from insitu.ir.properties import with_all_properties
from insitu.ir.reader import convert, located_error
from insitu.ir.types import MemRefType, Type

# The last version that stores an op's properties by name. Later ones store them by position,
# which only a tool with the very same definition of the op can read.
_PORTABLE_BYTECODE = 4


def write(program: Program, *, debug_info: bool = False, generic: bool = False) -> str:
    """The program's text. Raises InputError, at the op's location, if it is not valid MLIR."""
    return str(
        _build(program, debug_info).get_asm(
            enable_debug_info=debug_info, print_generic_op_form=generic, assume_verified=True
        )
    )


def write_to(
    program: Program, file: BinaryIO, *, debug_info: bool = False, generic: bool = False
) -> None:
    """As `write`, but piece by piece, so that the constants are never all held as text."""
    module = _build(program, debug_info)
    module.print(
        enable_debug_info=debug_info,
        print_generic_op_form=generic,
        assume_verified=True,
        file=file,
        binary=True,
    )


def write_bytecode(program: Program, file: BinaryIO) -> None:
    """Bytecode always has locations."""
    program = replace(program, module=with_all_properties(program.module))  # or they are dropped
    _build(program, debug_info=True).write_bytecode(file, desired_version=_PORTABLE_BYTECODE)


def run_passes(
    program: Program, pipeline: str, *, may_stop: Callable[[str], bool] | None = None
) -> Program:
    """The program after MLIR's passes, such as `canonicalize,cse`. Raises InputError.

    If a pass fails only with messages that `may_stop` accepts, the program is as that left it.
    """
    module = _build(program)
    try:
        PassManager.parse(f"builtin.module({pipeline})", program.context).run(module)
    except mlir.MLIRError as error:
        if may_stop is None or not error.error_diagnostics:
            raise located_error(error, program.name) from None
        error.error_diagnostics = [x for x in error.error_diagnostics if not may_stop(x.message)]
        if error.error_diagnostics:
            raise located_error(error, program.name) from None
    return replace(program, module=convert(module, program.name).module)


def parse_type(text: str, program: Program) -> Type | None:
    """None if MLIR has no such type."""
    try:
        with generic_ops():
            return decode_type(mlir.Type.parse(text, program.context))
    except mlir.MLIRError:
        return None


def is_attribute(attribute: Attribute, program: Program) -> bool:
    """False if MLIR cannot read the text that it was made from."""
    try:
        with generic_ops():
            attribute.within(program.context)
    except mlir.MLIRError:
        return False
    return True


def _build(program: Program, debug_info: bool = False) -> Any:
    try:
        with program.context, generic_ops():
            module = _Writer(program, debug_info).module(program.module)
        module.verify()
    except mlir.MLIRError as error:
        raise located_error(error, program.name) from None
    return module


class _Writer:
    def __init__(self, program: Program, debug_info: bool) -> None:
        self._context = program.context
        self._debug_info = debug_info
        self._values: dict[Value, Any] = {}
        self._awaited: dict[Value, Any] = {}  # stand-ins for values used before their definition
        self._attributes: dict[Attribute, Any] = {}
        self._names: set[str] = set()
        self._types: dict[Type, Any] = {}
        # By identity, since hashing these is slow. The program keeps them alive.
        self._same_types: dict[int, Any] = {}
        self._same_maps: dict[int, dict[str, Any]] = {}

    def module(self, op: Op) -> Any:
        raw = self.op(op, False, [])
        if self._awaited:  # MLIR's verifier would crash
            value = next(iter(self._awaited))
            for stand_in in self._awaited.values():
                raw.regions[0].blocks[0].append(stand_in)  # to be destroyed with its users
            cause = f"this {value.type} is used in the output, which no longer defines it"
            raise InputError(value.location, cause)
        return raw

    def op(self, op: Op, where: Any, blocks: list[Any]) -> Any:
        known = self._values.get
        operands = [known(value) or self._await(value) for value in op.operands]
        successors = [blocks[position] for position in op.successors] if op.successors else []
        if op.name == "cf.switch":
            self._name_alone(op, operands, where)
        if op.origin is not None:
            raw = self._clone(op, operands, successors, where)
        else:
            if op.name not in self._names:
                self._load(op.name)
            raw = mlir.Operation.create(
                op.name,
                [self._type(result.type) for result in op.results],
                operands,
                self._attribute_map(op.attributes),
                successors,
                len(op.regions),
                self._location(op.location),
                where,
            )
        if op.regions:
            for position, region in enumerate(op.regions):
                self._region(region, raw.regions[position])
        for position, result in enumerate(op.results):
            self._define(result, raw.results[position])
        return raw

    def _name_alone(self, switch: Op, operands: list[Any], where: Any) -> None:
        """MLIR prints `%0#1` among what a switch passes by default, but cannot read it there."""
        for position in (successor_operands(switch) or [range(0)])[0]:
            raw = operands[position]
            if isinstance(raw.owner, mlir.Block) or len(raw.owner.results) == 1:
                continue
            is_memref = isinstance(switch.operands[position].type, MemRefType)
            name = "memref.cast" if is_memref else "builtin.unrealized_conversion_cast"
            self._load(name)
            location = self._location(switch.location)
            cast = mlir.Operation.create(name, [raw.type], [raw], loc=location, ip=where)
            operands[position] = cast.result

    def _clone(self, op: Op, operands: list[Any], successors: list[Any], where: Any) -> Any:
        raw = op.origin[0].clone(where).operation
        raw.location = self._location(op.location)
        for position, operand in enumerate(operands):
            raw.operands[position] = operand
        for position, successor in enumerate(successors):
            raw.successors[position] = successor
        for position, result in enumerate(op.results):
            raw.results[position].set_type(self._type(result.type))
        for name in [name for name, _ in raw.attributes.items() if name not in op.attributes]:
            del raw.attributes[name]
        for name, attribute in op.attributes.items():
            raw.attributes[name] = self._attribute(attribute)
        waste = mlir.Operation.create("insitu.waste", regions=1, loc=raw.location, ip=False)
        for region in raw.regions:
            for block in list(region.blocks):
                block.append_to(waste.regions[0])
        waste.erase()
        return raw

    def _region(self, region: Region, raw: Any) -> None:
        blocks = []
        for block in region:
            types = [self._type(argument.type) for argument in block.arguments]
            locations = [self._location(argument.location) for argument in block.arguments]
            blocks.append(raw.blocks.append(*types, arg_locs=locations))
            arguments = blocks[-1].arguments
            for position, argument in enumerate(block.arguments):
                self._define(argument, arguments[position])
        for block, raw_block in zip(region, blocks, strict=True):
            where = mlir.InsertionPoint(raw_block)
            for op in block.ops:
                self.op(op, where, blocks)

    def _await(self, value: Value) -> Any:
        if value not in self._awaited:
            types, location = [self._type(value.type)], self._location(value.location)
            self._awaited[value] = mlir.Operation.create(
                "insitu.awaited", types, loc=location, ip=False
            )
        return self._awaited[value].result

    def _define(self, value: Value, raw: Any) -> None:
        self._values[value] = raw
        if self._awaited and (stand_in := self._awaited.pop(value, None)) is not None:
            stand_in.result.replace_all_uses_with(raw)
            stand_in.erase()

    def _load(self, name: str) -> None:
        self._names.add(name)
        with suppress(ValueError):  # unregistered, which a plugin's ops may be
            self._context.get_dialect_descriptor(name.partition(".")[0])

    def _type(self, type_: Type) -> Any:
        raw = self._same_types.get(id(type_))
        if raw is None:
            raw = self._same_types[id(type_)] = self._parsed_type(type_)
        return raw

    def _parsed_type(self, type_: Type) -> Any:
        raw = self._types.get(type_)
        if raw is None:
            try:
                raw = self._types[type_] = mlir.Type.parse(str(type_), self._context)
            except mlir.MLIRError as error:
                cause = located_error(error, "").cause
                raise InputError(Location(), f"{type_} is not a valid type: {cause}") from None
        return raw

    def _attribute_map(self, attributes: PMap[str, Attribute]) -> dict[str, Any]:
        raw = self._same_maps.get(id(attributes))
        if raw is None:
            raw = {name: self._attribute(attribute) for name, attribute in attributes.iteritems()}
            self._same_maps[id(attributes)] = raw
        return raw

    def _attribute(self, attribute: Attribute) -> Any:
        raw = self._attributes.get(attribute)
        if raw is None:
            raw = self._attributes[attribute] = attribute.within(self._context)
        return raw

    def _location(self, location: Location) -> Any:
        raw = location.raw
        is_ours = raw is not None and raw.context is self._context
        if is_ours and not (self._debug_info and raw.is_a_file() and raw.filename == UNNAMED):
            return raw
        file = location.file.encode(errors="replace").decode()
        return mlir.Location.file(file, location.line, location.column, context=self._context)
