"""What must be known of a whole program before any of its ops is described."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Set
from functools import cached_property

from insitu.ir import (
    AffineMap,
    Block,
    MapLayout,
    MemRefType,
    Op,
    PlainType,
    Program,
    TensorType,
    Type,
    Value,
)
from insitu.ir.call_graph import CallGraph
from insitu.ir.program import is_function, is_public
from insitu.ir.writer import parse_type
from insitu.rules.model.registry import Registry

MATERIALIZE = "bufferization.materialize_in_destination"
VIEW_OPS = ("tensor.extract_slice", "tensor.expand_shape", "tensor.collapse_shape", "tensor.cast")
CALLS = ("func.call", "func.call_indirect", "llvm.call")
# But for CALLS, their ops run no code that the program does not show.
_CLOSED_DIALECTS = {
    *("affine", "arith", "async", "bufferization", "builtin", "cf", "complex", "func", "index"),
    *("iree_linalg_ext", "linalg", "math", "memref", "ml_program", "scf", "shape"),
    *("sparse_tensor", "tensor", "tm_tensor", "ub", "vector"),
}


class ProgramIndex:
    def __init__(self, program: Program, registry: Registry) -> None:
        self._program = program
        self._registry = registry
        self._fits_memref: dict[Type, bool] = {}  # by element type
        self.definitions: dict[Value, Op] = {}
        self.parents: dict[Op, Op] = {}
        self.users: defaultdict[Value, list[Op]] = defaultdict(list)  # of tensors and memrefs
        self.by_name: defaultdict[str, list[Op]] = defaultdict(list)
        self.symbols: dict[tuple[Op, str], Op] = {}
        self.on_tensors: set[Op] = set()  # with a tensor operand, result or block argument
        self.around_tensors: set[Op] = set()  # those, and the ops that hold them
        self.foreign_types: dict[Op, Type] = {}  # ops with a tensor that no memref can hold
        self.has_map_layouts = False  # which no view can be taken of
        self._visit(program.module)
        self.viewed = {op.operands[0] for name in VIEW_OPS for op in self.by_name[name]}
        self.called = self._named("func.call", "callee")
        self.addressed = self._named("func.constant", "value")
        stored = self._named("ml_program.global_store", "global")
        if any(self.may_store_globals(ops[0]) for ops in self.by_name.values() if ops):
            loaded = self._named("ml_program.global_load", "global")
            stored |= {op: None for op in loaded if is_public(op) and "is_mutable" in op.attributes}
        # The globals that anyone stores to, each with its position among them.
        self.stored = {op: n for n, op in enumerate(filter(self.on_tensors.__contains__, stored))}
        conversions = self.by_name["bufferization.to_tensor"]
        shaped = (op.operands[0].type for op in self.by_name["tensor.reshape"])
        self.reshapes_unranked = any(getattr(t, "shape", ()) is None for t in shaped)
        self.has_outside_storage = bool(
            self.stored
            or conversions
            or self.by_name["bufferization.to_buffer"]
            or self.by_name[MATERIALIZE]
        )

    def add(self, op: Op, parent: Op) -> None:
        """Take in an op that stands in for one of the program's."""
        self.parents[op] = parent
        self._visit(op)

    def parse_type(self, text: str) -> Type | None:
        return parse_type(text, self._program)

    def _named(self, name: str, attribute: str) -> dict[Op, None]:
        """The symbols that ops of one kind refer to, in order."""
        found = (self.lookup(op, op.get(attribute)) for op in self.by_name[name])
        return dict.fromkeys(filter(None, found))

    def may_store_globals(self, op: Op) -> bool:
        """Unseen code may name a public global, or call back a function that stores to any."""
        is_known = op.dialect in _CLOSED_DIALECTS or op.name in self._registry.models
        return op.name in CALLS or not is_known

    def reached_by(self, function: Op) -> list[Op]:
        """The stored globals that a function may load or store, itself or by what it calls."""
        return sorted(self._reached.get(function, self.stored), key=self.stored.__getitem__)

    @cached_property
    def _reached(self) -> dict[Op, Set[Op]]:
        found: dict[Op, Set[Op]] = {}
        if not self.stored:
            return found
        calls = CallGraph(self._program)
        for group in calls.groups:  # callees come first
            reached: set[Op] = set()
            for op in (op for function in group for op in function.walk()):
                callee = calls.callee.get(op) if op.name == "func.call" else None
                if callee and callee.regions[0]:
                    reached.update(found.get(callee, ()))
                elif self.may_store_globals(op):
                    reached.update(self.stored)
                    break
                elif op.dialect == "ml_program" and (variable := self.lookup(op, op.get("global"))):
                    reached.add(variable)
            found.update(dict.fromkeys(group, frozenset(op for op in reached if op in self.stored)))
        return found

    def is_tensor(self, type_: Type) -> bool:
        """True for the types that get a buffer."""
        if not isinstance(type_, TensorType):
            return bool(self._registry.types) and self._registry.tensor_like(type_) is not None
        if type_.encoding and type_.encoding.startswith("#sparse_tensor"):
            return False
        element = type_.element
        if (fits := self._fits_memref.get(element)) is None:
            fits = self._fits_memref[element] = bool(self.parse_type(str(MemRefType((), element))))
        return fits

    def lookup(self, user: Op, name: object) -> Op | None:
        """The symbol of this name in the nearest table around an op."""
        while user in self.parents and isinstance(name, str):
            user = self.parents[user]
            if (user, name) in self.symbols:
                return self.symbols[user, name]
        return None

    def stored_in(self, value: Value) -> list[Value]:
        """A tensor, what it is a view of or was materialized in, and so on."""
        chain = [value]
        while (op := self.definitions[chain[-1]]).name in (*VIEW_OPS, MATERIALIZE):
            chain.append(op.operands[1 if op.name == MATERIALIZE else 0])
        return chain

    def function_of(self, op: Op) -> Op | None:
        while op in self.parents:
            op = self.parents[op]
            if is_function(op):
                return op
        return None

    def _visit(self, op: Op) -> None:
        self.by_name[op.name].append(op)
        for value in op.operands:
            if self._note(op, value.type) or isinstance(value.type, MemRefType):
                self.users[value].append(op)
                self.has_map_layouts |= isinstance(getattr(value.type, "layout", None), MapLayout)
        for value in op.results:
            self.definitions[value] = op
            self._note(op, value.type)
        if op.regions and is_function(op):
            signature, marks = op.get("function_type"), op.get("arg_attrs") or ()
            layouts = (mark.get("bufferization.buffer_layout") for mark in marks)
            self.has_map_layouts |= any(isinstance(layout, AffineMap) for layout in layouts)
            for type_ in getattr(signature, "inputs", ()) + getattr(signature, "results", ()):
                self._note(op, type_)
        elif op.name == "ml_program.global":
            self._note(op, op.get("type"))
        for region in op.regions:
            for block in region:
                if block.is_scalar and not self._registry.types:
                    self._visit_scalars(op, block)
                    continue
                for value in block.arguments:
                    self.definitions[value] = op
                    self._note(op, value.type)
                for inner in block.ops:
                    self.parents[inner] = op
                    may_be_named = (inner.regions or not inner.results) and not inner.indexing_maps
                    if may_be_named and "sym_name" in inner.attributes:
                        self.symbols[op, inner.get("sym_name")] = inner
                    self._visit(inner)
                    if inner in self.around_tensors:
                        self.around_tensors.add(op)

    def _visit_scalars(self, parent: Op, body: Block) -> None:
        for value in body.arguments:
            self.definitions[value] = parent
        for op in body.ops:
            self.by_name[op.name].append(op)
            self.parents[op] = parent
            for value in op.results:
                self.definitions[value] = op

    def _note(self, op: Op, type_: Type) -> bool:
        if type(type_) is PlainType and not self._registry.types:
            return False
        bufferizable = self.is_tensor(type_)
        if bufferizable or isinstance(type_, TensorType):
            self.on_tensors.add(op)
            self.around_tensors.add(op)
            if not bufferizable:
                self.foreign_types[op] = type_
        return bufferizable
