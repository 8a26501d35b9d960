"""The relaxations of a graph: of each public function for bounds, and of each block for orders."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from insitu.analysis.memory.order.precedence import Precedence
from insitu.analysis.memory.order.relaxation import Held, Relaxation, Task
from insitu.analysis.memory.relax.elements import Elements
from insitu.analysis.memory.relax.needs import add_needs
from insitu.analysis.memory.relax.pieces import Origin
from insitu.ir import Block, Op
from insitu.ir.program import is_public
from insitu.rules.model.graph import Graph, Node

Precedences = Mapping[Block, Precedence]


def bounding(
    graph: Graph, size: Callable[[Node], int], precedences: Precedences
) -> Iterator[list[Relaxation]]:
    """For each public function, problems whose peaks, less their spare bytes, no plan is below.

    One counts all elements against the caller's storage. Another counts only those that cannot be
    there, which is better where that storage goes to waste.
    """
    elements = Elements(graph, size, is_estimate=False)
    add_needs(elements)
    sharing, loops = elements.sharing, elements.frames.loops
    parameters = {
        n: f for f, s in graph.signatures.items() for n in (*s.parameters, *s.outs.values())
    }
    for function in filter(is_public, graph.signatures):
        if not function.regions[0] or function.body not in precedences:
            continue
        origins = _undivided(elements.origins[graph.scopes[function.body]])
        hosts = [host for host in elements.hosts if parameters.get(host, function) is function]
        # A donated argument serves for any buffer of its element type, once it is dead.
        donated = {_element(host) for host in hosts if not host.guard and host in parameters}
        hosted = {*map(sharing.of, hosts), *sharing.within(hosts)}
        apart = [
            origin
            for origin in origins
            if sharing.of(origin.node) not in hosted and _element(origin.node) not in donated
        ]
        problems = [_relaxation(apart, function.body, precedences, loops)]
        if len(apart) < len(origins) and all(size(host) or host.is_static for host in hosts):
            spare = sum(map(size, hosts))
            problems.insert(0, _relaxation(origins, function.body, precedences, loops, spare))
        yield problems


class Estimates:
    def __init__(self, graph: Graph, size: Callable[[Node], int]) -> None:
        elements = Elements(graph, size, is_estimate=True)
        add_needs(elements)
        self._origins = {scope.block: origins for scope, origins in elements.origins.items()}

    def of(self, precedence: Precedence) -> Relaxation:
        block = precedence.block
        return _relaxation(self._origins.get(block, []), block, {block: precedence})


def _undivided(origins: Sequence[Origin]) -> list[Origin]:
    return [part for origin in origins for part in origin.undivided()]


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
