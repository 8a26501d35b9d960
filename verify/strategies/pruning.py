"""Shrinks a drawn program op by op, and keeps its inputs in step.

Hypothesis shrinks by whole steps, and a step may be ten ops. This goes on from there.
"""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from insitu.ir import INDEX, Program, Type, Value
from insitu.ir.program import is_public
from insitu.verify.shrinking import Candidate, shrink
from insitu.verify.shrinking.surgery import functions_of
from insitu.verify.strategies.example import Example

_HOLDS_NUMBERS = re.compile(r"(tensor<(\d+x)*)?[if](8|32|64)>?")
_MODULE = re.compile(r"^module \{\n(.*)^\}\n", re.MULTILINE | re.DOTALL)
_SHORT_NAME = re.compile(r"^( *(?:%\S+ = )?)(return|call|call_indirect)\b", re.MULTILINE)


def pruned(example: Example, holds: Callable[[Example], object]) -> Example:
    """The smallest that was found for which `holds` is true. It may be asked of a program that
    has no meaning on its inputs."""
    best = example
    arguments = _arguments(example.program, example.function) or ()
    runs = [dict(zip(arguments, inputs, strict=True)) for inputs in example.inputs]

    def holds_with_inputs(candidate: Candidate) -> bool:
        nonlocal best
        arguments = _arguments(candidate.program, example.function)
        if arguments is None:
            return False
        for seed, argument in enumerate(arguments):
            if argument not in runs[0]:
                if (contents := _contents(argument.type, seed)) is None:
                    return False
                for run in runs:
                    run[argument] = contents
        inputs = tuple([run[argument] for argument in arguments] for run in runs)
        smaller = replace(example, text=_as_drawn(candidate.text), inputs=inputs)
        if not holds(smaller):
            return False
        best = smaller
        return True

    shrink(example.program, holds_with_inputs)
    return best


def _arguments(program: Program, name: str) -> tuple[Value, ...] | None:
    for function in functions_of(program.module):
        if function.get("sym_name") == name and is_public(function):
            return function.body.arguments
    return None


def _contents(type_: Type, seed: int) -> Any:
    """For a new argument. None if the type is not one of plain numbers."""
    if type_ == INDEX:
        return 0
    if not _HOLDS_NUMBERS.fullmatch(str(type_)):
        return None
    shape = [size or 0 for size in getattr(type_, "shape", ())]
    return ((np.arange(math.prod(shape)) + 7 * seed) % 127).reshape(shape).tolist()


def _as_drawn(text: str) -> str:
    """With no module around it, and with each op's dialect, by which `Example.ops` finds it."""
    text = _MODULE.sub(lambda module: textwrap.dedent(module[1]), text)
    return _SHORT_NAME.sub(r"\1func.\2", text)
