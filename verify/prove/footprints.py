"""What a loop may write of the storage that is older than it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from insitu.verify.prove.choices import (
    below,
    both,
    either,
    implies,
    inside,
    negated,
    restrict,
    without,
)
from insitu.verify.prove.memory import Access, State
from insitu.verify.prove.record import Loop
from insitu.verify.prove.run import Run
from insitu.verify.prove.steps import Slice
from insitu.verify.prove.storage import View
from insitu.verify.prove.tensors import filled, in_some_trip, placeholders
from insitu.verify.prove.terms import (
    Index,
    Term,
    high,
    linear,
    low,
    maximum,
    minimum,
    point,
    summands,
)


def steady_part(view: View, varying: int) -> View:
    """The least view that holds this one on every trip."""
    if steady := next((x for x in view.chain() if x.is_steady(varying)), None):
        return steady
    whole, (start, end) = view.storage.root.whole, view.storage.span
    if not view.storage.arena or whole.strides != (1,):
        return whole
    # A section that moves or changes its size stays within the ranges of its ends.
    start, end = _extreme(start, varying, low), _extreme(end, varying, high)
    start, end = maximum(start, 0), minimum(end, whole.shape[0])
    return whole.through(Slice.box((start,), (end - start,)), start, (1,))


def _extreme(term: Term, varying: int, end: Callable[[Term], int]) -> Term:
    """With the summands that vary at one end of their range. A thread's own offset stays."""
    moving = linear(part for part in summands(term)[1] if part[0].mask & varying)
    return term - moving + end(moving)


@dataclass(frozen=True, slots=True)
class Footprint:
    views: Mapping[View, Term]  # each with the paths to the loop on which it may be written
    writes: Sequence[Access] = ()  # all that a trip makes, if the proof is to be thorough

    @staticmethod
    def of(writes: Iterable[Access], varying: int, guard: Term) -> Footprint:
        found: dict[View, Term] = {}
        for write in writes:
            view = steady_part(write.view, varying)
            found[view] = either(found.get(view, 0), restrict(without(write.guard, varying), guard))

        def is_within_another(view: View) -> bool:
            wider = list(view.chain())[1:]
            return any(implies(found[view], found.get(other, 0)) == 1 for other in wider)

        return Footprint({x: when for x, when in found.items() if not is_within_another(x)})

    def _beyond(self, other: Footprint) -> dict[View, Term]:
        """What the other may write, unless this one does too."""
        return {
            view: when
            for view, when in other.views.items()
            if not any(implies(when, self.views.get(wider, 0)) == 1 for wider in view.chain())
        }

    def outlines(self, other: Footprint) -> bool:
        """True if it covers all that the other does, and no further storage."""
        ours, theirs = ({view.storage for view in each.views} for each in (self, other))
        return ours == theirs and not self._beyond(other)

    def joined(self, other: Footprint) -> Footprint:
        more = {x: either(self.views.get(x, 0), when) for x, when in self._beyond(other).items()}
        return replace(self, views={**self.views, **more})

    def with_writes(self, writes: Iterable[Access]) -> Footprint:
        wholes = (replace(write, lanes=None) for write in writes)
        return replace(self, writes=tuple(dict.fromkeys([*self.writes, *wholes])))

    def spoil(self, state: State, loop: Loop, varying: int, scope: int) -> None:
        """Forget what earlier trips may have written over."""
        for view, when in self.views.items():
            if both(when, state.guard) != 0:
                lanes = (
                    partial(self._was_written, loop, varying, scope, view) if self.writes else None
                )
                state.write(view, filled(view.shape), restrict(when, state.guard), lanes)

    def _was_written(self, loop: Loop, varying: int, scope: int, view: View, index: Index) -> Term:
        """True at least of the elements that an earlier trip has written.

        Uninterpreted functions of the element pick that trip, which does for a quantifier.
        """
        whole = view.storage.whole
        place, actual = placeholders(len(whole.shape)), whole.place_of(view, index)
        earlier = in_some_trip(varying, dict(zip(place, actual, strict=True)), scope)
        covered = earlier(either(*(write.covers(whole, place) for write in self.writes)))
        if loop.kind == "for":
            is_before = below(earlier(loop.counters[0]), loop.counters[0])
            covered = both(covered, implies(loop.running, is_before))
        return covered

    def spares(self, run: Run, view: View, guard: Term) -> bool:
        near = [x for x in self.views if x.storage.root is view.storage.root]
        index = point(view.shape, run.depth)
        touched = either(
            *(Access(x, self.views[x], True, run.op).covers(view, index) for x in near)
        )
        return touched == 0 or run.comparison().holds(
            negated(touched), both(guard, inside(index, view.shape))
        )
