"""The tensors whose storage a function gains nothing by being done with: it is the caller's."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace

from insitu.analysis.forms.dependences import Dependences
from insitu.analysis.memory.order.relaxation import Relaxation
from insitu.analysis.memory.relax.elements import Elements
from insitu.ir import Block, Op, Value
from insitu.ir.call_graph import CallGraph
from insitu.rules.model.graph import Node


def lent_tensors(calls: CallGraph, dependences: Dependences, elements: Elements) -> set[Node]:
    return _arguments(calls, dependences, elements) | set(_results(calls, elements))


def _results(calls: CallGraph, elements: Elements) -> Iterator[Node]:
    """Those that static code can build in its out-parameters."""
    graph = elements.graph
    exits = calls.outer_exits() if graph.options.static else ()
    nodes = (graph.given[x] for op in exits for x in op.operands if x in graph.given)
    return (x.node for node in nodes for x in elements.pieces.get(node, ()) if x.maker)


def _arguments(calls: CallGraph, dependences: Dependences, elements: Elements) -> set[Node]:
    """Those that some caller may not write, or still needs after the call."""
    given, lent = elements.graph.given, set[Node]()

    def dies_at(operand: Value, call: Op, block: Block) -> bool:
        node = given.get(operand)
        origins = elements.pieces.get(node, {}) if node else {}
        precedence = dependences.blocks.get(block)
        if not origins or precedence is None or any(each.node in lent for each in origins):
            return False
        at = precedence.positions
        return all(at.get(op, len(at)) <= at[call] for each in origins for op in each.read)

    for function in (each for group in reversed(calls.groups) for each in group):  # callers first
        arguments = function.body.arguments if function.regions and function.regions[0] else ()
        for call, block in calls.sites.get(function, ()):
            for argument, operand in zip(arguments, call.operands, strict=False):
                if argument in given and not dies_at(operand, call, block):
                    lent.add(given[argument])
    return lent


def without_lent(relaxation: Relaxation, lent: Collection[Node]) -> Relaxation:
    return replace(relaxation, held=tuple(x for x in relaxation.held if x.node not in lent))
