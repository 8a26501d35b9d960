"""The facts that spec.lp takes: each of one op, one edge or one move of a plan.

Tensors are `t(N)`, points `p(N)` and uses `u(N)`, so that a derivation can be put into words.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import pairwise

from insitu.ir import Type
from insitu.ir.disjoint_sets import DisjointSets
from insitu.rules.ground.facts import joins
from insitu.rules.ground.kinship import is_the_programs_own
from insitu.rules.ground.observers import heir_of, window_of
from insitu.rules.ground.timeline import Timeline
from insitu.rules.ground.windows import SAME, Fit, Windows
from insitu.rules.model.contents import closure
from insitu.rules.model.graph import Graph, Need, Node, Offer, Point, Scope
from insitu.rules.model.type_inference import Possibilities
from insitu.rules.options import EXEMPTIONS

_TENSORS_AT_ONCE = 300  # since the rules relate each two


class LocalFacts:
    def __init__(self, graph: Graph, moves: Mapping[Node, Offer], windows: Windows) -> None:
        self.graph, self.windows, self.timeline = graph, windows, Timeline(graph)
        self.moves = moves_made(graph, moves)
        self._chosen = {*moves.values(), *self.moves.values()}
        self._misfits = list(self._layout_misfits())

    def _happens(self, only_for: Collection[Offer]) -> bool:
        return not only_for or not self._chosen.isdisjoint(only_for)

    def batches(self, only: Collection[Node] | None = None) -> Iterator[dict[Node, None]]:
        """All the tensors, or only the kin of some, in groups that can be judged apart."""
        graph, sets = self.graph, DisjointSets[Node]()
        ties = [*graph.may_alias, *graph.separate, *(pair for j in graph.jumps for pair in j.pairs)]
        ties += [pair for call in graph.calls.values() for pair in (*call.lends, *call.returns)]
        ties += [(node, move.parent) for node, move in self.moves.items() if move.parent]
        ties += [(use.node, heir) for use in graph.uses if (heir := heir_of(use))]
        for pair in ties:
            sets.unite(*pair)
        kin = {sets.find(group[0]): group for group in sets.groups(graph.nodes)}
        batch: dict[Node, None] = {}
        for head in kin if only is None else dict.fromkeys(map(sets.find, only)):
            batch |= dict.fromkeys(kin[head])
            if len(batch) >= _TENSORS_AT_ONCE:
                yield batch
                batch = {}
        if batch:
            yield batch

    def of(self, nodes: Collection[Node]) -> list[str]:
        """Of some tensors, which must include all that they are tied to by the plan."""
        points: set[Point] = set()

        def at(point: Point) -> str:
            points.add(point)
            return f"p({self.timeline.step(point)})"

        lines = [*self._tensors(nodes, at), *self._uses(nodes, at), *self._lasting(nodes, at)]
        lines += jump_facts(self.graph, nodes, nodes, at)
        lines += self._contents()
        lines += self._control_flow(points)
        off = self.graph.options.without_exemptions
        return lines + [f"exemption({name})." for name in EXEMPTIONS if name not in off]

    def _tensors(self, nodes: Collection[Node], at: Callable[[Point], str]) -> Iterator[str]:
        graph = self.graph
        for node in nodes:
            yield f"defines({at(node.point)},{_t(node)})."
            yield from (f"encloses({loop},{_t(node)})." for loop in loops_around(node.scope))
            if node.guard:
                yield f"{node.guard.value}({_t(node)})."
            if node.is_destination:
                yield f"destination({_t(node)})."
            if node.scope.bans_allocation:
                yield f"may_not_allocate({_t(node)})."
            if node in self.moves:
                yield from self._move(node, self.moves[node], at)
        for write in graph.writes:
            if write.node in nodes:
                if not write.node.source and self._happens(write.only_for):  # a copy is a move
                    yield f"writes({at(write.point)},{_t(write.node)})."
                if write.frees:
                    yield f"frees({at(write.point)},{_t(write.node)})."
        pieces = [(write.node, write.spares) for write in graph.writes if write.spares]
        for move, undone in graph.undone.items():
            if move in self._chosen and move.parent:
                pieces += [(node, move.parent) for node in undone]
        for relation, pairs in (
            ("spares", [*pieces, *graph.spared]),
            ("separate", graph.separate),
            ("may_alias", graph.may_alias),
            ("meant_to_share", graph.may_alias),
            ("misfit", self._misfits),
        ):
            yield from (f"{relation}({_t(a)},{_t(b)})." for a, b in pairs if a in nodes)

    def _move(self, node: Node, move: Offer, at: Callable[[Point], str]) -> Iterator[str]:
        if source := node.source or (node.base if node.inherits else None):
            yield f"starts_as({_t(node)},{_t(source)})."
        if move.source or move.refill or move.is_filled:
            yield f"filled({_t(node)})."
        if (parent := move.parent) is None:
            yield f"allocates({_t(node)})."
            return
        pair = f"{_t(node)},{_t(parent)}"
        yield f"{link_fact(node, parent, self.windows.fit(node) if parent is node.base else SAME)}."
        if move.source:
            yield f"copies({_t(node)},{_t(move.source)})."
        if move.refill:
            yield f"writes({at(node.point)},{_t(node)})."
        if move.borrows:
            yield f"borrows({pair})."
        if is_the_programs_own(node, parent):
            yield f"meant_to_share({pair})."

    def _uses(self, nodes: Collection[Node], at: Callable[[Point], str]) -> Iterator[str]:
        for number, use in enumerate(self.graph.uses, 1):
            if use.node not in nodes or use.need is Need.IDENTITY:
                continue
            yield f"uses(u({number}),{at(use.point)},{_t(use.node)})."
            yield from (f"encloses({loop},u({number}))." for loop in loops_around(use.scope))
            if use.need is Need.CONTENTS and self._happens(use.only_for):
                window = self.windows.number(window_of(use), use.node)
                if heir := heir_of(use):
                    yield f"keeps(u({number}),{_t(heir)},{window})."
                else:
                    yield f"reads(u({number}),{window})."
                if use.feeds:
                    yield f"feeds(u({number}),{_t(use.feeds)})."
                yield from (f"in_lockstep(u({number}),{_t(each)})." for each in use.in_step)

    def _lasting(self, nodes: Collection[Node], at: Callable[[Point], str]) -> Iterator[str]:
        for node, _, end in self.graph.lasting:
            if node in nodes:
                yield f"uses(caller({_t(node)}),{at(end)},{_t(node)})."

    def _contents(self) -> Iterator[str]:
        """Of all tensors, since contents also flow between those that share no storage."""
        graph = self.graph
        flows = [*graph.also_feeds, *(pair for jump in graph.jumps for pair in jump.pairs)]
        flows += [(write.node, write.spares) for write in graph.writes if write.spares]
        observed = [node for node in graph.nodes if node.is_observed]
        for use in graph.uses:
            if use.need is Need.CONTENTS and use.feeds:
                flows.append((use.node, use.feeds))
            elif use.need is Need.CONTENTS:
                observed.append(use.node)
        yield from (f"flows({_t(source)},{_t(target)})." for source, target in flows)
        yield from (f"observed({_t(node)})." for node in observed)
        yield from (f"tensor({_t(node)})." for node in graph.nodes)
        yield from (f"computed({_t(node)})." for node in graph.nodes if node.is_computed)

    def _control_flow(self, mentioned: set[Point]) -> Iterator[str]:
        yield "entry(p(0))."
        for here, there, loop in control_edges(self.graph, self.timeline, mentioned):
            ends = f"p({here}),p({there})"
            yield f"repeats({ends},{loop})." if loop else f"next({ends})."
        if self.graph.options.check_parallel_regions:
            yield from (f"parallel({loop.id})." for loop in self.graph.loops if loop.is_parallel)

    def _layout_misfits(self) -> Iterator[tuple[Node, Node]]:
        found = Possibilities(self.graph)

        def is_made(move: Offer | None) -> bool:
            return move is None or move in self._chosen

        onward: defaultdict[tuple[Node, Type], list[tuple[Node, Type]]] = defaultdict(list)
        for move, parent, given, node, buffer in found.maps:
            if is_made(move):
                onward[parent, given].append((node, buffer))
        starts = ((node, buffer) for move, node, buffer in found.starts if is_made(move))
        layouts = closure(starts, onward.__getitem__)
        for move, parent, given, node in found.misfits:
            if is_made(move) and (parent, given) in layouts:
                yield node, parent


def moves_made(graph: Graph, moves: Mapping[Node, Offer]) -> dict[Node, Offer]:
    """Also of the tensors that have no choice, but for those that serve a move that is not made."""
    chosen = set(moves.values())
    return {
        node: moves.get(node) or node.moves[0]
        for node in graph.nodes
        if (node.moves or node in moves)
        and (node.serves is None or not chosen.isdisjoint(node.serves))
    }


def link_fact(node: Node, parent: Node, fit: Fit) -> str:
    pair, (kind, own, other) = f"{_t(node)},{_t(parent)}", fit
    if fit == SAME:
        return f"is_equivalent({pair})"
    return f"is_view({pair},{own},{other})" if kind == "exact" else f"may_alias({pair})"


def jump_facts(
    graph: Graph, nodes: Collection[Node], receivers: Collection[Node], at: Callable[[Point], str]
) -> Iterator[str]:
    """Of the calls that pass some tensors, and the jumps that define those that are receivers."""
    for number, jump in enumerate(graph.jumps, 1):
        for sent, received in jump.pairs:
            if received in receivers:
                yield f"jump({number},{_t(sent)},{_t(received)})."
                yield f"since({number},{at(jump.since)})."
    for node, ways_in, comes_round in joins(graph):
        if node in receivers:
            yield f"ways_in({_t(node)},{len(ways_in)})."
            yield from (f"way_in({_t(node)},{i},{jump})." for i, jump in enumerate(ways_in, 1))
            yield from (f"comes_round({_t(node)},{_t(sent)})." for sent in comes_round)
    for call in graph.calls.values():
        for relation, pairs in ("lends", call.lends), ("returns", call.returns):
            ours = ((a, b) for a, b in pairs if a in nodes and b in nodes)
            yield from (f"{relation}({at(call.point)},{_t(a)},{_t(b)})." for a, b in ours)
        if not call.may_recurse:
            yield f"terminates({at(call.point)})."


def control_edges(
    graph: Graph, timeline: Timeline, mentioned: Collection[Point]
) -> list[tuple[int, int, int]]:
    """The steps between which control may pass, each with the loop that it repeats, or 0."""
    scopes, step = list(graph.scopes.values()), timeline.step
    starts, ends = {scope.start for scope in scopes}, {scope.end for scope in scopes}
    borders = (point for scope in scopes for point in (scope.opens, scope.closes))
    points = sorted({(0,), *mentioned, *starts, *ends, *borders})
    edges = [(a, b, 0) for a, b in pairwise(points) if a not in ends and b not in starts]
    bodies = defaultdict(list)
    for scope in scopes:
        bodies[scope.loop].append(scope)
    for scope in scopes:
        edges.append((scope.end, scope.closes, 0))
        siblings = scope.siblings
        if not siblings or siblings.positions[scope] == 0:
            edges.append((scope.opens, scope.start, 0))
        if scope.parent:
            edges.append((scope.opens, scope.closes, 0))
        for position in siblings.flow.successors[siblings.positions[scope]] if siblings else ():
            assert siblings
            cycle = siblings.cycle.id if siblings.cycle else 0
            edges.append((scope.end, siblings.scopes[position].start, cycle))
        for other in bodies[scope.loop] if scope.loop else ():
            assert scope.loop
            if not other.siblings or other.siblings.positions[other] == 0:
                edges.append((scope.end, other.start, scope.loop.id))
    return [(step(here), step(there), loop) for here, there, loop in edges]


def _t(node: Node) -> str:
    return f"t({node.id})"


def loops_around(scope: Scope | None) -> Iterator[int]:
    while scope:
        cycle = scope.siblings.cycle if scope.siblings else None
        yield from (loop.id for loop in (scope.loop, cycle) if loop)
        scope = scope.parent
