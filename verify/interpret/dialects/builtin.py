"""Casts between type systems, poison, and the shape dialect's assumptions."""

from __future__ import annotations

from typing import Any

import numpy as np

from insitu.ir import MemRefType, Op, TensorType, Type
from insitu.ir.dense import dtype_of
from insitu.verify.faults import Fault, Undecided
from insitu.verify.interpret.buffers import Buffer, conforming, holding, scratch
from insitu.verify.interpret.machine import Machine, handles
from insitu.verify.interpret.values import (
    Data,
    blank,
    computed,
    dtype_for,
    element_of,
    number,
    require_shape,
    shape_for,
)


@handles("builtin.unrealized_conversion_cast")
def _conversion_cast(machine: Machine, op: Op, operands: list[Any]) -> list[Any]:
    if len(operands) != len(op.results):
        raise Undecided("this cast does not turn each value into one other")
    return [_converted(machine, x, r.type) for x, r in zip(operands, op.results, strict=True)]


def _converted(machine: Machine, value: Any, type_: Type) -> Any:
    dtype = dtype_of(element_of(type_))
    if dtype is None:  # a plugin's type
        return value
    if isinstance(value, np.ndarray):
        value = Data(value.copy())
    if not isinstance(value, Data | Buffer):
        raise Undecided(f"the interpreter cannot tell what this value is as a {type_}")
    have = value.dtype if isinstance(value, Buffer) else value.values.dtype
    if have != dtype:
        if {have.kind, dtype.kind} != {"i", "u"} or have.itemsize != dtype.itemsize:
            raise Undecided(f"the interpreter cannot tell what this value is as a {type_}")
        if isinstance(value, Buffer):
            raise Undecided("the interpreter cannot change the signedness of a buffer")
        value = computed(value.values.astype(dtype), [value])
    require_shape(value.shape, type_)
    if isinstance(type_, MemRefType):
        return conforming(value, type_) if isinstance(value, Buffer) else holding(value, type_)
    return value if machine.backed and isinstance(type_, TensorType) else machine.contents(value)


@handles("ub.poison", "llvm.mlir.poison", "llvm.mlir.undef", batched=True)
def _poison(machine: Machine, op: Op, operands: list[Any]) -> list[Any]:
    type_ = op.result.type
    if not isinstance(type_, MemRefType):
        return [blank(shape_for(type_), dtype_for(type_))]
    # Such a memref may be passed on, and any access to it is out of bounds.
    nothing = scratch(blank([0], dtype_for(type_)))
    shape = [size or 0 for size in type_.shape or ()]
    return [nothing.viewed(0, shape, [1] * len(shape))]


@handles("shape.const_witness")
def _witness(machine: Machine, op: Op, operands: list[Any]) -> list[Data]:
    return [number(op.get("passing"), bool)]


@handles("shape.cstr_require", "shape.assuming_all")
def _all(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    return [number(all(operand.defined("the condition") for operand in operands), bool)]


@handles("shape.shape_of")
def _shape_of(machine: Machine, op: Op, operands: list[Any]) -> list[Data]:
    return [number(operands[0].shape)]


@handles("shape.cstr_eq")
def _equal_shapes(machine: Machine, op: Op, operands: list[Any]) -> list[Data]:
    shapes = {tuple(machine.contents(operand).defined("a shape")) for operand in operands}
    return [number(len(shapes) == 1, bool)]


@handles("shape.assuming")
def _assuming(machine: Machine, op: Op, operands: list[Data]) -> list[Any]:
    if not operands[0].defined("the witness"):
        raise Fault("the assumption does not hold")
    return machine.run(op.regions[0])
