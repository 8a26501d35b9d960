"""Parallel loops. An iteration sees the state before the loop, as long as none races."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from insitu.ir import Type
from insitu.verify.faults import Undecided
from insitu.verify.prove.choices import all_equal, both, either, inside, negated, restrict, without
from insitu.verify.prove.flow import Edge, Passage, resume
from insitu.verify.prove.footprints import steady_part
from insitu.verify.prove.loops import (
    Cycle,
    may_be_undefined,
    may_hold,
    new_loop,
    new_slot,
    partners,
    varying,
    within,
)
from insitu.verify.prove.memory import Access, Memref, State
from insitu.verify.prove.record import Loop, Slot
from insitu.verify.prove.run import Debt, Notes, Run
from insitu.verify.prove.steps import Slice
from insitu.verify.prove.storage import View
from insitu.verify.prove.sweeps import Sweep
from insitu.verify.prove.tensors import WORLD, Lanes, Tensor, any_index, filled, in_another_trip
from insitu.verify.prove.terms import Index, Term, point

Inserts = list[tuple[Slice, Tensor]]


@dataclass(frozen=True, slots=True)
class Iterations:
    """`body` gives the next value of each total, and what it inserts in each shared tensor."""

    bounds: Index
    totals: Sequence[Term]  # of reductions, which are taken to run in order
    total_types: Sequence[Type]
    shared: Sequence[Tensor]
    shared_types: Sequence[Type]
    body: Callable[[Index, list[Term]], tuple[list[Term], list[Inserts]]]
    captured: Sequence[Memref]


def describe_parallel(run: Run, each: Iterations) -> list[Any]:
    entry, loop = run.state, new_loop(run, "parallel", each.bounds)
    run.record.loops.append(loop)
    types = [*each.total_types, WORLD]
    pairs = zip([*each.totals, entry.world], types, strict=True)
    totals = [new_slot(run, loop, init, type_, type_ != WORLD) for init, type_ in pairs]
    with within(run, loop) as notes:
        nexts, inserts, end = _iterate(run, loop, each, totals)
        loop.again = end.guard
        for slot, value in zip(totals, nexts, strict=True):
            slot.next = filled((), value)
        results = []
        for init, type_, parts in zip(each.shared, each.shared_types, inserts, strict=True):
            updated = init
            for window, part in parts:
                updated = updated.updated(window, part)
            results.append(_shared(run, loop, init, updated, type_, _in_windows(parts)))
        writes = [x for x in notes.accesses if x.writes and entry.has(x.view.storage)]
        wholes = {}
        for view in dict.fromkeys(x.view.storage.whole for x in writes):
            before, after = entry.read(view), end.read(view)
            wholes[view] = _shared(
                run, loop, before, after, view.storage.element, _covered(writes, view)
            )
    run.notes.absorb(notes)
    for view, tensor in wholes.items():
        entry.write(view, tensor)
    return [*_finish(run, totals, nexts), *results]


def _iterate(
    run: Run, loop: Loop, each: Iterations, totals: Sequence[Slot]
) -> tuple[list[Term], list[Inserts], State]:
    entry = run.state
    run.state = entry.fork(loop.running)
    *values, run.state.world = (slot.value.at(()) for slot in totals)
    nexts, inserts = each.body(loop.counters, values) if run.state.guard != 0 else ([], [])
    if run.state.guard == 0:
        raise Undecided("no iteration of this loop comes to its end")
    run.leave(entry)
    return [*nexts, run.state.world], inserts, run.state


def _finish(run: Run, totals: Sequence[Slot], nexts: Sequence[Term]) -> list[Term]:
    *values, world = (slot.value.at(()) for slot in totals)
    if nexts[-1] != world:
        run.state.world = world
    return values


def _in_windows(parts: Inserts) -> Lanes:
    return lambda index: either(*(window.backward(index)[0] for window, _ in parts))


def _covered(writes: Sequence[Access], view: View) -> Lanes:
    def covered(index: Index) -> Term:
        return either(*(write.covers(view, index) for write in writes))

    return covered


def _shared(
    run: Run, loop: Loop, init: Tensor, after: Tensor, type_: Type, written: Lanes
) -> Tensor:
    is_partial = may_be_undefined(run, init) or may_be_undefined(run, after)
    slot = new_slot(run, loop, init, type_, is_partial)
    slot.next, slot.written = after, written
    return slot.value


def follow_parallel(run: Run, each: Iterations) -> list[Any]:
    if each.shared:
        raise Undecided("the buffer program has a parallel loop on tensors")
    tried = []
    for loop in partners(run, "parallel", each.bounds):
        totals = [slot for slot in loop.slots if slot.is_scalar]
        if [slot.node.type for slot in totals] == [*each.total_types, WORLD]:
            tried.append(_Follower(run, loop, each, totals))
            if not tried[-1].gaps:
                break
    if not tried and not each.totals:
        _sweep_parallel(run, each)
        return []
    if not tried:
        raise Undecided("no parallel loop of the tensor program has the same reductions")
    return min(tried, key=lambda follower: follower.gaps).finish()


def _sweep_parallel(run: Run, each: Iterations) -> None:
    """Iterations that do not race do what a nest of counted loops does."""
    entry, loops = run.state, list[Loop]()

    def nest(depth: int) -> Sweep:
        def trip(loop: Loop, _: list[Any]) -> Passage:
            loops[depth:] = [loop]
            run.state = run.state.fork(loop.running)
            if 3 * len(loops) < len(each.bounds):
                resume(run, nest(depth + 1).exits()[0])
            else:
                each.body(tuple(x.counters[0] for x in loops), [])
            return Passage(Edge(run.state, []) if run.state.guard != 0 else None)

        return Sweep(run, Cycle("for", None, each.bounds[3 * depth : 3 * depth + 3], (), (), trip))

    sweep = nest(0)
    accesses = [x for x in sweep.notes.accesses if entry.has(x.view.storage)]
    counters = tuple(x.counters[0] for x in loops)
    _require_no_race(run, sweep.loop, counters, accesses, lambda access: set())
    resume(run, sweep.exits()[0])


def _require_no_race(
    run: Run,
    loop: Loop,
    counters: Index,
    accesses: Sequence[Access],
    own_part: Callable[[Access], set[tuple[View, Slot]]],
) -> None:
    """Two accesses that are each within its iteration's part of one tensor cannot race."""
    mask = varying(run, loop)
    other, running = in_another_trip(mask), run.ahead | -loop.bit
    differ = negated(all_equal(counters, tuple(map(other, counters))))
    roots = {x.view.storage.root for x in accesses if x.writes}
    distinct = {
        (x.view, x.guard, x.lanes, x.writes): x for x in accesses if x.view.storage.root in roots
    }
    owned = {x: own_part(x) for x in distinct.values()}
    for write in (x for x in owned if x.writes):
        frame = write.view.storage.whole
        place = any_index(frame.shape)
        for access in owned:
            if access.view.storage.root is not frame.storage.root or owned[write] & owned[access]:
                continue
            if (access.view.storage.whole.mask | frame.mask) & mask:
                theirs, ours = access.guard, both(write.guard, write.meets(access, other))
            elif access.view.storage is frame.storage:
                index = any_index(access.view.shape, "theirs")
                theirs = both(
                    access.reaches(index), all_equal(frame.place_of(access.view, index), place)
                )
                ours = write.covers(frame, place)
            else:
                theirs, ours = access.guard, write.covers(access.view, ())
            given = [other(fact) for fact in run.record.facts.near([theirs], running)]
            claim = "no other iteration touches what it writes"
            case = both(ours, other(theirs), differ)
            run.notes.debts.append(Debt(case, running, write.op, claim, given))


