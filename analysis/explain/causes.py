"""Why a plan makes a copy: what goes wrong if it is changed just enough not to."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from insitu.analysis.solve.circuit import Trial, holds
from insitu.analysis.solve.diagnosis import Conflict, read_conflict
from insitu.analysis.solve.problem import Problem
from insitu.rules.model.graph import Node, Offer

Changes = frozenset[int]  # atoms of moves that the plan does not make


@dataclass(frozen=True, slots=True)
class Cause:
    changes: Mapping[Node, Offer]  # that would avoid the copy; none if no move can
    conflict: Conflict | None = None
    path: tuple[Node, ...] = ()  # through shared storage, between the two ends of the conflict
    instead: tuple[Node, ...] = ()  # the copies that the changes would bring, if they are legal
    own_rule: Conflict | None = None  # of the user's, without which a cheaper plan would avoid it


class Causes:
    def __init__(self, problem: Problem, moves: Mapping[Node, Offer]) -> None:
        self._problem, self._moves = problem, moves
        circuit, self._numbers = problem.whole()
        self._positions = {site: position for position, site in enumerate(problem.sites)}
        self._trial = Trial(circuit, tuple(site.moves.index(moves[site]) for site in problem.sites))
        self._options = {problem.move_atoms[m]: (site, m) for site, m in problem.facts.moves}
        self._copying = [
            (charge.node, [self._literal(literal) for literal in charge.body])
            for charge in problem.charges
            if charge.move.source
        ]
        self._blurred: defaultdict[Node, list[Node]] = defaultdict(list)
        for node, older in problem.graph.may_alias:
            self._blurred[node].append(older)

    def of(self, copy: Node) -> Cause:
        changes = self._avoiding(copy)
        copies = self._copies()
        self._make(changes)
        conflict = self._conflict(copy)
        instead = () if conflict else tuple(node for node in self._copies() if node not in copies)
        self._make({site: self._moves[site] for site in changes})
        path = self._path(conflict, {**self._moves, **changes}) if conflict else ()
        return Cause(changes, conflict, path, instead)

    def _literal(self, literal: int) -> int:
        return self._numbers[literal] if literal > 0 else -self._numbers[-literal]

    def _copies(self) -> dict[Node, None]:
        values = self._trial.values
        return {node: None for node, body in self._copying if holds(tuple(body), values)}

    def _make(self, changes: Mapping[Node, Offer]) -> None:
        for site, move in changes.items():
            self._trial.move(self._positions[site], site.moves.index(move))

    def _avoiding(self, node: Node) -> dict[Node, Offer]:
        if self._problem.prices.of(node).is_copy:  # which runs unless its result is a view
            views = [move for move in node.moves if move.is_view]
            return {node: views[0]} if views else {}
        if len(node.moves) > 1:
            for move in node.moves:
                if not (move.source or move.refill):
                    return {node: move}
        stays = self._problem.stays(node)
        return dict(self._options[atom] for atom in sorted(self._nearest(stays))) if stays else {}

    def _nearest(self, goal: int) -> Changes:
        """Few changes that together derive an atom."""
        definitions = self._problem.definitions([goal])
        found: dict[int, Changes] = {}

        def needs(literal: int) -> Changes | None:
            if literal < 0 or self._trial.values[self._numbers[literal]]:
                return frozenset()
            return frozenset([literal]) if literal in self._options else found.get(literal)

        improved = True
        while improved:
            improved = False
            for head, bodies in reversed(definitions.items()):
                for body in bodies:
                    parts = [part for literal in body if (part := needs(literal)) is not None]
                    if len(parts) == len(body):
                        union: Changes = frozenset().union(*parts)
                        agree = len({self._options[atom][0] for atom in union}) == len(union)
                        if agree and (head not in found or len(union) < len(found[head])):
                            found[head], improved = union, True
        return found.get(goal, frozenset())

    def _conflict(self, node: Node) -> Conflict | None:
        """Of those that hold, the one whose ends lie nearest to the copy."""
        values, problem = self._trial.values, self._problem
        found = [
            read_conflict(problem.graph, name)
            for name, atom in (problem.conflicts if self._trial.violations else ())
            if values[self._numbers[atom]]
        ]

        def rank(conflict: Conflict) -> tuple[bool, float, float]:
            one, other = conflict.node, conflict.tensor
            distances = (abs(end.id - node.id) if end else float("inf") for end in (one, other))
            return conflict.rule != "read_after_write", next(distances), next(distances)

        return min(found, key=rank, default=None)

    def _path(self, conflict: Conflict, moves: Mapping[Node, Offer]) -> tuple[Node, ...]:
        """From the other tensor of a conflict, or else from the storage's owner, to the first."""

        def origins(node: Node) -> list[Node]:
            move = moves.get(node) or next(iter(node.moves), None)
            parents = [move.parent] if move and move.parent else []
            return [*parents, *node.incoming, *self._blurred.get(node, ())]

        if not conflict.node:
            return ()
        ours = _trails(conflict.node, origins)
        if conflict.tensor in (None, conflict.node):
            owners = [node for node in ours if node.guard] or [n for n in ours if not origins(n)]
            return tuple(_trail(ours, next(iter(owners), conflict.node)))
        assert conflict.tensor
        theirs = _trails(conflict.tensor, origins)
        shared = next((node for node in ours if node in theirs), None)
        if shared is None:
            return conflict.tensor, conflict.node
        return (*reversed(_trail(theirs, shared)), *_trail(ours, shared)[1:])


def _trails(start: Node, onward: Callable[[Node], Iterable[Node]]) -> dict[Node, Node | None]:
    """What can be reached, nearest first, each with the node from which it was reached."""
    found: dict[Node, Node | None] = {start: None}
    pending = deque([start])
    while pending:
        node = pending.popleft()
        for other in onward(node):
            if other not in found:
                found[other] = node
                pending.append(other)
    return found


def _trail(trails: Mapping[Node, Node | None], end: Node) -> list[Node]:
    found = [end]
    while before := trails[found[-1]]:
        found.append(before)
    return found
