"""Under which plans a row holds, as ground rules for clingo over the moves that are left open."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from math import gcd

Condition = str | None  # an atom, perhaps after `not `. None always holds
Body = tuple[str, ...]  # all of which must hold
Weighted = Sequence[tuple[int, str]]
NEVER = "own(0)"
_MOST_STATES = 20_000  # of a sum that is followed term by term. A larger one is added in binary


class Conditions:
    """Each new condition is an atom `own(N)`. Under one plan there are none."""

    def __init__(self) -> None:
        self.rules: list[str] = []
        self.mentioned: set[str] = set()  # the atoms in their bodies
        self._count = 0
        self._known: dict[tuple[Body, ...], str] = {}

    def new(self) -> str:
        self._count += 1
        return f"own({self._count})"

    def define(self, atom: str, body: Body) -> None:
        self.mentioned.update(each.removeprefix("not ") for each in body)
        self.rules.append(f"{atom} :- {', '.join(body) or '#true'}.")

    def any_of(self, bodies: Iterable[Sequence[Condition]]) -> Condition:
        possible = {tuple(filter(None, body)): None for body in bodies if NEVER not in body}
        if () in possible:
            return None
        key = tuple(possible)
        if not key:
            return NEVER
        if len(key) == 1 and len(key[0]) == 1:
            return key[0][0]
        if key not in self._known:
            self._known[key] = self.new()
            for body in key:
                self.define(self._known[key], body)
        return self._known[key]

    @staticmethod
    def negated(condition: Condition) -> Condition:
        if condition is None or condition == NEVER:
            return None if condition else NEVER
        return condition[4:] if condition.startswith("not ") else f"not {condition}"

    def at_least(self, terms: Weighted, least: int) -> Condition:
        """That the weights of the conditions which hold come to so much."""
        least -= sum(weight for weight, _ in terms if weight < 0)
        signed = ((abs(w), each if w > 0 else self.negated(each)) for w, each in terms if w)
        rising = sorted(signed, key=lambda term: -term[0])
        if least <= 0 or least > sum(weight for weight, _ in rising):
            return None if least <= 0 else NEVER
        unit = gcd(*(weight for weight, _ in rising))
        least = -(-least // unit)
        scaled = [(min(weight // unit, least), each) for weight, each in rising]
        return self._term_by_term(scaled, least) or self._in_binary(scaled, least)

    def _term_by_term(self, terms: Sequence[tuple[int, Condition]], least: int) -> Condition:
        """Solvers do best on this form. None if it would be too large."""
        left = sum(weight for weight, _ in terms)
        layers, states = [{least}], 0  # what is still missing before each term
        for weight, _ in terms:
            left -= weight
            onward = (missing - step for missing in layers[-1] for step in (0, weight))
            layers.append({missing for missing in onward if 0 < missing <= left})
            if (states := states + len(layers[-1])) > _MOST_STATES:
                return None
        later: dict[int, Condition] = {}
        for (weight, term), layer in zip(terms[::-1], layers[-2::-1], strict=True):
            here = {}
            for missing in sorted(layer):
                with_it = later.get(missing - weight, NEVER) if missing > weight else None
                here[missing] = self.any_of([(term, with_it), (later.get(missing, NEVER),)])
            later = here
        return later[least]

    def _in_binary(self, terms: Sequence[tuple[int, Condition]], least: int) -> Condition:
        columns: defaultdict[int, deque[Condition]] = defaultdict(deque)
        for weight, term in terms:
            for bit in range(weight.bit_length()):
                columns[bit] += [term] * (weight >> bit & 1)
        enough: Condition = None  # judged by the bits so far
        for bit in range(sum(weight for weight, _ in terms).bit_length()):
            column = columns[bit]
            while len(column) > 1:
                a, b, c = column.popleft(), column.popleft(), column.popleft() if column else NEVER
                column.append(self._differ(self._differ(a, b), c))
                columns[bit + 1].append(self.any_of([(a, b), (a, c), (b, c)]))
            digit = column[0] if column else NEVER
            enough = self.any_of([(digit, enough)] if least >> bit & 1 else [(digit,), (enough,)])
        return enough

    def _differ(self, one: Condition, other: Condition) -> Condition:
        return self.any_of([(one, self.negated(other)), (self.negated(one), other)])

    def sums(self, terms: Weighted, spend: Callable[[int], None]) -> dict[int, Condition]:
        """Each total that the weights may come to, with the condition that they do."""
        totals: dict[int, Condition] = {0: None}
        for weight, term in terms:
            spend(10 * len(totals))  # each costs the search far more than a match does
            ways = defaultdict(list)
            for total, so_far in totals.items():
                ways[total].append((so_far, self.negated(term)))
                ways[total + weight].append((so_far, term))
            totals = {total: self.any_of(bodies) for total, bodies in ways.items()}
        return totals

    def firsts(self, values: Iterable[tuple[Hashable, Condition]]) -> dict[Hashable, Condition]:
        """For each value, the condition that it is the first whose own condition holds."""
        ways = defaultdict(list)
        none_yet: Condition = None
        for value, condition in values:
            ways[value].append((none_yet, condition))
            none_yet = self.any_of([(none_yet, self.negated(condition))])
            if none_yet == NEVER:
                break
        return {value: self.any_of(bodies) for value, bodies in ways.items()}