class _Follower:
    """The tensor program promises that no two iterations write one element of a shared tensor."""

    def __init__(self, run: Run, loop: Loop, each: Iterations, totals: list[Slot]) -> None:
        self._run, self._loop, self._totals, self._entry = run, loop, totals, run.state
        self._mask, entry = varying(run, loop), run.state
        self._homes: list[tuple[View, Slot]] = []
        self._notes = Notes()
        pairs = zip(totals, [*each.totals, entry.world], strict=True)
        agree = all(run.comparison().terms(x.init.at(()), init, entry.guard) for x, init in pairs)
        with within(run, loop) as self._notes:
            self._nexts, _, end = _iterate(run, loop, each, totals)
            for slot, value in zip(totals, self._nexts, strict=True):
                assert slot.next
                agree = agree and run.comparison().terms(slot.next.at(()), value, end.guard)
            run.require(int(agree), "its reductions and effects are those of the tensor program")
            self._accesses = [x for x in self._notes.accesses if entry.has(x.view.storage)]
            self._writes = [x for x in self._accesses if x.writes]
            views = [
                x for write in self._writes for x in steady_part(write.view, self._mask).chain()
            ]
            roots = {view.storage for view in views}
            views += [
                v for memref in each.captured for _, v in memref.options if v.storage in roots
            ]
            self._conditions: dict[View, Term] = {}
            for view in dict.fromkeys(views):
                for slot in loop.slots:
                    if may_hold(view, slot) and self._builds(view, slot, end):
                        self._homes.append((view, slot))
            _require_no_race(run, loop, loop.counters, self._accesses, self._own_part)
        built = {slot for _, slot in self._homes}
        self.gaps = sum(not slot.is_scalar and slot not in built for slot in loop.slots) + (
            not agree
        )

    def _when(self, view: View) -> Term:
        """The paths to the loop on which it writes this view's storage."""
        guards = (x.guard for x in self._writes if x.view.storage is view.storage)
        return either(*(without(guard, self._mask) for guard in guards))

    def _builds(self, view: View, slot: Slot, end: State) -> bool:
        run, entry = self._run, self._entry
        assert slot.next and slot.written
        comparison, index = run.comparison(), point(slot.init.shape, run.depth)
        # A loop that makes no trip leaves the init, wherever that is.
        candidates = dict.fromkeys((entry.guard, both(entry.guard, self._when(view))))
        for when in candidates:
            if not comparison.tensors(slot.init, entry.read(view), when, run.depth):
                continue
            care = both(when, end.guard, inside(index, slot.init.shape))
            own, place = slot.written(index), any_index(slot.init.shape)
            stray = both(_covered(self._writes, view)(place), negated(slot.written(place)))
            if self._rule_out(both(when, stray, inside(place, view.shape))) and comparison.terms(
                slot.next.at(index), end.read(view).at(index), both(care, own)
            ):
                self._conditions[view] = both(self._conditions.get(view, 1), when)
                return True
        return False

    def _rule_out(self, case: Term) -> bool:
        return self._run.record.facts.rule_out(case, self._run.ahead | -self._loop.bit)

    def _own_part(self, access: Access) -> set[tuple[View, Slot]]:
        """The shared tensors of which an access touches only what its iteration inserts."""
        index, found = any_index(access.view.shape), set()
        for view, slot in self._homes:
            if view.storage is access.view.storage and slot.written:
                within_, own = view.find(access.view, index)
                is_own = both(within_, slot.written(own), self._conditions[view])
                if self._rule_out(both(access.reaches(index), negated(is_own))):
                    found.add((view, slot))
        return found

    def finish(self) -> list[Any]:
        run, state = self._run, self._entry
        run.notes.absorb(self._notes)
        for write in self._writes:
            view = steady_part(write.view, self._mask)
            state.write(
                view, filled(view.shape), restrict(without(write.guard, self._mask), state.guard)
            )
        homes: dict[View, list[Slot]] = {}
        for view, slot in self._homes:
            homes.setdefault(view, []).append(slot)
        for view in sorted(homes, key=lambda view: len(list(view.chain()))):
            when = restrict(self._conditions[view], state.guard)
            state.hold(view, [slot.node for slot in homes[view]], when, is_new=True)
        return _finish(run, self._totals, self._nexts)
