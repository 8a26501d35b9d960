"""Branches between blocks."""

from __future__ import annotations

from typing import Any

from insitu.ir import Op
from insitu.ir.dense import to_array
from insitu.verify.faults import Aborted
from insitu.verify.interpret.machine import BRANCHES, Machine, handles
from insitu.verify.interpret.values import Data, integer


def _branch(op: Op, operands: list[Any]) -> tuple[int, list[Any]]:
    return 0, operands


def _conditional_branch(op: Op, operands: list[Any]) -> tuple[int, list[Any]]:
    end = 1 + op.get("operandSegmentSizes")[1]
    return (0, operands[1:end]) if operands[0].defined("the condition") else (1, operands[end:])


def _switch(op: Op, operands: list[Any]) -> tuple[int, list[Any]]:
    listed = to_array(op.attributes["case_values"]) if "case_values" in op.attributes else None
    cases, flag = [] if listed is None else listed.tolist(), integer(operands[0], "the flag")
    successor = 1 + cases.index(flag) if flag in cases else 0
    counts = (op.get("operandSegmentSizes")[1], *op.get("case_operand_segments"))
    start = 1 + sum(counts[:successor])
    return successor, operands[start : start + counts[successor]]


BRANCHES.update({"cf.br": _branch, "cf.cond_br": _conditional_branch, "cf.switch": _switch})


@handles("cf.assert", batched=True)
def _assert(machine: Machine, op: Op, operands: list[Data]) -> list[Data]:
    if not operands[0].defined("the asserted condition").all():
        raise Aborted(f"assertion failed: {op.get('msg')}")
    return []
