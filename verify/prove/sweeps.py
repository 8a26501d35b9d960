"""Counted loops of the buffer program that follow no loop of the tensor program, as over tiles.

Trip `k` writes the `k`th slab of a buffer. One trip is run, for any `k`, on a state in which all
that earlier trips may have written is undefined. After the loop, an element is what its own trip
left there. Whatever else the loop writes is undefined.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial

from insitu.verify.faults import Undecided
from insitu.verify.prove.choices import (
    at_most,
    below,
    both,
    cases,
    either,
    first_of,
    inside,
    negated,
    restrict,
    without,
)
from insitu.verify.prove.flow import Edge
from insitu.verify.prove.footprints import Footprint, steady_part
from insitu.verify.prove.loops import Cycle, trips_in_all, varying, within
from insitu.verify.prove.memory import Access, Memref, State
from insitu.verify.prove.record import Loop
from insitu.verify.prove.run import Run
from insitu.verify.prove.storage import View
from insitu.verify.prove.tensors import Tensor, filled, instance, substituted
from insitu.verify.prove.terms import (
    Expr,
    Index,
    Term,
    deeper_bits,
    depth_bit,
    div,
    high,
    linear,
    low,
    point,
    summands,
    unknown,
)

_MOST_PASSES = 4


@dataclass(frozen=True, slots=True)
class Slabs:
    """A view, cut across one axis. Trip `k` has the slab that begins at `start + pace * k`."""

    view: View
    axis: int
    start: Term
    pace: int  # negative if the loop works backwards

    def of_trips(self, first: Term, end: Term, index: Index) -> Term:
        """Whether an element lies in a slab of the trips from `first` to before `end`."""
        distance, width = self._distance(index), abs(self.pace)
        return both(at_most(first * width, distance), below(distance, end * width))

    def trip_of(self, index: Index) -> Term:
        return div(self._distance(index), abs(self.pace))

    def _distance(self, index: Index) -> Term:
        offset = index[self.axis] - self.start
        return offset if self.pace > 0 else -self.pace - 1 - offset


class Sweep:
    """Runs the loop, and leaves the run as it was until `exits`. Raises Undecided."""

    def __init__(self, run: Run, cycle: Cycle) -> None:
        start, end, step = cycle.bounds
        if not isinstance(step, int) or step <= 0:
            raise Undecided("this loop follows none of the tensor program, and has no fixed step")
        self._run, self._cycle, self._entry = run, cycle, run.state
        run.attempt.may_gain = True
        self.loop = loop = Loop(
            "for", run.loop, run.record.new_bit(), run.state.guard, cycle.bounds
        )
        self._trips = trips_in_all(loop)
        last = max(high(self._trips) - 1, 1)
        self._trip = unknown((loop, "trip"), (), (0, last), run.scope | loop.bit)
        loop.counters = (start + step * self._trip,)
        loop.running = below(loop.counters[0], end)
        self._varying, self._depth = varying(run, loop), run.depth
        # What trips write. For slabs, which elements at `point`, in terms of the trip.
        self._slabs: dict[Slabs, Term] = {}
        self._others = Footprint({})
        for _ in range(_MOST_PASSES):
            self._run_trip()
            if not self._widen():
                return
        raise Undecided("what this loop writes differs each time that it is followed")

    @property
    def has_slabs(self) -> bool:
        return bool(self._slabs)

    def _run_trip(self) -> None:
        run, entry, loop = self._run, self._entry, self.loop
        asserted = run.notes.asserted
        with within(run, loop) as self.notes:
            run.state = entry.fork()
            self._spoil(run.state, self._trip)
            back = self._cycle.trip(loop, list(self._cycle.inits)).back
            if back is None:
                raise Undecided("no trip of this loop comes to its end")
            run.state = self._end = back.state
            run.leave(entry)
        if self._end.world != entry.world or self.notes.asserted != asserted:
            raise Undecided("this loop has effects, and follows none of the tensor program")
        guard = self._end.guard
        for before, after in zip(self._cycle.inits, back.values, strict=True):
            if _under(before, guard) != _under(after, guard):
                raise Undecided(
                    "this loop changes what it carries, and follows none of the tensor program"
                )
        accesses = self.notes.accesses
        self._writes = [x for x in accesses if x.writes and entry.has(x.view.storage)]

    def _widen(self) -> bool:
        """Add what the last trip wrote. False if that was known."""
        slabs, others = dict(self._slabs), []
        inner = -(self.loop.bit << 1) | deeper_bits(self._depth + 1)
        for write in self._writes:
            if found := self._slabs_of(write):
                index = point(found.view.shape, self._depth)
                covered = without(write.covers(found.view, index), inner)
                slabs[found] = either(slabs.get(found, 0), covered)
            else:
                others.append(write)
        footprint = self._others.joined(Footprint.of(others, self._varying, self._entry.guard))
        is_wider = slabs != self._slabs or footprint != self._others
        self._slabs, self._others = slabs, footprint
        return is_wider

    def _slabs_of(self, write: Access) -> Slabs | None:
        """Slabs such that each trip makes this write within its own."""
        view = steady_part(write.view, self._varying)
        if view not in write.view.chain() or view.is_injective != 1:
            return None
        index = point(write.view.shape, self._depth)
        place = view.place_of(write.view, index)
        for axis, at in enumerate(place):
            parts = dict(summands(at)[1])
            pace = parts.pop(self._trip, 0)
            moving = linear((atom, n) for atom, n in parts.items() if atom.mask & self._varying)
            slabs = Slabs(view, axis, at - pace * self._trip - moving + low(moving), pace)
            if pace and self._holds(
                slabs.of_trips(self._trip, self._trip + 1, place), write.reaches(index)
            ):
                return slabs
        return None

    def _holds(self, claim: Term, care: Term) -> bool:
        run = self._run
        return run.record.facts.rule_out(both(care, negated(claim)), run.ahead)

    def _spoil(self, state: State, trips: Term) -> None:
        """Forget what so many trips may have written over."""
        self._others.spoil(state, self.loop, self._varying, self._run.scope)
        for slabs, covered in self._slabs.items():
            lanes = partial(self._was_written, slabs, self._in_own_trip(slabs, covered), trips)
            state.write(slabs.view, filled(slabs.view.shape), 1, lanes)

    def _was_written(self, slabs: Slabs, covered: Term | None, trips: Term, index: Index) -> Term:
        is_behind = slabs.of_trips(0, trips, index)
        if is_behind == 0 or covered is None:
            return is_behind
        return both(is_behind, instance((slabs.view.shape, covered), self._depth, index))

    def _in_own_trip(self, slabs: Slabs, term: Term) -> Term | None:
        """A term for the element at `point`, in the trip that has that element in its slab.

        None if it depends on the trip or on the element in a way that terms do not show.
        """
        index = point(slabs.view.shape, self._depth)
        values = dict(zip((*index, self._trip), (*index, slabs.trip_of(index)), strict=True))
        try:
            return substituted(term, values, self.loop.bit | depth_bit(self._depth))
        except Undecided:
            return None

    def exits(self) -> dict[Hashable, Edge]:
        state = self._entry.fork()
        self._run.notes.absorb(self.notes)
        self._spoil(state, self._trips)
        for slabs in self._slabs:
            if self._is_final(slabs) and (built := self._built(slabs)):
                state.write(slabs.view, built, 1, partial(slabs.of_trips, 0, self._trips))
        return {0: Edge(state, list(self._cycle.inits))}

    def _is_final(self, slabs: Slabs) -> bool:
        """True if no trip writes the slab of an earlier one."""
        view, root = slabs.view, slabs.view.storage.root
        index = point(view.shape, self._depth)
        behind = both(inside(index, view.shape), slabs.of_trips(0, self._trip, index))
        writes = (x for x in self._writes if x.view.storage.root is root)
        return all(self._holds(negated(x.covers(view, index)), behind) for x in writes)

    def _built(self, slabs: Slabs) -> Tensor | None:
        shape, depth = slabs.view.shape, self._depth
        index = point(shape, depth)
        element = self._in_own_trip(slabs, self._end.read(slabs.view).at(index))
        if element is None:
            return None
        care = both(self._entry.guard, inside(index, shape), slabs.of_trips(0, self._trips, index))
        # Cases that cannot arise would burden each later reader.
        options = [(when, leaf) for leaf, when in cases(restrict(element, care)).items()]
        if len(options) > 1:
            options = [x for x in options if not self._holds(negated(x[0]), care)] or options
        part = shape, first_of(options)
        return Tensor(shape, lambda index: instance(part, depth, index))


def _under(value: object, guard: Term) -> object:
    """What a carried value is on some paths."""
    if isinstance(value, Memref):
        return value.under(guard)
    return restrict(value, guard) if isinstance(value, Expr) else value
