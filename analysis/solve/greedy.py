"""The orders in which greedy strategies visit the sites."""

from __future__ import annotations

import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import sub

from insitu.analysis.cost.prices import Vector
from insitu.analysis.solve.problem import Problem
from insitu.ir import Op, Value
from insitu.ir.call_graph import CallGraph
from insitu.rules.model.graph import Graph, Node, Scope
from insitu.rules.options import BY_COST


def greedy_order(problem: Problem, strategy: str) -> list[Node]:
    """The sites in the order in which a greedy strategy settles them."""
    graph, sites, prices = problem.graph, problem.sites, problem.prices
    if strategy == "copy-before-write":
        sites = [site for site in sites if not site.is_written]
    order = in_named_order(graph, sites, strategy)
    if strategy == BY_COST:

        def stake(site: Node) -> Vector:
            costs = [prices.alone(offer) for offer in site.moves]
            return tuple(map(sub, max(costs), min(costs)))

        order.sort(key=stake, reverse=True)
    return in_stages(graph, order)


def in_named_order(graph: Graph, sites: Sequence[Node], name: str) -> list[Node]:
    """One-Shot's order of the ops, with each op's operands from left to right."""
    if name == "random":
        order = list(sites)
        random.Random(graph.options.analysis_fuzzer_seed).shuffle(order)
        return order
    ops = list(_post_order(graph.program.module))
    if name == "bottom-up-from-terminators":
        ops = [*_behind_terminators(graph, ops), *_post_order(graph.program.module, step=-1)]
    elif name != "top-down":
        ops.reverse()
    ranks = {op: rank for rank, op in enumerate(dict.fromkeys(ops))}
    return sorted(sites, key=lambda site: ranks[site.op])


def in_stages(graph: Graph, order: Sequence[Node]) -> list[Node]:
    """An order, rearranged just enough that each decision sees what One-Shot's would.

    One-Shot analyses a callee before its callers. It takes a loop to write its init whatever has
    been decided within, where the rules see a write only once the body's ops are in place. So what
    a loop does to the tensors that it carries is settled before their inits. Operands that One-Shot
    holds in place from the start go first, but it mends a loop's yield of another buffer last. It
    is blind to layouts until it comes to a reshape, so that is settled after the slices which lead
    to it.
    """
    groups = enumerate(CallGraph(graph.program).groups)
    callees_first = {op: rank for rank, group in groups for each in group for op in each.walk()}
    owners = _owners(graph)
    ends = {scope.block.terminator: scope for scope in graph.scopes.values() if scope.block.ops}

    ranks = {site: rank for rank, site in enumerate(order)}
    latest_slice: dict[Node | None, float] = {}  # among the views that lead to a tensor
    for node in graph.nodes:
        if node.base and not node.is_destination:
            own = ranks.get(node, -1) if node.op.name == "tensor.extract_slice" else -1
            latest_slice[node] = max(own, latest_slice.get(node.base, -1))

    def stage(site: Node) -> tuple[int, int, int, float]:
        turn, rank, (depth, owner) = 1, float(ranks[site]), owners[site]
        if site.op in ends and not site.op.successors:
            turn = 2 if _repeats(ends[site.op]) and site not in owner.incoming else 0
        elif site.op.name == "bufferization.materialize_in_destination":
            turn = 0
        elif site.op.name in ("tensor.collapse_shape", "tensor.reshape"):
            rank = max(rank, latest_slice.get(site, -1) + 0.5)
        return callees_first.get(site.op, 0), -depth, turn, rank

    return sorted(order, key=stage)


def pinned_first(order: Sequence[Node]) -> list[Node]:
    """Sites that are asked to stay in place go first."""
    return sorted(order, key=lambda site: not site.pin)


def _post_order(op: Op, step: int = 1) -> Iterator[Op]:
    """Each op after those in its regions, which are walked backwards if `step` is -1."""
    for region in op.regions[::step]:
        for block in region[::step]:
            for inner in block.ops[::step]:
                yield from _post_order(inner, step)
    yield op


def _behind_terminators(graph: Graph, post_order: Sequence[Op]) -> Iterable[Op]:
    """Each terminator, and then the ops whose results it may alias, as far as its region goes."""
    definers = {result: op for op in post_order for result in op.results}
    scopes = {op: scope for scope in graph.scopes.values() for op in scope.block.ops}
    found: dict[Op, None] = {}
    for end in post_order:
        if end not in scopes or end is not scopes[end].block.terminator or end.successors:
            continue
        found[end], pending = None, list(end.operands)
        while pending:
            value = pending.pop()
            if value in graph.given and (op := definers.get(value)) and op not in found:
                found[op] = None
                if scopes[end].holds(scopes.get(op)):
                    pending += _aliasing_operands(graph, op, value)
    return found


def _aliasing_operands(graph: Graph, op: Op, result: Value) -> Sequence[Value]:
    if op in graph.calls:
        return op.operands
    if op.regions and any(_repeats(graph.scopes.get(block)) for block in op.regions[0]):
        first = 0 if op.name == "scf.while" else len(op.operands) - len(op.results)
        return op.operands[first + op.results.index(result) :][:1]
    steps, node = [*graph.given[result].incoming], graph.given.get(result)
    while node and node.op is op:
        steps.append(node)
        node = node.base
    return [step.op.operands[step.operand] for step in steps if step.operand is not None]


def _owners(graph: Graph) -> dict[Node, tuple[int, Node]]:
    """For each tensor, the one that its storage comes from, and the number of loops around it."""
    nesting: dict[Scope | None, int] = {None: 0}
    for scope in graph.scopes.values():
        nesting[scope] = nesting[scope.parent] + bool(scope.loop)
    loops = {loop.op for loop in graph.loops}
    passed: defaultdict[Op, list[Node]] = defaultdict(list)
    for (op, _), node in graph.taken.items():
        passed[op].append(node)
    owners: dict[Node, tuple[int, Node]] = {}
    for node in graph.nodes:
        origins = [node.base] if node.base else node.incoming
        if node.value in node.scope.block.arguments and _repeats(node.scope):
            origins = []
        elif origins is node.incoming and (node.op in loops or node.op in graph.calls):
            origins = passed[node.op]
        own = nesting.get(node.scope, 0)
        known = (owners[origin] for origin in origins if origin in owners)
        depth, owner = max(known, key=lambda pair: pair[0], default=(own, node))
        owners[node] = min(own, depth), owner
    return owners


def _repeats(scope: Scope | None) -> bool:
    """True for the body of a loop op, and for both regions of an `scf.while`."""
    return bool(scope and (scope.loop or scope.hides_parent))
