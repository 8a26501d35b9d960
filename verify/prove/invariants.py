"""Loops of the buffer program. Each follows a loop of the tensor program, trip for trip.

The invariant is a set of arrangements. One says which buffers and flags the loop carries, what is
alive, and which views hold which of the tensor loop's values. All else that the loop may write is
unknown. A trip runs from each arrangement, and adds or weakens the ones that it ends in.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice, tee
from typing import Any

from insitu.ir.types import I1
from insitu.verify.faults import Undecided
from insitu.verify.prove.choices import (
    all_equal,
    at_most,
    both,
    either,
    equal,
    negated,
    restrict,
    without,
)
from insitu.verify.prove.flow import Edge, Passage, join
from insitu.verify.prove.footprints import Footprint
from insitu.verify.prove.fronts import Front, guess_fronts, trips_before
from insitu.verify.prove.handover import Renaming, Row, lives, ways, without_handed_over
from insitu.verify.prove.loops import (
    NO_PARTNER,
    Cycle,
    forget_world,
    may_hold,
    partners,
    trips_in_all,
    varying,
    within,
)
from insitu.verify.prove.memory import Access, Memref, Names, State
from insitu.verify.prove.record import Loop, Slot
from insitu.verify.prove.run import Notes, Run
from insitu.verify.prove.storage import Storage, View
from insitu.verify.prove.sweeps import Sweep
from insitu.verify.prove.tensors import WORLD, Tensor
from insitu.verify.prove.terms import UNDEFINED, Term, unknown

_MOST_ARRANGEMENTS = 48
_MOST_PARTNERS = 6
_MOST_WIDENINGS = 12
_MOST_MATCHED = 8  # tensors of a loop, for each to be tried in each buffer
_FLAG = "flag"  # the role of a scalar whose value is part of the arrangement

Hold = tuple[View, Slot]


def _by_view(holds: Sequence[Hold]) -> dict[View, dict[Slot, None]]:
    found: dict[View, dict[Slot, None]] = {}
    for view, slot in holds:
        found.setdefault(view, {})[slot] = None
    return found


def _names_by_view(values: Sequence[Any]) -> dict[View, list[Names]]:
    found: dict[View, list[Names]] = {}
    for memref in (x for x in values if isinstance(x, Memref) and x.names):
        for _, view in memref.options:
            found.setdefault(view, []).append(memref.names)
    return found


def follow(run: Run, cycle: Cycle) -> dict[Hashable, Edge]:
    tried, failures = list[_Invariant](), list[Undecided]()

    def is_whole(loop: Loop, fronts: Mapping[Slot, Front]) -> bool:
        try:
            tried.append(_Invariant(run, cycle, loop, fronts))
        except Undecided as stop:
            failures.append(stop)
            return False
        return not tried[-1].gaps

    # A front fits any loop that writes the same slabs, whatever it begins with, so those go last.
    plain, again = tee(islice(partners(run, cycle.kind, cycle.bounds), _MOST_PARTNERS))
    if not any(is_whole(loop, {}) for loop in plain):
        for loop in again:
            if (fronts := guess_fronts(run, loop)) and is_whole(loop, fronts):
                break
    if cycle.kind == "for" and not (tried or failures):
        return Sweep(run, cycle).exits()
    if cycle.kind == "for" and all(x.gaps for x in tried) and run.attempt.has_more_loops:
        with suppress(Undecided):  # a loop over tiles may have another's bounds by chance
            sweep = Sweep(run, cycle)
            if sweep.notes.tiles or (sweep.has_slabs and not any(x.keeps_a_tensor for x in tried)):
                return sweep.exits()
    if not tried:
        raise failures[0] if failures else Undecided(NO_PARTNER)
    return min(tried, key=lambda invariant: invariant.gaps).exits()


@dataclass(eq=False, slots=True)
class _Arrangement:
    row: Row
    alive: dict[Storage, Term]  # where that differs from the start
    guard: Term
    holds: list[Hold]
    is_first: bool  # only the first trip begins so
    fronts: dict[View, Front]
    is_stale: bool = True
    passage: Passage = field(default_factory=lambda: Passage(None))
    notes: Notes = field(default_factory=Notes)


class _Invariant:
    def __init__(self, run: Run, cycle: Cycle, loop: Loop, fronts: Mapping[Slot, Front]) -> None:
        self._fronts = fronts
        self._run, self._cycle, self._loop = run, cycle, loop
        self._start, self._entry = run.state, without_handed_over(run, cycle)
        self._varying, self._scope = varying(run, loop), run.scope
        self._inits, self._types = [*cycle.inits, run.state.world], [*cycle.types, WORLD]
        self._arrangements: dict[Hashable, _Arrangement] = {}
        self._refuted: set[int] = set()
        # The buffers are likely to be carried in the order of their tensors.
        buffers = [at for at, x in enumerate(cycle.inits) if isinstance(x, Memref | Tensor)]
        tensors = [slot for slot in loop.slots if not slot.is_scalar]
        self._in_order = dict(zip(buffers, tensors, strict=False))
        is_wide = _MOST_MATCHED < len(tensors) <= len(buffers)
        self._keeps_order = is_wide and run.attempt.abridges()
        self._settle()

    @property
    def gaps(self) -> int:
        """How much of the tensor loop's state the buffer loop is not known to keep."""
        kept = {slot for x in self._arrangements.values() for _, slot in x.holds}
        kept.update(roles[0] for roles in self._roles.values())
        kept.update(front.slot for x in self._arrangements.values() for front in x.fronts.values())
        lost = [x for x in self._arrangements.values() if not (x.holds or x.fronts) and any(x.row)]
        return sum(slot not in kept for slot in self._loop.slots) + len(lost)

    @property
    def keeps_a_tensor(self) -> bool:
        return any(x.holds or x.fronts for x in self._arrangements.values())

    def _settle(self) -> None:
        run = self._run
        memrefs = [x for x in self._inits if isinstance(x, Memref)]
        key = self._loop, self._cycle.key, *(x.options for x in (*memrefs, *self._cycle.captured))
        is_guess = key not in run.guesses
        self._footprint: Footprint = run.guesses.get(key) or self._first_footprint(memrefs)
        for _ in range(_MOST_WIDENINGS):
            self._roles = self._first_roles()
            while (found := self._explore(is_guess)) == self._footprint and self._refuted:
                del self._roles[min(self._refuted)][0]
            if found == self._footprint:
                run.guesses[key] = Footprint(found.views)
                return
            self._footprint, is_guess = found, False
        raise Undecided("what this loop writes differs each time that it is followed")

    def _first_footprint(self, carried: Sequence[Memref]) -> Footprint:
        """A wrong guess runs the inner loops again. Most loops write just what they carry."""
        run, guard = self._run, self._entry.guard
        options = [
            x for each in carried for x in each.under(guard) if self._entry.has(x[1].storage)
        ]
        if run.loop and I1 in self._types:  # it makes new buffers, unless the outer one does not
            written = {x.view.storage for x in run.notes.accesses if x.writes}
            options = [(when, view) for when, view in options if view.storage in written]
        writes = (Access(view, when, True, run.op) for when, view in options)
        return Footprint.of(writes, self._varying, guard)

    def _first_roles(self) -> dict[int, list[Any]]:
        """A scalar is one of the tensor loop's, or a flag, or stays as it is, or is unknown."""
        roles, comparison, guard = {}, self._run.comparison(), self._entry.guard
        for at, (init, type_) in enumerate(zip(self._inits, self._types, strict=True)):
            if not isinstance(init, Memref | Tensor):
                alike = [x for x in self._loop.slots if x.is_scalar and x.node.type == type_]
                rank = self._types[:at].count(type_)
                alike = alike[rank:] + alike[:rank]
                fitting = [x for x in alike if comparison.terms(x.init.at(()), init, guard)]
                roles[at] = [*fitting, _FLAG if type_ == I1 else init, UNDEFINED]
        return roles

    def _explore(self, is_guess: bool) -> Footprint:
        """Run trips until no arrangement changes. What they write may exceed what was assumed."""
        self._arrangements, self._refuted = {}, set()
        self._arrive(Edge(self._start, list(self._cycle.inits)), None)
        while stale := [x for x in self._arrangements.values() if x.is_stale]:
            if len(self._arrangements) > _MOST_ARRANGEMENTS:
                raise Undecided("the loop passes its buffers round in too many ways")
            self._trip(stale[0])
        accesses = (x for each in self._arrangements.values() for x in each.notes.accesses)
        writes = [x for x in accesses if x.writes and self._entry.has(x.view.storage)]
        found = Footprint.of(writes, self._varying, self._entry.guard)
        # An inner loop does not run again just to narrow what it is taken to write.
        is_narrower = is_guess and found != self._footprint and self._footprint.outlines(found)
        if is_narrower and self._run.loop and self._run.attempt.abridges():
            return self._footprint
        found = found if is_guess else self._footprint.joined(found)
        return found.with_writes(writes) if self._run.attempt.is_thorough else found

    def _trip(self, arrangement: _Arrangement) -> None:
        run, loop = self._run, self._loop
        arrangement.is_stale, arrangement.passage = False, Passage(None)
        with within(run, loop) as arrangement.notes:
            *values, world = self._values(arrangement)
            run.state = self._state(arrangement)
            run.state.world = world
            if run.state.guard == 0:
                return
            if arrangement.fronts:
                last = self._with_fronts(run.state, arrangement, trips_in_all(loop))
                run.state = self._with_fronts(run.state, arrangement, trips_before(loop))
            passage = arrangement.passage = self._cycle.trip(loop, values)
            if arrangement.fronts:  # the loop is left only after its last trip
                passage.exits[0] = Edge(last, values)
            for edge in passage.exits.values() if not loop.bounds else ():
                run.state = edge.state
                run.require(
                    negated(loop.again), "the loop ends only when the tensor program's does"
                )
            if passage.back:
                run.state = passage.back.state
                again = loop.running if loop.bounds else loop.again
                run.require(again, "the loop goes on only when the tensor program's does")
                self._arrive(passage.back, arrangement)
            slot = self._roles[len(values)][0]
            if isinstance(slot, Slot) and (not slot.next or slot.next.at(()) == world):
                forget_world(passage, world, self._entry.world)

    def _values(self, arrangement: _Arrangement) -> list[Any]:
        values: list[Any] = []
        held = _by_view(arrangement.holds)
        for at, value in enumerate(arrangement.row):
            if at in self._roles:
                role = self._roles[at][0]
                role = role.value.at(()) if isinstance(role, Slot) else role
                values.append(role if value is None else value)
                continue
            slots, own = held.get(value, {}), self._in_order.get(at)
            likely = own if own in slots else next(iter(slots), None)
            names: Names = {likely.node: 1} if likely else {}
            values.append(Memref(((1, value),) if value else (), names=names))
        return values

    def _state(self, arrangement: _Arrangement) -> State:
        state = self._entry.fork(arrangement.guard)
        state.alive.update(arrangement.alive)
        if self._cycle.kind == "entries" and isinstance(slot := self._roles[0][0], Slot):
            state.guard = both(state.guard, equal(slot.value.at(()), arrangement.row[0]))
        held, carried = _by_view(arrangement.holds), set(arrangement.row)
        spared = [view for view in held if self._is_spared(view, state.guard)]
        shapes = (all_equal(view.shape, slot.value.shape) for view, slot in arrangement.holds)
        state.guard = both(state.guard, *shapes)
        for view in spared:
            state.hold(view, [slot.node for slot in held.pop(view)], 1, is_new=False)
        self._footprint.spoil(state, self._loop, self._varying, self._scope)
        for view in sorted(held, key=lambda view: len(list(view.chain()))):
            nodes = [slot.node for slot in held[view]]
            if view in carried and any(x in held for x in list(view.chain())[1:]):
                state.name(view, nodes, 1)  # reads of the wider view are after its own tensor
            else:
                state.hold(view, nodes, 1, is_new=True)
        return state

    def _with_fronts(self, state: State, arrangement: _Arrangement, trips: Term) -> State:
        state = state.fork()
        for view, front in arrangement.fronts.items():
            value = front.slot.value
            state.guard = both(state.guard, front.fits(view.shape, value, trips))
            state.write(view, front.contents(self._entry.read(view), value, trips))
            for part, slot in arrangement.holds:  # such as the row that the last trip wrote
                if part in arrangement.row and view in list(part.chain())[1:]:
                    state.name(part, [slot.node], 1)
        return state

    def _is_spared(self, view: View, guard: Term) -> bool:
        return self._entry.has(view.storage) and self._footprint.spares(self._run, view, guard)

    def _arrive(self, edge: Edge, source: _Arrangement | None) -> None:
        run, state, values = self._run, edge.state, [*edge.values, edge.state.world]
        flags = [at for at, roles in self._roles.items() if roles[0] is _FLAG]
        flags += [0] if self._cycle.kind == "entries" else []
        for way, row in ways(state.guard, values, flags):
            for guard, alive in lives(self._entry, state, way, row):
                run.state = state.fork(guard)
                if source:
                    self._check_scalars(values)
                self._arrange(row, alive, edge, source)
        run.state = state

    def _check_scalars(self, values: Sequence[Any]) -> None:
        comparison, guard = self._run.comparison(), self._run.state.guard
        for at, (role, *_) in self._roles.items():
            if isinstance(role, Slot):
                role = role.next.at(()) if role.next else UNDEFINED
            if role is not _FLAG and not comparison.terms(role, values[at], guard):
                self._refuted.add(at)

    def _arrange(
        self, row: Row, alive: dict[Storage, Term], edge: Edge, source: _Arrangement | None
    ) -> None:
        run, entry = self._run, self._entry
        renamed = Renaming(run, self._loop, entry, self._varying).of(row)
        roots = {old.storage.root: new.storage.root for old, new in renamed.items()}
        for storage in run.state.alive.differences(entry.alive):
            if not entry.has(storage) and storage not in roots:
                run.lose(storage, run.state.guard, run.state.alive[storage])
        row, alive = (
            [renamed.get(x, x) for x in row],
            {roots.get(x, x): n for x, n in alive.items()},
        )
        key, actual = (*row, frozenset(alive.items())), {new: old for old, new in renamed.items()}
        guard = restrict(without(run.state.guard, self._varying), entry.guard)
        known = self._arrangements.get(key)
        guessed = known.fronts if known else self._front_candidates(row)
        fronts = {
            view: front
            for view, front in guessed.items()
            if view not in actual and self._keeps(view, front, is_first=source is None)
        }
        names = _names_by_view(edge.values)
        holds = [
            (view, slot)
            for view, slot in (known.holds if known else self._candidates(row, actual))
            if known or view not in fronts
            if view in actual or (entry.has(view.storage) and not view.mask & self._varying)
            if self._holds(actual.get(view, view), slot.next if source else slot.init, names)
        ]
        if known is None:
            self._arrangements[key] = _Arrangement(row, alive, guard, holds, source is None, fronts)
            return
        # A wrong guess about one view may have spoiled what a trip read, and so the other guesses.
        kept, carried = set(holds), set(row)
        strays = {x for x in known.holds if x not in kept and x[0] not in carried}
        if source and strays and len(strays) + len(holds) < len(known.holds):
            holds, source.is_stale = [x for x in known.holds if x not in strays], True
        if len(holds) < len(known.holds) or either(known.guard, guard) != known.guard:
            known.holds, known.guard, known.is_stale = holds, either(known.guard, guard), True
        if len(fronts) < len(known.fronts):
            known.fronts, known.is_stale = fronts, True
        known.is_first &= source is None

    def _front_candidates(self, row: Row) -> dict[View, Front]:
        return {
            view: self._fronts[slot]
            for view, slot in ((row[at], slot) for at, slot in self._in_order.items())
            if isinstance(view, View) and slot in self._fronts
            if (view.storage.element, len(view.shape)) == (slot.node.type, len(slot.init.shape))
            if self._entry.has(view.storage) and not view.mask & self._varying
        }

    def _keeps(self, view: View, front: Front, *, is_first: bool) -> bool:
        run, value = self._run, front.slot.init if is_first else front.slot.next
        assert value
        trips = 0 if is_first else trips_before(self._loop) + 1
        comparison, guard = run.comparison(), run.state.guard
        if not comparison.holds(front.fits(view.shape, value, trips), guard):
            return False
        wanted = front.contents(self._entry.read(view), value, trips)
        return comparison.tensors(wanted, run.state.read(view), guard, run.depth)

    def _candidates(self, row: Row, renamed: Collection[View]) -> list[Hold]:
        if self._keeps_order:
            pairs = ((row[at], slot) for at, slot in self._in_order.items())
            return [(x, slot) for x, slot in pairs if isinstance(x, View) and may_hold(x, slot)]
        carried = [view for view in row if isinstance(view, View)]
        parts = [x for view in carried for x in view.parts(self._varying)]
        written = {view.storage for view in self._footprint.views}
        wider = [link for view in self._footprint.views for link in view.chain()]
        options = (view for memref in self._cycle.captured for _, view in memref.options)
        captured = [view for view in options if view.storage in written]
        views = dict.fromkeys([*carried, *parts, *renamed, *wider, *captured])
        return [(x, slot) for x in views for slot in self._loop.slots if may_hold(x, slot)]

    def _holds(self, view: View, tensor: Tensor | None, names: Mapping[View, list[Names]]) -> bool:
        run = self._run
        if tensor is None:
            return False
        if self._is_spared(view, run.state.guard):  # its hint will be in terms of what it held then
            readings = iter([self._entry.read(view, run.state.guard)])
        else:
            tried: list[Names] = [*names.get(view, ()), {}]
            readings = (run.state.read(view, 1, each) for each in tried)
        return any(
            run.comparison().tensors(tensor, x, run.state.guard, run.depth) for x in readings
        )

    def exits(self) -> dict[Hashable, Edge]:
        found: dict[Hashable, list[tuple[Term, Edge]]] = {}
        for arrangement, is_last, guard in self._last_arrangements():
            self._run.notes.absorb(arrangement.notes)
            for label, edge in arrangement.passage.exits.items():
                edge.state.guard = both(edge.state.guard, guard)
                if edge.state.guard != 0:
                    found.setdefault(label, []).append((is_last, edge))
        return {label: join(arms) for label, arms in found.items()}

    def _last_arrangements(self) -> Iterator[tuple[_Arrangement, Term, Term]]:
        """Each, with a test that the loop ends in it and in no later one, and all that then holds.

        Where the paths do not tell arrangements apart, a symbol does.
        """
        loop, guards = self._loop, dict[_Arrangement, Term]()
        for each in self._arrangements.values():
            is_counted = each.is_first and loop.bounds
            no_trip = at_most(loop.bounds[1], loop.bounds[0]) if is_counted else 1
            guards[each] = both(each.guard, no_trip)
        alike = []
        for each, guard in guards.items():
            if any(both(guard, x) != 0 for other, x in guards.items() if other is not each):
                alike.append(each)
            else:
                yield each, guard, guard
        last, mask = len(alike) - 1, self._run.scope | loop.bit
        for at, each in enumerate(alike):
            is_last = equal(unknown((loop, "which", last), (), (0, last), mask), at)
            yield each, is_last, both(is_last, guards[each])
