"""Refuses a program in which a buffer that insitu allocates would never be freed."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from insitu.analysis.buffers.aliases import Aliases
from insitu.analysis.buffers.ops import BRANCHES, FREES
from insitu.analysis.dealloc.ownership import Ownership
from insitu.ir.errors import InputError
from insitu.ir.program import Op, Value
from insitu.rules.model.contents import closure


def refuse_leaks(ownership: Ownership, aliases_in: Mapping[Op, Aliases]) -> None:
    """The program's own allocations are its own affair, and so is what it frees itself."""
    for function, settled in ownership.functions.items():
        aliases = aliases_in[function]
        for buffer, callee in settled.given_up.items():
            if callee and not _allocates_for_us(callee, ownership, aliases_in):
                continue
            keepers = aliases.keepers(buffer)
            same = closure([buffer], partial(_yielded_as, aliases))
            if not any(op.name in FREES and root in same for root, op in keepers):
                raise _leak(buffer, keepers[0][1] if keepers else None)


def _yielded_as(aliases: Aliases, root: Value) -> list[Value]:
    """The results of the branch that a root is born in, which are that root whenever it exists."""
    targets = aliases.targets.get(root, ())
    around = (target for target in targets if aliases.born[target] < aliases.born[root])
    return [target for target in around if aliases.steps[aliases.born[target]].name in BRANCHES]


def _allocates_for_us(function: Op, ownership: Ownership, aliases_in: Mapping[Op, Aliases]) -> bool:
    def callees(caller: Op) -> list[Op]:
        found = map(ownership.graph.callee.get, aliases_in[caller].steps)
        return [callee for callee in found if callee and callee in aliases_in]

    reached = closure([function], callees)
    return any(op in ownership.owned for each in reached for op in aliases_in[each].steps)


def _leak(buffer: Value, keeper: Op | None) -> InputError:
    cause = "--dealloc cannot free this tensor's buffer"
    if keeper is None:
        return InputError(buffer.location, f"{cause}: it comes with a result that is kept")
    return InputError(
        buffer.location,
        f"{cause}: {_reason(keeper)}",
        ((keeper.location, f"'{keeper.name}' is here"),),
    )


def _reason(keeper: Op) -> str:
    if keeper.name in FREES:
        return "the program frees a value that is only sometimes this buffer"
    if keeper.name == "async.execute":
        return "a task uses it, and is not sure to be awaited while the buffer is in scope"
    if keeper.name.endswith(("return", "yield")) or keeper.successors:
        return "a value that is not bufferized takes it out of its block"
    return f"'{keeper.name}' may keep it"
