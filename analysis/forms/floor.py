"""What any order of the ops has to move: the same problem, with only what no order can escape."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import floor

from insitu.analysis.budget import Budget
from insitu.analysis.cost.prices import MAIN
from insitu.analysis.memory.finish import Finished
from insitu.analysis.memory.order.precedence import Precedence
from insitu.analysis.memory.relax.frames import Frames
from insitu.analysis.memory.relax.sharing import Sharing
from insitu.analysis.solve.diagnosis import read_conflict
from insitu.analysis.solve.pose import build_graph, pose
from insitu.analysis.solve.problem import Problem
from insitu.analysis.solve.strategies import solve
from insitu.ir import Block, InputError, Op
from insitu.rules.cost import in_units
from insitu.rules.model.graph import Graph, Node, Scope
from insitu.rules.moves.guard import has_selects

# The criterion that is searched for each. Which refill replaces a fill depends on the order.
_SEARCHED = {"moved": "moved", "copied": "copied", "copies": "copies", "traffic": "copied"}
_MOST_VISITS = 200  # ops, to learn whether one must follow another


def least_in_any_order(
    written: Graph, blocks: Mapping[Block, Precedence], finished: Finished, budget: Budget
) -> dict[str, float]:
    """In the first criterion, if that counts data. `finished` is a plan in any order."""
    options, first = written.options, written.options.criteria[0]
    if first not in _SEARCHED or finished.cost[first] == finished.fixed[first] or budget.is_over():
        return {}
    if "guard" in options.allow and has_selects(written):
        return {}  # another order may offer a guard that this one does not
    name = _SEARCHED[first]
    options = replace(options, objective=(name,))
    problem = pose(build_graph(written.program, options, written.registry, prune=False))
    try:
        outcome = solve(_relaxed(problem, blocks), "optimal", budget)
    except InputError:
        return {}
    prices = problem.prices
    least = finished.least[name] + prices.amount(MAIN, outcome.bound[MAIN]) - prices.slack(name)
    if not prices.sizes.are_consistent:
        least -= prices.of_assumed_sizes(name)
    least = in_units(name, least) if outcome.is_proved else floor(least)
    return {first: 2 * least if first == "traffic" else least}


def _relaxed(problem: Problem, blocks: Mapping[Block, Precedence]) -> Problem:
    """A copy into a target is free wherever some order might build its source there."""
    graph, order = problem.graph, _Order(problem.graph, blocks)
    sharing = Sharing(graph, [node for node in graph.nodes if node.serves is None])
    conflicts = [each for each in problem.conflicts if order.always_has(each[0])]
    charges = [
        charge
        for charge in problem.charges
        if charge.node.may_move or not sharing.may_spare_the_copy(charge.node)
    ]
    return problem.loosened(conflicts, charges).with_one_at_most(_rivals(problem))


def _rivals(problem: Problem) -> Iterator[list[int]]:
    """Of the ops that each overwrite all of one tensor and read it, only one may stay in place."""
    whole = {write.node for write in problem.graph.writes if not write.only_for}
    rivals: defaultdict[tuple[Node, Scope], list[int]] = defaultdict(list)
    for site in problem.sites:
        if site.base and site.base.is_defined and site.is_observed and site in whole:
            stays = (move for move in site.moves if move.parent is site.base)
            if site.is_needed:
                rivals[site.base, site.scope] += map(problem.move_atoms.__getitem__, stays)
    return iter(rivals.values())


class _Order:
    def __init__(self, graph: Graph, blocks: Mapping[Block, Precedence]) -> None:
        self._graph, self._blocks = graph, blocks
        self._tasks = Frames(graph, opens_loops=False).tasks
        self._places = {op: (block, n) for block in blocks for n, op in enumerate(block.ops)}
        self._owners = {b: op for op in self._places for region in op.regions for b in region}
        self._written = {write.spares or write.node for write in graph.writes}

    def always_has(self, name: str) -> bool:
        """True if the conflict arises in every order, under the moves that give it in this one."""
        conflict = read_conflict(self._graph, name)
        if conflict.rule == "write_to_read_only":
            return True
        write, read, maker = conflict.node, conflict.other, conflict.tensor
        if conflict.rule != "read_after_write" or not (write and read and maker):
            return False
        while maker.base and maker not in self._written:
            maker = maker.base
        is_made_first = maker.point == maker.scope.start or self._precedes(maker.op, write.op)
        return is_made_first and self._precedes(write.op, read)

    def _precedes(self, first: Op, second: Op) -> bool:
        outer = dict(self._around(first))
        for block, position in self._around(second):
            if block in outer:
                return first is second or self._reaches(self._blocks[block], outer[block], position)
        return False

    def _around(self, op: Op) -> Iterator[tuple[Block, int]]:
        inner: Op | None = self._tasks.get(op)
        while inner in self._places:
            assert inner
            yield self._places[inner]
            inner = self._owners.get(self._places[inner][0])

    def _reaches(self, block: Precedence, first: int, second: int) -> bool:
        if second == len(block.ops) - 1:
            return first < second
        pending, seen = [second], {second}
        while pending and first not in seen and len(seen) < _MOST_VISITS:
            earlier = [n for n in block.before[pending.pop()] if n >= first and n not in seen]
            seen.update(earlier)
            pending += earlier
        return first != second and first in seen
