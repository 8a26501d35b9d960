"""Prove that a buffer program does what its tensor program does, on every input.

The method follows regalloc2's checker: work out what each piece of storage holds, and demand that
each op gets what the tensor program gave it. docs/internals/prover.md has the outline.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache

from insitu.ir import Location, Program
from insitu.ir.program import is_public
from insitu.ir.properties import with_properties
from insitu.verify.faults import Undecided
from insitu.verify.obligations import Demands
from insitu.verify.prove.budget import budget_for
from insitu.verify.prove.choices import at_most, both
from insitu.verify.prove.entries import prove_entry
from insitu.verify.prove.functions import Unproved
from insitu.verify.prove.record import Effects, Extras, Output
from insitu.verify.prove.summaries import Summaries
from insitu.verify.prove.tensors import Tensor
from insitu.verify.prove.terms import Expr, Term, own_terms
from insitu.verify.symbols import Symbols, has_body, symbols_of

__all__ = ["Effects", "Extras", "Gap", "Output", "entry_points", "find_gap"]

_SYMBOL = re.compile(r'@(?:([\w$.-]+)|"([^"]*)")')
_LEAST_FRAMES, _FRAMES_PER_OP = 60_000, 2
_DEMANDS, _EXTRAS = Demands(), Extras()


@dataclass(frozen=True, slots=True)
class Gap:
    """Where a proof stops."""

    function: str
    message: str  # a located diagnostic
    # Where the claim seems to fail: by position, an integer argument's value or an array's shape.
    suspects: Mapping[int, int | tuple[int | None, ...]] = field(default_factory=dict)


def entry_points(symbols: Symbols) -> list[str]:
    """The public functions, and the private ones that nothing calls or that another op names."""
    called, named = set[str](), set[str]()
    for op in symbols.program.module.walk():
        if op.name == "func.call":
            called.add(name if isinstance(name := op.get("callee"), str) else name[-1])
        elif op.dialect not in ("arith", "linalg", "tensor") and op not in symbols.names:
            for attribute in with_properties(op).attributes.values():
                named.update(x or y for x, y in _SYMBOL.findall(attribute.text))
    only_called = called - named
    functions = (op for op in symbols.names if has_body(op))
    return [
        symbols.names[op]
        for op in functions
        if is_public(op) or op.get("sym_name") not in only_called
    ]


def find_gap(
    source: Program,
    bufferized: Program,
    function: str,
    demands: Demands = _DEMANDS,
    extras: Extras = _EXTRAS,
    *,
    aims: bool = False,
) -> Gap | None:
    """None if the function is proved. With `aims`, a gap comes with its `suspects`."""
    symbols, target, gap = symbols_of(source), symbols_of(bufferized), None
    where: Location = symbols.ops[function].location
    size, is_thorough, may_abridge = _size(symbols) + _size(target), False, True
    while True:
        attempt = Summaries(
            symbols, target, extras, demands, is_thorough=is_thorough, may_abridge=may_abridge
        ).attempt
        with own_terms(), _deep_recursion(_LEAST_FRAMES + _FRAMES_PER_OP * size):
            try:
                with budget_for(size):
                    prove_entry(attempt, function, demands)
                return None
            except RecursionError:
                stop = Undecided("a value goes back through too many ops to follow")
            except Undecided as found:
                stop = found
            if not (gap or attempt.is_abridged):
                is_own = isinstance(stop, Unproved) and stop.pair.name == function
                suspects = _suspects(stop) if aims and isinstance(stop, Unproved) and is_own else {}
                gap = Gap(function, str(stop.at(where)), suspects)
        if not attempt.is_abridged and (is_thorough or not attempt.may_gain):
            return gap
        is_thorough, may_abridge = not attempt.is_abridged, False


@lru_cache(maxsize=2)
def _size(symbols: Symbols) -> int:
    return sum(1 for _ in symbols.program.module.walk())


@contextmanager
def _deep_recursion(frames: int) -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, frames))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def _suspects(stop: Unproved) -> dict[int, int | tuple[int | None, ...]]:
    """Z3's values for the arguments, as small as it finds them."""
    facts, inputs = stop.pair.record.facts, stop.pair.inputs
    sizes = [size for x in inputs if isinstance(x, Tensor) for size in x.shape]
    numbers = [x for x in (*inputs, *sizes) if isinstance(x, Expr)]
    known = [stop.case, *facts.near([stop.case, *numbers], 0)]
    for most in (8, 256, 2**20):
        small = (both(at_most(-most, x), at_most(x, most)) for x in numbers)
        if (model := facts.smt.example([*known, *small])) is not None:
            break
    else:
        return {}

    def value(term: Term) -> int | None:
        return term if isinstance(term, int) else model.get(term)

    found = (tuple(map(value, x.shape)) if isinstance(x, Tensor) else value(x) for x in inputs)
    return {at: x for at, x in enumerate(found) if x is not None}
