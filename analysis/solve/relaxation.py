"""Some of a circuit's rules: those that plans have been seen to break or to pay for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from insitu.analysis.solve.circuit import Body, Choice, Circuit, holds


class Relaxation:
    """Each legal plan is legal here too and costs no more, so its optimum is a lower bound.

    That holds because an atom that excuses has all its rules, and any other only some of them.
    """

    def __init__(self, circuit: Circuit) -> None:
        self._circuit, self._first = circuit, circuit.firsts[-1]
        self._bodies: defaultdict[int, dict[Body, None]] = defaultdict(dict)
        self._complete: set[int] = set()
        self.conflicts: set[int] = set()
        self.costs = [each for each in circuit.costs if self._is_own(each[0])]
        self._unpaid = [each for each in circuit.costs if not self._is_own(each[0])]

    def _is_own(self, body: Body) -> bool:
        return len(body) == 1 and abs(body[0]) < self._first

    def definitions(self) -> dict[int, list[Body]]:
        return {atom: list(self._bodies[atom]) for atom in sorted(self._bodies)}

    def refine(self, choice: Choice, overlapping: int) -> bool:
        """Adds what a plan breaks or pays for. False if there is nothing to add.

        Conflicts with a common cause often go together, so only so many of those are added.
        """
        values = self._circuit.evaluate(choice)
        depths, reasons = self._shortest_derivations(values)
        broken = sorted((a for a in self._circuit.conflicts if values[a]), key=depths.__getitem__)
        blamed: set[int] = set()
        added: set[int] = set()
        for atom in broken:
            if _blame(atom, reasons, blamed) or (overlapping := overlapping - 1) >= 0:
                self.conflicts.add(atom)
                self._add_derivation(atom, reasons, added)
        paid = [each for each in self._unpaid if holds(each[0], values)]
        self._unpaid = [each for each in self._unpaid if not holds(each[0], values)]
        self.costs += paid
        self._add_in_full(abs(literal) for body, _ in paid for literal in body)
        return bool(broken or paid)

    def _shortest_derivations(self, values: list[int]) -> tuple[dict[int, int], dict[int, Body]]:
        depths = {atom: 0 for atom in range(1, self._first) if values[atom]}
        reasons: dict[int, Body] = {}
        for layer in self._circuit.layers:
            left = [atom for atom in layer if values[atom]]
            while left := [atom for atom in left if atom not in depths]:
                for atom in left:
                    known = [
                        (max((depths[x] for x in body if x > 0), default=0), body)
                        for body in self._circuit.bodies(atom)
                        if all(x in depths if x > 0 else not values[-x] for x in body)
                    ]
                    if known:
                        depth, reasons[atom] = min(known)
                        depths[atom] = depth + 1
        return depths, reasons

    def _add_derivation(self, goal: int, reasons: dict[int, Body], added: set[int]) -> None:
        pending = [goal]
        while pending:
            if (atom := pending.pop()) in reasons and atom not in added:
                added.add(atom)
                self._bodies[atom][reasons[atom]] = None
                pending += reasons[atom]
                self._add_in_full(-literal for literal in reasons[atom] if literal < 0)

    def _add_in_full(self, atoms: Iterable[int]) -> None:
        pending = list(atoms)
        while pending:
            if (atom := pending.pop()) >= self._first and atom not in self._complete:
                self._complete.add(atom)
                self._bodies[atom].update(dict.fromkeys(self._circuit.bodies(atom)))
                pending += (abs(x) for body in self._circuit.bodies(atom) for x in body)


def _blame(goal: int, reasons: dict[int, Body], blamed: set[int]) -> bool:
    """Marks the atoms of a derivation. False if it meets one that was marked before."""
    found, pending = set(), [goal]
    while pending and pending[-1] not in blamed:
        if (atom := pending.pop()) > 0 and atom not in found:
            found.add(atom)
            pending += reasons.get(atom, ())
    blamed.update(found)
    return not pending
