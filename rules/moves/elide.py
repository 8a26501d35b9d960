"""An op that only moves data need not run, if its result is a view of its input.

The move `elide` covers ops that keep the order of the elements. The liberty `view` covers
transposes and broadcasts, whose views have other strides.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping

from insitu.ir import MemRefType, TensorType
from insitu.rules.model.contents import closure
from insitu.rules.model.graph import Graph, Node, Offer, Rank, Views
from insitu.rules.moves.elisions import Elision
from insitu.rules.moves.survey import Survey


def elide(survey: Survey) -> Iterator[Offer]:
    if not survey.elisions:
        return
    foreign, returned = _not_ours(survey.graph, survey.elisions), _returned(survey.graph)
    for site, elision in survey.elisions.items():
        is_read_only, wanted = elision.is_strided or elision.source in foreign, None
        if site in returned:  # a public function's caller gets a plain buffer of the function's own
            if is_read_only:
                continue
            assert isinstance(site.type, TensorType)
            wanted = MemRefType(site.shape, site.type.element, None, site.space)
        yield Offer(
            "view" if elision.is_strided else "elide",
            site,
            elision.source,
            through=Views(elision.steps, is_read_only=is_read_only, wanted=wanted),
            is_view=True,
            is_strided=elision.is_strided,
            rank=Rank.VIEW,
        )


def _not_ours(graph: Graph, elisions: Mapping[Node, Elision]) -> set[Node]:
    """Tensors that may lie in guarded storage. A view does not make that a destination."""
    takers: defaultdict[Node, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        givers = [node.base] if node.base and not node.is_destination else node.incoming
        for giver in [elisions[node].source] if node in elisions else givers:
            takers[giver].append(node)
    for node, older in graph.may_alias:
        takers[older].append(node)
    return closure((node for node in graph.nodes if node.guard), lambda node: takers.get(node, ()))


def _returned(graph: Graph) -> set[Node]:
    """Tensors whose buffers a public function may return."""
    exits = (node for each in graph.signatures.values() if each.is_entry for node in each.exits)
    return closure(filter(None, exits), lambda node: [node.base] if node.base else node.incoming)
