"""Invariants for a buffer that a counted loop works through, from one end to the other.

Behind the front it holds a value of the tensor loop, and ahead of it what it held before the loop.
A front is only a guess. Like any invariant, it is checked on entry and after a trip.
"""

from __future__ import annotations

from dataclasses import dataclass

from insitu.verify.prove.choices import (
    all_equal,
    at_most,
    below,
    both,
    cases,
    choose,
    either,
    inside,
)
from insitu.verify.prove.loops import trips_in_all
from insitu.verify.prove.record import Loop, Slot
from insitu.verify.prove.run import Run
from insitu.verify.prove.tensors import Tensor, any_index
from insitu.verify.prove.terms import Index, Term, div


@dataclass(frozen=True, slots=True)
class Front:
    slot: Slot
    axis: int
    pace: int  # elements for each trip
    is_backward: bool
    grows: bool  # the value is only what lies behind the front, or else it has the buffer's shape

    def fits(self, shape: Index, value: Tensor, trips: Term) -> Term:
        """Whether the value has the shape that it should, after so many trips."""
        if self.grows:
            shape = self._with(shape, self._length(trips))
        return all_equal(shape, value.shape)

    def contents(self, before: Tensor, value: Tensor, trips: Term) -> Tensor:
        length = self._length(trips)
        start = before.shape[self.axis] - length if self.is_backward else 0

        def element(index: Index) -> Term:
            at = index[self.axis]
            own = self._with(index, at - start) if self.grows else index
            is_behind = both(at_most(start, at), below(at, start + length))
            return choose(is_behind, lambda: value.at(own), lambda: before.at(index))

        return Tensor(before.shape, element)

    def _length(self, trips: Term) -> Term:
        return trips * self.pace + (self.slot.init.shape[self.axis] if self.grows else 0)

    def _with(self, index: Index, term: Term) -> Index:
        return (*index[: self.axis], term, *index[self.axis + 1 :])


def trips_before(loop: Loop) -> Term:
    """How many trips come before the one that is being run."""
    start, _, step = loop.bounds
    return div(loop.counters[0] - start, step)


def guess_fronts(run: Run, loop: Loop) -> dict[Slot, Front]:
    if loop.kind != "for" or not isinstance(loop.bounds[2], int) or loop.bounds[2] <= 0:
        return {}
    found = (_growing(slot) or _stacked(run, loop, slot) for slot in loop.slots if slot.next)
    return {front.slot: front for front in found if front}


def _growing(slot: Slot) -> Front | None:
    assert slot.next
    for axis, (old, new) in enumerate(zip(slot.value.shape, slot.next.shape, strict=True)):
        if isinstance(pace := new - old, int) and pace > 0:
            index = any_index(slot.next.shape)
            stays = slot.value.at(index) in cases(slot.next.at(index))
            return Front(slot, axis, pace, is_backward=not stays, grows=True)
    return None


def _stacked(run: Run, loop: Loop, slot: Slot) -> Front | None:
    """The front of a value of which each trip changes only the next slab."""
    assert slot.next
    shape, total = slot.value.shape, trips_in_all(loop)
    if not shape or not isinstance(total, int) or not total or shape != slot.next.shape:
        return None
    index = any_index(shape)
    old = slot.value.at(index)
    changes = either(*(when for leaf, when in cases(slot.next.at(index)).items() if leaf != old))
    care = both(run.state.guard, loop.running, inside(index, shape), changes)
    for axis, extent in enumerate(shape):
        if isinstance(extent, int) and extent and extent % total == 0:
            pace = extent // total
            for is_backward in (False, True):
                at = extent - 1 - index[axis] if is_backward else index[axis]
                if run.comparison().holds(inside([at - trips_before(loop) * pace], [pace]), care):
                    return Front(slot, axis, pace, is_backward, grows=False)
    return None
