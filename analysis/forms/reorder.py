"""The liberty `reorder`: the orders that are worth a plan, and bounds that hold for all orders."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise, product

from insitu.analysis.budget import Budget, Work
from insitu.analysis.forms.dependences import Dependences, Orders
from insitu.analysis.forms.enumeration import every_order
from insitu.analysis.forms.floor import least_in_any_order
from insitu.analysis.forms.form import Form
from insitu.analysis.forms.hazards import reads_first, targets_first
from insitu.analysis.memory.finish import Finished
from insitu.analysis.memory.order.forcing import Forcing
from insitu.analysis.memory.order.precedence import Edge, Order, Precedence
from insitu.analysis.memory.order.relaxation import Relaxation
from insitu.analysis.memory.order.search import hastened, listed_order, lowest_order
from insitu.analysis.memory.relax.bounding import Bounding
from insitu.analysis.memory.relax.problems import Estimates
from insitu.analysis.memory.relax.sharing import viewed
from insitu.analysis.solve.pose import prices_of
from insitu.ir import Block, Op, Program
from insitu.rules.model.graph import Graph
from insitu.rules.model.views import Border
from insitu.rules.options import CRITERIA, SCHEDULED

Hazards = Callable[[Precedence], Iterator[Edge]]

_OF_DATA = tuple(name for name in CRITERIA if name not in SCHEDULED)
_BOTH: tuple[Hazards, ...] = reads_first, targets_first
_MOST_ORDERS = 120  # that are all planned


class Reordering:
    """`graph` describes the program in its own order."""

    def __init__(self, graph: Graph, budget: Budget) -> None:
        self._graph, self._options, self._budget = graph, graph.options, budget
        self._prices = prices_of(graph)
        self._dependences = Dependences(graph.program, graph.indices)
        self._blocks = self._dependences.blocks
        self._is_memory_first = (
            self._options.criteria[0] in SCHEDULED or self._options.memory_limit is not None
        )
        self._lowest: dict[object, Order] = {}  # for the problems that have been searched
        self._bounding: Bounding | None = None
        # The relaxations know only the built-in moves, and any order may get a plugin's offer.
        if not graph.registry.moves and (self._is_memory_first or "peak" in self._options.criteria):
            self._bounding = Bounding(graph, self._prices, self._blocks, budget)
            for each in (each for row in self._bounding.entries for each in row):
                self._lowest[each.problem.tasks, each.problem.held] = each.lowest.order
        self.has_listed_every_order = False

    @property
    def floors(self) -> dict[str, float]:
        return self._bounding.floors if self._bounding else {}

    @property
    def forcing(self) -> Forcing | None:
        return self._bounding.forcing if self._bounding else None

    def data_floors(self, finished: Finished) -> dict[str, float]:
        """`finished` is a plan in any order."""
        if self._graph.registry.moves:
            return {}
        return least_in_any_order(self._graph, self._blocks, finished, self._budget)

    def forms(self, *, is_greedy: bool) -> Iterator[Form]:
        """A greedy strategy gets a list scheduler's order besides the program's own."""
        seen: set[object] = set()
        for orders, aims in self._greedy() if is_greedy else self._promising():
            if (key := frozenset(orders.items())) not in seen:
                seen.add(key)
                moved = sum(map(_moved, orders.values()))
                yield Form(self._dependences.reordered(orders), self._floors(orders), aims, moved)

    def lowest(self, *, is_greedy: bool) -> Program:
        """In the order that is likely to have the lowest peak."""
        return self._dependences.reordered(self._lowest_orders(is_greedy=is_greedy))

    def lowest_throughout(self, *, is_greedy: bool) -> Program:
        """Likewise, and low below the peak too: each weight's update follows its gradient."""
        ranks = self._ranks(self._lowest_orders(is_greedy=is_greedy))
        orders = self._scheduled((), lambda p: hastened(p, p.ordered_by(ranks), self._budget))
        return self._dependences.reordered(orders)

    def _lowest_orders(self, *, is_greedy: bool) -> Orders:
        return (list(self._greedy())[-1] if is_greedy else next(self._promising()))[0]

    def _greedy(self) -> Iterator[tuple[Orders, tuple[str, ...] | None]]:
        yield {}, None
        yield self._scheduled(_BOTH, lambda problem: listed_order(problem, self._budget)), None

    def _promising(self) -> Iterator[tuple[Orders, tuple[str, ...] | None]]:
        """With the criteria that each may lower."""
        found: list[tuple[Orders, tuple[str, ...] | None]] = [({}, None)]
        found += [(self._avoiding(kinds), _OF_DATA) for kinds in (_BOTH, _BOTH[:1], _BOTH[1:])]
        if self._is_memory_first:
            lowest = [self._scheduled(kinds, self._lowest_order) for kinds in (_BOTH, ())]
            found += [(orders, SCHEDULED) for orders in (*lowest, self._by_the_bound())]
            found.sort(key=lambda pair: self._promise(pair[0]))
        yield from found
        if not self._is_memory_first:
            yield self._scheduled(_BOTH, self._lowest_order), None
        if (every := self._every_order()) is not None:
            yield from ((orders, self._options.criteria[:1]) for orders in every)
            self.has_listed_every_order = True

    def _avoiding(self, kinds: Sequence[Hazards]) -> Orders:
        blocks = self._blocks.values()
        return _changed({each.block: _preferring(each, kinds).sorted() for each in blocks})

    @cached_property
    def _estimates(self) -> Estimates:
        return Estimates(self._graph, self._prices.size)

    def _lowest_order(self, problem: Relaxation) -> Order:
        key = problem.tasks, problem.held
        if key not in self._lowest:
            self._lowest[key] = lowest_order(problem, self._budget).order
        return self._lowest[key]

    def _scheduled(
        self, kinds: Sequence[Hazards], order_of: Callable[[Relaxation], Order]
    ) -> Orders:
        orders = {}
        for block, precedence in self._blocks.items():
            problem = self._estimates.of(precedence := _preferring(precedence, kinds))
            ops = [problem.tasks[task].op for task in order_of(problem)]
            orders[block] = self._around(precedence, ops)
        return _changed(orders)

    def _by_the_bound(self) -> Orders:
        """The order in which each public function's first bounding problem is lowest."""
        firsts = [row[0] for row in self._bounding.entries if row] if self._bounding else []
        ops = (each.problem.tasks[task].op for each in firsts for task in each.lowest.order)
        rank, orders = {op: n for n, op in enumerate(ops)}, {}
        for block, precedence in self._blocks.items():
            tasks = sorted((op for op in block.ops if op in rank), key=rank.__getitem__)
            orders[block] = self._around(precedence, tasks)
        return _changed(orders)

    def _around(self, precedence: Precedence, tasks: Sequence[Op]) -> Order:
        """All the ops, with the tasks in this order. A fill waits for the task that needs it."""
        chain, listed = [precedence.positions[op] for op in tasks], precedence.sorted()
        rank = {position: n for n, position in enumerate(chain)}
        if chain == [position for position in listed if position in rank]:
            return listed
        edges, after, needed_by = list(pairwise(chain)), precedence.after(), dict[int, int]()
        for position in reversed(listed):
            first = min((needed_by[later] for later in after[position]), default=len(chain))
            needed_by[position] = rank.get(position, first)
            if first and position not in rank and precedence.ops[position] in self._made_on_demand:
                edges.append((chain[first - 1], position))
        return precedence.with_edges(edges).sorted()

    @cached_property
    def _made_on_demand(self) -> set[Op]:
        """Ops whose bytes the relaxation counts only while they are read."""
        graph = self._graph
        nodes = (write.node for write in graph.writes)
        return {n.op for n in nodes if n.refill or viewed(graph, n) or isinstance(n.view, Border)}

    def _every_order(self) -> list[Orders] | None:
        ops = sum(len(block.ops) for block in self._blocks)
        most = min(self._budget.steps(Work.FORMS).left // max(ops, 1), _MOST_ORDERS)
        rows = []
        for precedence in self._blocks.values():
            if (row := every_order(precedence, most)) is None:
                return None
            rows.append(row)
            most //= len(row)
        return [_changed(dict(zip(self._blocks, each, strict=True))) for each in product(*rows)]

    def _floors(self, orders: Orders) -> dict[str, float]:
        return self._bounding.floors_in(self._ranks(orders)) if self._bounding else {}

    def _promise(self, orders: Orders) -> tuple[float, int]:
        """The lower, the sooner it is tried."""
        ranks = self._ranks(orders)
        estimate = sum(problem.peak(problem.ordered_by(ranks)) for problem in self._estimated)
        return self._floors(orders).get("peak", 0), estimate

    @cached_property
    def _estimated(self) -> list[Relaxation]:
        return [self._estimates.of(precedence) for precedence in self._blocks.values()]

    def _ranks(self, orders: Orders) -> dict[Op, int]:
        """Each op before those in its regions."""
        rank: dict[Op, int] = {}
        pending = [self._graph.program.module]
        while pending:
            rank[op := pending.pop()] = len(rank)
            for block in (b for region in op.regions for b in region):
                pending += [block.ops[n] for n in orders.get(block, range(len(block.ops)))][::-1]
        return rank


def _preferring(precedence: Precedence, kinds: Sequence[Hazards]) -> Precedence:
    edges = [edge for kind in kinds for edge in kind(precedence)]
    return precedence.preferring(edges) if edges else precedence


def _changed(orders: dict[Block, Order]) -> Orders:
    return {block: order for block, order in orders.items() if list(order) != sorted(order)}


def _moved(order: Order) -> int:
    """The fewest ops that must move to give it: those outside a longest rising subsequence."""
    tails: list[int] = []
    for position in order:
        length = bisect_left(tails, position)
        tails[length : length + 1] = [position]
    return len(order) - len(tails)
