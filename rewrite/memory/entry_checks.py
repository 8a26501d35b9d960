"""The checks with which a static function starts: of its bounds, and of its out-parameters' sizes.

The workspace has room only for the sizes that they let through.
"""

from __future__ import annotations

from collections.abc import Iterable

from msgspec.structs import replace

from insitu.ir import (
    INDEX,
    Attribute,
    Block,
    InputError,
    MemRefType,
    Op,
    Program,
    TensorType,
    Value,
)
from insitu.ir.call_graph import CallGraph
from insitu.ir.indices import Formula, Indices, Term, unknowns, width
from insitu.ir.intervals import TOO_MANY, WORD, Interval, Intervals
from insitu.ir.program import MODULES, Index, is_function
from insitu.ir.types import I1
from insitu.ir.workspace import MAX_SHAPE, MAX_VALUE, RESULT
from insitu.rewrite.memory.emit import Emitter
from insitu.rules.model.contents import closure
from insitu.rules.model.graph import Graph, Signature, Sizes

_EQUAL, _UNSIGNED_AT_MOST = Attribute.integer(0), Attribute.integer(7)


def with_entry_checks(draft: Program, graph: Graph) -> Program:
    signatures = {_identity(op): signature for op, signature in graph.signatures.items()}
    in_sizes = set() if graph.options.max_size is None else _integers_in_sizes(graph)

    def visit(op: Op) -> Op:
        if op.name in MODULES:
            return replace(op, regions=((replace(op.body, ops=tuple(map(visit, op.body.ops))),),))
        if not (is_function(op) and op.regions[0]):
            return op
        signature = signatures.get(_identity(op))
        checks = _Checks(op)
        if signature and signature.is_entry and graph.options.max_size is not None:
            checks.bound_the_rest(signature, in_sizes, graph.options.max_size)
        checks.check_bounds()
        if signature and signature.is_entry:
            checks.check_out_parameters(signature)
        return checks.function()

    return replace(draft, module=visit(draft.module))


def _integers_in_sizes(graph: Graph) -> set[Value]:
    """Those that the size of a tensor or of an allocation is computed from."""
    indices, calls = graph.indices, CallGraph(graph.program)

    def sources(value: Value) -> Iterable[Index]:
        op = indices.definitions.get(value)
        if counter := indices.counter(value):
            return counter.start, counter.stop
        if op and op in calls.sites:
            position = op.body.arguments.index(value) if value in op.body.arguments else None
            callers = (call for call, _ in calls.sites[op] if call.name == "func.call")
            return () if position is None else [call.operands[position] for call in callers]
        is_arithmetic = op and op.dialect in ("affine", "arith", "index") and not op.regions
        if op and is_arithmetic and all(width(operand.type) for operand in op.operands):
            return [operand for operand in op.operands if width(operand.type) > 1]
        return ()

    sizes = [size for node in graph.nodes for size in node.sizes or ()]
    sizes += [
        v for op in graph.program.module.walk() if op.name == "memref.alloc" for v in op.operands
    ]
    seeds = (value for size in sizes for value in unknowns(indices.expand(size)))
    return closure(seeds, lambda value: (x for x in sources(value) if isinstance(x, Value)))


def _identity(function: Op) -> tuple[str, int]:
    """What a function has in common with its rewritten form."""
    return function.get("sym_name"), id(function.location)


