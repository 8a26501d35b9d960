"""The move `deliver`: build a value in the memref that it is stored to, with no promise needed.

Any other memref may be the same memory, and so may any tensor that insitu did not allocate. So none
of them is touched from the value's first write to its store, and nothing built there outlives that.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from insitu.ir import Value, layouts
from insitu.ir.program import is_function
from insitu.rules.model.contents import closure
from insitu.rules.model.graph import Graph, Need, Node, Offer, Point, Rank, Store, Views
from insitu.rules.model.liveness import arrival, holding
from insitu.rules.model.views import MEMREF_VIEWS, Cast
from insitu.rules.moves.origins import Origin, Origins
from insitu.rules.moves.survey import Survey

_ALLOCATIONS = ("memref.alloc", "memref.alloca")


def deliver(survey: Survey) -> Iterator[Offer]:
    graph = survey.graph
    if not graph.stores:
        return
    memory, origins = _Memory(graph), Origins(graph, survey.elisions)
    # All are found before any is offered, since an offer adds tensors to the graph.
    found = [(store, list(_guests(store, memory, origins))) for store in graph.stores]
    for store, guests in found:
        placed: set[Node] = set()
        for origin in guests:
            node = origin.node
            if origins.follows(origin, store.wish, placed):
                placed.add(node)
            elif survey.is_open(node) and (views := _views(survey, store, origin)):
                placed.add(node)
                contents = survey.contents(node)
                yield Offer(
                    "deliver", node, store.storage, contents, through=views, rank=Rank.PLACE
                )


def _guests(store: Store, memory: _Memory, origins: Origins) -> Iterator[Origin]:
    """The tensors that may be built in the memref, the earliest first."""
    if (floor := memory.floor(store)) is None:
        return
    outliving = memory.outliving(store, floor)
    for origin in sorted(origins.of(store.wish), key=lambda each: each.node.point):
        node = origin.node
        if floor < node.point and node not in outliving and node.space == store.storage.space:
            yield origin


def _views(survey: Survey, store: Store, origin: Origin) -> Views | None:
    """With the memref itself taken early, if the program takes it only later."""
    node, storage, source = origin.node, store.storage, store.wish.source
    cast = () if storage.shape == source.shape else ((Cast(source.shape), source.type),)
    steps = survey.early.steps((*cast, *origin.steps), node.scope, node.point)
    if steps is None:
        return None
    if storage.point < node.point:
        return Views(steps)
    assert isinstance(storage.supply, Value)
    memref = survey.early.value(storage.supply, storage.scope, arrival(node, storage.scope))
    if memref is None:
        return None
    return Views(steps, early_sizes=storage.sizes, early_supply=memref)


class _Memory:
    """Which tensors may lie in memory that the program can reach, and when they are touched."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._held, _ = holding(graph)
        self._nodes = sorted(graph.nodes, key=lambda node: node.point)
        self._givers: dict[Node, list[Node]] = {
            node: [*(move.parent for move in node.moves if move.parent), *node.incoming]
            for node in graph.nodes
        }
        for node, older in graph.may_alias:
            self._givers[node].append(older)
        self._targets = {self._root(store.storage.supply) for store in graph.stores}

    def floor(self, store: Store) -> Point | None:
        """The point after which the memref may be written, if there is any."""
        wish, storage = store.wish, store.storage
        if wish.scope.siblings or not wish.source.is_defined or storage.sizes is None:
            return None
        assert isinstance(storage.supply, Value)
        root = self._root(storage.supply)
        if layouts.may_coincide(storage.supply.type) or not self._is_named(root):
            return None
        if store.is_restricted:  # `place` covers a memref that the program takes in time
            return store.floor if storage.point > store.floor else None
        touches = self._of_memrefs if self._is_allocated(root) else self._of_all
        before = bisect_left(touches, (*store.start, 0))
        return max([store.floor, *touches[max(before - 1, 0) : before]])

    def outliving(self, store: Store, floor: Point) -> set[Node]:
        """The tensors whose storage may still be in use after a store."""
        first, last = (
            bisect_left(self._nodes, point, key=lambda node: node.point)
            for point in (floor, (*store.start, 0))
        )
        late = (node for node in self._nodes[first:last] if self._held.get(node, ()) > store.end)
        return closure(late, lambda node: self._givers[node] if node.point > floor else ())

    @cached_property
    def _of_memrefs(self) -> list[Point]:
        """No argument lies in what the function itself allocates."""
        return self._touches(self._foreign)

    @cached_property
    def _of_all(self) -> list[Point]:
        return self._touches(self._foreign | self._parameters)

    @cached_property
    def _parameters(self) -> set[Node]:
        signatures = self._graph.signatures.values()
        return {node for each in signatures for node in each.parameters if node}

    @cached_property
    def _foreign(self) -> set[Node]:
        """Buffers that insitu is given, but for constants and the program's own temporaries."""
        found = set()
        for node in self._graph.nodes:
            if node.moves or node.incoming or node in self._parameters:
                continue
            if isinstance(node.supply, Value):
                root = self._root(node.supply)
                if root in self._targets or not self._is_allocated(root):
                    found.add(node)
            elif node.supply is None:
                found.add(node)
        return found

    def _touches(self, roots: set[Node]) -> list[Point]:
        takers: defaultdict[Node, list[Node]] = defaultdict(list)
        for node, givers in self._givers.items():
            # A broadcast that is run again reads its input again.
            for giver in (*givers, *(node.refill.inputs if node.refill else ())):
                takers[giver].append(node)
        nodes, graph = closure(roots, lambda node: takers.get(node, ())), self._graph
        reads = (use for use in graph.uses if use.need is Need.CONTENTS and use.node in nodes)
        writes = (write for write in graph.writes if write.node in nodes)
        return sorted([*(use.point for use in reads), *(write.point for write in writes)])

    def _root(self, memref: object) -> Value:
        assert isinstance(memref, Value)
        definitions = self._graph.indices.definitions
        while (op := definitions.get(memref)) and op.name in MEMREF_VIEWS and op.operands:
            memref = op.operands[0]
        return memref

    def _is_allocated(self, root: Value) -> bool:
        op = self._graph.indices.definitions.get(root)
        return op is not None and op.name in _ALLOCATIONS

    def _is_named(self, root: Value) -> bool:
        """True for an allocation, a global or an argument: not a join, nor a tensor's buffer."""
        op = self._graph.indices.definitions.get(root)
        if op is None:
            return False
        is_argument = is_function(op) and root in op.body.arguments
        return is_argument or op.name in (*_ALLOCATIONS, "memref.get_global")
