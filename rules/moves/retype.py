"""The move `retype`: write an elementwise result over a dead input of another type as wide.

The input's buffer is then allocated as bytes, and each of the two tensors is a `memref.view` of it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from insitu.ir import TensorType
from insitu.rules.model.graph import Graph, Node, Offer
from insitu.rules.moves.overwrite import may_die
from insitu.rules.moves.survey import Survey

# The elements that have one size on every target, with no padding. The group is their bits.
_ELEMENT = re.compile(r"(?:[su]?i|b?f)(8|16|32|64)(?:E\w+)?")


def retype(survey: Survey) -> Iterator[Offer]:
    for site in survey.tensors:
        if site.in_step and (inputs := inputs_as_wide(survey.graph, site)):
            for each in may_die(survey, site, inputs):
                yield Offer("retype", site, each, borrows=True, is_retyped=True)


def inputs_as_wide(graph: Graph, node: Node) -> list[Node]:
    """The inputs of other element types that are read in step with a result, and would hold it."""
    others = [each for each in dict.fromkeys(node.in_step) if each.type != node.type]
    if not others or "retype" not in graph.options.moves or not (bits := _bits(node)):
        return []
    if not node.is_static or 0 in (node.shape or ()) or node.wanted or node.by_rows:
        return []
    return [
        each
        for each in others
        if (each.shape, each.space, _bits(each)) == (node.shape, node.space, bits)
        if each.moves  # or else its buffer is not insitu's to allocate
    ]


def _bits(node: Node) -> str | None:
    found = isinstance(node.type, TensorType) and _ELEMENT.fullmatch(str(node.type.element))
    return found[1] if found else None
