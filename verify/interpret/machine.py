"""The interpreter's core: frames, blocks, and the tables that the dialects fill."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from insitu.ir import Block, Op, PlainType, Region, TensorType, Value
from insitu.verify.faults import Fault, Stop, Undecided, Unfinished
from insitu.verify.interpret.buffers import Buffer, Storage, borrow, scratch
from insitu.verify.interpret.meanings import Meaning, apply_meaning
from insitu.verify.interpret.memory import Memory
from insitu.verify.interpret.values import Array, Data, DType, boxed, merged, number
from insitu.verify.symbols import Symbols

# A run-time value is Data, a Buffer, or whatever a plugin's op returned.
Handler = Callable[["Machine", Op, list[Any]], Sequence[Any]]
Branch = Callable[[Op, list[Any]], tuple[int, list[Any]]]  # which successor, with which values

HANDLERS: dict[str, Handler] = {}
BRANCHES: dict[str, Branch] = {}
BATCHED: set[str] = set()  # scalar ops whose handlers also take an array of scalars for each one

MAX_STEPS = 5_000_000  # a step is an op, or a thousand elements of a whole-array operation
ELEMENTS_PER_STEP = 1000
MAX_CALL_DEPTH = 1000

_EXITS = ("yield", "return", "condition", "in_parallel", "reduce")
# These hand a tensor on, and so its buffer if it has one.
_CARRIERS = ("func", "scf", "cf", "affine", "shape", "builtin", "async")
_OPEN_TO_PLUGINS = ("async", "iree_linalg_ext", "tm_tensor")  # whose meanings win over these
BRIDGES = ("bufferization.to_buffer", "bufferization.to_tensor")


def handles(*names: str, batched: bool = False) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(names, handler))
        BATCHED.update(names if batched else ())
        return handler

    return register


class Machine:
    """One run of a program.

    With `backed`, as for a bufferizer's output, each tensor that is left lives in a buffer, which
    `to_buffer` and `to_tensor` share. Otherwise tensors are values, and those ops copy.
    An asynchronous task runs as late as it can, or with `is_eager` as early.
    """

    def __init__(
        self,
        symbols: Symbols,
        meanings: Mapping[str, Meaning],
        *,
        backed: bool = False,
        memory: Memory | None = None,
        max_steps: float = MAX_STEPS,
        is_eager: bool = False,
    ) -> None:
        self.symbols = symbols
        self.is_bufferized = backed
        self.backed = backed and symbols.has_tensors
        self.memory = memory or Memory()
        self.steps = 0
        self.values: dict[Value, Any] = {}
        self.globals: dict[Op, Buffer] = {}
        self.constants: dict[Op, Data] = {}
        self.printed: list[Data] = []
        self.captured: set[Storage] = set()  # by tasks, which may run at any later time
        self.materialized: dict[Op, Data] = {}  # in tensors, by each op, the latest last
        self.tasks: list[Callable[[], None]] = []  # each runs once, when called and able to
        self.is_eager = is_eager
        self.stack: list[Storage] = []
        self.point: Sequence[Any] = ()  # where the innermost structured op has got to
        self.lanes: Array | None = None  # the mask of the enclosing `vector.mask`
        self.exit = symbols.program.module  # the terminator that last left a region
        self._functions: list[Op] = []
        self.meanings = meanings
        self._max_steps = max_steps

    def call(self, function: Op, arguments: Sequence[Any]) -> list[Any]:
        if len(self._functions) == MAX_CALL_DEPTH:
            raise Unfinished(f"the calls nest more than {MAX_CALL_DEPTH:,} deep")
        caller, self.values = self.values, {}
        self._functions.append(function)
        with self.stack_frame(function):
            results = self.run(function.regions[0], arguments)
        self._functions.pop()
        self.values = caller
        return results

    def resume(
        self, op: Op, function: Op, values: dict[Value, Any], arguments: Sequence[Any]
    ) -> list[Any]:
        """Run the region of an op that was met earlier, when a function had these values."""
        outer, self.values = (self.values, self.exit), values
        self._functions.append(function)
        with self.stack_frame(op):
            results = self.run(op.regions[0], arguments)
        self._functions.pop()
        self.values, self.exit = outer
        return results

    def run_tasks(self) -> None:
        self.spend(len(self.tasks))
        for task in self.tasks:
            task()

    @property
    def function(self) -> Op:
        return self._functions[-1]

    def resolve(self, reference: Any) -> Op:
        return self.symbols.resolve(reference, self.function)

    @contextmanager
    def stack_frame(self, op: Op) -> Iterator[None]:
        outer, self.stack = self.stack, []
        yield
        for storage in self.stack:
            storage.freed = op.location
        self.stack = outer

    def run(self, region: Region, arguments: Sequence[Any] = ()) -> list[Any]:
        """The operands of the terminator that leaves the region."""
        block = region[0]
        while True:
            self.spend(len(block.ops))
            self.values.update(zip(block.arguments, arguments, strict=True))
            op = block.terminator
            try:
                for op in block.ops[:-1]:
                    self.execute(op)
                op = block.terminator
                operands = [self.values[value] for value in op.operands]
                if op.name in BRANCHES:
                    successor, arguments = BRANCHES[op.name](op, operands)
                    block = region[op.successors[successor]]
                elif op.name.endswith(_EXITS):
                    self.exit = op
                    return operands
                elif op.name.endswith(".unreachable"):
                    raise Fault("reaches code that is marked unreachable")
                else:
                    raise _unknown(op)
            except Stop as stop:
                stop.at(op.location)
                raise

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > self._max_steps:
            raise Unfinished(f"the run takes more than {self._max_steps:,} steps")

    def contents(self, value: Data | Buffer) -> Data:
        return self.memory.read(value) if isinstance(value, Buffer) else value

    def update(self, destination: Data | Buffer, write: Callable[[Buffer], None]) -> list[Data]:
        """Write to a buffer, or to a copy of a tensor, which then is the op's result."""
        buffer = destination if isinstance(destination, Buffer) else scratch(destination)
        if buffer is not destination:
            self.spend(len(buffer.cells) // ELEMENTS_PER_STEP)
        write(buffer)
        return [] if buffer is destination else [as_tensor(buffer)]

    def can_batch(self, block: Block) -> bool:
        """True if one run of the block on arrays equals a run for each of their elements."""
        values = (*block.arguments, *(result for op in block.ops for result in op.results))
        return all(op.name in BATCHED for op in block.ops[:-1]) and all(
            isinstance(value.type, PlainType) for value in values
        )

    def tabulate(self, region: Region, points: Array, dtype: DType) -> Data:
        """What a region yields for each row of indices."""
        if not len(points):
            return Data(np.zeros(0, dtype))
        if self.can_batch(region[0]):
            (result,) = self.run(region, [Data(column) for column in points.T])
            return Data.spread(result, [len(points)])
        results = [boxed(self.run(region, list(map(number, row)))[0], dtype) for row in points]
        return merged(lambda *elements: np.array(elements), *results)

    def execute(self, op: Op) -> None:
        outer, self.memory.running = self.memory.running, op
        operands = [self.values[value] for value in op.operands]
        on_values = self.backed and op.dialect not in _CARRIERS and op.name not in BRIDGES
        if on_values:
            operands = [
                self.contents(operand) if isinstance(value.type, TensorType) else operand
                for value, operand in zip(op.operands, operands, strict=True)
            ]
        meaning = self.meanings.get(op.name)
        if op.name in HANDLERS and (meaning is None or op.dialect not in _OPEN_TO_PLUGINS):
            meaning = op.name
        results: Sequence[Any]
        if callable(meaning):
            results = apply_meaning(meaning, self.memory, op, operands)
        elif meaning in HANDLERS:
            results = HANDLERS[meaning](self, op, operands)
        elif op.indexing_maps is not None:
            results = HANDLERS["linalg.generic"](self, op, operands)
        else:
            raise _unknown(op)
        for value, result in zip(op.results, results, strict=True):
            if self.backed and isinstance(value.type, TensorType) and isinstance(result, Data):
                result = scratch(result)
                result.storage.origin = op.location
                result.storage.read_only = "a constant" if op.name == "arith.constant" else None
            self.values[value] = result
        self.memory.running = outer


def as_buffer(value: Data | Buffer) -> Buffer:
    return value if isinstance(value, Buffer) else borrow(value)


def as_tensor(buffer: Buffer) -> Data:
    """The contents of a buffer from `scratch`, which nothing will write again."""
    undefined = buffer.storage.undefined.reshape(buffer.shape)
    return Data(buffer.cells.reshape(buffer.shape), undefined if undefined.any() else None)


def _unknown(op: Op) -> Undecided:
    return Undecided(f"the interpreter does not know '{op.name}'")
