"""Shrinks a program, drawn or real, while something stays true of it.

edits         the ways to make a program smaller
control_flow  those of them that simplify loops, branches, calls and blocks
surgery       replacing ops and values, and changing a function's signature
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from insitu.ir import InputError, Op, Program, write
from insitu.verify.shrinking.edits import EDITS, Edit


class Candidate(NamedTuple):
    """A valid program. The values that it shares with the one it was made from are the same."""

    program: Program
    text: str


def shrink(program: Program, holds: Callable[[Candidate], bool]) -> Program:
    """A program that no edit makes smaller: the last for which `holds` was true, if any was.

    `holds` sees each text once. A candidate is valid MLIR, but may have no defined meaning.
    """
    seen: set[int] = set()

    def next_success(edit: Edit, best: Program, start: int) -> tuple[int, Program] | None:
        size = _size(best.module)
        for position, make in islice(enumerate(edit(best.module)), start, None):
            if _size(module := make()) >= size:
                continue
            smaller = replace(best, module=module)
            try:
                text = write(smaller)
            except InputError:
                continue
            if hash(text) not in seen:
                seen.add(hash(text))
                if holds(Candidate(smaller, text)):
                    return position, smaller
        return None

    while True:
        before = program
        for edit in EDITS:
            # Going on from the last success, and not from the start, keeps the tries near linear.
            position = 0
            while found := next_success(edit, program, position):
                position, program = found
        if program is before:
            return program


def count_ops(program: Program) -> int:
    """Functions and terminators count, and the module does not."""
    return _size(program.module)[0] - 1


def _size(module: Op) -> tuple[int, int]:
    ops = list(module.walk())
    details = 0
    for op in ops:
        details += len(op.operands) + len(op.results) + len(op.successors) + len(op.attributes)
        details += sum(len(block.arguments) for region in op.regions for block in region)
    return len(ops), details
