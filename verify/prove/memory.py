"""What storage holds: the writes made to it, newest first."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import NamedTuple

from insitu.ir import Op
from insitu.verify.prove.choices import (
    below,
    both,
    choose,
    cuts_in,
    first_of,
    inside,
    ite,
    negated,
    restrict,
)
from insitu.verify.prove.layers import Layer, box_of, clipped
from insitu.verify.prove.steps import Slice
from insitu.verify.prove.storage import Storage, View
from insitu.verify.prove.tables import Table
from insitu.verify.prove.tensors import Lanes, Node, Tensor, filled
from insitu.verify.prove.terms import MAYBE_UNDEFINED, UNDEFINED, Index, Term

_MOST_CUTS = 16
_MOST_NAMINGS = 16

Names = Mapping[Node, Term]


@dataclass(frozen=True, slots=True)
class Memref:
    """Each view that it may be, under conditions that exclude each other."""

    options: tuple[tuple[Term, View], ...]
    # For the base buffer of `extract_strided_metadata`, the memref that it came from.
    described: Memref | None = None
    # One buffer may hold several of the tensor program's values, such as an init and what a loop
    # carries. These are the ones that a read through this memref is likely to be after, and when.
    names: Names = field(default_factory=dict, compare=False)
    is_read_only: bool = False  # by the word of the `to_buffer` that it comes from

    @staticmethod
    def of(view: View) -> Memref:
        return Memref(((1, view),))

    def under(self, guard: Term) -> list[tuple[Term, View]]:
        if len(self.options) == 1 and self.options[0][0] == 1:
            return list(self.options)
        return [(restrict(c, guard), view) for c, view in self.options if both(c, guard) != 0]


class Write(Layer):
    __slots__ = ("condition", "is_for", "lanes", "tensor", "unnamed", "view")

    def __init__(
        self,
        before: Contents,
        condition: Term,
        view: View,
        tensor: Tensor,
        lanes: Lanes | None,
        is_for: Mapping[Node, int] | None = None,
    ) -> None:
        before = _with_few_names(before) if is_for else before
        super().__init__(before, view.cover(box_of(view.shape)))
        self.condition, self.view, self.tensor, self.lanes = condition, view, tensor, lanes
        self.is_for = is_for  # no write, but other names for what is there, each with its rank
        self.unnamed: Unnamed | None = _unnamed(before) if is_for else None

    def pieces(self, names: Names) -> list[tuple[Term, Tensor]]:
        """What a read that is after these names gets, and when. See `Memref.names`."""
        if self.is_for is None:
            return [(1, self.tensor)]
        wanted = sorted((x for x in names if x in self.is_for), key=self.is_for.__getitem__)
        return [(names[node], node.tensor(self.view.shape)) for node in reversed(wanted)]


class Join:
    __slots__ = ("condition", "otherwise", "then", "unnamed")

    def __init__(self, condition: Term, then: Contents, otherwise: Contents) -> None:
        self.condition = condition
        self.then, self.otherwise = _with_few_names(then), _with_few_names(otherwise)
        (one, depth), (other, its_depth) = _unnamed(self.then), _unnamed(self.otherwise)
        self.unnamed: Unnamed | None = (one, max(depth, its_depth)) if one is other else None


Contents = Write | Join | None  # None is what the storage began with
Unnamed = tuple[Contents, int]


def _unnamed(contents: Contents) -> Unnamed:
    """The same contents without the names given since the last write, and how deep it lies."""
    if contents is None or contents.unnamed is None:
        return contents, 0
    older, depth = contents.unnamed
    return older, depth + 1


def _with_few_names(contents: Contents) -> Contents:
    """Names only guide a read, which has to pass through each of them."""
    older, depth = _unnamed(contents)
    return contents if depth < _MOST_NAMINGS else older


def contents_of(contents: Contents, view: View, care: Term, names: Names) -> Tensor:
    """What a view holds, on the paths where `care` is true."""
    is_whole = isinstance(contents, Write) and contents.view is view and contents.condition == 1
    if is_whole and isinstance(contents, Write) and not (contents.lanes or contents.is_for):
        return Tensor(view.shape, contents.tensor.at)
    return Tensor(view.shape, lambda index: _element(contents, view, index, care, names, {}))


def _element(
    contents: Contents, view: View, index: Index, care: Term, names: Names, joins: dict[Join, Term]
) -> Term:
    found: list[tuple[Term, Term]] = []
    left, box = care, view.cover(clipped(box_of(view.shape), index))
    while isinstance(contents := Layer.nearest(contents, box), Write):
        for when, tensor in contents.pieces(names):
            within, own = contents.view.find(view, index)
            within = both(within, when)
            if contents.lanes and within != 0:
                within = both(within, contents.lanes(own))
            within = both(within, contents.condition)
            if both(left, within) != 0:
                found.append((within, tensor.at(own)))
                if (rest := both(left, negated(within))) == 0:
                    return first_of(found)
                if cuts_in(rest) <= max(cuts_in(left), _MOST_CUTS):  # it serves only to stop early
                    left = rest
        contents = contents.before
    if contents is None:
        initial, whole = view.storage.initial, view.storage.whole
        return first_of(
            [*found, (1, initial.at(whole.place_of(view, index)) if initial else UNDEFINED)]
        )
    if contents not in joins:
        join = contents
        joins[join] = choose(
            restrict(join.condition, care),
            lambda: _element(join.then, view, index, care, names, joins),
            lambda: _element(join.otherwise, view, index, care, names, joins),
        )
    return first_of([*found, (1, joins[contents])])


@dataclass(frozen=True, slots=True)
class Access:
    view: View
    guard: Term
    writes: bool
    op: Op
    lanes: Lanes | None = None

    def reaches(self, index: Index) -> Term:
        lanes = self.lanes(index) if self.lanes else 1
        return both(self.guard, inside(index, self.view.shape), lanes)

    def covers(self, view: View, index: Index) -> Term:
        """Whether this write may change an element of a view."""
        if view.storage is not self.view.storage:
            return both(self.guard, view.shares_bytes(self.view))
        within, own = self.view.find(view, index)
        return both(self.guard, within, self.lanes(own) if self.lanes and within != 0 else 1)

    def meets(self, access: Access, elsewhen: Callable[[Term], Term]) -> Term:
        """Whether it may share bytes of an arena with an access that another iteration makes."""
        (start, end), (other_start, other_end) = self.view.span, map(elsewhen, access.view.span)
        return both(below(start, other_end), below(other_start, end))


class Hint(NamedTuple):
    """Under a condition, a tensor that a view holds is as good as one of the tensor program's.

    With `is_older`, it is the node that is as good as the tensor, which the view held before.
    """

    node: Node
    when: Term
    tensor: Tensor
    view: View
    is_older: bool = False


Hints = Table[Node, tuple[Hint, ...]]


@dataclass(slots=True)
class State:
    guard: Term  # what holds on the paths that lead here
    world: Term  # all that has been printed, or done by ops of unknown effect
    contents: Table[Storage, Contents] = field(default_factory=Table)
    alive: Table[Storage, Term] = field(default_factory=Table)  # all but globals and sections
    hints: Hints = field(default_factory=Table)

    def fork(self, condition: Term = 1) -> State:
        guard = both(self.guard, condition)
        return State(guard, self.world, self.contents.copy(), self.alive.copy(), self.hints.copy())

    def has(self, storage: Storage) -> bool:
        return storage.root in self.alive or storage.root.owner == "global"

    def is_alive(self, storage: Storage) -> Term:
        alive: Term = self.alive.get(storage.root, int(storage.root.owner == "global"))
        return alive

    def read(self, view: View, condition: Term = 1, names: Names | None = None) -> Tensor:
        care = both(self.guard, condition)
        return contents_of(self.contents.get(view.storage), view, care, names or {})

    def hold(self, view: View, nodes: Sequence[Node], when: Term, *, is_new: bool) -> None:
        """A view holds these tensors. What is known of it so far must still be true.

        If it `is_new`, reads give the tensors, and else what they gave before.
        """
        if is_new:
            mask = reduce(or_, (node.mask for node in nodes), MAYBE_UNDEFINED)
            new = nodes[0] if len(nodes) == 1 else Node("held", nodes[0].type, mask)
            last = self.contents.get(view.storage)
            is_exact = len(nodes) > 1 or not new.mask & MAYBE_UNDEFINED
            if is_exact and isinstance(last, Write) and last.lanes:  # some elements were spared
                self._hint(Hint(new, both(self.guard, when), self.read(view, when), view, True))
            self.write(view, new.tensor(view.shape), when)
            if len(nodes) == 1:
                return
        held = self.read(view, when)
        for node in nodes:
            self._hint(Hint(node, both(self.guard, when), held, view))
        self.name(view, nodes, when)

    def _hint(self, hint: Hint) -> None:
        self.hints[hint.node] = (*self.hints.get(hint.node, ()), hint)

    def name(self, view: View, nodes: Sequence[Node], when: Term) -> None:
        before, ranks = self.contents.get(view.storage), {x: at for at, x in enumerate(nodes)}
        if ranks:
            self.contents[view.storage] = Write(before, when, view, filled(view.shape), None, ranks)

    def write(
        self, view: View, tensor: Tensor, condition: Term = 1, lanes: Lanes | None = None
    ) -> None:
        storage = view.storage
        before = self.contents.get(storage)
        if condition == 1 and not lanes:
            if view.parent is None:
                before = None
            elif isinstance(before, Write) and before.view is view:
                before = before.before
        self.contents[storage] = Write(before, condition, view, tensor, lanes)
        if storage.root.sections:
            for other in (storage.root, *storage.root.sections.values()):
                if other is not storage and (other in self.contents or other.initial):
                    self._spoil(other, view, both(condition, view.shares_bytes(other.whole)))

    def _spoil(self, storage: Storage, written: View, condition: Term) -> None:
        if condition == 1 and storage.arena:
            del self.contents[storage]
        elif condition != 0:
            view, (start, end) = storage.whole, written.storage.span
            if not storage.arena and len(storage.shape) == 1:
                view = view.through(Slice.box((start,), (end - start,)), start, (1,))
            before = self.contents.get(storage)
            self.contents[storage] = Write(before, condition, view, filled(view.shape), None)


def joined(arms: Sequence[tuple[Term, State]], guard: Term) -> State:
    """The state of the first arm whose condition holds, or else of the last."""
    state = arms[-1][1].fork()
    state.guard = guard
    for condition, arm in reversed(arms[:-1]):
        state.world = ite(condition, arm.world, state.world)
        for storage in state.contents.differences(arm.contents):
            then, otherwise = arm.contents.get(storage), state.contents.get(storage)
            if then is not otherwise:
                state.contents[storage] = Join(condition, then, otherwise)
        for storage in state.alive.differences(arm.alive):
            flags = arm.alive.get(storage, 0), state.alive.get(storage, 0)
            state.alive[storage] = ite(condition, *flags)
        for node in state.hints.differences(arm.hints):
            sides = arm.hints.get(node, ()), state.hints.get(node, ())
            state.hints[node] = _joined_hints(condition, *sides)
    return state


def _joined_hints(
    condition: Term, then: Sequence[Hint], otherwise: Sequence[Hint]
) -> tuple[Hint, ...]:
    shared = [hint for hint in then if hint in otherwise]
    sides = (condition, then), (negated(condition), otherwise)
    own = (x._replace(when=both(c, x.when)) for c, hints in sides for x in hints if x not in shared)
    return *shared, *own
