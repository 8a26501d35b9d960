"""`--test-analysis-only`: what a plan does to functions' arguments, in One-Shot's spelling."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from insitu.ir import Attribute, Op
from insitu.rules.model.graph import Graph, Node, Signature
from insitu.rules.model.plan import Plan
from insitu.rules.model.views import Cast, Collapse, Expand

ACCESS, EQUIVALENT = "bufferization.access", "__equivalent_func_args__"
_ACCESSES = {(0, 0): "none", (1, 0): "read", (0, 1): "write", (1, 1): "read-write"}

# An argument that a tensor may be stored in, and whether the tensor is all of it. None stands for
# any other storage.
_Origin = tuple[Node | None, bool]


def boundary_marks(graph: Graph, plan: Plan) -> Iterator[tuple[Op, str, Attribute]]:
    origins = _origins(graph, plan)
    written = _written(graph, plan, origins)
    for function, signature in graph.signatures.items():
        if any(signature.parameters):
            yield function, "arg_attrs", _with_access(signature, written)
        for block in () if signature.keeps_tensors else function.regions[0]:
            last = block.terminator
            returned = [graph.taken.get((last, at)) for at in range(len(last.operands))]
            if any(returned) and not last.successors:
                found = (_equivalent(signature, origins[n] if n else set()) for n in returned)
                yield last, EQUIVALENT, Attribute.array(map(Attribute.integer, found))


def _equivalent(signature: Signature, origins: set[_Origin]) -> int:
    positions = enumerate(signature.parameters)
    return next((at for at, node in positions if node and origins == {(node, True)}), -1)


def _with_access(signature: Signature, written: set[Node]) -> Attribute:
    listed = signature.op.attributes.get("arg_attrs")
    marked = []
    for position, node in enumerate(signature.parameters):
        entries = listed.elements[position].entries if listed else {}
        if node and signature.op.regions[0]:
            entries[ACCESS] = Attribute.string(_ACCESSES[node.is_needed, node in written])
        elif node:
            entries.setdefault(ACCESS, Attribute.string("read-write"))
        marked.append(Attribute.dictionary(entries))
    return Attribute.array(marked)


def _origins(graph: Graph, plan: Plan) -> defaultdict[Node, set[_Origin]]:
    origins: defaultdict[Node, set[_Origin]] = defaultdict(set)
    parameters = {node for each in graph.signatures.values() for node in each.parameters}
    lent = {
        result: {parameter: node for node, parameter in call.lends}
        for call in graph.calls.values()
        for result, _ in call.returns
    }
    within = defaultdict(list)
    for node, older in graph.may_alias:
        within[node].append(older)

    def step(node: Node) -> set[_Origin]:
        if node in parameters:
            return {(node, True)}
        if node in lent:  # what the callee returns, in terms of what this call passes
            return {
                (origin, is_whole and stays_whole)
                for inner, is_whole in origins[node.incoming[0]]
                for origin, stays_whole in (
                    origins[lent[node][inner]] if inner in lent[node] else {(None, False)}
                )
            }
        move = plan.move(node)
        sources = [move.parent] if move and move.parent else node.incoming
        is_whole = node.view is None or isinstance(node.view, Cast | Collapse | Expand)
        found = {(origin, whole and is_whole) for s in sources for origin, whole in origins[s]}
        found |= {(origin, False) for older in within[node] for origin, _ in origins[older]}
        return found if sources else found | {(None, False)}

    has_changed = True
    while has_changed:
        has_changed = False
        for node in graph.nodes:
            if (found := step(node)) != origins[node]:
                origins[node], has_changed = found, True
    return origins


def _written(graph: Graph, plan: Plan, origins: defaultdict[Node, set[_Origin]]) -> set[Node]:
    """The arguments whose storage an op, a copy or a callee writes."""
    pending = [write.node for write in graph.writes]
    pending += [n for n in graph.nodes if (m := plan.move(n)) and (m.source or m.refill)]
    pending = [node for node in pending if node not in plan.unused]
    written: set[Node] = set()
    while pending:
        for argument, _ in origins[pending.pop()]:
            if argument and argument not in written:
                written.add(argument)
                pending += argument.incoming
    return written
