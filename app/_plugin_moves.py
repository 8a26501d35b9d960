"""A plugin's moves: what they are shown, what they offer, and the checks on that."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import inf
from numbers import Real

from insitu._plugin_checks import blaming, guarded
from insitu.ir import Block, Builder, InputError, Location, Op, TensorType, Value
from insitu.ir.properties import with_properties
from insitu.ir.types import element_bytes
from insitu.rules.model import graph
from insitu.rules.model.graph import Node, OwnWork, Rank
from insitu.rules.moves.survey import Survey


@dataclass(frozen=True, slots=True, kw_only=True)
class Offer:
    """One more way to store a site's tensor. insitu copies in whatever contents it starts with."""

    parent: Value | None  # the tensor whose storage it takes, or None for a new buffer
    # Builds ops ahead of the site's op. They may read the buffer. Its values go to `restore`.
    save: Callable[[Builder, Value], Sequence[Value] | None] | None = None
    # Builds ops after `until`, which put back all that the site's op has written.
    restore: Callable[[Builder, Value, Sequence[Value]], None] | None = None
    until: Op | None = None
    moved: float = 0  # the bytes that those ops read and write, each time
    copied: float = 0  # and the bytes that they copy, each of which counts twice in `moved`


@dataclass(frozen=True, slots=True, kw_only=True)
class Site:
    """A result that its op writes, and that may be stored anywhere."""

    op: Op
    value: Value
    destination: Value | None  # the operand in whose storage the program would have it
    element_bytes: int
    users: Callable[[Value], list[Op]]  # of this block, in order, with those whose regions use it


Offers = Callable[[Site], Iterable[Offer] | None]


class _Listing:
    """A block's ops as a plugin sees them."""

    def __init__(self, block: Block) -> None:
        self.visible = {op: with_properties(op) for op in block.ops}
        self.positions = {op: position for position, op in enumerate(self.visible.values())}
        self._users: defaultdict[Value, dict[Op, None]] = defaultdict(dict)
        for op, visible in self.visible.items():
            for value in (value for inner in op.walk() for value in inner.operands):
                self._users[value][visible] = None

    def users(self, value: Value) -> list[Op]:
        return list(self._users.get(value, ()))


class PluginMove:
    """A move as `offer_moves` takes it."""

    def __init__(self, name: str, offers: Offers, where: Location) -> None:
        self._name, self._offers, self.where = name, offers, where
        self._what = f"the move '{name}'"

    def __call__(self, survey: Survey) -> Iterator[graph.Offer]:
        listings: dict[Block, _Listing] = {}
        for node in survey.tensors:
            if not _is_offered_to_plugins(survey, node):
                continue
            if (block := node.scope.block) not in listings:
                listings[block] = _Listing(block)
            assert node.value and isinstance(node.type, TensorType)
            site = Site(
                op=listings[block].visible[node.op],
                value=node.value,
                destination=None if node.operand is None else node.op.operands[node.operand],
                element_bytes=element_bytes(node.type.element),
                users=listings[block].users,
            )
            with blaming(self._what, self.where, node.op.location):
                given = self._offers(site)
                offers = list(given) if isinstance(given, Iterable) else given
            if offers is not None and not isinstance(offers, list):
                raise self._fault(node, f"returned {offers!r}, not a list of offers")
            for offer in offers or ():
                self._check(offer, survey.graph, node, site, listings[block])
                if found := self._translated(offer, survey, node, site, listings[block]):
                    yield found

    def _check(
        self, offer: object, of: graph.Graph, node: Node, site: Site, listing: _Listing
    ) -> None:
        if not isinstance(offer, Offer):
            raise self._fault(node, f"gave {offer!r}, which is not an Offer")
        for amount in (offer.moved, offer.copied):
            if not isinstance(amount, Real) or not 0 <= float(amount) < inf:
                raise self._fault(node, f"states {amount!r}, which is not a number of bytes")
        if offer.moved < 2 * offer.copied:
            raise self._fault(node, "must count each byte of `copied` twice in `moved`")
        for function in (offer.save, offer.restore):
            if function is not None and not callable(function):
                raise self._fault(node, f"has {function!r} in place of a function")
        if (parent := offer.parent) is not None:
            if not isinstance(parent, Value) or parent.type != node.type:
                found = f"a {parent.type}" if isinstance(parent, Value) else repr(parent)
                raise self._fault(node, f"has {found} as its parent, not a {node.type}")
            scope, birth = of.born.get(parent, (None, ()))
            if not scope or not node.scope.sees(scope) or birth >= of.ends[node.op]:
                raise self._fault(node, "has a parent that is not defined before its op")
        if (offer.restore is None) != (offer.until is None):
            raise self._fault(node, "needs both `restore` and `until`, or neither")
        if offer.until is not None:
            if parent is None or parent is not site.destination:
                raise self._fault(node, "can restore only the site's destination")
            last = listing.positions.get(offer.until, -1) if isinstance(offer.until, Op) else -1
            if last < listing.positions[site.op]:
                raise self._fault(node, "needs as `until` its own op, or a later one of its block")

    def _translated(
        self, offer: Offer, survey: Survey, node: Node, site: Site, listing: _Listing
    ) -> graph.Offer | None:
        """None for an offer that is well formed, but that no plan could take."""
        of, parent, until = survey.graph, None, None
        if offer.parent is not None:
            parent = node.base if offer.parent is site.destination else of.given.get(offer.parent)
            if not parent or not _has_room(of, parent, node):
                return None
        if offer.until is not None:
            until = node.scope.block.ops[listing.positions[offer.until]]
            if until is node.scope.block.terminator:
                return None
        stays = parent is not None and parent is node.base
        work = OwnWork(
            save=offer.save and guarded(offer.save, f"`save` of {self._what}", self.where),
            restore=offer.restore
            and guarded(offer.restore, f"`restore` of {self._what}", self.where),
            until=until,
            moved=float(offer.moved),
            copied=float(offer.copied),
            where=self.where,
        )
        source = None if stays else survey.contents(node)
        borrows = parent is not None and not stays
        return graph.Offer(
            self._name, node, parent, source, work=work, borrows=borrows, rank=Rank.FRESH - 2
        )

    def _fault(self, node: Node, cause: str) -> InputError:
        note = self.where, "the move is registered here"
        return InputError(node.op.location, f"{self._what} {cause}", (note,))


def _is_offered_to_plugins(survey: Survey, node: Node) -> bool:
    of, op = survey.graph, node.op
    is_plain = op in of.ends and op not in of.expansions and op not in of.conditions
    is_result = node.is_destination and node.value in op.results and node in of.agenda.get(op, ())
    return is_plain and is_result and isinstance(node.type, TensorType) and survey.is_open(node)


def _has_room(of: graph.Graph, parent: Node, node: Node) -> bool:
    sizes = ([of.indices.expand(size) for size in each.sizes or ()] for each in (parent, node))
    return parent.space == node.space and parent.point < node.point and next(sizes) == next(sizes)
