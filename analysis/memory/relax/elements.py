"""Follows the elements of every tensor back to the ops that write them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from math import inf, prod

from insitu.analysis.indices.proofs import WindowProver
from insitu.analysis.memory.relax.carried import Updated, carried_by
from insitu.analysis.memory.relax.frames import Frames
from insitu.analysis.memory.relax.pieces import Origin, Pieces, joined, without
from insitu.analysis.memory.relax.sharing import Sharing, repeated_dimensions, viewed
from insitu.ir import Op
from insitu.rules.ground.windows import Windows
from insitu.rules.model.contents import closure
from insitu.rules.model.graph import Graph, Guard, Node, Point, Scope, Write
from insitu.rules.model.views import Border, Collapse, Opaque, Slice

_MOST_PARTS = 8  # windows that divide one tensor


class Elements:
    """`size` is 0 for a tensor whose size is not sure. `built` are views that are forgone."""

    def __init__(
        self,
        graph: Graph,
        size: Callable[[Node], int],
        *,
        is_estimate: bool,
        built: Collection[Node] = (),
    ) -> None:
        self._built = built
        self.graph, self.size, self.is_estimate = graph, size, is_estimate
        self.nodes = [node for node in graph.nodes if node.serves is None]
        self.frames = Frames(graph, opens_loops=not is_estimate)
        self.sharing, self.surely_used = Sharing(graph, self.nodes), graph.surely_used
        self._windows = Windows(graph, WindowProver(graph))
        self._writes: dict[Node, list[Write]] = {}
        for write in graph.writes:
            self._writes.setdefault(write.spares or write.node, []).append(write)
        self._cuts: dict[Node, list[Slice]] = {}  # the windows of each, those written first
        for use in sorted(graph.uses, key=lambda use: not use.skips_window):
            if use.window and use.feeds and not is_estimate:
                self._cuts.setdefault(use.node, []).append(use.window)
        self.hosts = self._hosts()
        carried = list(carried_by(graph, reversed(self.frames.loops)))
        self._carried = {node: each for each in carried for node in (each.argument, each.result)}
        self.updated = Updated(
            graph, self.sharing, carried, self._writes, self.hosts, self._windows
        )
        self._on_later_trips = {node.op for node in self._carried if node in self.updated.versions}

        self.origins: defaultdict[Scope, list[Origin]] = defaultdict(list)  # by frame
        self.pieces: dict[Node, Pieces] = {}
        self.written_at: dict[Op, Point] = {}  # for the tasks that make origins
        self._remade: dict[tuple[Node, Scope], Origin] = {}
        self._parts: dict[Node, dict[int, Origin]] = {}  # by window, with the rest at 0
        for node in self.nodes:
            if size(node) and self.sharing.of(node) not in self.updated.guests:
                self.pieces[node] = self._pieces_of(node)
                self._divide(node)

    def may_not_run(self, node: Node) -> bool:
        """True for a fill or broadcast that may be made again elsewhere, and for a view's op."""
        if node in self._built:
            return False
        is_remade = bool(node.refill) and node in self._writes and node not in self.surely_used
        return is_remade or viewed(self.graph, node) is not None

    def _hosts(self) -> dict[Node, None]:
        """Storage that insitu does not allocate, and that some plan may write."""
        written = closure(
            (node for node in self.nodes if node.is_destination or node in self._writes),
            lambda node: [*filter(None, [node.base]), *node.incoming],
        )
        given = {node for each in self.graph.signatures.values() for node in each.parameters}
        return dict.fromkeys(
            node
            for node in self.nodes
            if node in given or not (node.moves or node.incoming)
            if not node.guard or (node.guard is Guard.LENT and node in written)
        )

    def _pieces_of(self, node: Node) -> Pieces:
        writes = self._writes.get(node, [])
        if node in self._carried:
            return self._of_a_loop(node)
        if node in self.hosts and node.point == node.scope.start:
            return self._origin(node, None)
        if not node.moves:
            return self._assumed(node) if node.incoming else {}
        if node not in self._built and (source := viewed(self.graph, node)):
            return self._seen_by(node, source)
        if self.may_not_run(node) or self._needs_a_dense_buffer(node):
            return self._topped_up({}, self.size(node), node, node)
        if node.is_computed and any(write.node is node for write in writes):
            task = self.frames.tasks[writes[0].op]
            self.written_at[task] = max(writes[0].point, self.written_at.get(task, ()))
            return self._origin(node, task)
        pieces: Pieces = {}
        if node.base and node.inherits and isinstance(node.view, Slice | Opaque):
            pieces = self.sliced(node, node.base)
        elif (source := node.source or node.base) and (node.source or node.inherits):
            pieces = self._seen_by(node, source)
        if writes and node not in self.updated.versions:
            return self._updated_by(node, pieces, writes)
        return pieces

    def _seen_by(self, node: Node, source: Node) -> Pieces:
        """What a tensor takes over from another. A fill may be made again for it."""
        if not self.frames.are_one(source.scope, node.scope):
            return {}
        pieces = self.pieces.get(source, {})
        if source.refill and source.op not in self.graph.unknown and not self._is_a_view(node):
            return {origin: size for origin, size in pieces.items() if not origin.is_held}
        return pieces

    def _is_a_view(self, node: Node) -> bool:
        return node.view is not None and not node.refill

    def sliced(self, part: Node, whole: Node) -> Pieces:
        pieces = self._seen_by(part, whole)
        if self.is_estimate:
            return pieces
        # A slice that may repeat an element is read-only.
        if not (isinstance(part.view, Slice) and part.is_static and whole.is_static) or part.guard:
            return {}
        window = self._windows.number(part.view, whole)
        if pieces and (known := self._parts.get(whole, {}).get(window)):
            return {known: known.size}
        return self._without(whole, pieces, self.size(whole) - self.size(part))

    def _without(self, node: Node, pieces: Pieces, size: float) -> Pieces:
        return {} if self.updated.counts_whole(node) else without(pieces, size)

    def _divide(self, node: Node) -> None:
        """Constant windows that are apart hold different elements, so their needs add up."""
        if node not in self._cuts or len(self.pieces[node]) != 1 or not node.is_static:
            return
        ((origin, size),) = self.pieces[node].items()
        is_whole = origin.is_held and size == origin.size == self.size(node)
        if not is_whole or origin.parts or origin.is_a_part or self.updated.counts_whole(node):
            return
        sizes: dict[int, int] = {}
        for window in self._cuts[node][:_MOST_PARTS]:
            number = self._windows.number(window, node)
            bounds = zip(self._windows.bounds(number) or (), node.shape or (), strict=False)
            fits = [start >= 0 and stop <= (end or 0) for (start, stop), end in bounds]
            is_apart = all(self._windows.apart(number, n, 0) for n in sizes)
            if fits and all(fits) and is_apart and (own := self._window_bytes(window, node)) < inf:
                sizes[number] = int(own)
        sizes[0] = size - sum(sizes.values())
        parts = {
            n: Origin(origin.node, own, origin.maker, is_a_part=True) for n, own in sizes.items()
        }
        self._parts[node], origin.parts = parts, list(parts.values())

    def _updated_by(self, node: Node, pieces: Pieces, writes: list[Write]) -> Pieces:
        if all(w.node in self.graph.tiles or (w.node.source and not w.node.view) for w in writes):
            return self._assembled(node, writes)
        for write in writes:
            window, source = write.node.view, write.node.source
            if not self.is_estimate:
                pieces = self._outside(node, window if isinstance(window, Slice) else None, pieces)
            if source and not self.updated.counts_whole(node):
                pieces = joined(pieces, self._seen_by(node, source))
        return pieces or self._assumed(node)

    def _outside(self, node: Node, window: Slice | None, pieces: Pieces) -> Pieces:
        parts = self._parts.get(node.base or node, {})
        number = self._windows.number(window, node)
        if number and number in parts and pieces == self.pieces[node.base or node]:
            return {part: part.size for n, part in parts.items() if n != number and part.size}
        return self._without(node, pieces, self._window_bytes(window, node) if window else inf)

    def _assembled(self, node: Node, writes: list[Write]) -> Pieces:
        """All of it is written, so what is surely copied or filled in takes bytes too."""
        sources = [write.node.source for write in writes if write.node.source]
        pieces: Pieces = {}
        origins = Counter[Origin]()
        uncopied: float = 0  # bytes that may lie where they were, and that no piece accounts for
        for source in sources:
            pieces = joined(pieces, brought := self._seen_by(node, source))
            origins.update(brought.keys())
            if self.sharing.may_overlap(source, node):
                uncopied += (self.size(source) or inf) - sum(brought.values())
        if len(pieces) < origins.total() or any(origin.is_a_part for origin in pieces):
            return pieces
        if not sources or any(isinstance(write.node.view, Border) for write in writes):
            return self._topped_up(pieces, self.size(node) - uncopied, node, node)
        return self._topped_up(pieces, self.size(node) - uncopied, node, sources[0])

    def _window_bytes(self, window: Slice, whole: Node) -> float:
        """At most."""
        sizes = [size for size in window.sizes if isinstance(size, int)]
        if len(sizes) < len(window.sizes) or not whole.is_static:
            return inf
        return self.size(whole) * prod(sizes) // prod(size or 1 for size in whole.shape or ())

    def _needs_a_dense_buffer(self, node: Node) -> bool:
        """No strides can merge a broadcast's repeated dimension with one that is not."""
        spread = node.base.base if isinstance(node.view, Collapse) and node.base else None
        source = viewed(self.graph, spread) if spread and spread not in self._built else None
        while source and source.base and not source.is_destination and not source.guard:
            source = source.base
        if not (spread and source and source.is_destination) or viewed(self.graph, source):
            return False
        assert isinstance(node.view, Collapse)
        repeated, shape = repeated_dimensions(spread), spread.shape or ()
        groups = ({d in repeated for d in row if (shape[d] or 0) > 1} for row in node.view.groups)
        return any(len(kinds) == 2 for kinds in groups)

    def _of_a_loop(self, node: Node) -> Pieces:
        carried, versions = self._carried[node], self.updated.versions
        if node is carried.result:
            pieces, body = self._seen_by(node, carried.sent), carried.argument.scope
            if carried.argument in versions:
                return pieces
            # What came from outside may be gone by the last trip.
            return {o: n for o, n in pieces.items() if o.is_held and body.holds(o.node.scope)}
        if node in versions and carried.init not in versions:
            self.written_at[node.op] = node.point
            return self._origin(node, node.op)
        if node not in versions and node.op in self._on_later_trips:
            return {}  # only the first trip starts with the init's elements
        return self._seen_by(node, carried.init)

    def _origin(self, node: Node, maker: Op | None) -> Pieces:
        origin = Origin(node, self.size(node), maker)
        self.origins[self.frames.of[node.scope]].append(origin)
        return {origin: origin.size}

    def _assumed(self, node: Node) -> Pieces:
        if not (self.is_estimate and node.is_defined and node.value):
            return {}
        is_argument = node.value in node.scope.block.arguments
        return self._origin(node, None if is_argument else self.frames.tasks.get(node.op))

    def _topped_up(self, pieces: Pieces, size: float, node: Node, like: Node) -> Pieces:
        """With elements that can be made again, up to a size. Those `like` one tensor are one."""
        if (missing := size - sum(pieces.values())) <= 0:
            return pieces
        key = like, self.frames.of[node.scope]
        if key not in self._remade:
            self._remade[key] = Origin(node, 0, None, is_held=False)
            self.origins[key[1]].append(self._remade[key])
        return joined(pieces, {self._remade[key]: int(missing)})
