"""Refuses a buffer program that some input could take over its memory limit."""

from __future__ import annotations

from collections.abc import Mapping

from insitu.analysis.buffers import ops
from insitu.analysis.cost.extents import Extents
from insitu.analysis.cost.frequency import Frequencies
from insitu.analysis.cost.limit.paths import ENDLESS, Paths
from insitu.analysis.cost.limit.sizes import Activations
from insitu.analysis.cost.runs import EMPTY, Heap
from insitu.analysis.cost.slicing import Slice
from insitu.ir.errors import InputError, Location
from insitu.ir.indices import Indices, unknowns
from insitu.ir.program import Op, Program, Value, is_function, is_public
from insitu.ir.types import MemRefType, has_known_size
from insitu.rules.options import Options

_UNCOUNTED = ("func.call_indirect", "memref.realloc")
_MOST_NOTES = 10
_REMEDY = "give one with a cf.assert, or with --static --max-size N"


def require_fit(program: Program, options: Options, limit: int, *, must_fit: bool) -> None:
    refusal = f"cannot guarantee a peak of at most {limit:,} bytes"
    indices = Indices.of(program)
    for op in program.ops:
        if op.name in _UNCOUNTED:
            raise InputError(op.location, f"{refusal}: what '{op.name}' allocates is unknown")
    peak, paths = highest_peak(program, options, indices)
    if peak.bytes <= limit or (peak.bytes < ENDLESS and not must_fit):
        return
    live = sorted(peak.contents(), key=lambda pair: -pair[1])
    endless = (location for location, size in live if size >= ENDLESS)
    if location := next(endless, None):
        cause, notes = _without_bound(paths.causes[location, ENDLESS], indices)
        raise InputError(location, f"{refusal}: {cause}", notes)
    notes = tuple((at, f"this buffer of up to {n:,} bytes is live at the peak") for at, n in live)
    cause = f"{refusal}: some inputs may take {peak.bytes:,}"
    raise InputError(live[0][0], cause, notes[:_MOST_NOTES])


def highest_peak(
    program: Program, options: Options, indices: Indices, counts: Mapping[Value, int] | None = None
) -> tuple[Heap, Paths]:
    """Over one call of each public function. With `counts`, of those buffers, each that often."""
    frequencies = Frequencies(program, options, indices)
    calls, slice_ = frequencies.call_graph, Slice(frequencies, indices, ())
    functions = [function for group in calls.groups for function in group if function.regions[0]]
    for function in functions:
        slice_.add(function)
    activations, peak = Activations(calls, indices), EMPTY
    paths = Paths(calls, slice_, counts, owns_external_results=options.results_owned)
    for function in functions:
        activation = activations.of(function)
        assert activation
        found = paths.of(activation).peak
        if is_public(function):
            peak = peak.plus(found)
    return peak, paths


def _without_bound(op: Op, indices: Indices) -> tuple[str, tuple[tuple[Location, str], ...]]:
    if is_function(op):
        return f"@{op.get('sym_name')} has too many paths to follow", ()
    if op.name == "func.call":
        return f"the recursion or the result of @{op.get('callee')} has no bound", ()
    if op.name not in ops.ALLOCATIONS:
        return "each trip of this loop holds more, and the trips have no bound", ()
    type_ = op.result.type
    assert isinstance(type_, MemRefType)
    if not has_known_size(type_.element):
        return f"the size of a {type_.element} is unknown", ()
    listed, notes = size_sources(op.result, indices)
    return f"the size of this {type_} has no bound: it depends on {listed}; {_REMEDY}", notes


def size_sources(buffer: Value, indices: Indices) -> tuple[str, tuple[tuple[Location, str], ...]]:
    """What a dynamic size depends on, in words and as notes."""
    extents = Extents(indices, exact=True)
    sources = dict.fromkeys(value for size in extents.shape(buffer) for value in unknowns(size))
    named = [_named(value, extents, indices) for value in sources]
    listed = " and ".join(name for _, name in named)
    notes = tuple((where, f"{name} comes from here") for where, name in named)
    return listed, notes


def _named(size: Value, extents: Extents, indices: Indices) -> tuple[Location, str]:
    value, dimension = extents.measured.get(size, (size, None))
    op = indices.definitions[value]
    name = f"a value of '{op.name}'"
    if is_function(op) and value in op.body.arguments:
        name = f"argument #{op.body.arguments.index(value)} of @{op.get('sym_name')}"
    return op.location, name if dimension is None else f"dimension {dimension} of {name}"
