"""A symbolic run of one program. The tensor program goes first, and the buffer program follows.

Both go through the same meanings of ops. Where an op needs a condition to be defined, the tensor
program's run assumes it, and the buffer program's run owes it.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from insitu.ir import Op, TensorType, Type, Value
from insitu.verify.faults import Stop, Undecided
from insitu.verify.interpret.machine import BRIDGES
from insitu.verify.prove.choices import (
    both,
    either,
    first_of,
    implies,
    inside,
    is_defined,
    is_empty,
    ite,
    negated,
    restrict,
)
from insitu.verify.prove.memory import Access, Memref, State
from insitu.verify.prove.record import Loop, Record
from insitu.verify.prove.refinement import Comparison
from insitu.verify.prove.steps import Strides, dense_strides
from insitu.verify.prove.storage import Storage, View
from insitu.verify.prove.tensors import (
    WORLD,
    Lanes,
    Node,
    Operation,
    Part,
    Tensor,
    any_index,
    element_type,
)
from insitu.verify.prove.terms import (
    ACCUMULATOR,
    FIRST_LOOP_BIT,
    Index,
    Term,
    deeper_bits,
    depth_bit,
    mask_of,
    point,
)
from insitu.verify.symbols import Symbols

Val = Term | Tensor | Memref
Handler = Callable[["Run", Op, list[Any]], Sequence[Val]]
HANDLERS: dict[str, Handler] = {}
MODELLED: dict[str, set[str] | None] = {}  # the attributes that each handler accounts for
OTHERWISE = ""  # the key of the handler for ops that have none of their own

_CARRIERS = ("func", "scf", "cf", "affine", "shape", "builtin")
_NO_EFFECT = Operation("nothing", WORLD)
_MOST_TRIED = 12  # of the tensor program's ops, for one of the buffer program's
_MOST_MISSES = 200
_STEPS_PER_OP, _LEAST_STEPS = 100, 300_000


def handles(*names: str, models: str | None = "") -> Callable[[Handler], Handler]:
    """`models` lists attributes, between spaces. None says that it answers for all of them."""

    def register(handler: Handler) -> Handler:
        MODELLED.update(dict.fromkeys(names, None if models is None else set(models.split())))
        HANDLERS.update(dict.fromkeys(names, handler))
        return handler

    return register


@dataclass(frozen=True, slots=True)
class Debt:
    """A case that must be shown not to arise."""

    case: Term
    running: int
    op: Op
    claim: str
    given: Sequence[Term] = ()


@dataclass(slots=True)
class Notes:
    """What a stretch of a run adds up. Those of a guess that failed are dropped."""

    entered: int = 0  # the loops that the buffer program has followed
    asserted: int = 0  # the assertions that the run has passed, and the loops that they stand in
    tiles: int = 0  # the ops that were found to be tiles of the tensor program's
    stray: Op | None = None  # the first that was neither such a tile nor one of its ops
    checks: list[tuple[Hashable, Term]] = field(default_factory=list)  # the assertions of a body
    debts: list[Debt] = field(default_factory=list)
    accesses: list[Access] = field(default_factory=list)
    leaks: list[tuple[Storage, Term]] = field(default_factory=list)

    def absorb(self, other: Notes) -> None:
        self.entered |= other.entered
        self.asserted |= other.asserted
        self.tiles += other.tiles
        self.stray = self.stray or other.stray
        self.checks += other.checks
        self.debts += other.debts
        self.accesses += other.accesses
        self.leaks += other.leaks


class Run:
    def __init__(self, symbols: Symbols, function: Op, record: Record, *, is_source: bool) -> None:
        self.symbols, self.function, self.record = symbols, function, record
        self.attempt, self.is_source, self.op = record.attempt, is_source, function
        self.values: dict[Value, Any] = {}
        self.state = State(1, _NO_EFFECT())
        self.notes = Notes()
        self.depth = 0  # of the bodies of structured ops
        self.scope = 0  # the bits of those bodies and of the loops that are running
        self.loop: Loop | None = None
        self.path = 0  # names the calls and unrolled trips that lead here
        self.counters: Index = ()  # of the innermost structured op
        self.mask: Term | None = None  # of the enclosing `vector.mask`
        self.storages: dict[Hashable, Storage] = {}
        self.stack: list[Storage] = []  # what the open frames may have allocated
        self.globals: dict[Op, Storage] = {}
        self.guesses: dict[Hashable, Any] = {}  # what earlier runs of a loop have found
        self.captures: dict[tuple[Op, ...], list[Value]] = {}  # what each loop uses from outside
        self.pending: list[Access] = []  # reads that tasks may make until they are awaited
        self.lent: set[Storage] = set()  # all that tasks have been given to read
        self.holders: set[str] = set()  # the ops and functions whose attributes were matched
        self.compares_pointers: set[Op] = set()  # functions that do nothing else with one
        self._seen: set[Op] = set()
        self._steps = 0

    def execute(self, op: Op) -> None:
        outer, self.op = self.op, op
        self._seen.add(op)
        self._steps += 1
        try:
            if self._steps > _LEAST_STEPS + _STEPS_PER_OP * len(self._seen):
                raise Undecided("the calls and loops nest too deeply to follow")
            operands = [self.values[value] for value in op.operands]
            if not self.is_source and op.dialect not in _CARRIERS and op.name not in BRIDGES:
                for at, value in enumerate(op.operands):
                    if isinstance(value.type, TensorType):
                        self.require(int(self.attempt.extras.is_partial), "it takes no tensor")
                        operands[at] = self.read(operands[at])
            name = op.name if op.name in HANDLERS else self.attempt.extras.aliases.get(op.name, "")
            results = HANDLERS.get(name, HANDLERS[OTHERWISE])(self, op, operands)
            if self.state.guard != 0:
                for value, result in zip(op.results, results, strict=True):
                    self.values[value] = self._kept(value, result)
        except Stop as stop:
            raise stop.at(op.location) from None
        except (ValueError, TypeError, LookupError, AttributeError, AssertionError) as error:
            # Any tool's output may come here, with ops in forms that no handler expects.
            cause = f"the prover cannot follow this '{op.name}': {error!r}"
            raise Undecided(cause).at(op.location) from error
        finally:
            self.op = outer

    def _kept(self, value: Value, result: Val) -> Val:
        """A tensor that is left in the buffer program lives in a buffer."""
        if self.is_source or not isinstance(result, Tensor):
            return result
        storage = self.allocate(value, result.shape, element_type(value.type), "tensor")
        storage.read_only = "a constant" if self.op.name == "arith.constant" else None
        self.state.write(storage.whole, result)
        return Memref.of(storage.whole)

    @property
    def running(self) -> int:
        return self.scope & -FIRST_LOOP_BIT

    @property
    def awaited(self) -> int:
        """The tensor program's assertions that the buffer program has yet to pass."""
        return self.record.asserted & ~self.notes.asserted

    @property
    def ahead(self) -> int:
        """The loops and assertions whose end is still to come, so that later facts may be false."""
        return self.running | self.awaited

    def expect(self, condition: Term, claim: str, when: Term = 1) -> None:
        """The op is defined only if this holds."""
        if condition == 1:
            return
        if not self.is_source:
            self.require(condition, claim, when)
        elif (guard := both(self.state.guard, when)) != 0:
            mask = mask_of(guard, condition)
            if guard == 1 and condition == 0:
                raise Undecided(f"the tensor program is defined on no input: it needs that {claim}")
            if not mask & ACCUMULATOR:  # whose symbols all reductions share
                finished = (mask | self.notes.asserted) & -FIRST_LOOP_BIT & ~self.scope
                self.record.facts.add(guard, condition, finished)

    def require(self, condition: Term, claim: str, when: Term = 1, *, op: Op | None = None) -> None:
        """The proof needs this, in whichever program it is."""
        if condition != 1 and (case := both(negated(condition), when, self.state.guard)) != 0:
            self.notes.debts.append(Debt(case, self.ahead, op or self.op, claim))

    def passes(self, message: Hashable, condition: Part) -> bool:
        """Note an assertion as an effect. False for one that only the buffer program makes."""
        node = self.node(("assertion", message), WORLD, [condition])
        if not self.may_stop(node):
            return False
        if self.depth:
            self.notes.checks.append((message, ite(self.state.guard, node.at(()), _NO_EFFECT())))
        else:
            self.state.world = Operation("then", WORLD)(self.state.world, node.at(()))
        return True

    def may_stop(self, node: Node) -> bool:
        """Note an op that guards all that follows it. False if the tensor program lacks it."""
        known = self.record.assertions[node]
        if self.is_source:
            bit = self.record.new_bit()
            known[bit] = self.op
        else:
            bit = next((bit for bit in known if bit & self.awaited), 0)
        if bit:
            self.notes.asserted |= bit | self.running
        return bit != 0

    def has_twin(self, node: Node) -> Term:
        """Where the tensor program has computed the same, by the time that it gets this far."""
        return 0 if node.after & self.awaited else node.guard

    def control(self, term: Term) -> Term:
        """An index, a size or a condition."""
        if isinstance(term, int):
            return term
        term = restrict(term, self.state.guard)
        self.expect(is_defined(term), "its indices, sizes and conditions are defined")
        return term

    def comparison(self, *, unfolds: bool = True) -> Comparison:
        return Comparison(self.record, self.state.hints, self.ahead, unfolds=unfolds)

    def node(self, key: Hashable, type_: Type, parts: Sequence[Part]) -> Node:
        """What an op computes. In the buffer program, the same as in the tensor program if it can
        be shown to be as good."""
        record, guard = self.record, self.state.guard
        mask = mask_of(*(term for shape, element in parts for term in (*shape, element)))
        bound = deeper_bits(self.depth) | (ACCUMULATOR & ~self.scope)
        new = Node(key, type_, mask & ~bound, tuple(parts), self.depth)
        node = record.nodes.setdefault((key, type_, new.parts, self.depth), new)
        if self.is_source:
            if node is new:
                record.computed[_sort_of(node)].append(node)
            node.guard = either(guard, node.guard)
            node.after |= self.notes.asserted
            return node
        if node.guard == 0 and record.misses < _MOST_MISSES:
            comparison = self.comparison(unfolds=False)
            found = next((x for x in self.twins(node) if comparison.nodes(x, node, guard)), None)
            record.misses += found is None and not self.running
            node = found or node
        record.matched.add(node)
        return node

    def twins(self, node: Node) -> list[Node]:
        """The tensor program's nodes that one may be, the likeliest first."""
        guard, unseen = self.state.guard, -FIRST_LOOP_BIT & ~self.notes.entered
        matched, running = self.record.matched, self.running
        others = [x for x in self.record.computed[_sort_of(node)] if not x.mask & unseen]
        others.sort(key=lambda x: x in matched and not x.mask & running)
        likely = (x for x in others if _may_agree(x, node) and both(guard, x.guard) != 0)
        return list(islice(likely, _MOST_TRIED))

    def part(self, value: Term | Tensor) -> Part:
        if not isinstance(value, Tensor):
            return (), restrict(value, self.state.guard)
        index = point(value.shape, self.depth)
        care = both(self.state.guard, inside(index, value.shape))
        return value.shape, restrict(value.at(index), care) if care != 0 else 0

    @contextmanager
    def noting(self) -> Iterator[Notes]:
        outer, self.notes = self.notes, Notes(self.notes.entered, self.notes.asserted)
        try:
            yield self.notes
        finally:
            self.notes = outer

    @contextmanager
    def body(self, shape: Index, mask: int = 0) -> Iterator[Notes]:
        """Run something once for any `point` of a shape. It may not have effects."""
        outer, scope = self.state, self.scope
        self.state = outer.fork(inside(point(shape, self.depth), shape))
        care = self.state.guard
        self.scope |= depth_bit(self.depth) | mask
        self.depth += 1
        try:
            with self.noting() as notes:
                yield notes
                self.leave(outer)
                writes = (x for x in notes.accesses if x.writes and outer.has(x.view.storage))
                if self.state.world != outer.world or any(writes):
                    raise Undecided("the body of this op has effects")
            checks = [(key, restrict(term, care)) for key, term in notes.checks if care != 0]
            notes.checks = []
            self.notes.absorb(notes)
        finally:
            self.state, self.scope, self.depth = outer, scope, self.depth - 1
        for message, term in checks:  # each is one assertion about all the points
            self.passes(message, (shape, term))

    def leave(self, outer: State) -> None:
        """End a body or an iteration, which may free only what it has allocated."""
        for storage in self.state.alive.differences(outer.alive):
            alive = self.state.alive.get(storage, 0)
            if storage not in outer.alive:
                self.lose(storage, self.state.guard, alive)
            else:
                claim = "no iteration frees a buffer that others share"
                self.require(implies(outer.alive[storage], alive), claim)

    def lose(self, storage: Storage, *conditions: Term) -> None:
        if storage.owner == "heap" and (case := both(*conditions)) != 0:
            self.notes.leaks.append((storage, case))

    def allocate(
        self,
        key: Hashable,
        shape: Index,
        element: Type,
        owner: str,
        layout: tuple[Term, Index] | None = None,
    ) -> Storage:
        """Each run of a loop's body gets the same object for the same allocation."""
        key = key, self.path, shape, layout, owner
        if key not in self.storages:
            offset, strides = layout or (0, dense_strides(shape))
            self.storages[key] = Storage(shape, offset, strides, element, owner, self.op)
        storage = self.storages[key]
        for part in (storage, *storage.sections.values()):
            self.state.contents.pop(part, None)
        self.state.alive[storage] = 1
        if owner == "stack":
            self.stack.append(storage)
        return storage

    def shape_of(self, value: Tensor | Memref) -> Index:
        guard = self.state.guard
        if isinstance(value, Tensor):
            return tuple([restrict(size, guard) for size in value.shape])
        options = self.options(value)
        if len({len(view.shape) for _, view in options}) > 1:
            raise Undecided("the rank of this buffer depends on the path")
        ranks = range(len(options[0][1].shape))
        sizes = (first_of([(c, view.shape[d]) for c, view in options]) for d in ranks)
        return tuple([restrict(size, guard) for size in sizes])

    def options(self, memref: Memref) -> list[tuple[Term, View]]:
        found = memref.under(self.state.guard)
        if not found:
            raise Undecided("this memref is undefined")
        if len(found) > 1 or found[0][0] != 1:
            self.expect(either(*(when for when, _ in found)), "its memrefs are defined")
        return found

    def touch(self, view: View, when: Term, writes: bool, lanes: Lanes | None = None) -> None:
        storage, access = (
            view.storage.root,
            Access(view, both(self.state.guard, when), writes, self.op, lanes),
        )
        alive = self.state.is_alive(storage)
        if alive != 1 or writes:
            some = both(when, negated(is_empty(view.shape)))
            self.expect(alive, "the buffer has not been freed", some)
            if writes and storage.read_only:
                self.expect(0, f"it does not write {storage.read_only}", some)
            if writes:
                self.expect(view.is_injective, "the elements that it writes are distinct", some)
        for link in view.chain():
            if isinstance(link.step, Strides) and link.parent:
                index = point(view.shape, self.depth)
                place = link.parent.place_of(view, index)
                claim = "the view stays within its storage"
                self.expect(inside(place, link.parent.shape), claim, access.reaches(index))
        for read in self.pending if writes else ():
            index = any_index(read.view.shape, "pending")
            clash = both(read.reaches(index), access.covers(read.view, index))
            self.require(negated(clash), "no task may yet read what it writes")
        self.notes.accesses.append(access)

    def read(self, value: Tensor | Memref, lanes: Lanes | None = None) -> Tensor:
        if isinstance(value, Tensor):
            shape = self.shape_of(value)
            return value if shape == value.shape else Tensor(shape, value.at)
        options = self.options(value)
        for when, view in options:
            self.touch(view, when, False, lanes)
        parts = [(when, self.state.read(view, when, value.names)) for when, view in options]
        if len(parts) == 1:
            return Tensor(self.shape_of(value), parts[0][1].at)
        return Tensor(self.shape_of(value), lambda i: first_of([(c, x.at(i)) for c, x in parts]))

    def write(
        self, memref: Memref, tensor: Tensor, lanes: Lanes | None = None, *, unless: Term = 0
    ) -> None:
        if memref.is_read_only:
            self.expect(unless, "it does not write a buffer that was taken as read-only")
        for option, view in self.options(memref):
            if both(self.state.guard, when := both(option, negated(unless))) != 0:
                self.touch(view, when, True, lanes)
                self.state.write(view, tensor, restrict(when, self.state.guard), lanes)


def _sort_of(node: Node) -> Hashable:
    return node.key, node.type, tuple(len(shape) for shape, _ in node.parts)


def _may_agree(left: Node, right: Node) -> bool:
    shapes = zip(left.parts, right.parts, strict=True)
    sizes = (pair for (a, _), (b, _) in shapes for pair in zip(a, b, strict=True))
    return not any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in sizes)
