"""What the rules have to know of an offer that puts back what its op has written.

The op's writes spare the parent, if nothing looks at that in the meantime. To put them back is a
further write, which spoils the op's result and all else that has come to lie there.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from insitu.ir import Op
from insitu.rules.model.graph import Graph, Need, Node, Offer, Rank, Use, Write


def install_restoring(graph: Graph, offers: Sequence[Offer]) -> None:
    """Once all other uses are in the graph."""
    uses: defaultdict[Node, list[Use]] = defaultdict(list)
    for use in graph.uses:
        if use.need is Need.CONTENTS:
            uses[use.node].append(use)
    written: defaultdict[tuple[Node, Op], list[Node]] = defaultdict(list)
    for write in graph.writes:
        written[write.spares or write.node, write.op].append(write.node)
    # When these are read, or these ops' copies made, is not what the points say.
    operands = (each for recipe in graph.recipes.values() for each in recipe.operands)
    untimed = {*graph.captured, *(each for each in operands if isinstance(each, Node))}
    on_time = {node for op, row in graph.agenda.items() for node in row if node.op is op}
    late = {node.op for node in graph.nodes if node.may_move and node not in on_time}

    for serial, offer in enumerate(offers, 1):
        site, parent = offer.site, offer.parent
        assert parent and offer.work and offer.work.until
        until = offer.work.until
        point = graph.ends[until][0], serial
        again = graph.add_node(site.type, site.op, site.scope, point)
        again.base, again.space, again.is_lazy, again.serves = site, site.space, True, [offer]
        again.moves = [Offer("inplace", again, site, rank=Rank.STAY)]
        graph.writes.append(Write(again, point, until, only_for=(offer,)))
        graph.uses.append(Use(site, point, site.scope, until, Need.STORAGE))
        graph.uses.append(Use(parent, site.point, site.scope, site.op, only_for=(offer,)))
        is_seen = any(site.point < use.point <= point for use in uses[parent])
        if not is_seen and parent not in untimed and until not in late:
            graph.undone[offer] = (*written[site, site.op], again)
