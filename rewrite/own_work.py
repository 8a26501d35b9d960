"""Has a plugin build the ops of its move, and checks them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from insitu.ir import Builder, InputError, Op, TensorType, Value
from insitu.rewrite.splicing import check_built, returned
from insitu.rules.model.graph import Graph, Offer


class OwnWorks:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.built: dict[Op, Offer] = {}
        self.waiting: defaultdict[Op, list[tuple[Offer, Value, list[Value]]]] = defaultdict(list)

    def save(self, b: Builder, offer: Offer, buffer: Value) -> None:
        assert offer.work
        saved: list[Value] = []
        if offer.work.save:
            own, who = Builder(offer.site.op.location), f"`save` of the move '{offer.kind}'"
            found = offer.work.save(own, buffer)
            saved = returned(found, len(found) if isinstance(found, list | tuple) else 0, who, own)
            self._add(b, own, offer, [buffer], saved, who)
        if offer.work.until:
            self.waiting[offer.work.until].append((offer, buffer, saved))

    def restore(self, b: Builder, op: Op) -> None:
        for offer, buffer, saved in self.waiting.pop(op):
            assert offer.work and offer.work.restore
            own, who = Builder(offer.site.op.location), f"`restore` of the move '{offer.kind}'"
            offer.work.restore(own, buffer, saved)
            self._add(b, own, offer, [buffer, *saved], [], who)

    def _add(
        self,
        b: Builder,
        own: Builder,
        offer: Offer,
        given: Sequence[Value],
        made: Sequence[Value],
        who: str,
    ) -> None:
        scalars = [x for x in offer.site.op.operands if not isinstance(x.type, TensorType)]
        check_built(own, self._graph.program, [*given, *scalars], made, who)
        ops = [inner for op in own.ops for inner in op.walk()]
        if any(op.name == "memref.alloc" for op in ops):
            cause = f"{who} built a memref.alloc, which no plan accounts for: use memref.alloca"
            raise InputError(own.location, cause)
        b.ops += own.ops
        self.built.update(dict.fromkeys(ops, offer))
