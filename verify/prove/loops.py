"""Loops of the tensor program. What one carries gets symbols, and the body runs once on those."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from insitu.ir import Type
from insitu.verify.faults import Undecided
from insitu.verify.prove.choices import all_equal, at_most, below, both, equal, truth
from insitu.verify.prove.flow import Edge, Passage
from insitu.verify.prove.memory import Memref
from insitu.verify.prove.record import Loop, Slot
from insitu.verify.prove.run import Notes, Run, Val
from insitu.verify.prove.storage import Storage, View
from insitu.verify.prove.tensors import WORLD, Node, Tensor, element_type, filled
from insitu.verify.prove.terms import (
    MAX_SIZE,
    MAYBE_UNDEFINED,
    Index,
    Term,
    deeper_bits,
    div,
    high,
    low,
    mask_of,
    maximum,
    unknown,
)

NO_PARTNER = "no loop of the tensor program is known to make the same trips as this one"


@dataclass(frozen=True, slots=True)
class Cycle:
    """A loop of either program, whatever ops or blocks spell it."""

    kind: str
    key: Hashable
    bounds: Index  # the start, end and step of each counter
    inits: Sequence[Val]
    types: Sequence[Type]
    trip: Callable[[Loop, list[Any]], Passage]
    captured: Sequence[Memref] = ()  # the buffers from outside that it mentions


def new_loop(run: Run, kind: str, bounds: Index) -> Loop:
    loop = Loop(kind, run.loop, run.record.new_bit(), run.state.guard, bounds)
    run.record.facts.allow_for_loop()
    mask, counters = run.scope | loop.bit, list[Term]()
    for at in range(0, len(bounds), 3):
        start, end, step = bounds[at : at + 3]
        if isinstance(start, int) and isinstance(step, int) and step > 0:
            last = min(max((high(end) - 1 - start) // step, 1), MAX_SIZE)
            counter = start + step * unknown((loop, at), (), (0, last), mask)
        else:
            counter = unknown(
                (loop, at), (), (low(start), max(high(end) - 1, low(start) + 1)), mask
            )
        loop.running = both(loop.running, at_most(start, counter), below(counter, end))
        # No diagram would infer this, and it outlasts the counter.
        loop.running = both(loop.running, below(start, end))
        counters.append(counter)
    if bounds:
        loop.running = both(loop.running, truth(unknown((loop, "running"), (), (0, 1), mask)))
    loop.counters = tuple(counters)
    return loop


def trips_in_all(loop: Loop) -> Term:
    start, end, step = loop.bounds
    return div(maximum(end, start) - start + step - 1, step)


@contextmanager
def within(run: Run, loop: Loop) -> Iterator[Notes]:
    """One run of a loop's body. The state and the notes are the caller's to keep or drop."""
    outer, scope, state = run.loop, run.scope, run.state
    run.loop, run.scope = loop, scope | loop.bit
    try:
        with run.noting() as notes:
            notes.entered |= loop.bit
            yield notes
    finally:
        run.loop, run.scope, run.state = outer, scope, state


def varying(run: Run, loop: Loop) -> int:
    """The bits of what may differ between two accesses in a loop."""
    return loop.bit | deeper_bits(run.depth)


def partners(run: Run, kind: str, bounds: Index) -> Iterator[Loop]:
    """The loops of the tensor program that run wherever this one does, with the same counters."""
    for loop in run.record.loops:
        if loop.parent is run.loop and loop.kind == kind and not loop.bit & run.notes.entered:
            claim = both(loop.guard, all_equal(loop.bounds, bounds))
            if run.comparison().holds(claim, run.state.guard):
                yield loop


def may_hold(view: View, slot: Slot) -> bool:
    is_alike = not slot.is_scalar and view.storage.element == slot.node.type
    return is_alike and all_equal(view.shape, slot.value.shape) != 0


def as_tensor(value: Term | Tensor) -> Tensor:
    return value if isinstance(value, Tensor) else filled((), value)


@dataclass(slots=True)
class _Guess:
    """What is taken to hold at the start of every trip, until one shows otherwise."""

    storages: list[Storage] = field(default_factory=list)  # the only ones that are written
    resized: set[tuple[int, int]] = field(default_factory=set)  # the only sizes that change
    partial: set[int] = field(default_factory=set)  # the only values that may be undefined
    steady: set[int] = field(default_factory=set)  # values that never change

    @property
    def size(self) -> int:
        return len(self.storages) + len(self.resized) + len(self.partial) + len(self.steady)


def new_slot(run: Run, loop: Loop, init: Term | Tensor, type_: Type, is_partial: bool) -> Slot:
    mask = run.scope | loop.bit | (MAYBE_UNDEFINED if is_partial else 0)
    node, first = Node("carried", element_type(type_), mask), as_tensor(init)
    slot = Slot(node, first, node.tensor(first.shape), not isinstance(init, Tensor))
    loop.slots.append(slot)
    run.record.slots[node] = loop, slot
    return slot


def may_be_undefined(run: Run, value: Term | Tensor) -> bool:
    return bool(mask_of(run.part(value)[1]) & MAYBE_UNDEFINED)


def describe(run: Run, cycle: Cycle) -> dict[Hashable, Edge]:
    """Run a loop of the tensor program, and record it."""
    record, entry = run.record, run.state
    run.attempt.may_gain = True
    guess = run.guesses.setdefault((cycle.key, run.path), _Guess())
    guess.storages = [storage for storage in guess.storages if entry.has(storage)]
    guess.steady = set()
    while True:
        facts, loops, size = len(record.facts.all), len(record.loops), guess.size
        loop = new_loop(run, cycle.kind, cycle.bounds)
        record.loops.append(loop)
        with within(run, loop) as notes:
            run.state = entry.fork()
            passage = _trip(run, loop, cycle, guess)
            written = (x.view.storage for x in notes.accesses if x.writes)
            new = [x for x in written if entry.has(x) and x not in guess.storages]
            guess.storages += dict.fromkeys(new)
        if guess.size == size:
            run.notes.absorb(notes)
            if guess.resized and cycle.kind == "for" and isinstance(cycle.bounds[2], int):
                start, end, step = cycle.bounds  # a final size may be worked out from these
                run.expect(at_most(end - start, step * MAX_SIZE), "the loop has not too many trips")
            if cycle.kind == "for":  # the buffer program may know so, and then skips the loop
                no_trip = at_most(cycle.bounds[1], cycle.bounds[0])
                for slot in loop.slots:
                    is_kept = all_equal(slot.value.shape, slot.init.shape)
                    run.expect(is_kept, "a loop without trips changes no size", no_trip)
            return passage.exits
        record.facts.forget(facts)
        del record.loops[loops:]


def _trip(run: Run, loop: Loop, cycle: Cycle, guess: _Guess) -> Passage:
    entry, count = run.state.fork(), len(cycle.inits)
    inits: list[Any] = [*cycle.inits, entry.world, *(entry.read(x.whole) for x in guess.storages)]
    types = [*cycle.types, WORLD, *(x.element for x in guess.storages)]
    values: list[Any] = list(inits)
    slots: dict[int, Slot] = {}
    for at, (init, type_) in enumerate(zip(inits, types, strict=True)):
        if not isinstance(init, Memref) and at not in guess.steady:
            guess.partial.update([at] if may_be_undefined(run, init) else ())
            slot = slots[at] = new_slot(run, loop, init, type_, at in guess.partial)
            mask = run.scope
            slot.value.shape = tuple(
                unknown((slot.node, d), (), (0, MAX_SIZE), mask) if (at, d) in guess.resized else n
                for d, n in enumerate(slot.init.shape)
            )
            values[at] = slot.value.at(()) if slot.is_scalar else slot.value
    run.state.world = values[count]
    for storage, tensor in zip(guess.storages, values[count + 1 :], strict=True):
        run.state.write(storage.whole, tensor)
    passage = cycle.trip(loop, values[:count])
    if passage.back:
        run.state = state = passage.back.state
        loop.again = state.guard
        run.leave(entry)
        nexts: list[Any] = [
            *passage.back.values,
            state.world,
            *(state.read(x.whole) for x in guess.storages),
        ]
        for at, value in enumerate(nexts):
            if at in slots:
                is_same = value == values[at] or value == inits[at]
                guess.steady.update([at] if is_same and at < count and slots[at].is_scalar else ())
                _close(run, guess, at, slots[at], value)
            elif isinstance(value, Memref) and value.under(state.guard) != values[at].under(
                state.guard
            ):
                raise Undecided("the tensor program's loop carries a memref that changes")
            elif not isinstance(value, Memref):
                run.require(equal(value, inits[at]), "a carried value stays the same")
    forget_world(passage, values[count], entry.world)
    return passage


def _close(run: Run, guess: _Guess, at: int, slot: Slot, value: Term | Tensor) -> None:
    slot.next = run.read(as_tensor(value))
    if len(slot.next.shape) != len(slot.value.shape):
        raise Undecided("the rank of a carried tensor changes")
    guess.partial.update([at] if may_be_undefined(run, value) else ())
    for d, sizes in enumerate(zip(slot.value.shape, slot.next.shape, strict=True)):
        if (at, d) not in guess.resized and not run.comparison().holds(
            equal(*sizes), run.state.guard
        ):
            guess.resized.add((at, d))


def forget_world(passage: Passage, carried: Term, before: Term) -> None:
    """A loop that has no effects leaves no trace in the world."""
    edges = [*passage.exits.values(), *filter(None, [passage.back])]
    if all(edge.state.world == carried for edge in edges):
        for edge in passage.exits.values():
            edge.state.world = before
