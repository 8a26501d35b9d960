"""Global tensors."""

from __future__ import annotations

from insitu.ir import Op
from insitu.verify.interpret.buffers import scratch
from insitu.verify.interpret.dialects.memref import global_buffer
from insitu.verify.interpret.machine import Machine, handles
from insitu.verify.interpret.values import Data, declared_shape


@handles("ml_program.global_load", "ml_program.global_load_const")
def _load(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    return [machine.memory.read(global_buffer(machine, machine.resolve(op.get("global"))))]


@handles("ml_program.global_store")
def _store(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    symbol, (value,) = machine.resolve(op.get("global")), operands
    if None in (declared_shape(symbol.get("type")) or ()):
        machine.globals[symbol] = scratch(value)  # a store may change its shape
    else:
        machine.memory.write(op, global_buffer(machine, symbol), value)
    return []
