"""The ops at which a program may abort, and which so may guard what follows them."""

from __future__ import annotations

from collections import defaultdict

from insitu.ir import Op
from insitu.rules.extract.program_index import ProgramIndex
from insitu.rules.model.contents import closure

_CHECKS = ("cf.assert", "func.call_indirect")
# No other op of these aborts by itself. An op of any other dialect may.
_KNOWN_DIALECTS = {
    *("affine", "arith", "bufferization", "builtin", "cf", "complex", "func", "index"),
    *("iree_linalg_ext", "linalg", "math", "memref", "ml_program", "scf", "tensor", "tm_tensor"),
    *("ub", "vector"),
}


def stopping_ops(index: ProgramIndex) -> set[Op]:
    """Assertions, unknown ops and external functions, with all that hold or call them."""
    found = [function for function in index.called if not function.regions[0]]
    for name, ops in index.by_name.items():
        if name in _CHECKS or name.partition(".")[0] not in _KNOWN_DIALECTS:
            found += ops
    calls: defaultdict[Op | None, list[Op]] = defaultdict(list)
    for call in index.by_name["func.call"]:
        calls[index.lookup(call, call.get("callee"))].append(call)

    def around(op: Op) -> list[Op]:
        return [index.parents[op], *calls.get(op, ())] if op in index.parents else []

    return closure(found, around)
