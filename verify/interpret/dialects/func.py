"""Calls."""

from __future__ import annotations

import re
from typing import Any

from insitu.ir import Op
from insitu.verify.faults import Undecided
from insitu.verify.interpret.machine import Machine, handles

_PRINTERS = re.compile(r"print(Memref\w+|[FIU]\d+|BF16|Newline|Open|Close|Comma)")  # MLIR's own


@handles("func.call")
def _call(machine: Machine, op: Op, operands: list[Any]) -> list[Any]:
    return _invoke(machine, machine.resolve(op.get("callee")), operands)


@handles("func.constant")
def _constant(machine: Machine, op: Op, operands: list[Any]) -> list[Any]:
    return [machine.resolve(op.get("value"))]


@handles("func.call_indirect")
def _call_indirect(machine: Machine, op: Op, operands: list[Any]) -> list[Any]:
    return _invoke(machine, operands[0], operands[1:])


def _invoke(machine: Machine, function: Op, arguments: list[Any]) -> list[Any]:
    if function.regions[0]:
        return machine.call(function, arguments)
    name = function.get("sym_name")
    if not _PRINTERS.fullmatch(name) or function.get("function_type").results:
        raise Undecided(f"@{name} has no body, so what it does is unknown")
    machine.printed.extend(map(machine.contents, arguments))
    return []
