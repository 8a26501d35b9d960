"""A graph as Datalog facts. They hold numbers and fixed words only, never text of the user's."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import pairwise

from insitu.ir import Type
from insitu.rules.ground.relevance import Families, enters_parallel
from insitu.rules.ground.windows import NEVER, SAME, Prover, Windows
from insitu.rules.model.contents import closure
from insitu.rules.model.demand import surely_used, taken_up_by
from insitu.rules.model.graph import Graph, Move, Need, Node, Point, Scope, Use
from insitu.rules.model.liveness import ahead_of, holding
from insitu.rules.model.type_inference import Possibilities
from insitu.rules.model.views import Cast
from insitu.rules.options import EXEMPTIONS


class Facts:
    """Moves count from 1, site by site. Move 0 stands for whatever is not a choice."""

    def __init__(
        self, graph: Graph, prover: Prover, *, naive: bool = False, complete: bool = False
    ) -> None:
        """Unless they are to be naive or complete, only those facts that can matter."""
        self.graph = graph
        self.is_naive = naive
        self.windows = Windows(graph, prover)
        self.sites = [node for node in graph.nodes if len(node.moves) > 1]
        self.moves = [(node, move) for node in self.sites for move in node.moves]
        self.numbers = {move: number for number, (_, move) in enumerate(self.moves, 1)}
        self.surely_used = surely_used(graph)
        self._complete = naive or complete
        self._when = {point: rank for rank, point in enumerate(sorted(_points(graph)))}
        self._families = Families(graph)
        self._troubled = self._families.troubled()
        self.lines = [
            f"exemption({name},{int(name not in graph.options.without_exemptions)})."
            for name in EXEMPTIONS
        ]
        self._uses()
        self._nodes = [node for node in graph.nodes if self._matters(node)]
        for part in (self._storage, self._writes, self._jumps, self._calls, self._windows):
            self.lines += part()
        self.lines += self._layouts()
        self.lines += self._uptake()
        self.lines += self._bans()
        self.lines += self._steps() if naive else self._holding()

    def step(self, point: Point) -> int:
        return self._when[point]

    def _matters(self, node: Node) -> bool:
        return self._complete or self._families.of(node) in self._troubled

    def _conditions(self, node: Node, move: Move | None) -> list[int]:
        """The moves of which one must be chosen for a node to make this move."""
        if node.serves is not None:
            return [self.numbers.get(served, 0) for served in node.serves]
        return [self.numbers.get(move, 0) if move else 0]

    def _uses(self) -> None:
        when, add = self._when, self.lines.append
        damaged: set[Node] = set()  # may keep what a write has spoiled
        for number, use in enumerate(self.graph.uses, 1):
            if use.need is not Need.CONTENTS:
                continue
            node = use.node
            spans = [] if self.is_naive else [s for s in ahead_of(use) if self._may_hit(use, s)]
            if not spans and node not in damaged and not self._complete:
                continue
            self._troubled.add(self._families.of(node))
            for start, end, loop in spans:
                add(f"ahead({node.id},{number},{when[start]},{when[end]},{loop}).")
            add(f"use({number},{node.id}).")
            if not node.is_defined:
                add(f"undefined({node.id}).")
            if use.feeds:
                add(f"feeds({number},{use.feeds.id}).")
                if not use.feeds.is_needed:
                    add(f"unread({use.feeds.id}).")
            self.lines += (f"in_step({number},{written.id})." for written in use.in_step)
            # In a parallel loop, to copy what another iteration writes is a race, needed or not.
            may_race = use.scope.parallel_depth > node.scope.parallel_depth
            window = self.windows.number(None if may_race and use.skips_window else use.window)
            if use.feeds and not may_race and _only_keeps(use, use.feeds):
                damaged.add(use.feeds)
                add(f"keeps({number},{use.feeds.id},{window}).")
            else:
                for move in [self.numbers.get(move, 0) for move in use.only_for] or [0]:
                    add(f"reads({move},{number},{window}).")

    def _may_hit(self, use: Use, span: tuple[Point, Point, int]) -> bool:
        return self._complete or self._families.is_written_within(use, span)

    def _storage(self) -> Iterator[str]:
        copies = [(n, m) for n in self._nodes for m in n.moves if m.parent and m.source]
        ends = [end for node, move in copies for end in (node, move.source) if end]
        self._traced = set(self._nodes) if self._complete else closure(ends, self._origins)
        for node in self._nodes:
            yield f"born({node.id},{self._when[node.point]})."
            if node in self._traced:
                yield f"traced({node.id})."
            if node.guard:
                yield f"{node.guard.value}({node.id})."
            if node.is_destination:
                yield f"destination({node.id})."
            for move in node.moves:
                if move.parent:
                    yield from self._edge(node, move, move.parent)
        for one, other in self._pairs(self.graph.blurs):
            yield f"edge(0,{one},{other},near,0,0)."
        for one, other in self._pairs(self.graph.separate):
            yield f"separate({one},{other})."

    def _origins(self, node: Node) -> list[Node]:
        call = self.graph.calls.get(node.op)
        lent = [lent for lent, _ in call.lends] if call and node.incoming else []
        return [*(move.parent for move in node.moves if move.parent), *node.incoming, *lent]

    def _pairs(self, pairs: Iterable[tuple[Node, Node]]) -> Iterator[tuple[int, int]]:
        return ((one.id, other.id) for one, other in pairs if self._matters(one))

    def _edge(self, node: Node, move: Move, parent: Node) -> Iterator[str]:
        kind, own, other = self.windows.link(node) if parent is node.base else SAME
        for number in self._conditions(node, move):
            yield f"edge({number},{node.id},{parent.id},{kind},{own},{other})."
            if move.source:
                yield f"copies({number},{node.id},{move.source.id})."
            if move.refill:
                yield f"writes({number},{self._when[node.point]},{node.id})."
            if move.borrows:
                yield f"borrows({number},{node.id},{parent.id})."
            if enters_parallel(node, parent):
                yield f"enters_parallel({number},{node.id})."

    def _writes(self) -> Iterator[str]:
        for write in self.graph.writes:
            if self._matters(node := write.node):
                if not node.source:  # else its move says what it copies
                    yield f"writes(0,{self._when[write.point]},{node.id})."
                if write.spares:
                    yield f"spares({node.id},{write.spares.id})."
                if write.frees:
                    yield f"frees({self._when[write.point]},{node.id})."
        for written, spared in self._pairs(self.graph.spared):
            yield f"spares({written},{spared})."

    def _jumps(self) -> Iterator[str]:
        entries: dict[Node, list[int]] = {}
        returning: dict[Node, list[Node]] = {}
        for number, jump in enumerate(self.graph.jumps, 1):
            pairs = [pair for pair in jump.pairs if self._matters(pair[0])]
            if pairs:
                yield f"since({number},{self._when[jump.since]})."
            for source, target in pairs:
                yield f"jump({number},{source.id},{target.id})."
                if jump.goes_back:
                    returning.setdefault(target, []).append(source)
                else:
                    entries.setdefault(target, []).append(number)
        for node, numbers in entries.items():
            in_cycle = node.scope.siblings and node.scope.siblings.cycle and node in returning
            if node in self._traced and not in_cycle and node.shape is not None:
                yield f"entries({node.id},{len(numbers)})."
                yield from (f"entry({node.id},{i},{jump})." for i, jump in enumerate(numbers, 1))
                yield from (f"comes_round({node.id},{s.id})." for s in returning.get(node, ()))

    def _calls(self) -> Iterator[str]:
        for call in self.graph.calls.values():
            point = self._when[call.point]
            for node, parameter in self._pairs(call.lends):
                yield f"lends({point},{node},{parameter}).parameter({parameter})."
            for result, exit_ in self._pairs(call.returns):
                yield f"returns({point},{result},{exit_})."
            if not call.may_recurse:
                yield f"terminates({point})."

    def _windows(self) -> Iterator[str]:
        last = len(self._when)
        for number in range(len(self.windows)):
            yield f"box({number},{number if number in self.windows.boxes else 0})."
            point = self.windows.known_from(number)
            yield f"known({number},{last if point == NEVER else self._when[point]})."

    def _layouts(self) -> Iterator[str]:
        found = Possibilities(self.graph)
        numbers: dict[Type, int] = {}

        def layout(buffer: Type) -> int:
            return numbers.setdefault(buffer, len(numbers))

        for move, node, buffer in found.starts:
            for number in self._conditions(node, move):
                yield f"starts_layout({number},{node.id},{layout(buffer)})."
        for move, parent, given, node, buffer in found.maps:
            ends = f"{parent.id},{layout(given)},{node.id},{layout(buffer)}"
            yield from (f"maps_layout({number},{ends})." for number in self._conditions(node, move))
        for move, parent, given, node in found.misfits:
            for number in self._conditions(node, move):
                yield f"misfit({number},{parent.id},{layout(given)},{node.id})."

    def _uptake(self) -> Iterator[str]:
        doubtful = [n for n in self.graph.nodes if n.may_move and n not in self.surely_used]
        if not doubtful:
            return
        takers: dict[Node, list[tuple[Node, Move]]] = {}
        for node in self.graph.nodes:
            for move in node.moves:
                for taken in taken_up_by(move):
                    if taken not in self.surely_used:
                        takers.setdefault(taken, []).append((node, move))
        reached = closure(doubtful, lambda node: [taker for taker, _ in takers.get(node, ())])
        for taken, rows in takers.items():
            for node, move in rows if taken in reached else ():
                taker = 0 if node in self.surely_used else node.id
                yield f"takes_up({self.numbers.get(move, 0)},{taker},{taken.id})."

    def _bans(self) -> Iterator[str]:
        for node in self.graph.nodes:
            for move in node.moves if node.scope.bans_allocation else ():
                if move.parent is None:
                    yield f"banned({self.numbers.get(move, 0)},{node.id})."

    def _holding(self) -> Iterator[str]:
        storage, identity = holding(self.graph)
        for node in self._nodes:
            if node in storage:
                yield f"held(may,{node.id},{self._when[storage[node]]})."
            end = max(storage.get(node, ()), identity.get(node, ()))
            if end and node in self._traced:
                yield f"held(must,{node.id},{self._when[end]})."

    def _steps(self) -> Iterator[str]:
        when = self._when
        for number, use in enumerate(self.graph.uses, 1):
            yield f"at({number},{when[use.point]}).of({number},{use.node.id})."
            if use.need is Need.IDENTITY:
                yield f"identifies({number})."
            scope: Scope | None = use.scope
            while scope:
                cycle = scope.siblings.cycle if scope.siblings else None
                for loop in filter(None, [scope.loop, cycle]):
                    yield f"within({number},{loop.id})."
                scope = scope.parent
        yield from (f"lasts({node.id},{when[end]})." for node, _, end in self.graph.lasting)
        steps = _control_flow(self.graph, list(when))
        yield from (f"next({when[here]},{when[there]},{loop})." for here, there, loop in steps)


def _only_keeps(use: Use, heir: Node) -> bool:
    """True if the contents pass on, index for index, without anything being computed from them."""
    as_they_are = not heir.is_computed and (heir.view is None or isinstance(heir.view, Cast))
    return use.inherited and (use.skips_window or as_they_are)


def _points(graph: Graph) -> set[Point]:
    points = {item.point for items in (graph.nodes, graph.uses, graph.writes) for item in items}
    points.update(call.point for call in graph.calls.values())
    points.update(jump.since for jump in graph.jumps)
    points.update(point for _, point in graph.born.values())
    points.update(end for _, _, end in graph.lasting)
    for scope in graph.scopes.values():
        points.update((scope.opens, scope.start, scope.end, (scope.end[0] + 1,), scope.closes))
    for loop in graph.loops:
        points.update((loop.start, loop.end))
    return points | {(0,)}


def _control_flow(graph: Graph, points: list[Point]) -> Iterator[tuple[Point, Point, int]]:
    scopes = list(graph.scopes.values())
    starts, ends = {scope.start for scope in scopes}, {scope.end for scope in scopes}
    yield from ((a, b, 0) for a, b in pairwise(points) if a not in ends and b not in starts)
    for scope in scopes:
        siblings = scope.siblings
        yield scope.opens, scope.closes, 0
        yield scope.end, scope.closes, 0
        if not siblings or siblings.positions[scope] == 0:
            yield scope.opens, scope.start, 0
        if siblings:
            for position in siblings.flow.successors[siblings.positions[scope]]:
                cycle = siblings.cycle.id if siblings.cycle else 0
                yield scope.end, siblings.scopes[position].start, cycle
        if scope.loop:
            others = (other for other in scopes if other.loop is scope.loop)
            yield from ((scope.end, other.start, scope.loop.id) for other in others)
