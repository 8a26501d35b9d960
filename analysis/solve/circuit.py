"""Ground rules as a circuit: moves go in, and conflicts and costs come out."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from heapq import heappop, heappush
from itertools import accumulate

from msgspec import Struct

from insitu.analysis.cost.prices import Vector, add
from insitu.ir.call_graph import strong_components
from insitu.rules.ground.aspif import Body as Body

Choice = tuple[int, ...]  # for each site, the position of its move


class Circuit(Struct, frozen=True, dict=True):
    """Atoms count from 1: first the moves, site by site, and then those that rules derive."""

    widths: tuple[int, ...]  # how many moves each site has
    definitions: tuple[tuple[Body, ...], ...]  # of the derived atoms: any one body will do
    conflicts: tuple[int, ...]
    costs: tuple[tuple[Body, Vector], ...]
    stages: int

    @cached_property
    def firsts(self) -> list[int]:
        """Each site's first atom, and then the first derived atom."""
        return list(accumulate(self.widths, initial=1))

    @property
    def size(self) -> int:
        return self.firsts[-1] + len(self.definitions)

    def site_of(self, move: int) -> int:
        return bisect_right(self.firsts, move) - 1

    def bodies(self, atom: int) -> tuple[Body, ...]:
        return self.definitions[atom - self.firsts[-1]]

    @cached_property
    def layers(self) -> list[list[int]]:
        """The derived atoms in groups that depend on each other, each after those it needs."""
        first = self.firsts[-1]

        def needs(atom: int) -> list[int]:
            return [abs(lit) for body in self.bodies(atom) for lit in body if abs(lit) >= first]

        return strong_components(range(first, self.size), needs)

    def derive(self, values: list[int], layer: Sequence[int], full: int = 1) -> None:
        """The least fixed point of one layer. Each bit of a value stands for one plan."""
        first, definitions = self.firsts[-1], self.definitions
        for atom in layer:
            values[atom] = 0
        changed = True
        while changed:
            changed = False
            for atom in layer:
                found = 0
                for body in definitions[atom - first]:
                    found |= holds(body, values, full)
                if found != values[atom]:
                    values[atom], changed = found, len(layer) > 1

    def evaluate(self, choice: Choice) -> list[int]:
        values = [0] * self.size
        for first, position in zip(self.firsts, choice, strict=False):
            values[first + position] = 1
        for layer in self.layers:
            self.derive(values, layer)
        return values

    def cost(self, choice: Choice) -> Vector | None:
        """None if the plan is illegal."""
        values = self.evaluate(choice)
        if any(values[atom] for atom in self.conflicts):
            return None
        return total((v for body, v in self.costs if holds(body, values)), self.stages)

    @cached_property
    def own_costs(self) -> list[list[Vector]]:
        """For each site and move, what it costs whatever else is chosen."""
        found = [(0,) * self.stages] * self.firsts[-1]
        for body, vector in self.costs:
            if len(body) == 1 and 0 < body[0] < len(found):
                found[body[0]] = add(found[body[0]], vector)
        return [
            found[first : first + n] for first, n in zip(self.firsts, self.widths, strict=False)
        ]

    def floor(self) -> Vector:
        """No plan costs less, stages being compared in order."""
        return total(map(min, self.own_costs), self.stages)

    @cached_property
    def _bases(self) -> list[int]:
        return [1 + most for most in total((cost for _, cost in self.costs), self.stages)]

    def weight(self, cost: Vector) -> int:
        """One number whose digits are the stages, so that weights add and compare as costs do."""
        number = 0
        for base, amount in zip(self._bases, cost, strict=True):
            number = number * base + amount
        return number

    def cost_of(self, weight: int) -> Vector:
        digits = []
        for base in reversed(self._bases):
            weight, digit = divmod(weight, base)
            digits.append(digit)
        return tuple(reversed(digits))


def total(vectors: Iterable[Vector], stages: int) -> Vector:
    return tuple(map(sum, zip((0,) * stages, *vectors, strict=True)))


def holds(body: Body, values: Sequence[int] | Mapping[int, int], full: int = 1) -> int:
    found = full
    for literal in body:
        found &= values[literal] if literal > 0 else ~values[-literal]
        if not found:
            break
    return found


class Trial:
    """A plan that changes one site at a time, and works out only what the change reaches."""

    def __init__(self, circuit: Circuit, choice: Choice) -> None:
        self.circuit = circuit
        self.choice = list(choice)
        self.values = circuit.evaluate(choice)
        self._conflicts = set(circuit.conflicts)
        self.violations = sum(self.values[atom] for atom in self._conflicts)
        self._dependents: list[set[int]] = [set() for _ in range(circuit.size)]
        for rank, layer in enumerate(circuit.layers):
            for body in (body for atom in layer for body in circuit.bodies(atom)):
                for literal in body:
                    self._dependents[abs(literal)].add(rank)

    def is_broken(self, atom: int) -> bool:
        return atom in self._conflicts and bool(self.values[atom])

    def move(self, site: int, position: int) -> list[int]:
        """Gives the atoms that it has changed."""
        circuit, values = self.circuit, self.values
        old, new = (circuit.firsts[site] + p for p in (self.choice[site], position))
        values[old], values[new], self.choice[site] = 0, 1, position
        queued = self._dependents[old] | self._dependents[new]
        pending, changed = sorted(queued), [old, new]
        while pending:
            layer = circuit.layers[heappop(pending)]
            before = [values[atom] for atom in layer]
            circuit.derive(values, layer)
            for atom, was in zip(layer, before, strict=True):
                if values[atom] != was:
                    changed.append(atom)
                    if atom in self._conflicts:
                        self.violations += values[atom] - was
                    for rank in self._dependents[atom] - queued:
                        queued.add(rank)
                        heappush(pending, rank)
        return changed


def assemble(
    sites: Sequence[Sequence[int]],
    definitions: Mapping[int, Sequence[Body]],
    conflicts: Iterable[int],
    costs: Iterable[tuple[Body, Vector]],
    stages: int,
) -> tuple[Circuit, dict[int, int]]:
    """A circuit of some rules, and the number that each of their atoms has in it."""
    atoms = [*(atom for site in sites for atom in site), *definitions]
    numbers = {atom: number for number, atom in enumerate(atoms, 1)}

    def renumber(body: Body) -> Body:
        return tuple([numbers[lit] if lit > 0 else -numbers[-lit] for lit in body])

    circuit = Circuit(
        tuple(map(len, sites)),
        tuple(tuple(map(renumber, bodies)) for bodies in definitions.values()),
        tuple(sorted({numbers[atom] for atom in conflicts})),
        tuple((renumber(body), vector) for body, vector in costs),
        stages,
    )
    return circuit, numbers
