"""What one trip of a buffer loop hands to the next, in terms that do not name the trip."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from insitu.ir.types import I1
from insitu.verify.faults import Undecided
from insitu.verify.prove.choices import both, cases, either, equal, negated, restrict
from insitu.verify.prove.loops import Cycle
from insitu.verify.prove.memory import Memref, State
from insitu.verify.prove.record import Loop
from insitu.verify.prove.run import Run
from insitu.verify.prove.steps import Slice, dense_strides
from insitu.verify.prove.storage import Storage, View
from insitu.verify.prove.terms import UNDEFINED, Index, Term, mask_of, unknown

Row = list[Any]  # a view for each memref and a number for each flag, or else None


def ways(guard: Term, values: Sequence[Any], flags: Collection[int]) -> list[tuple[Term, Row]]:
    """Each way in which some buffers and flags may be."""
    found: list[tuple[Term, Row]] = [(guard, [])]
    for at, value in enumerate(values):
        options: list[tuple[Term, Any]] = [(1, None)]
        if isinstance(value, Memref):
            absent = negated(either(*(when for when, _ in value.options)))
            options = [*value.options, (absent, None)]
        elif at in flags:
            options = [(when, number) for number, when in _numbers(value).items()]
        crossed = ((both(when, also), [*row, x]) for when, row in found for also, x in options)
        found = [way for way in crossed if way[0] != 0]
    return found


def _numbers(flag: Term) -> dict[Term, Term]:
    """The values of a flag, and when it has each. An undefined one stays so."""
    found: dict[Term, Term] = {}
    for leaf, when in cases(flag).items():
        is_plain = isinstance(leaf, int) or leaf is UNDEFINED
        for value, also in [(leaf, 1)] if is_plain else [(n, equal(leaf, n)) for n in (0, 1)]:
            found[value] = either(found.get(value, 0), both(when, also))
    return found


def lives(
    entry: State, state: State, guard: Term, row: Row
) -> Iterator[tuple[Term, dict[Storage, Term]]]:
    """Each way in which what is carried, or has been freed, may be alive or not."""
    roots = (view.storage.root for view in row if isinstance(view, View))
    changed = [x for x in entry.alive.differences(state.alive) if x in entry.alive]
    open_ = list(dict.fromkeys([*changed, *(x for x in roots if not entry.has(x))]))
    for case, flags in ways(guard, [state.alive.get(x, 0) for x in open_], range(len(open_))):
        before = (restrict(entry.alive.get(x, UNDEFINED), case) for x in open_)
        yield case, {x: now for x, now, old in zip(open_, flags, before, strict=True) if now != old}


def without_handed_over(run: Run, cycle: Cycle) -> State:
    """The state before an inner loop, less the buffers that its flags seem to make its own.

    The loop takes them as it takes what a trip allocates, and their old names count as freed. So
    its first trip begins like the others, or each level of a nest would double the trips to follow.
    """
    memrefs = (x for x in cycle.inits if isinstance(x, Memref) and len(x.options) == 1)
    views = (x.options[0][1] for x in memrefs)
    owned = {x.storage for x in views if x is x.storage.root.whole and x.storage.owner == "heap"}
    flags = sum(x == 1 for x, type_ in zip(cycle.inits, cycle.types, strict=True) if type_ == I1)
    if not (run.loop and 0 < len(owned) <= flags) or run.pending or not run.attempt.abridges():
        return run.state
    state = run.state.fork()
    for storage in owned:
        state.alive.pop(storage, None)
    return state


@dataclass(frozen=True, slots=True)
class Renaming:
    """What a trip has allocated or worked out is named after the first place that carries it."""

    run: Run
    loop: Loop
    entry: State
    varying: int

    def of(self, row: Row) -> dict[View, View]:
        renamed: dict[View, View] = {}
        views: dict[Storage, list[View]] = {}
        for view in (x for x in row if isinstance(x, View)):
            views.setdefault(view.storage.root, []).append(view)
        for at, view in enumerate(row):
            if not isinstance(view, View) or view in renamed:
                continue
            sharing = views[view.storage.root]
            if self.entry.has(view.storage):
                if view.mask & self.varying:
                    renamed[view] = self._moved(at, view)
            elif all(x is view for x in sharing) and (shape := self._grown(view)) != view.shape:
                renamed[view] = self._stand_in(at, view, shape)
            elif all(not x.mask & self.varying and x.storage is view.storage for x in sharing):
                whole = self._stand_in(at, view.storage.whole)
                steady = [*sharing, *view.storage.whole.parts(self.varying)]
                renamed |= {x: _replayed(x, whole) for x in steady}
            elif all(x is view for x in sharing) and view.is_injective == 1:
                renamed[view] = self._stand_in(at, view)
            else:
                raise Undecided("the loop carries several views of a buffer that a trip allocates")
        return renamed

    def _any(self, term: Term, *name: object) -> Term:
        is_steady = not mask_of(term) & self.varying
        return (
            term if is_steady else unknown((self.loop, *name), mask=self.run.scope | self.loop.bit)
        )

    def _moved(self, position: int, view: View) -> View:
        """A view of older storage, at some offsets."""
        if not view.mask & self.varying:
            return view
        step, name = view.step, (position, len(list(view.chain())))
        if isinstance(step, Slice):
            offsets = tuple(self._any(x, *name, d) for d, x in enumerate(step.offsets))
            step = replace(step, offsets=offsets, sizes=tuple(map(self._next_size, step.sizes)))
        if (
            not view.parent
            or not step
            or mask_of(*view.strides) & self.varying
            or (not isinstance(step, Slice) and mask_of(*step.terms) & self.varying)
        ):
            raise Undecided("the loop carries a view whose layout changes from trip to trip")
        offset = self._any(view.offset, *name, "offset")
        return self._moved(position, view.parent).through(step, offset, view.strides)

    def _grown(self, view: View) -> Index:
        """The first trip gives a growing buffer a fixed size, which would differ on each trip."""
        made = view.storage.origin.results
        declared = getattr(made[0].type, "shape", None) if made else None
        is_dense = (view.offset, view.strides) == (0, dense_strides(view.shape))
        if view.parent or view.mask & self.varying or not is_dense or view.storage.arena:
            return view.shape
        if declared is None or len(declared) != len(view.shape):
            return view.shape
        return tuple(
            next(self._carried_sizes(size, only_changing=True), size) if static is None else size
            for size, static in zip(view.shape, declared, strict=True)
        )

    def _stand_in(self, position: int, view: View, shape: Index | None = None) -> View:
        """New storage that has just the elements of a view."""
        shape, old = shape or tuple(map(self._next_size, view.shape)), view.storage.root
        offset, strides = self._any(view.offset, position, "offset"), dense_strides(shape)
        if view.strides != dense_strides(view.shape):
            strides = tuple(self._any(x, position, "stride", d) for d, x in enumerate(view.strides))
        origin = old.origin if old.owner == "heap" else self.run.op
        fields = shape, offset, strides, view.storage.element, old.owner, origin, old.read_only
        new = Storage(*fields, map=None if view.parent else view.storage.map)
        new = self.run.storages.setdefault((self.loop, position, fields, new.map), new)
        if new.owner == "stack":
            self.run.stack.append(new)
        return new.whole

    def _next_size(self, size: Term) -> Term:
        if not mask_of(size) & self.varying:
            return size
        for now in self._carried_sizes(size):
            return now
        raise Undecided("the loop carries a buffer whose size is not that of a carried tensor")

    def _carried_sizes(self, size: Term, *, only_changing: bool = False) -> Iterator[Term]:
        """Those that the next trip is sure to find equal to this one."""
        comparison, guard = self.run.comparison(), self.run.state.guard
        for slot in self.loop.slots:
            after = slot.next.shape if slot.next else ()
            for now, then in zip(slot.value.shape, after, strict=False):
                if (now != then or not only_changing) and comparison.holds(
                    equal(then, size), guard
                ):
                    yield now


def _replayed(view: View, whole: View) -> View:
    if view.parent is None or view.step is None:
        return whole
    return _replayed(view.parent, whole).through(view.step, view.offset, view.strides)
