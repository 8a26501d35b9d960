"""Properties that another version of MLIR has written, and that this one's parser drops unsaid."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from insitu.ir.errors import InputError, Location
from insitu.ir.program import Program

# Those whose properties are all attributes, so that each one that was read can be seen.
_DIALECTS = (
    rb"arith|bufferization|chlo|iree_linalg_ext|linalg|math|memref|scf|stablehlo|tensor|tm_tensor"
    rb"|tosa|vector"
)
_GENERIC_OP = re.compile(
    rb'(?m)^[ \t]*(?:%%[^="\n]*= )?"((?:%b)\.[\w.]+)"\([^)\n]*\) <\{(.*)' % _DIALECTS
)
_TOKEN = re.compile(rb'"(?:[^"\\]|\\.)*"|->|[<>]=|[][(){}<>,]')
# A new property is printed with its default, which is what the op meant before it had one.
_SAYS_NOTHING = re.compile(rb"false|\[\]|array<\w+>|#[\w.]+<none>")

Property = tuple[str, str, Location]  # an op's name, the property's, and the first place of both


def written_properties(text: bytes, name: str) -> list[Property]:
    """Those in generic text, as MLIR prints it."""
    first: dict[tuple[bytes, bytes], int] = {}
    seen = set()
    for op in _GENERIC_OP.finditer(text) if b"<{" in text else ():
        if (head := (op[1], op[2].partition(b"}> ")[0])) not in seen:
            seen.add(head)
            for key, _, value in (entry.partition(b"=") for entry in _entries(op[2])):
                if key.strip() and not _SAYS_NOTHING.fullmatch(value.strip()):
                    first.setdefault((op[1], key.strip(b' "')), op.start(1) - 1)
    return [
        (op.decode(), key.decode(), Location.at(name, text, at)) for (op, key), at in first.items()
    ]


def _entries(text: bytes) -> Iterator[bytes]:
    """Of a dictionary, given from just after its opening brace."""
    depth = start = 0
    for token in _TOKEN.finditer(text):
        mark = token[0]
        if not depth and mark in (b",", b"}"):
            yield text[start : token.start()]
            start = token.end()
            if mark == b"}":
                return
        else:
            depth += (mark in (b"[", b"(", b"{", b"<")) - (mark in (b"]", b")", b"}", b">"))


def check_properties(program: Program, written: list[Property]) -> None:
    kept: defaultdict[str, set[str]] = defaultdict(set)
    unregistered = set()
    # Most ops share their attributes with others.
    distinct = {(op.name, id(op.attributes)): op for op in program.module.walk()} if written else {}
    for op in distinct.values():
        kept[op.name].update(op.attributes)
        if op.origin is not None:
            unregistered.add(op.name)
    for name, key, location in written:
        if name in kept and name not in unregistered and key not in kept[name]:
            cause = f"MLIR 22's '{name}' has no property '{key}', and would drop it"
            raise InputError(location, f"{cause}: write the op as that version does")
