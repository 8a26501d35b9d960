"""The relations as a question sees them: values by name, and steps by their lines."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from itertools import product

from insitu.rules.engine.syntax import Row, Signature, Word
from insitu.rules.engine.tables import Entry, Key, Table
from insitu.rules.query.conflicts import Conflicts
from insitu.rules.query.relations import OF_VALUES, Sort
from insitu.rules.query.source import Named
from insitu.rules.query.vocabulary import Vocabulary

CONFLICT = "conflict", 5
# These describe the tensor itself, so they say nothing of a value that it only stands for.
_DESCRIPTIVE = {"name", "op", "function", "location", "tensor_type", "bytes", "space", "born"}
_DESCRIPTIVE |= {"loop_depth", "encloses", "computed", "defined", "needed", "guarded", "lent"}
# A step within an op goes by the name of its operand, so these would tie that value to itself.
_LINKS = {"base", "flows", "stored_in", "shares", "is_equivalent", "is_view"}
_EQUIVALENT, _VIEW = ("is_equivalent", 2), ("is_view", 2)


class Spoken:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary, self._source = vocabulary, vocabulary.source
        self.conflicts = Conflicts(vocabulary)
        self._tables: dict[tuple[Signature, Key], Table] = {}
        self.behind: dict[tuple[Signature, Row], Row] = {}  # a row in numbers for each in words

    def rows(self, relation: Signature, key: Key) -> Sequence[Entry]:
        if relation == CONFLICT:
            return self.conflicts.rows(key)
        if relation in (_EQUIVALENT, _VIEW) and self._links:
            return self._links[relation].rows(key)
        narrowing = tuple(map(_narrowing, self._vocabulary.columns[relation], key))
        if (relation, narrowing) not in self._tables:
            found = {
                spoken: row
                for numbers in self.keys(relation, narrowing)
                for row, _ in reversed(self._vocabulary.rows(relation, numbers))
                for spoken in self._spoken(relation, row)
            }
            self.behind.update(((relation, spoken), row) for spoken, row in found.items())
            self._tables[relation, narrowing] = Table((spoken, None) for spoken in found)
        return self._tables[relation, narrowing].rows(key)

    @cached_property
    def _links(self) -> dict[Signature, Table]:
        """A slice is equivalent to a nameless view of its operand, so it is told as that view."""
        vocabulary, source = self._vocabulary, self._source
        if _EQUIVALENT in vocabulary.evaluator.rules or _VIEW in vocabulary.evaluator.rules:
            return {}
        views = [row for row, _ in vocabulary.rows(_VIEW, (None, None))]
        nameless = {row[0]: row for row in views if source.node(row[0]) not in source.own_values}
        told = [(_VIEW, row, row) for row in views]
        for row, _ in vocabulary.rows(_EQUIVALENT, (None, None)):
            view = nameless.get(row[1])
            told.append((_VIEW, (row[0], view[1]), view) if view else (_EQUIVALENT, row, row))
        found = {
            (relation, spoken): behind
            for relation, row, behind in reversed(told)
            for spoken in self._spoken(relation, row)
        }
        self.behind.update(found)
        return {
            relation: Table((spoken, None) for each, spoken in found if each == relation)
            for relation in (_EQUIVALENT, _VIEW)
        }

    def keys(self, relation: Signature, key: Key) -> Iterator[Key]:
        """The keys in numbers whose rows may go by these words, the value's own first."""
        is_own = relation in self._vocabulary.evaluator.rules
        choices: list[Sequence[Hashable]] = []
        for column, term in zip(self._vocabulary.columns[relation], key, strict=True):
            if not isinstance(term, Named):
                choices.append([_narrowing(column, term)])
            elif column.sort is Sort.TENSOR or is_own:
                choices.append(self._source.going_by(term))
            else:
                choices.append(self._source.going_by(term)[:1])
        return product(*choices)

    def _spoken(self, relation: Signature, row: Row) -> Iterator[Row]:
        name = "" if relation in self._vocabulary.evaluator.rules else relation[0]
        columns = zip(row, self._vocabulary.columns[relation], strict=True)
        cells = (self._cell(term, column.sort, name in _DESCRIPTIVE) for term, column in columns)
        return (each for each in product(*cells) if name not in _LINKS or each[0] != each[1])

    def _cell(self, term: Hashable, sort: Sort, is_descriptive: bool) -> Sequence[Hashable]:
        source = self._source
        if not isinstance(term, int):
            return [str(term) if isinstance(term, Word) else term]
        if sort in OF_VALUES:
            node = source.node(term)
            if term in source.by_number and (sort is Sort.VALUE or not node):
                return [source.by_number[term]]
            if node:
                return (
                    source.own_values.get(node, []) if is_descriptive else source.stands_for(node)
                )
        return [source.line(source.op_at(term)) if sort is Sort.STEP else term]


def _narrowing(column: tuple[str, Sort], term: Hashable) -> Hashable:
    """Many steps have one line, and a text may be a word. So those are matched only afterwards."""
    sort = column[1]
    return None if sort is Sort.STEP or (isinstance(term, str) and sort is Sort.ANY) else term
