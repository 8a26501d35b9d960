"""How a buffer function is called in the place of its tensor function."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from insitu.ir import INDEX, MemRefType, Op, PlainType, TensorType, Type
from insitu.ir.types import is_static
from insitu.ir.workspace import MAX_SHAPE, MAX_VALUE, RESULT, WORKSPACE
from insitu.verify.obligations import paired_results
from insitu.verify.symbols import argument_attribute

T = TypeVar("T")

OUT_PARAMETER = "bufferize.result"


@dataclass(frozen=True, slots=True)
class Signature:
    """The tensor function's arguments come first, then out-parameters, and then workspaces."""

    count: int  # of the tensor function's arguments
    out_params: Sequence[int]  # the result that each out-parameter stands for
    workspaces: range  # positions among the arguments

    def results(self, arguments: Sequence[T], returned: Sequence[T]) -> list[T]:
        """The results in the tensor function's order."""
        results = list(returned)
        for at, position in enumerate(self.out_params, self.count):
            results.insert(position, arguments[at])
        return results

    def expected_types(self, source: Op, target: Op) -> tuple[list[Type], list[Type]]:
        """The target's inputs and results, before tensors become memrefs."""
        old, new = source.get("function_type"), target.get("function_type")
        inputs = [*old.inputs, *(old.results[at] for at in self.out_params)]
        inputs += [new.inputs[at] for at in self.workspaces]
        return inputs, [x for at, x in enumerate(old.results) if at not in self.out_params]


def signature_between(source: Op, target: Op) -> Signature:
    """By the marks on the arguments that the target adds. It does not compare their types."""
    results, count = source.get("function_type").results, len(source.get("function_type").inputs)
    outputs, workspaces = added_arguments(target, count)
    stated = [argument_attribute(target, at, RESULT) for at in outputs]
    if stated == [at for at in range(len(results)) if at in stated]:
        return Signature(count, stated, workspaces)
    # A result that comes back in an argument needs no out-parameter.
    unpaired = [INDEX if at in paired_results(source) else x for at, x in enumerate(results)]
    passed = _passed_results(results, len(outputs)) or _passed_results(unpaired, len(outputs))
    return Signature(count, passed, workspaces)


def added_arguments(function: Op, first: int = 0) -> tuple[range, range]:
    """The positions of the out-parameters and of the workspaces. None is before `first`."""
    inputs = function.get("function_type").inputs

    def marked_before(end: int, mark: str) -> range:
        start = end
        while start > first and argument_attribute(function, start - 1, mark):
            if mark == WORKSPACE and not isinstance(inputs[start - 1], MemRefType):
                break
            start -= 1
        return range(start, end)

    workspaces = marked_before(len(inputs), WORKSPACE)
    return marked_before(workspaces.start, OUT_PARAMETER), workspaces


def _passed_results(results: Sequence[Type], count: int) -> list[int]:
    """insitu passes the tensors of constant size. MLIR's pass takes memrefs too, of any size."""
    shaped = [at for at, x in enumerate(results) if isinstance(x, TensorType | MemRefType)]
    static = [at for at in shaped if is_static(results[at])]
    tensors = [at for at in static if isinstance(results[at], TensorType)]
    return next((choice for choice in (tensors, static, shaped) if len(choice) == count), [])


@dataclass(frozen=True, slots=True)
class Bound:
    """An integer argument, or a size of an argument, lies between 0 and `most`."""

    position: int
    dimension: int | None  # None for an integer
    most: int


def bounds_of(function: Op, max_size: int | None = None) -> Iterator[Bound]:
    """Those that a function's attributes state. `max_size` stands in where they state none."""
    for at, type_ in enumerate(function.get("function_type").inputs):
        if isinstance(type_, TensorType | MemRefType):
            shape, stated = type_.shape or (), argument_attribute(function, at, MAX_SHAPE)
            if not isinstance(stated, tuple) or len(stated) != len(shape):
                stated = (max_size,) * len(shape)
            rows: list[tuple[int | None, Any]] = [
                (d, most) for d, most in enumerate(stated) if shape[d] is None
            ]
        elif _is_number(type_):
            stated = argument_attribute(function, at, MAX_VALUE)
            rows = [(None, max_size if stated is None else stated)]
        else:
            continue
        yield from (Bound(at, d, most) for d, most in rows if type(most) is int and most >= 0)


def _is_number(type_: Type) -> bool:
    text = type_.text if isinstance(type_, PlainType) else ""
    return text == "index" or (text.startswith("i") and text[1:].isdigit() and text != "i1")
