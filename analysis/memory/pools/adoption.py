"""Static code takes over the program's own allocations, and refuses what needs a heap."""

from __future__ import annotations

from insitu.analysis.buffers import ops
from insitu.analysis.buffers.aliases import Aliases
from insitu.analysis.memory.pools.stage import Stage
from insitu.analysis.memory.slots import fits_in_bytes
from insitu.ir.errors import InputError, Location
from insitu.ir.program import Op, Program, Value
from insitu.ir.types import MemRefType
from insitu.rules.model.contents import closure
from insitu.rules.schedule import Schedule

_HEAP = ("bufferization.clone", "gpu.alloc", "memref.alloc", "memref.realloc")


def refusal(buffer: Location, cause: str, culprit: Op | None = None) -> InputError:
    notes = ((culprit.location, f"'{culprit.name}' is here"),) if culprit else ()
    return InputError(buffer, f"--static has no place for this buffer: {cause}", notes)


def refuse_what_is_left(program: Program) -> None:
    for op in program.module.walk():
        if op.name in _HEAP:
            raise refusal(op.location, f"this '{op.name}' needs a heap")


def adopt(stage: Stage) -> Schedule:
    """Raises InputError unless each buffer is dead when the call from outside returns."""
    _refuse_recursion(stage)
    adoption = _Adoption(stage)
    for aliases in stage.aliases.values():
        adoption.add(aliases)
    return Schedule(dropped=frozenset(adoption.dropped), disarmed=frozenset(adoption.disarmed))


def _refuse_recursion(stage: Stage) -> None:
    calls = stage.calls
    for group in filter(calls.is_recursive, calls.groups):
        call = next(op for op in group[0].walk() if calls.callee.get(op) in group)
        name = calls.callee[call].get("sym_name")
        raise InputError(call.location, f"--static cannot bound the recursion of @{name}")


class _Adoption:
    """Add callees before their callers."""

    def __init__(self, stage: Stage) -> None:
        self.dropped: set[Op] = set()
        self.disarmed: set[Op] = set()
        self._stage = stage
        # For each function, the allocation behind each result that may be one.
        self._returns: dict[Op, dict[int, Value]] = {}

    def add(self, aliases: Aliases) -> None:
        made: dict[Value, Value] = {}  # the allocation behind each root that starts here
        for op in aliases.steps:
            if op.name == "memref.alloc":
                _require_dense(op)
                made[op.result] = op.result
            elif op.name == "func.call":
                returned = self._returns.get(self._stage.calls.callee.get(op, op), {})
                made.update({op.results[at]: buffer for at, buffer in returned.items()})
        for root, buffer in made.items():
            if aliases.exposure.get(root):
                self._take_over(aliases, root, buffer, made)
        self._note_results(aliases, made)

    def _take_over(
        self, aliases: Aliases, root: Value, buffer: Value, made: dict[Value, Value]
    ) -> None:
        keepers = [op for _, op in aliases.keepers(root) if op.name != "memref.alloc"]
        for op in keepers:
            if op.name != "memref.dealloc":
                cause = "frees" if op.name in ops.FREES else "may keep"
                raise refusal(buffer.location, f"'{op.name}' {cause} it", op)
            sources = closure([aliases.root(op.operands[0])], lambda x: aliases.sources.get(x, ()))
            if any(each not in made and each not in aliases.sources for each in sources):
                cause = "the program frees a value that is only sometimes this buffer"
                raise refusal(buffer.location, cause, op)
        # A function without a body may go on using the program's own buffer until that is freed.
        borrower = None if buffer in self._stage.ours else aliases.borrower(root)
        if borrower and not keepers:
            raise refusal(buffer.location, "a function without a body may keep it", borrower)
        (self.disarmed if borrower else self.dropped).update(keepers)

    def _note_results(self, aliases: Aliases, made: dict[Value, Value]) -> None:
        function = aliases.function
        returned = self._returns[function] = {}
        for end in ops.exits(function.regions[0]):
            for position, value in enumerate((*end.operands, *aliases.returned.get(end, ()))):
                roots = closure([aliases.root(value)], lambda x: aliases.sources.get(x, ()))
                if not (found := [root for root in roots if root in made]):
                    continue
                returned[position] = made[min(found, key=aliases.born.__getitem__)]
                if function not in self._stage.inner:
                    raise refusal(
                        returned[position].location,
                        _why_returned(self._stage, function, returned[position]),
                        end,
                    )


def _why_returned(stage: Stage, function: Op, buffer: Value) -> str:
    name = function.get("sym_name")
    assert isinstance(buffer.type, MemRefType)
    if buffer in stage.ours and None in (buffer.type.shape or ()):
        return f"@{name} returns it, and its caller cannot tell its size from the arguments"
    return f"@{name} returns it, and has no out-parameter for it"


def _require_dense(alloc: Op) -> None:
    type_ = alloc.result.type
    assert isinstance(type_, MemRefType)
    if type_.layout:
        raise refusal(alloc.location, f"a view of bytes cannot have the layout {type_.layout}")
    if not fits_in_bytes(type_.element):
        raise refusal(alloc.location, f"the target decides how a {type_.element} lies in bytes")