class _Checks:
    def __init__(self, function: Op) -> None:
        self._function, self._arguments = function, function.body.arguments
        given = function.attributes.get("arg_attrs")
        self._marks = [row.entries for row in given.elements] if given else []
        self._marks = self._marks or [{} for _ in self._arguments]
        self._out = Emitter({}, set())
        self._out.location = function.location

    def function(self) -> Op:
        if not any(self._marks):
            return self._function
        marks = Attribute.array(map(Attribute.dictionary, self._marks))
        entry, *others = self._function.regions[0]
        body = (Block(entry.arguments, (*self._out.ops, *entry.ops)), *others)
        attributes = self._function.attributes.set("arg_attrs", marks)
        return replace(self._function, attributes=attributes, regions=(body,))

    def bound_the_rest(self, signature: Signature, in_sizes: set[Value], most: int) -> None:
        """Each dynamic dimension, and each integer that the size of a tensor is computed from."""
        for value, marks in zip(signature.op.body.arguments, self._marks, strict=False):
            if None in (shape := _shape(value) or ()):
                bounds = (most if size is None else size for size in shape)
                marks.setdefault(MAX_SHAPE, Attribute.integers(bounds))
            elif value in in_sizes and width(value.type) > 1:
                marks.setdefault(MAX_VALUE, Attribute.integer(min(most, _largest(value))))

    def check_bounds(self) -> None:
        for position, (value, marks) in enumerate(zip(self._arguments, self._marks, strict=True)):
            if MAX_SHAPE in marks:
                self._check_shape(position, value, marks[MAX_SHAPE].value)
            if MAX_VALUE in marks:
                self._check_value(position, value, marks[MAX_VALUE].value)

    def check_out_parameters(self, signature: Signature) -> None:
        for position, result in enumerate(signature.outs, len(signature.parameters)):
            self._marks[position][RESULT] = Attribute.integer(result)
            if result not in signature.out_sizes:
                continue
            sizes, buffer = signature.out_sizes[result], self._arguments[position]
            for d, declared in enumerate(_shape(buffer) or ()):
                if declared is None:
                    wanted = self._out.size(self._in_arguments(sizes.terms[d], sizes), {})
                    cause = f"dimension {d} of {self._name(position)} is not that of its result"
                    self._require(_EQUAL, self._dimension(buffer, d), wanted, cause)
            if None in (_shape(buffer) or ()) and max(most := self._most(sizes)) < TOO_MANY:
                self._marks[position][MAX_SHAPE] = Attribute.integers(most)

    def _most(self, sizes: Sizes) -> list[int]:
        """What the arguments' bounds let a result's sizes be, so that a caller can reserve it."""
        given: dict[Term, Interval] = {}
        for unknown, (position, d) in sizes.inputs.items():
            mark = self._marks[position].get(MAX_VALUE if d is None else MAX_SHAPE)
            given[unknown] = (0, mark.value if d is None else mark.value[d]) if mark else WORD
        intervals = Intervals(Indices({}), given)
        return [max(intervals.of(term)[1], 0) for term in sizes.terms]

    def _in_arguments(self, term: Term, sizes: Sizes) -> Term:
        if isinstance(term, Formula):
            sides = (self._in_arguments(side, sizes) for side in (term.left, term.right))
            return Formula(term.operator, *sides)
        if isinstance(term, int):
            return term
        position, dimension = sizes.inputs[term]
        argument = self._arguments[position]
        return argument if dimension is None else self._dimension(argument, dimension)

    def _check_shape(self, position: int, value: Value, bounds: object) -> None:
        shape = _shape(value)
        if shape is None:
            raise self._error(MAX_SHAPE, position, "needs a ranked tensor or memref")
        if not (isinstance(bounds, tuple) and len(bounds) == len(shape)):
            raise self._error(MAX_SHAPE, position, f"must list {len(shape)} sizes")
        for d, (size, most) in enumerate(zip(shape, bounds, strict=True)):
            if type(most) is not int or not (size or 0) <= most < 1 << 63:
                cause = f"must give dimension {d} a whole number of at least {size or 0}"
                raise self._error(MAX_SHAPE, position, cause)
            if size is None:
                cause = f"dimension {d} of {self._name(position)} is over {most}"
                limit = self._out.index(most)
                self._require(_UNSIGNED_AT_MOST, self._dimension(value, d), limit, cause)

    def _check_value(self, position: int, value: Value, most: object) -> None:
        if width(value.type) <= 1:
            raise self._error(MAX_VALUE, position, "needs an index or a signless integer")
        if type(most) is not int or not 0 <= most <= _largest(value):
            cause = f"must be a whole number from 0 to {_largest(value)}"
            raise self._error(MAX_VALUE, position, cause)
        constant = {"value": Attribute.integer(most, value.type)}
        limit = self._out.value("arith.constant", [], value.type, constant)
        cause = f"{self._name(position)} is not between 0 and {most}"
        self._require(_UNSIGNED_AT_MOST, value, limit, cause)

    def _dimension(self, value: Value, dimension: int) -> Value:
        name = "tensor.dim" if isinstance(value.type, TensorType) else "memref.dim"
        return self._out.value(name, [value, self._out.index(dimension)], INDEX)

    def _require(self, predicate: Attribute, left: Value, right: Value, otherwise: str) -> None:
        holds = self._out.value("arith.cmpi", [left, right], I1, {"predicate": predicate})
        self._out.op("cf.assert", [holds], [], {"msg": Attribute.string(otherwise)})

    def _name(self, position: int) -> str:
        return f"argument #{position} of @{self._function.get('sym_name')}"

    def _error(self, mark: str, position: int, cause: str) -> InputError:
        return InputError(self._function.location, f"{mark} of argument #{position} {cause}")


def _shape(value: Value) -> tuple[int | None, ...] | None:
    return value.type.shape if isinstance(value.type, TensorType | MemRefType) else None


def _largest(value: Value) -> int:
    return (1 << (min(width(value.type), 64) - 1)) - 1
