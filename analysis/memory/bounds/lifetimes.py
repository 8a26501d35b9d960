"""When each tensor's storage is surely in use. What is doubtful is left out, to keep bounds sound.

Time is counted in *moments*: the points at which a buffer may be allocated or a function called.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

from msgspec import Struct

from insitu.analysis.cost.frequency import Frequencies
from insitu.analysis.cost.trips import while_trips
from insitu.ir import Op
from insitu.rules.model.demand import taken_up_by
from insitu.rules.model.graph import Graph, Loop, Need, Node, Offer, Point, Scope, Use
from insitu.rules.model.liveness import ahead_of

Span = tuple[int, int]  # from one moment up to, but not including, another


class Access(Struct, frozen=True):
    """An op is sure to need a tensor's buffer, if `user` gets one and makes `move`."""

    node: Node
    spans: tuple[Span, ...]  # the moments from which control gets there
    since: int | None  # from this moment on it has been allocated; None if it is only viewed
    user: Node | None = None
    move: Offer | None = None


class Head(Struct, frozen=True):
    """What a loop carries is `init` on the first trip, and on all if `sent` is stored in it."""

    init: Node
    sent: Node
    loop: Span
    earlier_trips: int  # that are sure to come before some trip, if the loop is an outermost one


class Lifetimes:
    """Only a scope that `runs` has moments. Storage that `persists` outlasts its uses."""

    def __init__(
        self,
        graph: Graph,
        frequencies: Frequencies,
        runs: Callable[[Scope], bool] | None = None,
        *,
        persists: bool = False,
    ) -> None:
        self._graph, self._frequencies, self._persists = graph, frequencies, persists
        self.surely_used = graph.surely_used
        self.takers: dict[Node, list[tuple[Node, Offer]]] = defaultdict(list)
        for node in graph.nodes:
            for move in node.moves:
                for taken in taken_up_by(move):
                    self.takers[taken].append((node, move))
        born = [node for node in graph.nodes if node.may_move or node.source]
        scopes = {node.point: node.scope for node in born}
        scopes |= {write.point: write.node.scope for write in graph.writes}
        self._born = born
        calls = {}
        for function, sites in frequencies.call_graph.sites.items():
            for op, block in sites:
                if op in graph.calls:
                    scopes[graph.calls[op].point] = graph.scopes[block]
                    calls[graph.calls[op].point] = function
        self._points = sorted(
            point for point, scope in scopes.items() if (runs or self._runs)(scope)
        )
        self.moments = len(self._points)
        self._scopes = [scopes[point] for point in self._points]
        self.callees = {n: calls[point] for n, point in enumerate(self._points) if point in calls}
        self.functions = self._functions()  # callees first
        self.accesses: dict[Node, list[Access]] = defaultdict(list)
        for access in self._accesses():
            self.accesses[access.node].append(access)
        self.joins: dict[Node, Node] = {}  # each with the one tensor that is sure to reach it
        self.heads: dict[Node, Head] = {}
        self.outermost = {s: loop for s in graph.scopes.values() if (loop := _outermost(s))}
        self._follow_jumps()
        self.sent_to = {head.sent: carried for carried, head in self.heads.items()}
        self.ranks = self._ranks()
        # The moments that a later trip is sure to come by, or that are in no loop at all.
        self.repeated = [
            moment
            for moment, scope in enumerate(self._scopes)
            if self.outermost.get(scope, scope.loop) is scope.loop and not scope.siblings
        ] * any(head.earlier_trips for head in self.heads.values())

    def moment(self, point: Point) -> int:
        """The first that is not before the point."""
        return bisect_left(self._points, point)

    def ops(self) -> Iterator[tuple[int, Op]]:
        """The ops that make or write a tensor, with their moments."""
        moments = {point: moment for moment, point in enumerate(self._points)}
        events = [(node.point, node.op) for node in self._born]
        events += [(write.point, write.op) for write in self._graph.writes]
        return ((moments[point], op) for point, op in events if point in moments)

    def function(self, node: Node) -> Op:
        return self._function_around(node.scope)

    def function_at(self, moment: int) -> Op:
        return self._function_around(self._scopes[moment])

    def _function_around(self, scope: Scope) -> Op:
        return self._frequencies.function(scope.block) or self._graph.program.module

    def _ranks(self) -> dict[Node, tuple[int, int]]:
        """Each tensor's place in the program, after that of the first in its outermost loop."""
        firsts: dict[Loop | Node, int] = {}
        return {
            node: (firsts.setdefault(self.outermost.get(node.scope, node), rank), rank)
            for rank, node in enumerate(sorted(self._graph.nodes, key=lambda n: (n.point, n.id)))
        }

    def _earlier_trips(self, body: Scope) -> int:
        """A loop of a called function may get its bounds from the caller."""
        function, loop = self._frequencies.function(body.block), body.loop
        if (
            self._persists
            or not (loop and loop.op and function)
            or loop is not self.outermost[body]
        ):
            return 0
        if loop.op.name == "scf.while":
            trips = while_trips(loop.op, self._graph.indices)
        elif (trips := self._graph.indices.trips(loop.op)) is None:
            per_call = self._frequencies.per_call
            is_assumed = (
                body.parent
                and per_call(body.block)
                == per_call(body.parent.block) * self._graph.options.assume_trips
            )
            if self._frequencies.call_graph.sites[function] or not is_assumed:
                return 0
        return min(2, max((self._graph.options.assume_trips if trips is None else trips) - 1, 0))

    def _runs(self, scope: Scope) -> bool:
        return self._frequencies.per_call(scope.block) > 0

    def _span(self, start: Point, end: Point) -> Span:
        return self.moment(start), self.moment(end)

    def _functions(self) -> dict[Op, Span]:
        found = {}
        for function in (f for group in self._frequencies.call_graph.groups for f in group):
            if function.regions[0] and (scope := self._graph.scopes.get(function.body)):
                found[function] = self._span(scope.start, scope.closes)
        return found

    def _accesses(self) -> Iterator[Access]:
        graph = self._graph
        # A fill or broadcast that nothing takes up is dropped, and its reads with it.
        dropped = {n.op: n for n in graph.nodes if n.refill and n.is_lazy and n.is_destination}
        for use in graph.uses:
            is_lent = use.op in graph.calls and not use.inherited  # it may be refilled instead
            is_real = use.feeds in (None, use.node) or is_lent
            if use.need is Need.CONTENTS and use.is_sure and not use.only_for and is_real:
                yield self._access(use, dropped.get(use.op))
        writes = [write for write in graph.writes if not write.frees]  # which may be done earlier
        for write in writes:
            if not write.node.source and not write.only_for:  # a copy is its move's affair
                yield self._during(write.node, write.point, write.node, None)
            for move in (move for move in write.only_for if move in write.node.moves):
                yield self._during(write.node, write.point, write.node, move)
        touched = {w.node for w in writes if not w.node.source and not w.only_for}
        written = Counter(write.point for write in writes)
        for node in graph.nodes:
            # It counts as used, though no op may ever ask for its buffer.
            is_idle = node.is_lazy or not (node.is_needed and node.is_defined)
            may_be_unmade = is_idle and node not in touched
            for move in node.moves:
                if move.source or (move.refill and not move.is_deferred):
                    yield self._during(node, node.point, node, move)
                for taken in taken_up_by(move):
                    if taken is not move.parent and written[node.point] > 1:
                        # It may be dead before the op's other results need their buffers.
                        spans = self._ahead_of(Use(taken, node.point, node.scope, node.op))
                        yield Access(taken, spans, self.moment(node.point), node, move)
                    elif taken is not move.parent:
                        yield self._during(taken, node.point, node, move)
                    elif not may_be_unmade:
                        use = Use(taken, node.point, node.scope, node.op)
                        yield Access(taken, self._ahead_of(use), None, node, move)

    def _during(self, node: Node, point: Point, user: Node, move: Offer | None) -> Access:
        spans = self._ahead_of(Use(node, (*point, 0), user.scope, user.op))
        return Access(node, spans, self.moment(point), user, move)

    def _access(self, use: Use, user: Node | None) -> Access:
        return Access(use.node, self._ahead_of(use), self.moment(use.point), user)

    def _ahead_of(self, use: Use) -> tuple[Span, ...]:
        if self._persists:
            start, end = self.functions.get(self.function(use.node), (0, 0))
            return ((end - 1, end),) if start < end else ()
        spans = (self._span(start, end) for start, end, _ in ahead_of(use))
        return tuple([span for span in spans if span[0] < span[1]])

    def _follow_jumps(self) -> None:
        ahead: dict[Node, list[Node]] = defaultdict(list)
        back: dict[Node, list[Node]] = defaultdict(list)
        for jump in self._graph.jumps:
            for source, target in jump.pairs:
                if self._runs(source.scope):
                    (back if jump.goes_back else ahead)[target].append(source)
        for target, sources in ahead.items():
            loop = target.scope.loop
            if target in back:
                if loop and not target.scope.siblings:
                    span = self._span(loop.start, loop.end)
                    self.heads[target] = Head(
                        sources[0], back[target][0], span, self._earlier_trips(target.scope)
                    )
            elif len(sources) == 1 or target.op.name in ("scf.for", "affine.for"):
                # A loop that runs at all gives what its last trip yields.
                self.joins[target] = max(sources, key=lambda source: source.point)


def _outermost(scope: Scope | None) -> Loop | None:
    found = None
    while scope:
        found, scope = (
            scope.loop or (scope.siblings and scope.siblings.cycle) or found,
            scope.parent,
        )
    return found or None
