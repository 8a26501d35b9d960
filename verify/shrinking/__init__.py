"""Shrinks a program, drawn or real, while something stays true of it.

edits         the ways to make a program smaller
control_flow  those of them that simplify loops, branches, calls and blocks
surgery       replacing ops and values, and changing a function's signature
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from insitu.ir import InputError, Op, Program, write
from insitu.verify.shrinking.edits import EDITS, Edit, swept


class Candidate(NamedTuple):
    """A valid program. The values that it shares with the one it was made from are the same."""

    program: Program
    text: str


def shrink(
    program: Program, holds: Callable[[Candidate], bool], *, avoids_dead_code: bool = False
) -> Program:
    """A program that no edit makes smaller: the last for which `holds` was true, if any was.

    `holds` sees each text once. A candidate is valid MLIR, but may have no defined meaning. With
    `avoids_dead_code` none has an unused op, unless `holds` needs those of `program`.
    """
    seen: set[int] = set()

    def accepted(module: Op, best: Program) -> Program | None:
        if _size(module) >= _size(best.module):
            return None
        smaller = replace(best, module=module)
        try:
            text = write(smaller)
        except InputError:
            return None
        if hash(text) in seen:
            return None
        seen.add(hash(text))
        return smaller if holds(Candidate(smaller, text)) else None

    def next_success(edit: Edit, best: Program, start: int) -> tuple[int, Program] | None:
        for position, make in islice(enumerate(edit(best.module)), start, None):
            if smaller := accepted(swept(make()) if avoids_dead_code else make(), best):
                return position, smaller
        return None

    if avoids_dead_code:
        live = swept(program.module)
        program = accepted(live, program) or program
        avoids_dead_code = _size(live) == _size(program.module)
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
