"""Refuse programs that are too deep, too long or too large, before anything can crash on them."""

from __future__ import annotations

import math
import re
from itertools import accumulate, islice

from insitu.ir.errors import InputError, Location
from insitu.ir.types import MemRefType, TensorType, Type, VectorType, element_bytes

MAX_NESTING = 200
MAX_OPS = 2_000_000
TOO_DEEP = f"nested too deeply: the limit is {MAX_NESTING} levels"
TOO_LONG = f"too many ops: the limit is {MAX_OPS:,} (2 million)"

# A module, a function and an attribute's own brackets may stand around and within the levels.
_BRACKET_LIMIT = MAX_NESTING + 16
_SHORTEST_OP = 4
_PROSE = re.compile(rb'"[^"\\\n]*(?:\\.[^"\\\n]*)*"|//[^\r\n]*')
_OP_START = rb'(?m)%[\w$.:-]+ *= *(?:"|[a-z_])|^[ \t]*(?:" *"\(|[a-z_]\w*\.[a-z_])'


def check_text(text: bytes, name: str) -> None:
    code = _PROSE.sub(_blanked, text)
    if not code or code.isspace():
        raise InputError(Location(name), "the file is empty: it holds no operation")
    if (escape := code.find(b"\x1b[")) >= 0:
        cause = "the file holds a terminal's colour codes: save it without them"
        raise InputError(Location.at(name, code, escape), cause)
    for operator in (b"->", b"<=", b">="):
        code = code.replace(operator, b"  ")
    for pair in (b"{}", b"()", b"[]", b"<>"):
        if (offset := _too_deep(code, pair)) is not None:
            raise InputError(Location.at(name, code, offset), TOO_DEEP)
    # An op has a result or starts a line, and counting both is far quicker than matching.
    if len(code) > _SHORTEST_OP * MAX_OPS and code.count(b"=") + code.count(b"\n") >= MAX_OPS:
        extra = next(islice(re.finditer(_OP_START, code), MAX_OPS, None), None)
        if extra:
            raise InputError(Location.at(name, code, extra.start()), TOO_LONG)


def check_size(type_: Type, location: Location) -> None:
    """Offsets and strides are signed 64-bit numbers, whatever the unknown sizes are."""
    if isinstance(type_, TensorType | MemRefType | VectorType):
        elements = math.prod(size or 1 for size in type_.shape or ())
        if elements * element_bytes(type_.element) >= 2**63:
            raise InputError(location, f"{type_} is too large: its bytes do not fit in 64 bits")


def _blanked(prose: re.Match[bytes]) -> bytes:
    """A string keeps its length, so that columns stay true. A comment ends its line anyway."""
    return b'"'.ljust(len(prose[0]) - 1) + b'"' if prose[0].startswith(b'"') else b""


def _too_deep(code: bytes, pair: bytes) -> int | None:
    """The offset of the first bracket of this kind that stands beyond the limit."""
    steps = {pair[0]: 1, pair[1]: -1}
    brackets = code.translate(None, bytes(set(range(256)) - set(pair)))
    # Most brackets are innermost pairs. Without them the depth is at most one less.
    depths = accumulate(map(steps.__getitem__, brackets.replace(pair, b"")))
    if max(depths, default=0) < _BRACKET_LIMIT:
        return None
    depth = 0
    for bracket in re.finditer(b"[%b]" % re.escape(pair), code):
        depth += steps[bracket[0][0]]
        if depth > _BRACKET_LIMIT:
            return bracket.start()
    return None
