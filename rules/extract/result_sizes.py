"""The sizes of results, where a caller can work them out beforehand.

Only such a result can become an out-parameter, since the caller has to allocate it. An outside
caller is asked to do so only under `--static`.
"""

from __future__ import annotations

from collections.abc import Sequence

from insitu.ir import Op, Value
from insitu.ir.indices import Formula, Term, combine, is_small, unknowns
from insitu.rules.extract.steps import Steps
from insitu.rules.model.contents import closure
from insitu.rules.model.graph import Graph, Input, Node, Signature, Sizes

ResultSizes = dict[Op, dict[int, Sizes]]

_DEEPEST = 32  # a size with a longer history counts as unknown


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
    terms = _terms(graph, signature, result)
    if terms is None or any(map(_may_fail, terms)):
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


def _terms(graph: Graph, signature: Signature, result: Node) -> tuple[Term, ...] | None:
    """The sizes that the result has at every return."""
    expand = graph.indices.expand
    if not (signature.is_entry or result.is_static):
        options = {node.sizes and tuple(map(expand, node.sizes)) for node in result.incoming}
        return options.pop() if len(options) == 1 else None
    if result.shape is None or not result.incoming:
        return None
    tracer = _Tracer(graph)
    terms = [
        tracer.common([node.sizes[d] if node.sizes else None for node in result.incoming])
        if size is None
        else size
        for d, size in enumerate(result.shape)
    ]
    known = tuple([term for term in terms if term is not None])
    return known if len(known) == len(terms) else None


class _Tracer:
    """Follows sizes back through branches, loops and calls, where all that arrive are the same."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._outermost = {p for s in graph.signatures.values() if s.is_entry for p in s.parameters}
        self._traced: dict[Value, Term | None] = {}
        self._depth = 0

    def common(self, terms: Sequence[Term | None]) -> Term | None:
        reached = closure(map(self._expanded, terms), self._arriving)
        found = {self._sides_traced(term) for term in reached if not self._arriving(term)}
        return found.pop() if len(found) == 1 else None

    def _expanded(self, term: Term | None) -> Term | None:
        return None if term is None else self._graph.indices.expand(term)

    def _arriving(self, term: Term | None) -> list[Term | None]:
        if not isinstance(term, Value) or term not in self._graph.dimensions:
            return []
        node, d = self._graph.dimensions[term]
        if node in self._outermost:
            return []
        return [self._expanded(each.sizes[d]) if each.sizes else None for each in node.incoming]

    def _sides_traced(self, term: Term | None) -> Term | None:
        if not isinstance(term, Formula):
            return term
        left, right = (self._side(side) for side in (term.left, term.right))
        return None if left is None or right is None else combine(term.operator, left, right)

    def _side(self, term: Term) -> Term | None:
        if not isinstance(term, Value):
            return self._sides_traced(term)
        if term not in self._traced and self._depth < _DEEPEST:
            self._depth += 1
            self._traced[term] = None  # a size that is computed from itself changes with each trip
            found = self.common([term])
            self._traced[term] = found if found is None or is_small(found) else None
            self._depth -= 1
        return self._traced.get(term)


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
