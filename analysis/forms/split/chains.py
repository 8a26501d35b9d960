"""The chains that are offered.

A chain ends in a structured op, and is cut along one dimension of its result. It takes in each
producer that only the chain uses, back to some op. All its ops then run where the last one stood.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from heapq import heappop, heappush
from itertools import zip_longest
from math import lcm, prod

from msgspec import Struct

from insitu.analysis.forms.dependences import Dependences, Motion, is_tensor
from insitu.analysis.forms.editing import RESHAPES, VIEWS, Uses
from insitu.analysis.forms.split.windows import (
    Cut,
    Window,
    covering,
    cut,
    is_plain,
    shape_of,
    updates_of,
)
from insitu.analysis.memory.order.precedence import Precedence
from insitu.ir import Op, Value
from insitu.ir.types import element_bytes
from insitu.rules.extract.dialects.linalg import structured
from insitu.rules.extract.dialects.tensor import tensor_type

_MOST_OPS = 160  # in one chain
_INNERMOST = 8
_MOST_PEELED = 12  # slices that a border clips. Each is a copy of the chain's code


class Run(Struct, frozen=True):
    """Slices of one shape, in a row."""

    first: range
    trips: int


class Chain(Struct, frozen=True, eq=False, dict=True):
    cuts: tuple[Cut, ...]  # in the program's order
    start: int  # the position of its first op in their block

    @property
    def last(self) -> Cut:
        return self.cuts[-1]

    @cached_property
    def made(self) -> dict[Value, Window]:
        return {v: w for c in self.cuts for v, w in zip(c.op.results, c.results, strict=True)}

    @cached_property
    def inputs(self) -> set[Value]:
        return {value for each in self.cuts for value, _ in each.needs} - self.made.keys()

    @cached_property
    def weight(self) -> int:
        """Its ops. Those whose innermost loop is cut count for more, as they may not vectorize."""
        ranks = ((each.window.dim, shape_of(each.op.results[0])) for each in self.cuts)
        return sum(_INNERMOST if prod(shape[dim + 1 :]) == 1 else 1 for dim, shape in ranks)

    @cached_property
    def _work_by_window(self) -> dict[Window, int]:
        """For one row. A window's dimension does not matter here, and most ops share theirs."""
        found = defaultdict[Window, int](int)
        for each in self.cuts:
            found[each.window] += each.work // each.extent
            for window in filter(None, each.operands):
                found[window] += 0
        return found

    @cached_property
    def _grain(self) -> int:
        """Slices are whole multiples of it, so that they pass the reshapes."""
        return lcm(*(window.per for window in self._work_by_window))

    @cached_property
    def widths(self) -> list[int]:
        """Of the slices, widest first. Each is the thinnest that gives some number of them."""
        units, rest = divmod(self.last.extent, self._grain)
        widths = [] if rest else [self._grain * width for width in _even_widths(units)]
        while widths and self.runs(widths[-1]) is None:
            widths.pop()
        return widths

    def slices(self, width: int) -> int:
        return -(-self.last.extent // width)

    def wide_slices(self, width: int) -> int:
        """The first so many have the full width. The rest have a grain less."""
        count = self.slices(width)
        return count - (count * width - self.last.extent) // self._grain

    def rows(self, width: int, number: int) -> range:
        wide = self.wide_slices(width)
        start, stop = (n * width - max(n - wide, 0) * self._grain for n in (number, number + 1))
        return range(start, stop)

    def runs(self, width: int) -> list[Run] | None:
        """Slices of one width that no border clips make a run. None if too many are left over."""
        numbers, found = range(self.slices(width)), list[Run]()
        if not all(w.rows(self.rows(width, n)) for n in (0, numbers[-1]) for w in self._clipped):
            return None
        for end in (0, -1):
            while numbers and self._is_clipped(rows := self.rows(width, numbers[end])):
                found.append(Run(rows, 1))
                numbers = numbers[:-1] if end else numbers[1:]
                if len(found) > _MOST_PEELED:
                    return None
        seam = max(self.wide_slices(width) - numbers.start, 0)
        for alike in filter(None, (numbers[:seam], numbers[seam:])):
            found.append(Run(self.rows(width, alike[0]), len(alike)))
        return sorted(found, key=lambda run: run.first.start)

    @cached_property
    def _clipped(self) -> list[Window]:
        whole = range(self.last.extent)
        return [w for w in self._work_by_window if w.rows(whole) != w.unclipped(whole)]

    def _is_clipped(self, rows: range) -> bool:
        return any(window.rows(rows) != window.unclipped(rows) for window in self._clipped)

    def extra_work(self, width: int) -> int:
        """Where windows overlap, their ops compute the halo again."""
        if not any(work and w.after > w.before for w, work in self._work_by_window.items()):
            return 0
        runs, work = self.runs(width) or [], self._work_by_window
        done = sum(work[w] * len(w.rows(run.first)) * run.trips for w in work for run in runs)
        return max(done - sum(each.work for each in self.cuts), 0)


class Chains:
    """Of one block."""

    def __init__(self, precedence: Precedence, dependences: Dependences, uses: Uses) -> None:
        self._precedence, self._ops, self._motion = precedence, precedence.ops, dependences.motion
        self._after = precedence.after()
        self._users = defaultdict[Value, list[int]](list)
        for position, values in enumerate(precedence.uses):
            for value in values:
                self._users[value].append(position)
        within = {inner for op in self._ops for inner in op.walk()}
        for value in precedence.defined:
            if not within.issuperset(uses.users[value]):  # a later block uses it
                self._users[value].append(len(self._ops) - 1)
        self._is_joined = cache(self._is_joined_to_its_user)

    def ending_at(self, end: int) -> Iterator[Chain]:
        """Along each dimension, from the shortest to the longest."""
        op = self._ops[end]
        if len(op.results) != 1 or not is_plain(op.result) or op.dialect != "linalg":
            return
        if is_remade(op) or self._is_joined(end) or self._motion(op) is Motion.EFFECT:
            return
        for dim, size in enumerate(shape_of(op.result)):
            last = cut(op, 0, Window(dim, 0, size)) if size > 1 else None
            members = self._longest(end, last) if last else []
            starts = [position for position, each in members if not is_free(each.op)]
            for start, earlier in zip_longest(starts, starts[1:]):
                if earlier is None or not self._is_joined(earlier):
                    cuts = [each for position, each in reversed(members) if position >= start]
                    yield Chain(_trimmed(cuts), start)

    def _longest(self, end: int, last: Cut) -> list[tuple[int, Cut]]:
        """With their positions, from the last back."""
        members, pending = {end: last}, list[int]()
        wanted = defaultdict[Value, list[Window | None]](list)
        found: Cut | None = last
        while len(members) < _MOST_OPS:
            for value, window in found.needs if found else ():
                if value not in wanted and value in self._precedence.defined:
                    heappush(pending, -self._precedence.defined[value])
                wanted[value].append(window)
            if not pending:
                break
            position, found = -heappop(pending), None
            if position not in members and self._may_join(position, end, members):
                found = _cut_for(self._ops[position], wanted)
            if found:
                members[position] = found
        return list(members.items())

    def _may_join(self, position: int, end: int, members: dict[int, Cut]) -> bool:
        op = self._ops[position]
        if not any(map(is_tensor, op.operands)) or op.name == "linalg.fill":
            return False  # each slice that needs it makes it again
        is_own = all(user in members for value in op.results for user in self._users[value])
        may_sink = all(later in members or later > end for later in self._after[position])
        return is_own and may_sink and self._motion(op) is not Motion.EFFECT

    def _is_joined_to_its_user(self, position: int) -> bool:
        """True where a chain gains nothing by ending, since the next op takes no more bytes."""
        op = self._ops[position]
        users = [user for value in op.results for user in self._users[value]]
        if len(users) != 1 or len(op.results) != 1 or not is_plain(op.result):
            return False
        user = self._ops[users[0]]
        if op.name == "tensor.pad":
            return True
        if user.name in RESHAPES:
            return self._is_joined(users[0])
        if not user.indexing_maps or len(user.results) != 1 or not is_plain(user.result):
            return False
        (update,) = updates_of(user)
        in_step = {user.operands[n] for n in update.in_step}
        is_alone = in_step == {op.result} and self._motion(user) is not Motion.EFFECT
        return is_alone and bytes_of(user.result) <= bytes_of(op.result)


def is_remade(op: Op) -> bool:
    """True for a fill or a broadcast, any part of which costs no work to make again."""
    if op.name in ("tensor.empty", "tensor.splat"):
        return True
    return bool(op.indexing_maps and op.results and structured(op).refills)


def bytes_of(value: Value) -> int:
    return prod(shape_of(value)) * element_bytes(tensor_type(value).element)


def _cut_for(op: Op, wanted: dict[Value, list[Window | None]]) -> Cut | None:
    """One that serves all the users of all its results."""
    found: list[Cut] = []
    for number, value in enumerate(op.results):
        for window in dict.fromkeys(wanted.get(value, ())):
            if not window or not (one := cut(op, number, window)):
                return None
            found.append(one)
    if len(found) == 1:
        return found[0]
    window = covering([each.window for each in found])
    return cut(op, 0, window) if window else None


def is_free(op: Op) -> bool:
    return op.name in VIEWS or is_remade(op)


def _trimmed(cuts: list[Cut]) -> tuple[Cut, ...]:
    """A view or a broadcast of what is outside the chain stays outside."""
    kept, made = [], set[Value]()
    for each in cuts:
        if not made.isdisjoint(each.op.operands) or not is_free(each.op):
            kept.append(each)
            made.update(each.op.results)
    return tuple(kept)


@cache
def _even_widths(units: int) -> list[int]:
    widths = [units]
    while widths[-1] > 1:
        slices = -(-units // (widths[-1] - 1))
        widths.append(-(-units // slices))
    return widths[1:]
