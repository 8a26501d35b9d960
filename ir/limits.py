"""Refuse programs that are too deep or too long, before MLIR's parser can crash on them."""

from __future__ import annotations

import re
from itertools import islice

import numpy as np

from insitu.ir.errors import InputError, Location

MAX_NESTING = 200
MAX_OPS = 2_000_000
TOO_DEEP = f"nested too deeply: the limit is {MAX_NESTING} levels"
TOO_LONG = f"too many ops: the limit is {MAX_OPS:,} (2 million)"

# A module, a function and an attribute's own brackets may stand around and within the levels.
_BRACKET_LIMIT = MAX_NESTING + 16
_PROSE = re.compile(r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"|//[^\r\n]*|->|[<>]=')
_OP_START = re.compile(r'(?m)%[\w$.:-]+ *= *(?:""|[a-z_])|^[ \t]*(?:""\(|[a-z_]\w*\.[a-z_])')


def check_text(text: str, name: str) -> None:
    code = _PROSE.sub(lambda found: '""' if found[0][0] == '"' else "", text)
    if not code or code.isspace():
        raise InputError(Location(name), "the file is empty: it holds no operation")
    characters = np.frombuffer(code.encode("ascii", "replace"), np.uint8)
    for opening, closing in (b"{}", b"()", b"[]", b"<>"):
        places = np.flatnonzero((characters == opening) | (characters == closing))
        depths = np.cumsum(np.where(characters[places] == opening, 1, -1))
        if (too_deep := places[depths > _BRACKET_LIMIT]).size:
            raise InputError(Location(name, code.count("\n", 0, too_deep[0]) + 1), TOO_DEEP)
    could_be_too_long = len(code) > 4 * MAX_OPS
    if could_be_too_long and (extra := next(islice(_OP_START.finditer(code), MAX_OPS, None), None)):
        raise InputError(Location(name, code.count("\n", 0, extra.start()) + 1), TOO_LONG)
