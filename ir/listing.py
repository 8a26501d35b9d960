"""A program's text as its author wrote it: where each op stands, and what each value is called."""

from __future__ import annotations

import re
from collections.abc import Iterator

from insitu.ir.errors import Location
from insitu.ir.program import Op, Program, Value
from insitu.ir.reader import parse
from insitu.ir.writer import write

_NAME = rb"%[\w$.-]+"
_RESULT = _NAME + rb"(?:\s*:\s*\d+)?"
_RESULTS = re.compile(rb"(%b(?:\s*,\s*%b)*+)(\s*=(?:\s|//.*)*)?" % (_RESULT, _RESULT))
_ARGUMENT = re.compile(_NAME)
_TOKEN = re.compile(rb'"(?:[^"\\\n]|\\.)*"|//.*|([=,\[(<]\s*)?(?<![\w.$%@#!^])(loc\s*\()|[()]')


class Listing:
    """A program that has no text, such as bytecode, is listed as MLIR prints it."""

    def __init__(self, program: Program) -> None:
        text, self.file = program.text, program.name
        is_written = text is not None
        if text is None:
            text, self.file = write(program), f"{program.name} (printed)"
        self.lines = [line.removesuffix("\r") for line in text.split("\n")]
        self._text = text.encode()
        self._starts = [0, *(found.end() for found in re.finditer(b"\n", self._text))]
        self._results = {found.end(): found[1] for found in _RESULTS.finditer(self._text)}
        bare = _without_locations(self._text)
        is_bare = is_written and bare == self._text
        twin = program if is_bare else parse(bare.decode(), self.file)
        # By the identity of locations, which ops that are rebuilt from these ones keep.
        self._program = program
        self._places: dict[int, Location] = {}
        self._names: dict[Value | int, str] = {}
        for op, placed in zip(program.module.walk(), twin.module.walk(), strict=True):
            self._places[id(op.location)] = placed.location
            for value, name in zip(op.results, self._result_names(placed), strict=False):
                self._name(value, name)
            for value, argument in zip(_arguments(op), _arguments(placed), strict=True):
                if found := _ARGUMENT.match(self._text, self._offset(argument.location)):
                    self._places[id(value.location)] = argument.location
                    self._name(value, found[0].decode())

    def place(self, location: Location) -> Location:
        """Where an op or a value stands in the text, whatever its `loc(...)` says."""
        found = self._places.get(id(location), location)
        return Location(self.file, max(found.line, 1), max(found.column, 1))

    def name(self, value: Value) -> str | None:
        return self._names.get(value) or self._names.get(id(value.location))

    def excerpt(self, place: Location, width: int) -> str:
        """A place's line, or as much of it as fits."""
        line = self.lines[min(place.line, len(self.lines)) - 1].rstrip()
        if len(line.lstrip()) <= width:
            return line.lstrip()
        indent = len(line) - len(line.lstrip())
        start = place.column - 1 if place.column > indent + width // 2 else indent
        cut = line[start : start + width]
        return "... " * (start > indent) + cut + " ..." * (start + width < len(line))

    def _name(self, value: Value, name: str) -> None:
        self._names[value] = name
        self._names.setdefault(id(value.location), name)

    def _offset(self, location: Location) -> int:
        return self._starts[min(max(location.line, 1), len(self._starts)) - 1] + location.column - 1

    def _result_names(self, op: Op) -> Iterator[str]:
        for group in self._results.get(self._offset(op.location), b"").decode().split(","):
            name, _, count = (word.strip() for word in group.partition(":"))
            if name:
                yield from (f"{name}#{i}" for i in range(int(count))) if count else [name]


def _arguments(op: Op) -> list[Value]:
    return [value for region in op.regions for block in region for value in block.arguments]


def _without_locations(text: bytes) -> bytes:
    """Blanks each trailing `loc(...)`, so that the parser gives positions in the text itself."""
    bare, start, depth = bytearray(text), 0, 0
    for token in _TOKEN.finditer(text) if b"loc" in text else ():
        if depth:
            depth += token[0].count(b"(") - (token[0] == b")") if token[0][0] not in b'"/' else 0
            if not depth:
                bare[start : token.end()] = re.sub(rb"[^\n]", b" ", text[start : token.end()])
        elif token[2] and not token[1]:  # after one of those marks it is an attribute
            start, depth = token.start(), 1
    return bytes(bare)
