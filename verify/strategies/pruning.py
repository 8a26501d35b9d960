"""Drawn programs with one op, result or argument less.

Hypothesis shrinks by whole steps, and a step may be ten ops. These edits go on from there. They
rely on how a draft is laid out: one op to a line, and no name used twice within a function.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice, product
from typing import Any

import numpy as np

from insitu.ir import INDEX, InputError, Op, Type
from insitu.verify.strategies.example import Example, size_of
from insitu.verify.strategies.values import listed

_NAME = re.compile(r"%\w+")
_PARAMETER = re.compile(r"%\w+: [^%]*?(?=, %|$)")
_HEADER = re.compile(r"( *func\.func @\w+\()(.*)(\) -> \()(.*)(\) \{)")
_RETURN = re.compile(r"( *func\.return) (.*) : (.*)")
_EDGE = re.compile(r"\^\w+(?:\([^)]*\))?")
_HOLDS_NUMBERS = re.compile(r"(tensor<(\d+x)*)?[if](8|32|64)>?")
_MOST_SUBSTITUTIONS = 12  # for one op


def pruned(example: Example) -> Iterator[Example]:
    """Smaller programs that are valid MLIR. One may have no meaning on its inputs."""
    for edit in (
        _with_one_op,
        _without_op,
        _without_result,
        _without_last_op,
        _with_region_inlined,
        _without_branch,
        _with_op_as_argument,
        _without_argument,
    ):
        for candidate in edit(example, example.text.splitlines()):
            if size_of(candidate) < size_of(example):
                with suppress(InputError):
                    _ = candidate.program
                    yield candidate


def _of(example: Example, lines: list[str]) -> Example:
    return replace(example, text="".join(f"{line}\n" for line in lines))


def _statements(example: Example, lines: list[str]) -> Iterator[tuple[Op, int, int, list[str]]]:
    """Each op, the last first, with its lines' start and end and its results' names."""
    _, *ops = example.program.module.walk()
    for op in reversed(ops):
        start = end = op.location.line - 1
        if lines[start].lstrip().startswith(("}", "^")) or op.name not in lines[start]:
            continue  # the parser made it up
        depth = 0
        while True:
            depth += lines[end].count("{") - lines[end].count("}")
            end += 1
            if not depth and not (end < len(lines) and re.match(r" *(case|default) ", lines[end])):
                break
        yield op, start, end, _NAME.findall(lines[start])[: len(op.results)]


def _with_one_op(example: Example, lines: list[str]) -> Iterator[Example]:
    """An op by itself, with arguments for its operands."""
    for op, start, end, results in _statements(example, lines):
        names = _NAME.findall(lines[start])[len(results) :]
        if end > start + 1 or len(results) != 1 or not 0 < len(names) == len(op.operands):
            continue
        types = {name: value.type for name, value in zip(names, op.operands, strict=True)}
        if all(type_ == INDEX or _HOLDS_NUMBERS.fullmatch(str(type_)) for type_ in types.values()):
            parameters = listed(f"{name}: {type_}" for name, type_ in types.items())
            header = f"func.func @{example.function}({parameters}) -> ({op.result.type}) {{"
            body = [lines[start].lstrip(), f"func.return {results[0]} : {op.result.type}"]
            inputs = [0 if x == INDEX else _contents(x, at) for at, x in enumerate(types.values())]
            edited = _of(example, [header, *(f"  {line}" for line in body), "}"])
            yield replace(edited, inputs=(inputs,))


def _contents(type_: Type, seed: int) -> Any:
    shape = [size or 0 for size in getattr(type_, "shape", ())]
    return ((np.arange(math.prod(shape)) + 7 * seed) % 127).reshape(shape).tolist()


def _without_op(example: Example, lines: list[str]) -> Iterator[Example]:
    """Each result that is still used gives way to a value that the op took in."""
    for op, start, end, results in _statements(example, lines):
        if op.get("sym_name") == example.function or op.name.endswith(("return", "yield")):
            continue
        before, rest = "\n".join(lines[:start]), "\n".join(lines[end:])
        known, wanted = set(_NAME.findall(before)), set(_NAME.findall(rest))
        taken = dict.fromkeys(n for n in _NAME.findall(" ".join(lines[start:end])) if n in known)
        used = [name for name in results if name in wanted]
        if used and op.name in ("arith.addi", "arith.subi") and op.result.type == INDEX:
            continue  # it may be what brings a loop to its end
        choices = ([n for n in taken if _is_tensor(n) == _is_tensor(name)] for name in used)
        for chosen in islice(product(*choices), _MOST_SUBSTITUTIONS):
            names = dict(zip(used, chosen, strict=True))
            yield _of(example, [*lines[:start], *_renamed(lines[end:], names)])


def _renamed(lines: list[str], names: dict[str, str]) -> list[str]:
    return [_NAME.sub(lambda name: names.get(name[0], name[0]), line) for line in lines]


def _with_region_inlined(example: Example, lines: list[str]) -> Iterator[Example]:
    """One arm in place of a branch, or one trip in place of a loop."""
    for op, start, end, results in _statements(example, lines):
        if op.name not in ("scf.if", "scf.index_switch", "scf.execute_region", "scf.for"):
            continue
        first_trip = dict(re.findall(r"(%\w+) = (%\w+)", lines[start]))
        indent, arm = len(lines[start]) - len(lines[start].lstrip()), list[str]()
        for line in _renamed(lines[start + 1 : end], first_trip):
            if line[indent + 2 :].startswith("scf.yield"):
                names = dict(zip(results, _NAME.findall(line), strict=False))
                yield _of(example, [*lines[:start], *arm, *_renamed(lines[end:], names)])
                arm = []
            elif line[indent] == " ":
                arm.append(line[2:])


def _without_branch(example: Example, lines: list[str]) -> Iterator[Example]:
    """A jump in place of a choice that ends no loop, and no block that nothing jumps to."""
    text = "\n".join(lines)
    for at, line in enumerate(lines):
        indent, words = line[: -len(line.lstrip())], line.split()
        if words[0] in ("cf.cond_br", "cf.switch"):
            if f"{words[1].rstrip(',')} = arith.cmpi ult" not in text:
                for edge in _EDGE.findall(line):
                    yield _of(example, [*lines[:at], f"{indent}cf.br {edge}", *lines[at + 1 :]])
        elif (label := re.match(r"\^\w+\b", words[0])) and text.count(label[0]) == 1:
            ends = (n for n in range(at + 1, len(lines)) if lines[n][len(indent)] != " ")
            yield _of(example, [*lines[:at], *lines[next(ends) :]])


def _is_tensor(name: str) -> bool:
    return name.startswith(("%t", "%a"))


def _entry(example: Example, lines: list[str]) -> tuple[int, list[str]]:
    """The line of the entry function, which is the last, and the five parts of that line."""
    at = next(n for n, x in enumerate(lines) if f"func.func @{example.function}(" in x)
    header = _HEADER.fullmatch(lines[at])
    assert header
    return at, list(header.groups())


def _without_result(example: Example, lines: list[str]) -> Iterator[Example]:
    at, (head, parameters, arrow, results, brace) = _entry(example, lines)
    for position in range(len(results.split(", ")) if results else 0):
        edited = [*lines[:at], head + parameters + arrow + _less(results, position) + brace]
        for line in lines[at + 1 :]:
            if found := _RETURN.fullmatch(line):
                values, types = _less(found[2], position), _less(found[3], position)
                line = f"{found[1]} {values} : {types}" if values else found[1]
            edited.append(line)
        yield _of(example, edited)


def _without_last_op(example: Example, lines: list[str]) -> Iterator[Example]:
    """What an op took in is returned in place of its result, whatever its type."""
    at, (head, parameters, arrow, _, brace) = _entry(example, lines)
    statements = [each for each in _statements(example, lines) if each[1] > at]
    if len(statements) < 2 or not (returned := _RETURN.fullmatch(lines[statements[0][1]])):
        return
    names = {
        v: name for op, *_, own in statements for v, name in zip(op.results, own, strict=False)
    }
    for op, start, end, results in statements:
        if results == [returned[2]]:
            for operand in filter(names.__contains__, op.operands):
                header = f"{head}{parameters}{arrow}{operand.type}{brace}"
                body = [*lines[at + 1 : start], *lines[end:]]
                exit_ = f"{returned[1]} {names[operand]} : {operand.type}"
                body = [exit_ if line == returned[0] else line for line in body]
                yield _of(example, [*lines[:at], header, *body])


def _less(items: str, position: int) -> str:
    return listed(item for at, item in enumerate(items.split(", ")) if at != position)


def _with_op_as_argument(example: Example, lines: list[str]) -> Iterator[Example]:
    at, (head, parameters, *tail) = _entry(example, lines)
    for op, start, end, results in _statements(example, lines):
        if len(results) != 1 or start < at:
            continue
        type_ = op.result.type
        if _HOLDS_NUMBERS.fullmatch(str(type_)):
            contents = _contents(type_, start)
            longer = listed(filter(None, [parameters, f"{results[0]}: {type_}"]))
            header = "".join([head, longer, *tail])
            edited = _of(example, [*lines[:at], header, *lines[at + 1 : start], *lines[end:]])
            yield replace(edited, inputs=tuple([*x, contents] for x in example.inputs))


def _without_argument(example: Example, lines: list[str]) -> Iterator[Example]:
    at, (head, parameters, *tail) = _entry(example, lines)
    declared = _PARAMETER.findall(parameters)
    for n in range(len(declared)):
        header = "".join([head, listed(declared[:n] + declared[n + 1 :]), *tail])
        edited = _of(example, [*lines[:at], header, *lines[at + 1 :]])
        yield replace(edited, inputs=tuple(x[:n] + x[n + 1 :] for x in example.inputs))
