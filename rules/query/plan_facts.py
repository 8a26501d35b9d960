"""The public relations that the fast rules decide, under one plan or with the moves left open."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property

from clingo import Symbol, SymbolType

from insitu.rules.engine.syntax import Signature, printable
from insitu.rules.engine.tables import Entry
from insitu.rules.ground.facts import Facts
from insitu.rules.ground.grounding import Derived, rule_text
from insitu.rules.ground.observers import heir_of
from insitu.rules.model.graph import Need, Node, Offer
from insitu.rules.query.source import Source


class PlanFacts:
    def __init__(self, source: Source, facts: Facts, moves: Mapping[Node, Offer] | None) -> None:
        """The facts must be complete."""
        self._source, self.facts, self._moves = source, facts, moves

    @cached_property
    def program(self) -> str:
        """What derives the relations, given the fast rules."""
        return "\n".join([rule_text("public"), *self._offers(), *self._uses()])

    @cached_property
    def _derived(self) -> Derived:
        facts, moves = self.facts, self._moves
        chosen = None if moves is None else [facts.numbers[moves[site]] for site in facts.sites]
        return Derived(facts, self.program, chosen)

    def rows(self, relation: Signature) -> Iterator[Entry]:
        name, arity = relation
        for atom, is_sure in self._derived.atoms(f"public_{name}", arity):
            yield tuple(map(_plain, atom.arguments)), None if is_sure else str(atom)

    def reads(self) -> Iterator[Entry]:
        for (number,), condition in self.rows(("reading", 1)):
            assert isinstance(number, int)
            use = self._source.graph.uses[number - 1]
            for value in self._source.numbers_of(use.node):
                yield (value, self._source.line(use.op), printable(use.op.name)), condition

    def writes(self) -> Iterator[Entry]:
        for (tensor, step), condition in self.rows(("writing", 2)):
            assert isinstance(tensor, int) and isinstance(step, int)
            node = self._source.graph.nodes[tensor - 1]
            op = self._source.writer(node, step)
            for value in self._source.numbers_of(node):
                yield (value, self._source.line(op), printable(op.name)), condition

    def in_conflict(self) -> list[Node]:
        nodes = self._source.graph.nodes
        return [nodes[a.arguments[1].number - 1] for a, _ in self._derived.atoms("conflict", 3)]

    @cached_property
    def held_together(self) -> set[tuple[int, int]] | None:
        """The tensors that overlap while both are held. None if a wide jump has hidden some."""
        if "crowds" in self.facts.programs:
            return None
        pairs = (atom.arguments[1:3] for atom, _ in self._derived.atoms("overlaps", 4))
        return {(one.number, other.number) for one, other in pairs}

    def _offers(self) -> Iterator[str]:
        for node in self.facts.graph.nodes:
            if node in self.facts.graph.surely_used or not (node.may_move or node.source):
                yield f"needed({node.id})."
            for move in node.moves:
                where = f"{self.facts.numbers.get(move, 0)},{node.id}"
                yield f'offer({where},"{move.kind}").'
                if move.source:
                    yield f"offer_copy({where},{move.source.id})."
                if move.refill:
                    yield f"offer_refill({where})."
                if not node.value and move.parent is not node.base:
                    yield f"offer_elsewhere({where})."

    def _uses(self) -> Iterator[str]:
        calls = self.facts.graph.calls.values()
        ignored = {pair for call in calls for pair in call.lends if not pair[1].is_needed}
        for number, use in enumerate(self.facts.graph.uses, 1):
            is_passed = use.feeds is use.node or (use.node, use.feeds) in ignored
            if use.need is Need.CONTENTS and not is_passed and not heir_of(use):
                yield from (f"use_reads({m},{number})." for m in self.facts.any_of(use.only_for))
                if use.feeds and not use.feeds.is_computed:
                    yield f"use_feeds({number},{use.node.id},{use.feeds.id})."


def _plain(term: Symbol) -> int | str:
    if term.type == SymbolType.Number:
        return term.number
    return term.string if term.type == SymbolType.String else term.name
