"""The optimization problem of one program: its ground rules, and what each outcome costs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from fractions import Fraction
from math import gcd, lcm

from msgspec import Struct

from insitu.analysis.cost.prices import CostFunction, Prices, Vector, add
from insitu.analysis.solve.circuit import Body, Circuit, assemble
from insitu.rules.ground.aspif import Ground
from insitu.rules.ground.facts import Facts
from insitu.rules.model.graph import Node, Offer
from insitu.rules.model.naming import Names

RESTRICTIONS = "conflict(pinned,", "conflict(copy_forbidden,"


class Charge(Struct, frozen=True):
    """A move's work is done, and paid for, where all of the body holds."""

    node: Node
    move: Offer
    body: Body
    is_surcharge: bool = False  # for a refill that was to replace a fill, which runs after all


class Problem:
    """Atoms are numbered as the ground rules number them."""

    def __init__(
        self,
        facts: Facts,
        ground: Ground,
        prices: Prices,
        names: Names,
        *,
        is_cut_short: bool = False,
    ) -> None:
        self.facts, self.graph, self.prices, self.names = facts, facts.graph, prices, names
        self.sites = facts.sites
        self.rules = ground.definitions
        self._last_atom = max([0, *self.rules, *(atom for _, atom in ground.names)])
        truth = self._new_atom()
        self.rules[truth] = [()]
        self.atoms = {name: atom or truth for name, atom in ground.names}
        self.move_atoms: dict[Offer, int] = {}
        self.withheld: list[Body] = []  # moves that were not ground, for lack of time
        for move, number in facts.numbers.items():
            self.move_atoms[move] = self.atoms.get(f"chosen({number})") or self._withhold()
        self.is_cut_short = is_cut_short
        self.site_atoms = [[self.move_atoms[move] for move in site.moves] for site in self.sites]
        self.conflicts = [(n, a) for n, a in self.atoms.items() if n.startswith("conflict(")]
        self.charges = list(self._charges())
        self._own = self._own_weights(prices.own) if prices.own else {}
        self._costs: dict[Body, Vector] = {}  # filled in place, so that copies share it
        self._whole: tuple[Circuit, dict[int, int]] | None = None

    def _new_atom(self) -> int:
        self._last_atom += 1
        return self._last_atom

    def _withhold(self) -> int:
        self.withheld.append((self._new_atom(),))
        return self._last_atom

    @property
    def first_free_atom(self) -> int:
        return self._last_atom + 1

    def _charges(self) -> Iterator[Charge]:
        for node in self.graph.nodes:
            for move in node.moves if node.may_move or node.source else ():
                body = [self.move_atoms[move]] if len(node.moves) > 1 else []
                if node not in self.graph.surely_used:
                    if not (used := self.atoms.get(f"used({node.id})")):
                        continue
                    body.append(used)
                if move.parent and move.source and (stays := self.stays(node)):
                    body.append(-stays)
                yield Charge(node, move, tuple(body))
                # A refill is free where it replaces the original, which then is never made.
                fill = self.prices.replaced_fill(node, move)
                if fill and (kept := self.atoms.get(f"used({fill.id})")):
                    yield Charge(node, move, (*body, kept), is_surcharge=True)

    def amounts(self, charge: Charge) -> dict[str, float]:
        """What a charge comes to, by criterion."""
        return self.prices.amounts(charge.node, charge.move, is_surcharge=charge.is_surcharge)

    def work(self, charges: Iterable[Charge]) -> dict[Offer, dict[str, float]]:
        """What some charges come to, move by move."""
        found: dict[Offer, dict[str, float]] = {}
        for charge in charges:
            amounts, earlier = self.amounts(charge), found.get(charge.move, {})
            found[charge.move] = {name: x + earlier.get(name, 0) for name, x in amounts.items()}
        return found

    def _own_weights(self, own: CostFunction) -> dict[Body, int]:
        """Exact, in the largest unit that divides them all. A user's cost need not be additive."""
        found: defaultdict[Body, Fraction] = defaultdict(Fraction)
        surcharges = {each.move: each for each in self.charges if each.is_surcharge}
        for charge in (each for each in self.charges if not each.is_surcharge):
            move, body, amounts = charge.move, charge.body, self.amounts(charge)
            price = own.of_offer(self.prices, move, amounts)
            if extra := surcharges.get(move):
                whole = own.of_offer(self.prices, move, self.work([charge, extra])[move])
                least = min(price, whole)
                found[extra.body] += whole - least
                found[*body, -extra.body[-1]] += price - least
                price = least
            found[body] += price
            if len(charge.node.moves) > 1 and body[-1] < 0:  # a site whose copy has nothing to do
                idle = dict.fromkeys(amounts, 0.0)
                found[*body[:-1], -body[-1]] += own.of_offer(self.prices, move, idle)
        tops, bottoms = (
            [x.numerator for x in found.values()],
            [x.denominator for x in found.values()],
        )
        unit = self.prices.own_unit = Fraction(gcd(*tops) or 1, lcm(*bottoms))
        return {body: int(price / unit) for body, price in found.items() if price}

    def forbidding(self, rule: str, bans: Mapping[Node, Sequence[Body]]) -> Problem:
        """The same problem, with a conflict at a node wherever one of its bodies holds."""
        other = copy(self)
        other.rules, other.conflicts = self.rules.copy(), [*self.conflicts]
        other._whole = None
        for node, bodies in bans.items():
            other.rules[atom := other._new_atom()] = list(bodies)
            other.conflicts.append((f"conflict({rule},{node.id},{node.id})", atom))
        return other

    @property
    def restrictions(self) -> list[str]:
        """The conflicts by which an experiment has pinned sites, or kept them from copies."""
        return [name for name, _ in self.conflicts if name.startswith(RESTRICTIONS)]

    def ignoring(self, rule: str) -> Problem:
        """The same problem without one rule's conflicts. It is this one if there are none."""
        left = [each for each in self.conflicts if not each[0].startswith(f"conflict({rule},")]
        if len(left) == len(self.conflicts):
            return self
        other = copy(self)
        other.conflicts, other._whole = left, None
        return other

    def loosened(self, conflicts: list[tuple[str, int]], charges: list[Charge]) -> Problem:
        """The same problem, with only some of its conflicts and charges."""
        other = copy(self)
        other.conflicts, other.charges, other._costs, other._whole = conflicts, charges, {}, None
        return other

    def with_one_at_most(self, rows: Iterable[Sequence[int]]) -> Problem:
        """The same problem, with a conflict wherever two moves of one row are made."""
        other = self.forbidding("rival", {})
        for row in (row for row in rows if len(row) > 1):
            earlier = row[0]
            for atom in row[1:]:
                other.rules[both := other._new_atom()] = [(earlier, atom)]
                other.conflicts.append(("conflict(rival,0,0)", both))
                other.rules[either := other._new_atom()] = [(earlier,), (atom,)]
                earlier = either
        return other

    def relaxed(self) -> Problem:
        """Without the one rule that is stricter than the specification. Bounds rest on this."""
        return self.ignoring("crowded")

    def stays(self, node: Node) -> int | None:
        return self.atoms.get(f"stays({node.id})")

    def costs(self) -> dict[Body, Vector]:
        if not self._costs:
            self._costs |= self._priced()
        return self._costs

    def _priced(self) -> dict[Body, Vector]:
        prices, zero = self.prices, self.prices.zero
        found: dict[Body, Vector] = {
            (atom,): prices.choosing(site, move)
            for site, atoms in zip(self.sites, self.site_atoms, strict=True)
            for move, atom in zip(site.moves, atoms, strict=True)
        }
        for charge in self.charges:
            paid = prices.working(charge.node, charge.move, is_surcharge=charge.is_surcharge)
            if paid != zero:
                found[charge.body] = add(found.get(charge.body, zero), paid)
        for body, weight in self._own.items():
            found[body] = add(found.get(body, zero), (0, weight, *zero[2:]))
        return found

    def definitions(self, roots: Iterable[int]) -> dict[int, list[Body]]:
        """The rules behind some atoms, back to the moves."""
        found: dict[int, list[Body]] = {}
        pending = list(roots)
        while pending:
            atom = pending.pop()
            if atom not in found and atom in self.rules:
                found[atom] = self.rules[atom]
                pending += [abs(literal) for body in found[atom] for literal in body]
        return found

    def whole(self) -> tuple[Circuit, dict[int, int]]:
        """The rules just as they were ground, and each atom's number in that circuit."""
        if self._whole is None:
            conflicts, stages = (atom for _, atom in self.conflicts), len(self.prices.stages)
            self._whole = assemble(
                self.site_atoms, self.rules, conflicts, self.costs().items(), stages
            )
        return self._whole
