"""Why a plan makes a copy: what goes wrong if it is changed just enough not to."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, zip_longest

from msgspec import Struct

from insitu.analysis.solve.circuit import Trial, holds
from insitu.analysis.solve.diagnosis import Conflict, read_conflict
from insitu.analysis.solve.problem import Problem
from insitu.rules.model.graph import Node, Offer

Changes = frozenset[int]  # atoms of moves that the plan does not make
Origins = Callable[[Node], Iterable[Node]]
Trails = dict[Node, Node | None]


class Cause(Struct, frozen=True):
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
            (charge.node, tuple(map(self._literal, charge.body)))
            for charge in problem.charges
            if charge.move.source
        ]
        # By atom, places in that list and in the conflicts: a change is judged by what it flips.
        self._copies_on: defaultdict[int, list[int]] = defaultdict(list)
        for place, (_, body) in enumerate(self._copying):
            for literal in body:
                self._copies_on[abs(literal)].append(place)
        self._conflicts_on: defaultdict[int, list[int]] = defaultdict(list)
        for place, (_, atom) in enumerate(problem.conflicts):
            self._conflicts_on[self._numbers[atom]].append(place)
        self._blurred: defaultdict[Node, list[Node]] = defaultdict(list)
        for node, older in problem.graph.may_alias:
            self._blurred[node].append(older)

    def of(self, copy: Node) -> Cause:
        changes = self._avoiding(copy)
        flipped = self._make(changes)
        conflict, copies = self._conflict(copy, flipped), self._copies(flipped)
        self._make({site: self._moves[site] for site in changes})
        before = self._copies(flipped)
        instead = () if conflict else tuple(node for node in copies if node not in before)
        path = self._path(conflict, changes) if conflict else ()
        return Cause(changes, conflict, path, instead)

    def _literal(self, literal: int) -> int:
        return self._numbers[literal] if literal > 0 else -self._numbers[-literal]

    def _copies(self, atoms: set[int]) -> dict[Node, None]:
        """Those that are made, of the copies that turn on some atoms."""
        places = sorted({place for atom in atoms for place in self._copies_on.get(atom, ())})
        rows = map(self._copying.__getitem__, places)
        return {node: None for node, body in rows if holds(body, self._trial.values)}

    def _make(self, changes: Mapping[Node, Offer]) -> set[int]:
        """Gives the atoms that have changed on the way."""
        flipped: set[int] = set()
        for site, move in changes.items():
            flipped.update(self._trial.move(self._positions[site], site.moves.index(move)))
        return flipped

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

    def _conflict(self, node: Node, flipped: set[int]) -> Conflict | None:
        """Of those that hold, the one whose ends lie nearest to the copy."""
        values, problem = self._trial.values, self._problem
        true = (atom for atom in flipped if values[atom])
        places = sorted(place for atom in true for place in self._conflicts_on.get(atom, ()))
        found = [read_conflict(problem.graph, problem.conflicts[place][0]) for place in places]

        def rank(conflict: Conflict) -> tuple[bool, float, float]:
            one, other = conflict.node, conflict.tensor
            distances = (abs(end.id - node.id) if end else float("inf") for end in (one, other))
            return conflict.rule != "read_after_write", next(distances), next(distances)

        return min(found, key=rank, default=None)

    def _path(self, conflict: Conflict, changes: Mapping[Node, Offer]) -> tuple[Node, ...]:
        """From the other tensor of a conflict, or else from the storage's owner, to the first."""

        def origins(node: Node) -> list[Node]:
            move = changes.get(node) or self._moves.get(node) or next(iter(node.moves), None)
            parents = [move.parent] if move and move.parent else []
            return [*parents, *node.incoming, *self._blurred.get(node, ())]

        if not conflict.node:
            return ()
        if conflict.tensor in (None, conflict.node):
            return _to_the_owner(conflict.node, origins)
        assert conflict.tensor
        return _between(conflict.tensor, conflict.node, origins)


def _to_the_owner(start: Node, origins: Origins) -> tuple[Node, ...]:
    """From the nearest guarded tensor, or else from the nearest that lies in no other."""
    trails: Trails = {}
    owner = next((node for node in _nearest_first(start, origins, trails) if node.guard), None)
    return tuple(_trail(trails, owner or next((n for n in trails if not origins(n)), start)))


def _between(first: Node, last: Node, origins: Origins) -> tuple[Node, ...]:
    """It goes back from both in turn, since they meet long before a chain's start."""
    theirs: Trails = {first: None}
    ours: Trails = {last: None}
    walks = _nearest_first(last, origins, ours), _nearest_first(first, origins, theirs)
    for node in chain.from_iterable(zip_longest(*walks)):
        if node and node in ours and node in theirs:
            return (*reversed(_trail(theirs, node)), *_trail(ours, node)[1:])
    return first, last


def _nearest_first(start: Node, onward: Origins, trails: Trails) -> Iterator[Node]:
    """What can be reached. It notes in `trails` from where it has reached each."""
    trails[start] = None
    pending = deque([start])
    while pending:
        yield (node := pending.popleft())
        for other in onward(node):
            if other not in trails:
                trails[other] = node
                pending.append(other)


def _trail(trails: Mapping[Node, Node | None], end: Node) -> list[Node]:
    found = [end]
    while before := trails[found[-1]]:
        found.append(before)
    return found
