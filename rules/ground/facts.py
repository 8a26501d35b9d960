"""A graph as facts for the fast rules. They hold numbers and fixed words, never the user's text."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise

from insitu.ir import Type
from insitu.rules.ground.fan_outs import Child, Hubs, fans, is_wide
from insitu.rules.ground.idling import idle_buffers, last_points
from insitu.rules.ground.kinship import enters_parallel
from insitu.rules.ground.nests import pauses
from insitu.rules.ground.observers import Observers
from insitu.rules.ground.relevance import Families
from insitu.rules.ground.timeline import Timeline
from insitu.rules.ground.windows import SAME, Fit, Prover, Windows
from insitu.rules.model.contents import closure
from insitu.rules.model.demand import taken_up_by
from insitu.rules.model.graph import Graph, Node, Offer, Point, Write
from insitu.rules.model.liveness import holding
from insitu.rules.model.type_inference import Possibilities

_FACTS_PER_PAGE = 20_000  # as one text, and between two looks at the clock


class Facts:
    """Moves count from 1, site by site. Offer 0 stands for whatever is not a choice."""

    def __init__(self, graph: Graph, prover: Prover, *, complete: bool = False) -> None:
        """Unless they are to be complete, only those facts that can matter to a conflict."""
        self.graph, self._complete = graph, complete
        self.windows = Windows(graph, prover)
        self.observers = Observers(graph, self.windows)
        timeline = Timeline(graph)
        self.points, self._step = timeline.points, timeline.step
        self.sites = [node for node in graph.nodes if len(node.moves) > 1]
        self.moves = [(node, move) for node in self.sites for move in node.moves]
        self.numbers = {move: number for number, (_, move) in enumerate(self.moves, 1)}
        self._families = Families(graph)
        self._nodes = graph.nodes if complete else self._families.at_risk()
        self._relevant = set(self._nodes)
        self._direct, self._traced = (set[Node](), self._relevant) if complete else self._copies()
        self._children: defaultdict[Node, list[Child]] = defaultdict(list)
        sure = (write for write in graph.writes if not write.node.source and not write.only_for)
        self._own_writes = {write.spares or write.node: write for write in sure}
        self._spared = set(graph.spared)
        self._storage, self._identity = holding(graph)
        parts = self._tensors, self._writes, self._jumps, self._calls
        more = self._idling, self._layouts, self._demand, self._bans
        self.programs = {"base"}  # the parts of the rules that have any facts
        lines = (line for part in (*parts, *more) for line in part())
        self.pages = list(iter(lambda: "\n".join(islice(lines, _FACTS_PER_PAGE)), ""))
        self.hubs = Hubs(graph, self._children, self.windows)
        self.hub_facts = "".join(f"hub({hub})." for hub in self.hubs)
        needs = {
            "hubs": self.hub_facts,
            "calls": graph.calls,
            "demands": graph.separate or any(write.frees for write in graph.writes),
        }
        self.programs.update(name for name, given in needs.items() if given)
        del self._step, self._children, self._families  # a long program needs the room
        del self._own_writes, self._relevant, self._direct, self._traced
        del self._storage, self._identity

    def conditions(self, node: Node, move: Offer | None) -> list[int]:
        """The moves of which one must be chosen for a node to make this move."""
        if node.serves is not None:
            return [self.numbers.get(served, 0) for served in node.serves]
        return [self.numbers.get(move, 0) if move else 0]

    def any_of(self, only_for: Sequence[Offer]) -> list[int]:
        """The moves under which a use or a write happens."""
        return [self.numbers.get(move, 0) for move in only_for] or [0]

    def _copies(self) -> tuple[set[Node], set[Node]]:
        """The copies with no join behind either end, and all that lies behind the other copies."""
        ends = {
            node: [node, *sources]
            for node in self._nodes
            if (sources := [move.source for move in node.moves if move.parent and move.source])
        }
        behind = closure((end for row in ends.values() for end in row), self._origins)
        takers: defaultdict[Node, list[Node]] = defaultdict(list)
        for node in behind:
            for origin in self._origins(node):
                takers[origin].append(node)
        joined = closure((node for node in behind if node.incoming), takers.__getitem__)
        direct = {node for node, row in ends.items() if joined.isdisjoint(row)}
        others = (end for node, row in ends.items() if node not in direct for end in row)
        return direct, closure(others, self._origins)

    def _tensors(self) -> Iterator[str]:
        step = self._step
        held = {
            "may": {n: [n.point, self._storage[n]] for n in self._nodes if n in self._storage},
            "must": {n: [n.point, self._held_until(n)] for n in self._traced},
        }
        yield from self._pause(held)
        for node in self._nodes:
            yield f"born({node.id},{step(node.point)})."
            for certainty, bounds in held.items():
                steps = map(step, sorted(bounds.get(node, ())))
                for start, end in zip(steps, steps, strict=True):
                    yield f"held({certainty},{node.id},{start},{end})."
            if node in self._direct:
                yield f"direct({node.id})."
            if node.guard:
                yield f"{node.guard.value}({node.id})."
            if node.is_destination:
                yield f"destination({node.id})."
            for move in node.moves:
                if move.parent:
                    yield from self._move(node, move, move.parent)
        for one, other in self.graph.may_alias:
            if one in self._relevant:
                yield from self._edges([0], one, other, ("near", 0, 0))
        for first, second in self._pairs(self.graph.separate):
            yield f"separate({first},{second}).separate({second},{first})."

    def _pause(self, held: dict[str, dict[Node, list[Point]]]) -> Iterator[str]:
        """Each list has the first and last points of a hold, and gains the ends of its pauses."""
        found = () if self._complete else pauses(self.graph, self._nodes, self._families.of)
        for node, level in found:
            result, entrance = level.result, level.entrance
            for certainty, bounds in held.items():
                if node in bounds and entrance in bounds and result.point <= bounds[node][1]:
                    bounds[node] += level.start, level.end
                    bounds[entrance][1] = max(bounds[entrance][1], result.point)
                    self.programs.add("nests")
                    yield f"resumes({certainty},{result.id},{entrance.id},{node.id})."

    def _held_until(self, node: Node) -> Point:
        return max(self._storage.get(node, node.point), self._identity.get(node, node.point))

    def _idling(self) -> Iterator[str]:
        graph, children, family = self.graph, self._children, self._families.of
        idle = [] if self._complete else idle_buffers(graph, children, self.observers)
        for node in idle:
            self.programs.add("idling")
            yield f"idle({node.id})."
            yield from (f"wakes({node.id},{birth})." for birth, _, _ in children[node])
        families = set(map(family, idle))
        kin = [node for node in self._nodes if family(node) in families] if idle else []
        for node, end in last_points(graph, kin, children, self._held_until) if kin else ():
            yield f"lasts({node.id},{self._step(end)})."

    def _origins(self, node: Node) -> list[Node]:
        call = self.graph.calls.get(node.op)
        lent = [lent for lent, _ in call.lends] if call and node.incoming else []
        return [*(move.parent for move in node.moves if move.parent), *node.incoming, *lent]

    def _pairs(self, pairs: Iterable[tuple[Node, Node]]) -> Iterator[tuple[int, int]]:
        return ((one.id, other.id) for one, other in pairs if one in self._relevant)

    def _move(self, node: Node, move: Offer, parent: Node) -> Iterator[str]:
        numbers = self.conditions(node, move)
        fit = self.windows.fit(node) if parent is node.base else SAME
        write = self._own_writes.get(node) if node.may_move and not self._complete else None
        if write and move not in self.graph.undone and (use := self._sure_observer(write, parent)):
            yield f"spoils({numbers[0]},{write.node.id},{use})."
            return
        yield from self._edges(numbers, node, parent, fit)
        for number in numbers:
            if move.source:
                yield f"copies({number},{node.id},{move.source.id})."
            if move.refill:
                yield f"writes({number},{self._step(node.point)},{node.id})."
            if move.borrows:
                yield f"borrows({number},{node.id},{parent.id})."
            if enters_parallel(node, parent):
                yield f"enters_parallel({number},{node.id})."

    def _sure_observer(self, write: Write, parent: Node) -> int | None:
        """A use that sees a write under every plan that stores the written tensor in a parent."""
        if (write.node, parent) in self._spared:
            return None
        fit = self.windows.fit(write.node) if write.spares else SAME
        found = self.observers.of(write.node, write.point, parent, fit)
        return next((each.number for each in found if not each.use.only_for), None)

    def _edges(self, numbers: list[int], node: Node, parent: Node, fit: Fit) -> Iterator[str]:
        self._children[parent].append((self._step(node.point), node, fit))
        kind, own, other = (
            fit  # clingo takes a fact with a tuple for a rule, at many times the cost
        )
        return (f"edge({n},{node.id},{parent.id},{kind},{own},{other})." for n in numbers)

    def _writes(self) -> Iterator[str]:
        for write in self.graph.writes:
            if (node := write.node) in self._relevant:
                step = self._step(write.point)
                if not node.source:  # else its move says what it copies
                    moves = self.any_of(write.only_for)
                    yield from (f"writes({move},{step},{node.id})." for move in moves)
                if write.spares:
                    yield f"spares({node.id},{write.spares.id})."
                if write.frees:
                    yield f"frees({step},{node.id})."
        for written, spared in self._pairs(self.graph.spared):
            yield f"spares({written},{spared})."
        for move, nodes in self.graph.undone.items():
            if move.parent in self._relevant:
                self.programs.add("undoing")
                number, parent = self.numbers[move], move.parent.id
                yield from (f"undoes({number},{node.id},{parent})." for node in nodes)

    def _jumps(self) -> Iterator[str]:
        wide = []
        uncalled = self.graph.signatures.keys() - {c.callee.op for c in self.graph.calls.values()}
        for number, jump in enumerate(self.graph.jumps, 1):
            # What leaves a function that nobody calls can meet nothing more.
            _, first = jump.pairs[0]
            is_last = first.op in uncalled and not first.value and not self.graph.separate
            if (self._complete or not is_last) and (pairs := list(self._pairs(jump.pairs))):
                self.programs.add("jumps")
                yield f"since({number},{self._step(jump.since)})."
                yield from (f"jump({number},{sent},{received})." for sent, received in pairs)
                if is_wide(jump, self._families.of):
                    wide.append(jump)
                    self.programs.add("crowds")
                    yield f"wide({number})."
        for parent, sites in fans(self.graph, wide, self._children):
            yield from (f"fans_out({site.id},{parent.id})." for site in sites)
            yield from (f"next_in_fan({one.id},{other.id})." for one, other in pairwise(sites))
        for node, ways_in, comes_round in joins(self.graph):
            if node in self._traced:
                yield f"ways_in({node.id},{len(ways_in)})."
                yield from (f"way_in({node.id},{i},{jump})." for i, jump in enumerate(ways_in, 1))
                yield from (f"comes_round({node.id},{sent.id})." for sent in comes_round)

    def _calls(self) -> Iterator[str]:
        for call in self.graph.calls.values():
            point = self._step(call.point)
            for node, parameter in self._pairs(call.lends):
                yield f"lends({point},{node},{parameter}).parameter({parameter})."
            for result, exit_ in self._pairs(call.returns):
                yield f"returns({point},{result},{exit_})."
            if not call.may_recurse:
                yield f"terminates({point})."

    def _layouts(self) -> Iterator[str]:
        found = Possibilities(self.graph)
        numbers: dict[Type, int] = {}

        def layout(buffer: Type) -> int:
            return numbers.setdefault(buffer, len(numbers))

        for move, node, buffer in found.starts:
            for number in self.conditions(node, move):
                yield f"starts_layout({number},{node.id},{layout(buffer)})."
        for move, parent, given, node, buffer in found.maps:
            ends = f"{parent.id},{layout(given)},{node.id},{layout(buffer)}"
            yield from (f"maps_layout({number},{ends})." for number in self.conditions(node, move))
        for move, parent, given, node in found.misfits:
            for number in self.conditions(node, move):
                yield f"misfit({number},{parent.id},{layout(given)},{node.id})."

    def _demand(self) -> Iterator[str]:
        doubtful = [n for n in self.graph.nodes if n.may_move and n not in self.graph.surely_used]
        if not doubtful:
            return
        takers: dict[Node, list[tuple[Node, Offer]]] = {}
        for node in self.graph.nodes:
            for move in node.moves:
                for taken in taken_up_by(move):
                    if taken not in self.graph.surely_used:
                        takers.setdefault(taken, []).append((node, move))
        reached = closure(doubtful, lambda node: [taker for taker, _ in takers.get(node, ())])
        for taken, rows in takers.items():
            for node, move in rows if taken in reached else ():
                taker = 0 if node in self.graph.surely_used else node.id
                yield f"takes_up({self.numbers.get(move, 0)},{taker},{taken.id})."

    def _bans(self) -> Iterator[str]:
        for node in self.graph.nodes:
            for move in node.moves if node.scope.bans_allocation else ():
                if move.parent is None:
                    yield f"banned({self.numbers.get(move, 0)},{node.id})."


def joins(graph: Graph) -> Iterator[tuple[Node, list[int], list[Node]]]:
    """Each ranked tensor that jumps define: the jumps that lead in, and what a trip sends back.

    An argument of a cycle of blocks is left out, since nothing says what one trip is.
    """
    ways_in: defaultdict[Node, list[int]] = defaultdict(list)
    sent_back: defaultdict[Node, list[Node]] = defaultdict(list)
    for number, jump in enumerate(graph.jumps, 1):
        for sent, received in jump.pairs:
            if jump.goes_back:
                sent_back[received].append(sent)
            else:
                ways_in[received].append(number)
    for node, numbers in ways_in.items():
        in_cycle = node.scope.siblings and node.scope.siblings.cycle and node in sent_back
        if not in_cycle and node.shape is not None:
            yield node, numbers, sent_back.get(node, [])
