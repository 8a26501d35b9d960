"""The relaxations of a graph: what is sure, for bounds, and what is likely, for orders."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from insitu.analysis.cost.prices import Prices
from insitu.analysis.memory.order.precedence import Precedence
from insitu.analysis.memory.order.relaxation import Held, Relaxation, Task
from insitu.analysis.memory.relax.elements import Elements
from insitu.analysis.memory.relax.needs import add_needs
from insitu.analysis.memory.relax.pieces import Origin
from insitu.ir import Block, Op
from insitu.rules.model.graph import Graph, Node, Scope

Precedences = Mapping[Block, Precedence]


class SureProblems:
    """Problems whose peaks, less their spare bytes, no plan is below."""

    def __init__(self, graph: Graph, prices: Prices, precedences: Precedences) -> None:
        self._prices, self._precedences = prices, precedences
        self._elements = Elements(graph, prices.sizes.sure, is_estimate=False)
        add_needs(self._elements)
        self.frames = list(self._elements.origins)
        signatures = graph.signatures.values()
        owners = {node: s.op for s in signatures for node in (*s.parameters, *s.outs.values())}
        self._hosts: defaultdict[Op | None, list[Node]] = defaultdict(list)  # by their function
        for host in self._elements.hosts:
            self._hosts[owners.get(host)].append(host)

    def of(self, frame: Scope) -> list[Relaxation]:
        """One counts all elements against the caller's storage.

        Another counts only those that cannot be there, which is better where that goes to waste.
        """
        if frame.block not in self._precedences:
            return []
        elements, sharing = self._elements, self._elements.sharing
        origins = [part for origin in elements.origins[frame] for part in origin.undivided()]
        given = self._hosts[self._prices.frequencies.function(frame.block)]
        hosts = [*given, *self._hosts[None]]
        # A donated argument serves for any buffer of its element type, once it is dead.
        donated = {_element(host) for host in given if not host.guard}
        hosted = {*map(sharing.of, hosts), *sharing.within(hosts)}
        apart = [
            origin
            for origin in origins
            if sharing.of(origin.node) not in hosted and _element(origin.node) not in donated
        ]
        where = frame.block, self._precedences, elements.frames.loops
        problems = [_relaxation(apart, *where)]
        if len(apart) < len(origins) and all(elements.size(h) or h.is_static for h in hosts):
            problems.insert(0, _relaxation(origins, *where, sum(map(elements.size, hosts))))
        return problems


class Estimates:
    def __init__(
        self, graph: Graph, size: Callable[[Node], int], built: Collection[Node] = ()
    ) -> None:
        """`built` are tensors that could be views, and are taken to have buffers of their own."""
        self.elements = elements = Elements(graph, size, is_estimate=True, built=built)
        add_needs(elements)
        self._origins = {scope.block: origins for scope, origins in elements.origins.items()}

    def of(self, precedence: Precedence) -> Relaxation:
        block = precedence.block
        return _relaxation(self._origins.get(block, []), block, {block: precedence})


def _element(node: Node) -> object:
    return getattr(node.type, "element", None)


def _relaxation(
    origins: Sequence[Origin],
    block: Block,
    precedences: Precedences,
    loops: Collection[Op] = (),
    spare: int = 0,
) -> Relaxation:
    """The tasks are numbered in list order. Each of the `loops` takes part with its body."""
    starting, writing = Counter[Op](), Counter[Op]()
    for origin in origins:
        if not origin.is_held:
            starting.update(origin.read)
            writing.update(origin.kept)
        elif origin.maker:  # what nobody reads is written all the same
            writing[origin.maker] += origin.size - max(origin.read.values(), default=0)
    busy = {*starting, *writing, *(op for origin in origins for op in origin.read)}
    tasks: list[Task] = []
    numbers: dict[Op, int] = {}

    def add(inner: Block, entry: set[int]) -> set[int]:
        """Gives the tasks that following the block means following."""
        precedence, behind = precedences[inner], dict[int, set[int]]()
        for position in precedence.sorted():
            op = inner.ops[position]
            after = entry.union(*(behind[each] for each in precedence.before[position]))
            if op in busy or op in loops:
                numbers[op] = len(tasks)
                tasks.append(Task(op, tuple(sorted(after)), starting[op], writing[op]))
                after = {numbers[op]}
            is_open = op in loops and op.body in precedences
            behind[position] = add(op.body, after) if is_open else after
        return behind[len(inner.ops) - 1]

    add(block, set())
    return Relaxation(tuple(tasks), tuple(_held(origins, numbers)), spare)


def _held(origins: Sequence[Origin], numbers: Mapping[Op, int]) -> Iterator[Held]:
    for origin in (origin for origin in origins if origin.is_held):
        maker = numbers[origin.maker] if origin.maker else None
        for size, *ops in origin.layers():
            readers, keepers = (tuple(sorted(numbers[op] for op in row)) for row in ops)
            yield Held(origin.node, size, maker, readers, keepers)
