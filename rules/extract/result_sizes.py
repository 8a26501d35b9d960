"""The sizes of results, where a caller can work them out beforehand.

Only such a result can become an out-parameter, since the caller has to allocate it. An outside
caller is asked to do so only under `--static`.
"""

from __future__ import annotations

from insitu.ir import Op, Value
from insitu.ir.indices import Formula, Term, combine, unknowns
from insitu.rules.extract.steps import Steps
from insitu.rules.model.contents import closure
from insitu.rules.model.graph import Graph, Input, Node, Signature, Sizes

ResultSizes = dict[Op, dict[int, Sizes]]


def result_sizes(graph: Graph) -> ResultSizes:
    found: ResultSizes = {}
    is_static = graph.options.static
    for function, signature in graph.signatures.items():
        if signature.is_entry and not is_static:
            continue
        for position, result in enumerate(signature.exits):
            if not result or (result.is_static and (signature.is_entry or not is_static)):
                continue
            if sizes := _sizes(graph, signature, result):
                found.setdefault(function, {})[position] = sizes
    return found


def _sizes(graph: Graph, signature: Signature, result: Node) -> Sizes | None:
    options = {
        node.sizes and tuple(map(graph.indices.expand, node.sizes)) for node in result.incoming
    }
    if options and result.is_static:
        options = {tuple([size or 0 for size in result.shape or ()])}
    if len(options) != 1 or (terms := options.pop()) is None or any(map(_may_fail, terms)):
        return None
    parameters = set(signature.parameters)

    def origins(node: Node) -> list[Node]:
        return [] if node in parameters else [node.base] if node.base else node.incoming

    sources = set() if signature.is_entry else closure([result], origins)
    if not parameters.isdisjoint(sources):
        return None  # it can be returned in an argument, which is cheaper
    if result.is_static and any(node.supply is not None for node in sources):
        return None  # or as the constant or global that it is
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
