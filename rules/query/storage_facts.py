"""The facts from which spec.lp and storage.lp relate some values, and no more of them than that."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from insitu.ir import Attribute, MemRefType
from insitu.ir.disjoint_sets import DisjointSets
from insitu.rules.ground.facts import Facts, joins
from insitu.rules.ground.local_facts import jump_facts, link_fact, moves_made
from insitu.rules.ground.windows import SAME, Fit, Windows
from insitu.rules.model.contents import closure
from insitu.rules.model.graph import Node, Offer
from insitu.rules.query.memrefs import Memrefs
from insitu.rules.query.source import Source

Link = tuple[Node, Fit, list[int]]  # a parent, and the moves of which one must be chosen


class StorageFacts:
    """Tensors and memrefs go by their numbers, and globals by numbers below zero."""

    def __init__(
        self,
        source: Source,
        windows: Windows,
        memrefs: Memrefs,
        plan: Mapping[Node, Offer] | Facts,
    ) -> None:
        """Given the facts of the fast rules in place of a plan, each move is left open."""
        self._source, self._graph, self._windows = source, source.graph, windows
        self._links = {node: list(links) for node, links in self._linked(plan)}
        self._loose: defaultdict[Node, list[Node]] = defaultdict(list)
        for node, parent in self._graph.may_alias:
            self._loose[node].append(parent)
        self._lent = {r: call for call in self._graph.calls.values() for r, _ in call.returns}
        # For each tensor that surely is an older one's buffer, the oldest such.
        self.oldest = {} if isinstance(plan, Facts) else self._oldest()
        self._outer: defaultdict[int, list[str]] = defaultdict(list)
        self._sources: defaultdict[int, list[int]] = defaultdict(list)
        self._globals: dict[object, int] = {}
        self._add_tensors()
        self._add_memrefs(memrefs)
        self.families = DisjointSets[int]()
        for number in {*self._sources, *(node.id for node in self._graph.nodes)}:
            for other in self._needs(number, {}):
                self.families.unite(number, other)

    def _linked(self, plan: Mapping[Node, Offer] | Facts) -> Iterator[tuple[Node, list[Link]]]:
        if isinstance(plan, Facts):
            for node in self._graph.nodes:
                links = (self._link(node, m, plan.conditions(node, m)) for m in node.moves)
                yield node, list(filter(None, links))
        else:
            for node, move in moves_made(self._graph, plan).items():
                yield node, list(filter(None, [self._link(node, move, [0])]))

    def _link(self, node: Node, move: Offer, moves: list[int]) -> Link | None:
        if move.parent is None:
            return None
        return move.parent, self._windows.fit(node) if move.parent is node.base else SAME, moves

    def _oldest(self) -> dict[Node, Node]:
        """Each loop is taken to leave its tensors in place, until that proves false."""
        graph = self._graph
        apart = {*self._loose, *(x for each in graph.signatures.values() for x in each.exits if x)}
        sent_back = {node: back for node, _, back in joins(graph)}
        nodes = sorted(graph.nodes, key=lambda node: node.point)
        while True:
            oldest: dict[Node, Node] = {}
            for node in nodes:
                if node in sent_back:
                    origins = [sent for sent in node.incoming if sent not in sent_back[node]]
                else:
                    origins = [p for p, fit, _ in self._links.get(node, ()) if fit == SAME]
                found = {oldest.get(each, each) for each in origins}
                if len(found) == 1 and node not in apart and node.supply is None:
                    oldest[node] = found.pop()
            unsteady = {
                node
                for node in sent_back.keys() & oldest.keys()
                if any(oldest.get(sent, sent) is not oldest[node] for sent in sent_back[node])
            }
            if not unsteady:
                return oldest
            apart |= unsteady

    def _add_tensors(self) -> None:
        parameters = {p for call in self._graph.calls.values() for _, p in call.lends}
        for call in self._graph.calls.values():
            for node, parameter in call.lends:
                self._sources[parameter.id].append(node.id)
        for node in self._graph.nodes:
            supply = node.supply
            if isinstance(supply, Attribute):
                self._store(node.id, self._global((supply.raw, node.declared)))
            elif isinstance(supply, str):
                self._store(node.id, self._global(supply))
            elif supply and isinstance(supply.type, MemRefType) and supply in self._source.numbers:
                self._store(node.id, self._source.numbers[supply])
            elif node in parameters:
                self._outer[node.id] += f"root(t({node.id})).", f"parameter(t({node.id}))."

    def _add_memrefs(self, memrefs: Memrefs) -> None:
        numbers = self._source.numbers
        for memref, op in memrefs.definitions.items():
            if (number := numbers.get(memref)) is None:
                continue
            if op.name == "memref.get_global":
                self._store(number, self._global(op.get("name")))
            elif op.name == "bufferization.to_buffer" and (node := self._graph.taken.get((op, 0))):
                self._store(number, node.id)
                self._outer[node.id] += f"root(t({node.id})).", f"exposed(t({node.id}))."
            elif (view := memrefs.view(memref)) and view[0] in numbers:
                self._store(number, numbers[view[0]], view[1])
            else:
                origins, is_unchanged = memrefs.origins(memref)
                relation = "passed_on" if is_unchanged else "made_from"
                self._sources[number] += (numbers[each] for each in origins if each in numbers)
                self._outer[number].append(f"root(t({number})).")
                self._outer[number] += (
                    f"{relation}(t({number}),t({n}))." for n in self._sources[number]
                )

    def _global(self, key: object) -> int:
        if key not in self._globals:
            number = self._globals[key] = -len(self._globals) - 1
            self._outer[number].append(f"root(t({number})).")
        return self._globals[key]

    def _store(self, number: int, within: int, fit: Fit = SAME) -> None:
        self._sources[number].append(within)
        for certainty in ("may", "must") if fit[0] == "exact" else ("may",):
            place = "({},{},{})".format(*fit)
            self._outer[number].append(f"stored_in({certainty},t({number}),t({within}),{place}).")

    def _node(self, number: int) -> Node | None:
        return self._graph.nodes[number - 1] if 0 < number <= len(self._graph.nodes) else None

    def _origins(self, node: Node, oldest: Mapping[Node, Node]) -> list[Node]:
        if node in oldest:
            return [oldest[node]]
        parents = [oldest.get(parent, parent) for parent, _, _ in self._links.get(node, ())]
        call = self._lent.get(node)
        passed = [lent for lent, _ in call.lends] if call else node.incoming
        return [*parents, *self._loose.get(node, ()), *passed]

    def _needs(self, number: int, oldest: Mapping[Node, Node]) -> list[int]:
        """What must have facts if this is to."""
        found = list(self._sources.get(number, ()))
        if node := self._node(number):
            found += (each.id for each in self._origins(node, oldest))
            if call := self._lent.get(node):
                found += (each.id for each in (*node.incoming, *(p for _, p in call.lends)))
        return found

    def upstream(self, numbers: Collection[int], *, in_full: bool) -> set[int]:
        return closure(numbers, lambda each: self._needs(each, {} if in_full else self.oldest))

    def of(self, pairs: Collection[tuple[int, int]], *, in_full: bool) -> Iterator[str]:
        """Unless `in_full`, each chain of tensors that are one buffer is a single step."""
        oldest, step = {} if in_full else self.oldest, self._source.timeline.step
        numbers = sorted(self.upstream({end for pair in pairs for end in pair}, in_full=in_full))
        nodes = list(filter(None, map(self._node, numbers)))
        yield from (f"asked(t({one}),t({other}))." for one, other in pairs)
        for number in numbers:
            yield f"family(t({number}),{self.families.find(number)})."
            yield from self._outer.get(number, ())
        for node in nodes:
            yield f"defines(p({step(node.point)}),t({node.id}))."
            yield from (f"origin(t({node.id}),t({p.id}))." for p in self._origins(node, oldest))
            yield from (f"may_alias(t({node.id}),t({p.id}))." for p in self._loose.get(node, ()))
            links = [(oldest[node], SAME, [0])] if node in oldest else self._links.get(node, [])
            for parent, fit, moves in links:
                fact = link_fact(node, oldest.get(parent, parent), fit)
                yield from (f"{fact} :- chosen({move})." if move else f"{fact}." for move in moves)
        present = set(nodes)
        yield from jump_facts(
            self._graph, present, present - oldest.keys(), lambda at: f"p({step(at)})"
        )
