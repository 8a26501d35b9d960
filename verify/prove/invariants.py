"""Loops of the buffer program. Each follows a loop of the tensor program, trip for trip.

The invariant is a set of arrangements. One says which buffers and flags the loop carries, what is
alive, and which views hold which of the tensor loop's values. All else that the loop may write is
unknown. A trip runs from each arrangement, and adds or weakens the ones that it ends in.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from insitu.ir.types import I1
from insitu.verify.faults import Undecided
from insitu.verify.prove.choices import (
    all_equal,
    at_most,
    below,
    both,
    cases,
    either,
    equal,
    implies,
    inside,
    negated,
    restrict,
    without,
)
from insitu.verify.prove.flow import Edge, Passage, join
from insitu.verify.prove.loops import WORLD, Cycle, forget_world, partners, varying, within
from insitu.verify.prove.memory import Access, Memref, State, Storage, View
from insitu.verify.prove.record import Loop, Slot
from insitu.verify.prove.run import Notes, Run
from insitu.verify.prove.steps import Slice, dense_strides
from insitu.verify.prove.tensors import Node, Tensor, filled, in_some_trip, placeholders
from insitu.verify.prove.terms import UNDEFINED, Index, Term, mask_of, point, unknown

_MOST_ARRANGEMENTS = 48
_MOST_PARTNERS = 6
_MOST_ROUNDS = 6
_ENUMERATED = "enumerated"  # a scalar whose value is part of the arrangement

Footprint = dict[View, Term]  # what a loop may write, and on which paths to it


def follow(run: Run, cycle: Cycle) -> dict[Hashable, Edge]:
    best: _Invariant | None = None
    failure: Undecided | None = None
    for _, loop in zip(
        range(_MOST_PARTNERS), partners(run, cycle.kind, cycle.bounds), strict=False
    ):
        invariant = _Invariant(run, cycle, loop)
        try:
            invariant.settle()
        except Undecided as stop:
            failure = failure or stop
            continue
        if best is None or invariant.gaps < best.gaps:
            best = invariant
        if not best.gaps:
            break
    if best is None:
        assert failure
        raise failure
    return best.exits()


def steady_part(view: View, mask: int) -> View:
    """The least view that holds this one on every trip."""
    for link in view.chain():
        sticks_out = isinstance(link.step, Slice) and link.step.may_stick_out
        if not link.mask & mask and not sticks_out:
            return link
    return view.storage.root.whole


@dataclass(eq=False, slots=True)
class _Arrangement:
    values: tuple[Any, ...]  # a view for each memref and a number for each flag, or else None
    alive: tuple[tuple[Storage, Term], ...]  # where that differs from the start
    guard: Term
    holds: list[tuple[View, Slot]]
    is_first: bool  # only the first trip begins so
    is_stale: bool = True
    passage: Passage = field(default_factory=lambda: Passage(None))
    notes: Notes = field(default_factory=Notes)


class _Invariant:
    def __init__(self, run: Run, cycle: Cycle, loop: Loop) -> None:
        self._run, self._cycle, self._loop, self._entry = run, cycle, loop, run.state
        self._mask = varying(run, loop)
        self._inits, self._types = [*cycle.inits, run.state.world], [*cycle.types, WORLD]
        self._arrangements: dict[Hashable, _Arrangement] = {}
        self._footprint: Footprint = {}
        self._roles: dict[int, list[Any]] = {}  # for each scalar, what it may still stand for
        self._refuted: set[int] = set()
        self._scope = run.scope
        self._writes: list[Access] = []  # all that a trip makes, once a closer look needs them

    @property
    def gaps(self) -> int:
        """How much of the tensor loop's state the buffer loop is not known to keep."""
        kept = {slot for x in self._arrangements.values() for _, slot in x.holds}
        kept.update(roles[0] for roles in self._roles.values())
        lost = [x for x in self._arrangements.values() if not x.holds and any(x.values)]
        return sum(slot not in kept for slot in self._loop.slots) + len(lost)

    def settle(self) -> None:
        run, guard = self._run, self._entry.guard
        memrefs = [x for x in self._inits if isinstance(x, Memref)]
        key = (
            self._cycle.key,
            self._loop,
            tuple(x.options for x in (*memrefs, *self._cycle.captured)),
        )
        carried: Footprint = {}
        for when, view in (option for memref in memrefs for option in memref.under(guard)):
            carried[view] = either(carried.get(view, 0), when)
        is_guess = key not in run.guesses
        self._footprint = run.guesses.get(key, carried)
        self._roles, rounds = self._first_roles(), 0
        while True:
            self._explore()
            written = self._written()
            wider = {**self._footprint, **written}
            for view, when in wider.items():
                wider[view] = either(when, self._footprint.get(view, 0))
            if (written if is_guess else wider) != self._footprint:
                self._footprint, self._roles = written if is_guess else wider, self._first_roles()
            elif run.record.is_thorough and (new := self._new_writes()):
                self._writes, self._roles = [*self._writes, *new], self._first_roles()
                if (rounds := rounds + 1) > _MOST_ROUNDS:
                    raise Undecided("what this loop writes differs each time that it is followed")
            elif self._refuted:
                del self._roles[min(self._refuted)][0]
            else:
                run.guesses[key] = self._footprint
                return
            is_guess = False

    def _first_roles(self) -> dict[int, list[Any]]:
        """A scalar is one of the tensor loop's, or a flag, or stays as it is, or is unknown."""
        roles, comparison = {}, self._run.comparison()
        for at, (init, type_) in enumerate(zip(self._inits, self._types, strict=True)):
            if not isinstance(init, Memref):
                assert not isinstance(init, Tensor)
                alike = [x for x in self._loop.slots if x.is_scalar and x.node.type == type_]
                rank = self._types[:at].count(type_)
                fitting: list[Any] = [
                    slot
                    for slot in alike[rank:] + alike[:rank]
                    if comparison.terms(slot.init.at(()), init, self._entry.guard)
                ]
                roles[at] = [*fitting, *([_ENUMERATED] if type_ == I1 else [init]), UNDEFINED]
        return roles

    def _new_writes(self) -> list[Access]:
        accesses = (x for each in self._arrangements.values() for x in each.notes.accesses)
        found = (
            replace(x, lanes=None) for x in accesses if x.writes and self._entry.has(x.view.storage)
        )
        return [x for x in dict.fromkeys(found) if x not in self._writes]

    def _written(self) -> Footprint:
        found: Footprint = {}
        for access in (x for each in self._arrangements.values() for x in each.notes.accesses):
            if access.writes and self._entry.has(access.view.storage):
                view, when = steady_part(access.view, self._mask), without(access.guard, self._mask)
                found[view] = either(found.get(view, 0), when)
        found = {view: restrict(when, self._entry.guard) for view, when in found.items()}
        return {
            view: when
            for view, when in found.items()
            if not any(implies(when, found.get(x, 0)) == 1 for x in list(view.chain())[1:])
        }

    def _explore(self) -> None:
        self._arrangements, self._refuted = {}, set()
        self._arrive(Edge(self._entry, list(self._cycle.inits)), None)
        while stale := [x for x in self._arrangements.values() if x.is_stale]:
            if len(self._arrangements) > _MOST_ARRANGEMENTS:
                raise Undecided("the loop passes its buffers round in too many ways")
            self._trip(stale[0])

    def _trip(self, arrangement: _Arrangement) -> None:
        run, loop = self._run, self._loop
        arrangement.is_stale = False
        with within(run, loop) as arrangement.notes:
            values = self._values(arrangement)
            run.state = self._state(arrangement)
            run.state.world = values[-1]
            if run.state.guard == 0:
                arrangement.passage = Passage(None)
                return
            passage = arrangement.passage = self._cycle.trip(loop, values[:-1])
            for edge in passage.exits.values() if not loop.bounds else ():
                run.state = edge.state
                run.require(
                    negated(loop.again), "the loop ends only when the tensor program's does"
                )
            if passage.back:
                run.state = passage.back.state
                again = without(loop.again, -(loop.bit << 1)) if loop.bounds else loop.again
                run.require(again, "the loop goes on only when the tensor program's does")
                self._arrive(passage.back, arrangement)
            if len(self._arrangements) == 1 or self._world_is_steady():
                forget_world(passage, values[-1], self._entry.world)

    def _world_is_steady(self) -> bool:
        slot = self._roles[len(self._inits) - 1][0]
        return isinstance(slot, Slot) and (not slot.next or slot.next.at(()) == slot.value.at(()))

    def _values(self, arrangement: _Arrangement) -> list[Any]:
        values: list[Any] = []
        tensors = [slot for slot in self._loop.slots if not slot.is_scalar]
        for at, value in enumerate(arrangement.values):
            if at not in self._roles:
                held = [slot for view, slot in arrangement.holds if view is value]
                rank = sum(before not in self._roles for before in range(at))
                likely = [slot for slot in tensors[rank : rank + 1] if slot in held] or held
                names: dict[Node, Term] = {slot.node: 1 for slot in likely[:1]}
                values.append(Memref(((1, value),) if value else (), names=names))
            else:
                role = self._roles[at][0]
                role = role.value.at(()) if isinstance(role, Slot) else role
                values.append(role if value is None else value)
        return values

    def _state(self, arrangement: _Arrangement) -> State:
        state = self._entry.fork(arrangement.guard)
        state.alive.update(arrangement.alive)
        if self._cycle.kind == "entries" and isinstance(slot := self._roles[0][0], Slot):
            state.guard = both(state.guard, equal(slot.value.at(()), arrangement.values[0]))
        for view, when in self._footprint.items():
            if both(when, state.guard) != 0:
                lanes = partial(self._was_written, self._writes, view) if self._writes else None
                state.write(view, filled(view.shape), restrict(when, state.guard), lanes)
        held: dict[View, list[Slot]] = {}
        for view, slot in arrangement.holds:
            held.setdefault(view, []).append(slot)
            state.guard = both(state.guard, all_equal(view.shape, slot.value.shape))
        for view in sorted(held, key=lambda view: len(list(view.chain()))):
            is_new = not self._is_untouched(view, state.guard)
            state.hold(view, [slot.node for slot in held[view]], 1, is_new=is_new)
        return state

    def _was_written(self, writes: Sequence[Access], view: View, index: Index) -> Term:
        """True at least of the elements that an earlier trip has written.

        Uninterpreted functions of the element pick that trip, which does for a quantifier.
        """
        loop, whole = self._loop, view.storage.whole
        place, actual = placeholders(len(whole.shape)), whole.place_of(view, index)
        earlier = in_some_trip(self._mask, dict(zip(place, actual, strict=True)), self._scope)
        covered = earlier(either(*(write.covers(whole, place) for write in writes)))
        if loop.counters:
            is_before = below(earlier(loop.counters[0]), loop.counters[0])
            covered = both(covered, implies(loop.running, is_before))
        return covered

    def _is_untouched(self, view: View, guard: Term) -> bool:
        if not self._entry.has(view.storage):
            return False
        index = point(view.shape, self._run.depth)
        writes = [Access(x, when, True, self._run.op) for x, when in self._footprint.items()]
        touched = either(*(write.covers(view, index) for write in writes))
        return self._run.comparison().holds(
            negated(touched), both(guard, inside(index, view.shape))
        )

    def _arrive(self, edge: Edge, source: _Arrangement | None) -> None:
        run, state = self._run, edge.state
        values = [*edge.values, state.world]
        for guard, chosen, alive in self._cases(state, values):
            run.state = state.fork(guard)
            if source:
                self._check_scalars(values)
            fresh = self._summarize(chosen)
            named = tuple(fresh.get(value, value) for value in chosen)
            flags = {x: flag for x, flag in alive.items() if self._entry.has(x)}
            flags |= {new.storage.root: alive[old.storage.root] for old, new in fresh.items()}
            kept = {view.storage.root for view in fresh}
            for storage, flag in state.alive.items():
                if not self._entry.has(storage) and storage not in kept:
                    run.lose(storage, guard, flag)
            key = named, frozenset(flags.items())
            steady = restrict(without(guard, self._mask), self._entry.guard)
            known = self._arrangements.get(key)
            actual = {new: old for old, new in fresh.items()}
            holds = [
                (view, slot)
                for view, slot in (known.holds if known else self._candidates(named, actual))
                if (view in actual or self._entry.has(view.storage))
                if self._holds(actual.get(view, view), slot.next if source else slot.init, edge)
            ]
            if known is None:
                new = _Arrangement(named, tuple(flags.items()), steady, holds, source is None)
                self._arrangements[key] = new
                continue
            # A wrong guess about one view may have spoiled what a trip read, and so the others.
            strays = [x for x in known.holds if x not in holds and x[0] not in named]
            if source and strays and len(strays) + len(holds) < len(known.holds):
                holds, source.is_stale = [x for x in known.holds if x not in strays], True
            if len(holds) < len(known.holds) or either(known.guard, steady) != known.guard:
                known.holds, known.guard, known.is_stale = holds, either(known.guard, steady), True
            known.is_first &= source is None
        run.state = state

    def _cases(
        self, state: State, values: Sequence[Any]
    ) -> Iterator[tuple[Term, list[Any], dict[Storage, Term]]]:
        """Each way in which the buffers, the flags and what is alive may be."""
        found: list[tuple[Term, list[Any]]] = [(state.guard, [])]
        for at, value in enumerate(values):
            options: list[tuple[Term, Any]] = [(1, None)]
            if isinstance(value, Memref):
                absent = negated(either(*(when for when, _ in value.options)))
                options = [*value.options, (absent, None)]
            elif self._roles[at][0] is _ENUMERATED or (at == 0 and self._cycle.kind == "entries"):
                options = [(when, leaf) for leaf, when in _numbers(value).items()]
            found = [
                (both(g, c), [*row, x]) for g, row in found for c, x in options if both(g, c) != 0
            ]
        before = self._entry.alive
        for guard, row in found:
            roots = (view.storage.root for view in row if isinstance(view, View))
            changed = [x for x in before if state.alive[x] != before[x]]
            split: list[tuple[Term, dict[Storage, Term]]] = [(guard, {})]
            for storage in dict.fromkeys([*changed, *(x for x in roots if not self._entry.has(x))]):
                now, then = state.alive.get(storage, 0), before.get(storage)
                split = [
                    (
                        case,
                        flags
                        if then is not None and restrict(then, case) == flag
                        else flags | {storage: flag},
                    )
                    for g, flags in split
                    for flag, when in cases(now).items()
                    if (case := both(g, when)) != 0
                ]
            yield from ((case, row, flags) for case, flags in split)

    def _check_scalars(self, values: Sequence[Any]) -> None:
        comparison = self._run.comparison()
        for at, (role, *_) in self._roles.items():
            if isinstance(role, Slot):
                role = role.next.at(()) if role.next else UNDEFINED
            if role is not _ENUMERATED and not comparison.terms(
                role, values[at], self._run.state.guard
            ):
                self._refuted.add(at)

    def _summarize(self, chosen: Sequence[Any]) -> dict[View, View]:
        """Storage that a trip hands to the next is named after the first place that carries it."""
        renamed: dict[View, View] = {}
        for at, view in enumerate(chosen):
            if not isinstance(view, View) or view in renamed:
                continue
            if self._entry.has(view.storage):
                if view.mask & self._mask:
                    raise Undecided("the loop carries a view that moves from trip to trip")
                continue
            sharing = [
                x for x in chosen if isinstance(x, View) and x.storage.root is view.storage.root
            ]
            if all(not x.mask & self._mask and x.storage is view.storage for x in sharing):
                whole = self._summary(at, view.storage.whole)
                steady = [*sharing, *view.storage.whole.parts(self._mask)]
                renamed |= {x: _replayed(x, whole) for x in steady}
            elif all(x is view for x in sharing) and view.is_injective == 1:
                renamed[view] = self._summary(at, view)
            else:
                raise Undecided("the loop carries several views of a buffer that a trip allocates")
        return renamed

    def _summary(self, position: int, view: View) -> View:
        shape = tuple(map(self._at_next_trip, view.shape))
        layout = [view.offset, *view.strides]
        if view.strides == dense_strides(view.shape):
            layout[1:] = dense_strides(shape)
        for d, term in enumerate([view.offset, *view.strides]):
            if mask_of(term) & self._mask and (d == 0 or view.strides != dense_strides(view.shape)):
                layout[d] = unknown(
                    (self._loop, position, d), mask=self._run.scope | self._loop.bit
                )
        old = view.storage.root
        kind = (
            view.storage.element,
            old.owner,
            old.origin if old.owner == "heap" else self._run.op,
            old.read_only,
        )
        key = self._loop, position, shape, tuple(layout), kind
        if key not in self._run.storages:
            self._run.storages[key] = Storage(shape, layout[0], tuple(layout[1:]), *kind)
        return self._run.storages[key].whole

    def _at_next_trip(self, size: Term) -> Term:
        if not mask_of(size) & self._mask:
            return size
        comparison, guard = self._run.comparison(), self._run.state.guard
        for slot in self._loop.slots:
            for now, then in zip(
                slot.value.shape, slot.next.shape if slot.next else (), strict=False
            ):
                if comparison.holds(equal(then, size), guard):
                    return now
        raise Undecided("the loop carries a buffer whose size is not that of a carried tensor")

    def _candidates(
        self, carried: Sequence[Any], fresh: Collection[View]
    ) -> list[tuple[View, Slot]]:
        views = [view for view in carried if isinstance(view, View)]
        views += [x for view in views for x in view.parts(self._mask) if self._entry.has(x.storage)]
        views += fresh
        near = set(views)
        views += [link for view in self._footprint for link in view.chain()]
        views += [view for memref in self._cycle.captured for _, view in memref.options]
        written = {view.storage for view in self._footprint}
        return [
            (view, slot)
            for view in dict.fromkeys(views)
            if view in near or view.storage in written
            for slot in self._loop.slots
            if may_hold(view, slot)
        ]

    def _holds(self, view: View, tensor: Tensor | None, edge: Edge) -> bool:
        run, memrefs = self._run, (x for x in edge.values if isinstance(x, Memref))
        names = [x.names for x in memrefs if any(view is other for _, other in x.options)]
        readings = (run.state.read(view, 1, each) for each in [*filter(None, names), {}])
        return tensor is not None and any(
            run.comparison().tensors(tensor, x, run.state.guard, run.depth) for x in readings
        )

    def exits(self) -> dict[Hashable, Edge]:
        run, found = self._run, dict[Hashable, list[tuple[Term, Edge]]]()
        last = len(self._arrangements) - 1
        which = (
            unknown((self._cycle.key, self._loop, last), (), (0, last), run.scope | self._loop.bit)
            if last
            else 0
        )
        for at, arrangement in enumerate(self._arrangements.values()):
            run.notes.absorb(arrangement.notes)
            for label, edge in arrangement.passage.exits.items():
                edge.state.guard = both(edge.state.guard, equal(which, at))
                if arrangement.is_first and self._loop.bounds:
                    start, end, _ = self._loop.bounds
                    edge.state.guard = both(edge.state.guard, at_most(end, start))
                if edge.state.guard != 0:
                    found.setdefault(label, []).append((equal(which, at), edge))
        return {label: join(arms) for label, arms in found.items()}


def may_hold(view: View, slot: Slot) -> bool:
    shapes = view.shape, slot.value.shape
    is_alike = not slot.is_scalar and view.storage.element == slot.node.type
    return is_alike and all_equal(*shapes) != 0


def _numbers(flag: Term) -> dict[Term, Term]:
    """The values of a flag, and when it has each. An undefined one stays so."""
    found: dict[Term, Term] = {}
    for leaf, when in cases(flag).items():
        is_plain = isinstance(leaf, int) or leaf is UNDEFINED
        for value, also in [(leaf, 1)] if is_plain else [(n, equal(leaf, n)) for n in (0, 1)]:
            found[value] = either(found.get(value, 0), both(when, also))
    return found


def _replayed(view: View, whole: View) -> View:
    if view.parent is None or view.step is None:
        return whole
    return _replayed(view.parent, whole).through(view.step, view.offset, view.strides)
