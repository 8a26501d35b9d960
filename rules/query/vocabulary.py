"""The rows of every relation, public or a user's, for one plan or with the moves left open."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice

from insitu.ir import InputError, Location, Value
from insitu.rules.engine.conditions import Conditions
from insitu.rules.engine.evaluator import Evaluator
from insitu.rules.engine.syntax import Row, Rule, Signature, printable
from insitu.rules.engine.tables import Entry, Key, Table
from insitu.rules.ground.facts import Facts
from insitu.rules.ground.oracles import IndexProofs
from insitu.rules.ground.windows import Prover, Windows
from insitu.rules.model.graph import Node, Offer
from insitu.rules.model.naming import Names
from insitu.rules.query.aliases import NAMES, Aliases, OpenAliases
from insitu.rules.query.control_flow import Dominators, Liveness
from insitu.rules.query.memrefs import Memrefs
from insitu.rules.query.plan_facts import PlanFacts
from insitu.rules.query.relations import WIDE, columns_of
from insitu.rules.query.source import Source
from insitu.rules.query.storage_facts import StorageFacts
from insitu.rules.query.tensor_facts import Size, tensor_facts

MOST_ROWS = 5_000_000
_MOST_LINES = 64  # that are each asked what is live there. After that, each value is followed


class Vocabulary:
    """Nothing is worked out until it is asked for. Values, tensors and steps go by number."""

    def __init__(
        self,
        source: Source,
        size: Size,
        prover: Prover,
        plan: Mapping[Node, Offer] | Facts,
        rules: Sequence[Rule] = (),
    ) -> None:
        """Given complete facts in place of a plan, each row comes with its condition."""
        self.source, self._prover, self.plan = source, prover, plan
        self.conditions, self.columns = Conditions(), columns_of(rules)
        tensors = len(source.graph.nodes)
        self.evaluator = Evaluator(rules, self._public, self.conditions, tensors, WIDE)
        self.rows = self.evaluator.rows
        self._stated = tensor_facts(source, size)
        self._tables: dict[str, Table] = {}
        self._found: dict[tuple[str, Key], Sequence[Entry]] = {}
        self._lines_asked = 0

    def all_rows(self, relation: Signature) -> list[Row]:
        """Under one plan."""
        return list({row: None for row, _ in self.rows(relation, (None,) * relation[1])})

    def _public(self, relation: Signature, key: Key) -> Sequence[Entry]:
        name = relation[0]
        if name not in self._tables and name in WIDE and any(each is not None for each in key):
            if (name, key) not in self._found:
                self._found[name, key] = self._limited(name, self._of_values(name, *key))
            return self._found[name, key]
        if name not in self._tables:
            self._tables[name] = Table(self._limited(name, self._whole(relation)))
        return self._tables[name].rows(key)

    def _limited(self, name: str, entries: Iterable[Entry]) -> list[Entry]:
        found = list(islice(entries, MOST_ROWS + 1))
        if len(found) > MOST_ROWS:
            cause = f"'{name}' has over {MOST_ROWS:,} rows here: bind a term, or leave it out"
            raise InputError(Location(self.source.listing.file), cause)
        return found

    def _whole(self, relation: Signature) -> Iterable[Entry]:
        name = relation[0]
        if name in self._stated:
            return ((row, None) for row in dict.fromkeys(self._stated[name]()))
        if name in WIDE:
            return self._of_values(name, None, None)
        if name == "immediately_dominates":
            above = self.dominators.above
            return self._pairs(
                (a, b) for b in self.source.numbers for a in above(b, immediately=True)
            )
        if name in ("reads", "writes"):
            of_tensors = self.plan_facts.reads() if name == "reads" else self.plan_facts.writes()
            return dict.fromkeys([*of_tensors, *self.memref_accesses(name)])
        return () if name == "conflict" else self.plan_facts.rows(relation)  # none is legal

    def memref_accesses(self, name: str) -> Iterator[Entry]:
        for memref, op in self._memrefs.accesses[name == "writes"]:
            if number := self.source.numbers.get(memref):
                yield (number, self.source.line(op), printable(op.name)), None

    def _of_values(self, name: str, first: Hashable, second: Hashable) -> Iterable[Entry]:
        """Of a relation that may be too large to have whole."""
        if not (isinstance(first, int | None) and isinstance(second, int | None)):
            return ()
        numbered = self.source.numbered
        if any(
            n is not None and n not in numbered for n in [first, second][: 1 + (name != "live")]
        ):
            return ()
        if name in NAMES:
            return self.aliases.rows(name, first, second)
        value = numbered[first] if first else None
        if name == "live":
            return self._live(value, second)
        return self._dominates(value, numbered[second] if second else None)

    def _live(self, value: Value | None, line: int | None) -> Iterable[Entry]:
        liveness, numbers = self.liveness, self.source.numbers
        if line is not None:
            ops = liveness.ops_at.get(line, ())
            if value:
                is_live = any((op, True) in liveness.range_of(value) for op in ops)
                return [((numbers[value], line), None)] if is_live else []
            self._lines_asked += 1
            if self._lines_asked > _MOST_LINES:
                self._public(("live", 2), (None, None))
                return self._tables["live"].rows((None, line))
            found = {numbers.get(each) for op in ops for each in liveness.live_after(op)}
            return [((number, line), None) for number in sorted(filter(None, found))]
        return (
            ((numbers[each], at), None)
            for each in ([value] if value else filter(self.source.has_storage, numbers))
            for at in sorted({liveness.lines[op] for op, _ in liveness.ops_within(each)})
        )

    def _dominates(self, value: Value | None, other: Value | None) -> Iterable[Entry]:
        tree = self.dominators
        if value and other:
            return self._pairs([(value, other)] if tree.dominates(value, other) else [])
        if value:
            return self._pairs((value, each) for each in tree.below(value))
        others = [other] if other else self.source.numbers
        return self._pairs((above, each) for each in others for above in tree.above(each))

    def _pairs(self, pairs: Iterable[tuple[Value, Value]]) -> Iterator[Entry]:
        numbers = self.source.numbers
        return (((numbers[a], numbers[b]), None) for a, b in pairs if a in numbers and b in numbers)

    @cached_property
    def liveness(self) -> Liveness:
        return Liveness(self.source)

    @cached_property
    def dominators(self) -> Dominators:
        return Dominators(self.source)

    @cached_property
    def windows(self) -> Windows:
        plan = self.plan
        return plan.windows if isinstance(plan, Facts) else Windows(self.source.graph, self._prover)

    @cached_property
    def _memrefs(self) -> Memrefs:
        return Memrefs(self.source.graph, self.windows)

    @cached_property
    def plan_facts(self) -> PlanFacts:
        if isinstance(self.plan, Facts):
            return PlanFacts(self.source, self.plan, None)
        facts = Facts(self.source.graph, self._prover, complete=True)
        return PlanFacts(self.source, facts, self.plan)

    @cached_property
    def aliases(self) -> Aliases | OpenAliases:
        facts = StorageFacts(self.source, self.windows, self._memrefs, self.plan)
        if isinstance(self.plan, Facts):
            return OpenAliases(self.source, facts)
        return Aliases(self.source, facts, IndexProofs(self.windows, self.source.timeline.points))


def own_conflicts(rules: Sequence[Rule]) -> Callable[[Facts, Names, Size], str]:
    """What gives a user's conflicts as ground rules, to go with the fast rules over some facts."""

    def program(facts: Facts, names: Names, size: Size) -> str:
        vocabulary = Vocabulary(
            Source(facts.graph, names), size, facts.windows.prover, facts, rules
        )
        conditions, tensors = vocabulary.conditions, range(1, len(facts.graph.nodes) + 1)
        for relation in {("conflict", 2), ("conflict", 3)} & vocabulary.evaluator.rules.keys():
            for (name, *terms), condition in vocabulary.rows(relation, (None,) * relation[1]):
                one, other = (n if n in tensors else 0 for n in (terms[0], terms[-1]))
                conditions.define(
                    f"conflict({name},{one},{other})", (condition,) if condition else ()
                )
        lines = [vocabulary.plan_facts.program, *conditions.rules]
        if any(each.startswith("spec_") for each in conditions.mentioned):
            assert isinstance(vocabulary.aliases, OpenAliases)
            lines += vocabulary.aliases.program(conditions.mentioned)
        return "\n".join(lines)

    return program
