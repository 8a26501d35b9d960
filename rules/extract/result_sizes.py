"""The dynamic sizes of private functions' results, where a caller can work them out beforehand.

Only such a result can become an out-parameter, since the caller has to allocate it.
"""

from __future__ import annotations

from typing import NamedTuple

from insitu.ir import Op, Value
from insitu.ir.indices import Formula, Term, combine, unknowns
from insitu.rules.extract.steps import Steps
from insitu.rules.model.contents import closure
from insitu.rules.model.graph import Graph, Node, Signature

Input = tuple[int, int | None]  # an argument, and which of its dimensions if it is a tensor


class Sizes(NamedTuple):
    terms: tuple[Term, ...]
    inputs: dict[Value, Input]  # for each unknown in them


ResultSizes = dict[Op, dict[int, Sizes]]


def result_sizes(graph: Graph) -> ResultSizes:
    found: ResultSizes = {}
    for function, signature in graph.signatures.items():
        for position, result in enumerate(() if signature.is_entry else signature.exits):
            if result and not result.is_static and (sizes := _sizes(graph, signature, result)):
                found.setdefault(function, {})[position] = sizes
    return found


def _sizes(graph: Graph, signature: Signature, result: Node) -> Sizes | None:
    options = {
        node.sizes and tuple(map(graph.indices.expand, node.sizes)) for node in result.incoming
    }
    if len(options) != 1 or not (terms := options.pop()) or any(map(_may_fail, terms)):
        return None
    parameters = set(signature.parameters)

    def origins(node: Node) -> list[Node]:
        return [] if node in parameters else [node.base] if node.base else node.incoming

    if not parameters.isdisjoint(closure([result], origins)):
        return None  # it can be returned in an argument, which is cheaper
    inputs: dict[Value, Input] = {}
    for position, (value, node) in enumerate(
        zip(signature.op.body.arguments, signature.parameters, strict=True)
    ):
        inputs[value] = position, None
        for dimension, size in enumerate(node.sizes or () if node else ()):
            if isinstance(size, Value):
                inputs[size] = position, dimension
    is_known = all(value in inputs for term in terms for value in unknowns(term))
    return Sizes(terms, inputs) if is_known else None


def _may_fail(term: Term) -> bool:
    if not isinstance(term, Formula):
        return False
    divides = term.operator in ("mod", "floordiv", "ceildiv")
    is_unsafe = divides and not (isinstance(term.right, int) and term.right > 0)
    return is_unsafe or _may_fail(term.left) or _may_fail(term.right)


def sizes_at_call(d: Steps, sizes: Sizes) -> list[Term]:
    """In terms of the operands of the call that is being described."""

    def passed(term: Term) -> Term:
        if isinstance(term, Formula):
            return combine(term.operator, passed(term.left), passed(term.right))
        if isinstance(term, int):
            return term
        position, dimension = sizes.inputs[term]
        if dimension is None:
            return d.op.operands[position]
        return (d.operand(position).sizes or ())[dimension]

    return [passed(term) for term in sizes.terms]
