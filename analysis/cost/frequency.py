"""How often each block runs, and what sizes add up to over all those runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from insitu.analysis.cost.extents import Extents
from insitu.analysis.cost.sums import Range, sum_over
from insitu.analysis.cost.trips import block_weights, comparison, while_trips
from insitu.ir.affine import Dim
from insitu.ir.call_graph import CallGraph
from insitu.ir.indices import Counter, Formula, Indices, Term, combine, counters, unknowns, width
from insitu.ir.program import Block, Op, Program, Value, is_function, is_public
from insitu.rules.options import Options

_BRANCHES = ("scf.if", "affine.if")
_UNCOUNTED_LOOPS = ("scf.for", "affine.for", "affine.parallel")
_PER_ELEMENT = ("tensor.generate", "tensor.pad")
_MOST_PASSED = 256  # different rows of constants that one function is called with

Passed = tuple[tuple[Value, int], ...]  # the arguments of a function that a call sets to constants


class _Nest(Struct, frozen=True, eq=False):
    """A block runs `scale * prod(factors)` times for each point of the ranges, in each call."""

    function: Op | None = None
    scale: float = 1.0
    ranges: tuple[Range, ...] = ()
    factors: tuple[Term, ...] = ()

    def times(self, scale: float) -> _Nest:
        return self if scale == 1 else replace(self, scale=self.scale * scale)

    def knows(self, *terms: Term) -> bool:
        known = {range_.counter for range_ in self.ranges}
        return all(value in known for term in terms for value in unknowns(term))


class Frequencies:
    """Expected counts in a tensor or buffer program, each public function being called once."""

    def __init__(self, program: Program, options: Options, indices: Indices) -> None:
        self.extents = Extents(indices)
        self.call_graph = CallGraph(program)
        self.took_odds = False  # whether any count so far rests on the odds of a branch
        self._options = options
        self._indices = indices
        self._owners: dict[Block, tuple[Op, Block | None, int]] = {}
        self._nests: dict[Block, _Nest] = {}
        self._sums: dict[tuple[_Nest, tuple[Term, ...], Passed], float] = {}
        self._calls: dict[Op | None, dict[Passed, float]] = {}
        self._index(program.module, None)
        self._count_calls()

    def total(self, block: Block, factors: Sequence[Term] = ()) -> float:
        """The sum, over all executions of the block, of the product of the factors."""
        nest = self._nest(block)
        calls = self._calls.get(nest.function, {(): 1.0})
        return sum(times * self._sum(nest, factors, passed) for passed, times in calls.items())

    def per_call(self, block: Block, factors: Sequence[Term] = ()) -> float:
        """The same sum, for the average call of the function around the block."""
        nest = self._nest(block)
        calls = self._calls.get(nest.function, {})
        if len(calls) > 1:
            return self.total(block, factors) / sum(calls.values())
        return self._sum(nest, factors, next(iter(calls), ()))

    def function(self, block: Block) -> Op | None:
        return self._nest(block).function

    def runs_once(self, loop: Op) -> bool:
        return self._indices.trips(loop) == 1

    def follows_counters(self, block: Block) -> bool:
        """True if it runs on some trips of the loops around it and not on others."""
        nest = self._nest(block)
        bounds = (bound for each in nest.ranges for bound in (each.start, each.stop))
        return not all(isinstance(term, int) for term in (*nest.factors, *bounds))

    def once(self, factors: Sequence[Term]) -> float:
        """The product of the factors on each loop's first trip, in the call where it is least."""
        terms = [self._at_start(factor) for factor in factors]
        owners = (self._indices.definitions.get(v) for term in terms for v in unknowns(term))
        calls = next((self._calls[op] for op in owners if op in self._calls), None)
        return min(self._sum(_OUTSIDE, terms, passed) for passed in calls or [()])

    def _sum(self, nest: _Nest, factors: Sequence[Term], passed: Passed) -> float:
        constant, others = 1, []
        for factor in factors:
            if isinstance(factor, int):
                constant *= factor
            else:
                others.append(factor)
        key = nest, tuple(others), passed
        if key not in self._sums:
            terms = [*nest.factors, *map(self.extents.resolve, key[1])]
            terms = [_given(term, dict(passed)) for term in terms] if passed else terms
            self._sums[key] = nest.scale * sum_over(nest.ranges, terms, self._assumed)
        return max(constant, 0) * self._sums[key]

    def _assumed(self, value: Value) -> int:
        # A counter lies within its unknown bound, or `min(tile, bound - counter)` would vanish.
        return self._options.assume_size // (2 if self._indices.counter(value) else 1)

    def _at_start(self, term: Term) -> Term:
        term = self.extents.resolve(term)
        if isinstance(term, int):
            return term
        if isinstance(term, Value):
            counter = self._indices.counter(term)
            return self._at_start(self._indices.term(counter.start)) if counter else term
        return combine(term.operator, self._at_start(term.left), self._at_start(term.right))

    def _index(self, op: Op, parent: Block | None) -> None:
        for position, region in enumerate(op.regions):
            for block in region:
                self._owners[block] = op, parent, position
                for inner in () if block.is_scalar else block.ops:
                    if inner.regions:
                        self._index(inner, block)

    def _count_calls(self) -> None:
        graph = self.call_graph
        for group in reversed(graph.groups):
            members = set(group)
            calls: defaultdict[Passed, float] = defaultdict(float)
            for function in group:
                calls[()] += is_public(function)
                for call, block in graph.sites[function]:
                    nest = self._nest(block)
                    if nest.function in members:
                        continue
                    for outer, times in self._calls.get(nest.function, {(): 1.0}).items():
                        passed = self._passed(call, function, outer)
                        calls[passed] += times * self._sum(nest, (), outer)
            found = {passed: times for passed, times in calls.items() if times}
            if graph.is_recursive(group):
                found = {(): sum(found.values()) * max(self._options.assume_trips, 1)}
            elif len(found) > _MOST_PASSED:
                found = {(): sum(found.values())}
            self._calls.update(dict.fromkeys(group, found))

    def _passed(self, call: Op, callee: Op, outer: Passed) -> Passed:
        if call.name != "func.call" or not callee.regions[0]:
            return ()
        terms = (
            (argument, _given(self.extents.resolve(self._indices.term(operand)), dict(outer)))
            for operand, argument in zip(call.operands, callee.body.arguments, strict=True)
            if width(argument.type) > 1
        )
        return tuple([(argument, term) for argument, term in terms if isinstance(term, int)])

    def _nest(self, block: Block) -> _Nest:
        if block not in self._nests:
            op, parent, position = self._owners[block]
            outer = _OUTSIDE if parent is None else self._nest(parent)
            nest, region = self._enter(op, position, outer), op.regions[position]
            self.took_odds |= len(region) > 1
            weights = block_weights(region, self._indices, self._options)
            self._nests.update(zip(region, map(nest.times, weights), strict=True))
        return self._nests[block]

    def _enter(self, op: Op, position: int, nest: _Nest) -> _Nest:
        """The nest of one of the op's regions."""
        if is_function(op):
            return _Nest(op)
        if op.name in _BRANCHES:
            return self._branch(op, position, nest)
        if op.name == "scf.index_switch":
            chosen, cases = self._indices.constant(op.operands[0]), op.get("cases")
            if chosen is None:
                self.took_odds = True
                return nest.times(1 / len(op.regions))
            return nest.times(position == (cases.index(chosen) + 1 if chosen in cases else 0))
        if op.name == "scf.while":
            trips = while_trips(op, self._indices)
            trips = self._options.assume_trips if trips is None else trips
            return nest.times(trips + (position == 0))  # the test runs once more than the body
        if found := counters(op):
            for counted in found:
                nest = self._loop(counted, nest)
            return nest
        if op.name in _UNCOUNTED_LOOPS:
            return nest.times(self._options.assume_trips)
        if op.name in _PER_ELEMENT:
            return replace(nest, factors=(*nest.factors, *self.extents.shape(op.result)))
        if op.indexing_maps is not None:
            return replace(nest, factors=(*nest.factors, *self._iteration_space(op)))
        return nest

    def _branch(self, op: Op, position: int, nest: _Nest) -> _Nest:
        holds = comparison(op.operands[0], self._indices) if op.name == "scf.if" else None
        if holds is None or not nest.knows(holds := self.extents.resolve(holds)):
            odds, self.took_odds = self._options.assume_odds, True
            return nest.times(1 - odds if position else odds)
        taken = combine("+", 1, combine("*", holds, -1)) if position else holds
        return replace(nest, factors=(*nest.factors, taken))

    def _loop(self, counter: Counter, nest: _Nest) -> _Nest:
        bounds = (counter.start, counter.stop, counter.step)
        start, stop, step = (self.extents.resolve(self._indices.term(bound)) for bound in bounds)
        if not nest.knows(start, stop, step):
            return nest.times(self._options.assume_trips)
        return replace(nest, ranges=(*nest.ranges, Range(counter.value, start, stop, step)))

    def _iteration_space(self, op: Op) -> list[Term]:
        assert op.indexing_maps is not None
        sizes: dict[int, Term] = {}
        for operand, map_ in zip(op.operands, op.indexing_maps.value, strict=False):
            for result, size in zip(map_.results, self.extents.shape(operand), strict=False):
                if isinstance(result, Dim) and not isinstance(sizes.get(result.position), int):
                    sizes[result.position] = size
        return list(sizes.values())


_OUTSIDE = _Nest()


def _given(term: Term, numbers: Mapping[Value, int]) -> Term:
    if isinstance(term, Formula):
        return combine(term.operator, _given(term.left, numbers), _given(term.right, numbers))
    return term if isinstance(term, int) else numbers.get(term, term)
