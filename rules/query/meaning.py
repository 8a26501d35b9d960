"""Refuses a question that has no meaning, which would else have an empty answer."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from insitu.rules.query.goal import Goal, Pattern, QueryError, Spelled, Test, Unknown, unknown
from insitu.rules.query.relations import KINDS, OF_VALUES, Column, Columns, Sort
from insitu.rules.query.source import Named, Source
from insitu.rules.query.vocabulary import Vocabulary

_OF_ANY_VALUE = ("value", "dominates", "immediately_dominates")
_ACROSS_FUNCTIONS = ("lends", "returns", "flows")
_WANTED = {
    Sort.STEP: "a line's number",
    Sort.LINE: "a line's number",
    Sort.NUMBER: "a number",
    Sort.TEXT: "a quoted text",
    Sort.ANY: "a number or a quoted text",
}


def values_named(term: Pattern, source: Source) -> list[Named]:
    values = source.values.values()
    if isinstance(term, Spelled) and (found := [*filter(term.names, values)]):
        return found
    is_placed = isinstance(term, Spelled) and term.line is not None
    spelled = (f"{each.name}:{each.line}" if is_placed else each.name for each in values)
    raise unknown("value", str(term), spelled)


def check_goal(
    goal: Goal,
    columns: Columns,
    vocabulary: Vocabulary,
    conflicts: Collection[str],
    *,
    is_own: bool,
) -> None:
    functions = []
    for term, column in zip(goal.terms, columns, strict=False):
        if isinstance(term, Unknown):
            continue
        if column.sort in OF_VALUES:
            values = values_named(term, vocabulary.source)
            functions.append({each.function for each in values})
            if not is_own and goal.relation not in _OF_ANY_VALUE:
                _check_value(goal.relation, column, values, vocabulary.source)
            continue
        _check_sort(
            term, column.sort, f"the {column.name.replace('step', 'line')} of '{goal.relation}'"
        )
        if is_own:
            continue
        if column.sort in (Sort.LINE, Sort.STEP):
            _check_line(goal.relation, term, vocabulary)
        elif column.name == "kind" and term not in _kinds(vocabulary.source):
            raise unknown("kind of move", str(term), _kinds(vocabulary.source))
        elif column.name == "rule" and term not in conflicts:
            raise unknown("rule", str(term), conflicts)
    is_local = not is_own and goal.relation not in _ACROSS_FUNCTIONS
    if is_local and functions and not set.intersection(*functions):
        raise QueryError(f"'{goal.relation}' relates values of one function, and these are of two")


def _kinds(source: Source) -> list[str]:
    return [*KINDS, *(move.kind for node in source.graph.nodes for move in node.moves)]


def _check_value(relation: str, column: Column, values: list[Named], source: Source) -> None:
    found = [source.numbered[source.going_by(each)[0]] for each in values]
    takes_memrefs = column.sort is Sort.VALUE and relation != "conflict"
    if not any(
        map(source.has_storage if takes_memrefs else source.graph.given.__contains__, found)
    ):
        wanted = "tensors and memrefs" if takes_memrefs else "tensors"
        cause = f"'{relation}' is of {wanted} that have a buffer"
        raise QueryError(f"{cause}, and {values[0].name} is none: its type is {found[0].type}")


def _check_sort(term: Pattern, sort: Sort, what: str) -> None:
    kinds = (int, str) if sort is Sort.ANY else str if sort is Sort.TEXT else int
    if not isinstance(term, kinds):
        raise QueryError(f"{what} is {_WANTED[sort]}, not '{term}'")


def _check_line(relation: str, line: Pattern, vocabulary: Vocabulary) -> None:
    source = vocabulary.source
    if relation == "value":
        return
    if all(source.line(op) != line for op in source.names.written.ops):
        raise QueryError(f"no op starts on line {line}")
    if relation == "live" and line not in vocabulary.liveness.ops_at:
        raise QueryError(f"line {line} is in no block that holds a tensor or a memref")


def check_test(test: Test, sorts: Mapping[str, Sort], source: Source) -> None:
    for term, other in test.terms, test.terms[::-1]:
        if not isinstance(term, Unknown) or (sort := sorts.get(term.name, Sort.ANY)) is Sort.ANY:
            continue
        if isinstance(other, Unknown):
            theirs = sorts.get(other.name, Sort.ANY)
            if theirs not in (sort, Sort.ANY) and {sort, theirs} != {Sort.LINE, Sort.NUMBER}:
                raise QueryError(f"{term} is {sort.value}, and {other} is {theirs.value}")
        elif sort is Sort.VALUE:
            values_named(other, source)
        else:
            _check_sort(other, sort, str(term))
