"""Walks a program and records, for the dialects, the steps that their ops are made of."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from insitu.ir import INDEX, Block, InputError, MemRefType, Op, Region, TensorType, Type, Value
from insitu.ir.dominance import ControlFlow, successor_operands
from insitu.ir.indices import Term, combine, unknowns, width
from insitu.ir.lowering import LOWERED_DIALECTS
from insitu.ir.program import is_function
from insitu.rules.extract.materializations import Materializations
from insitu.rules.extract.memref_aliases import MemrefAliases
from insitu.rules.extract.program_index import ProgramIndex
from insitu.rules.extract.result_sizes import ResultSizes
from insitu.rules.model.graph import (
    Graph,
    Jump,
    Loop,
    Need,
    Node,
    Pin,
    Point,
    Scope,
    Siblings,
    Signature,
    Use,
    Wish,
    Write,
)
from insitu.rules.model.views import Cast, Collapse, Expand, Slice, View

Visit = Callable[["Describer", Op], None]


class Watch(NamedTuple):
    """For programs with storage that code beyond the tensors can reach."""

    on_entry: Callable[[Describer], None]
    after: Visit


class Describer:
    """Steps happen in the order in which they are recorded, in `scope` and on behalf of `op`."""

    def __init__(
        self, graph: Graph, index: ProgramIndex, visit: Visit, watch: Watch | None
    ) -> None:
        self.graph = graph
        self.index = index
        self.options = graph.options
        self.op = graph.program.module
        self.now: Point = (0,)
        self.scope = Scope(self.op.body, None, self.now)
        self.function: Signature | None = None
        self.anchored: set[Value] = set()  # must stay in their buffers, for the user to see
        self.memrefs: dict[Value, Node] = {}  # the storage that memrefs stand for
        self.aliases = MemrefAliases(index, trusts_restrict=not self.options.results_owned)
        self.global_effects: dict[Op, Point] = {}  # the latest load or store of each global
        self.dying_loads: dict[Block, set[Op]] = {}  # after which a global's contents are dead
        self.result_sizes: ResultSizes = {}
        self.late_reads: list[Node] = []  # by regions that may run until the function returns
        self.materializations = Materializations()
        self.last_memory_effect: Point = (0,)
        self.exposed: list[tuple[Node, Value | None]] = []  # read through a memref, or through any
        self.concats: dict[tuple[int, tuple[Value, ...]], Value] = {}  # by axis and operands
        # For values that are not the same tensor to all their users.
        self.seen_by: dict[Value, Callable[[Op], Node]] = {}
        self._visit, self._watch = visit, watch
        self._nodes: dict[Value, Node] = {}
        self._agenda: list[Node] = []
        self._is_claimed = False  # whether the agenda belongs to an op yet

    def tick(self) -> Point:
        self.now = (self.now[0] + 1,)
        return self.now

    def fail(self, cause: str) -> InputError:
        return InputError(self.op.location, cause)

    def tensors(self, values: Sequence[Value]) -> list[int]:
        """The positions of the values that get a buffer."""
        return [i for i, value in enumerate(values) if self.index.is_tensor(value.type)]

    def is_allowed(self, op: Op) -> bool:
        return not self.options.dialect_filter or op.dialect in self.options.dialect_filter

    def demand_unknown_ops(self, op: Op) -> None:
        if self.is_allowed(op) and not self.options.allow_unknown_ops:
            if op.dialect in LOWERED_DIALECTS:
                cause = f"cannot bufferize '{op.name}': take it to linalg first with --lower"
                raise InputError(op.location, cause)
            raise InputError(
                op.location,
                f"cannot bufferize '{op.name}': describe it in a --plugin, "
                "or leave it on tensors with --allow-unknown-ops",
            )

    def encoded_space(self, type_: Type) -> str | None:
        if kind := self.graph.registry.tensor_like(type_):
            return getattr(kind.buffer_type(type_), "space", None)
        if self.options.use_encoding_for_memory_space and isinstance(type_, TensorType):
            spaced = type_.encoding and self.index.parse_type(f"memref<i8, {type_.encoding}>")
            if spaced is None and type_.encoding:
                raise self.fail(f"the encoding {type_.encoding} cannot be a memory space")
            return spaced.space if isinstance(spaced, MemRefType) else None
        return None

    # Walking

    def begin(self, op: Op) -> None:
        """From here on, new nodes are stored just before this op runs."""
        self.op = op
        if self.graph.agenda.get(op) is self._agenda:
            return
        self.graph.described.add(op)
        self.finish()
        self.graph.agenda[op], self._is_claimed = self._agenda, True

    def finish(self) -> None:
        """From here on, new nodes are stored just after the current op has run."""
        if self._is_claimed:
            self._agenda, self._is_claimed = [], False

    def defer(self, op: Op, node: Node) -> None:
        """Leave a new node for the op's own rewrite to store."""
        self._agenda.remove(node)
        self.graph.deferred[op] = node

    def visit(self, ops: Sequence[Op]) -> None:
        for op in ops:
            self._visit(self, op)
            if self._watch and not is_function(op):
                self.op = op
                self._watch.after(self, op)
            if op.results:
                self.graph.born.update(dict.fromkeys(op.results, (self.scope, self.now)))
                if width(op.results[0].type):  # of equal values, the first must be numbered first
                    self.graph.indices.term(op.results[0])

    def expand(self, op: Op, simpler: list[Op]) -> None:
        """Describe other ops in this one's stead. The last of them gives its results."""
        simpler[-1] = replace(simpler[-1], results=op.results)
        self.graph.expansions[op] = simpler
        for each in simpler:
            self.index.add(each, self.index.parents[op])
        known = len(self.graph.nodes)
        self.visit(simpler)
        for node in self.graph.nodes[known:]:
            node.op = op  # the program knows no other

    @contextmanager
    def standing_in(self, nodes: Mapping[Value, Node]) -> Iterator[None]:
        """Meanwhile, these values are other tensors."""
        before = {value: self._nodes[value] for value in nodes}
        self._nodes.update(nodes)
        yield
        self._nodes.update(before)

    def visit_up_to_terminator(self, block: Block) -> Op:
        if self._watch:
            self._watch.on_entry(self)
        self.visit(block.ops[:-1])
        self.begin(block.terminator)
        if self._watch:
            self._watch.after(self, block.terminator)
        return block.terminator

    def new_loop(self, op: Op | None, *, is_parallel: bool = False) -> Loop:
        loop = Loop(len(self.graph.loops) + 1, op, (self.now[0] + 1,), is_parallel=is_parallel)
        self.graph.loops.append(loop)
        return loop

    @contextmanager
    def enter(
        self, block: Block, opens: Point, loop: Loop | None = None, *, is_root: bool = False
    ) -> Iterator[Scope]:
        outer, op = self.scope, self.op
        scope = Scope(block, None if is_root else outer, opens, self.tick(), loop=loop)
        if not is_root:
            checked = bool(loop and loop.is_parallel and self.options.check_parallel_regions)
            scope.parallel_depth = outer.parallel_depth + checked
            scope.bans_allocation = outer.bans_allocation
        self.scope = self.graph.scopes[block] = scope
        self.graph.born.update((argument, (scope, scope.start)) for argument in block.arguments)
        self.finish()
        yield scope
        scope.end = self.tick()
        if loop:
            loop.end = scope.end
        self.scope, self.op = outer, op
        self._agenda, self._is_claimed = [], False

    def close(self, regions: Sequence[Region]) -> Point:
        """Leave an op's regions. Its results are defined at the point returned."""
        point = self.tick()
        for block in (block for region in regions for block in region):
            if block in self.graph.scopes:
                self.graph.scopes[block].closes = point
        return point

    def region(
        self,
        region: Region,
        opens: Point,
        on_entry: Callable[[Block], None],
        on_exit: Callable[[Op], None],
        loop: Loop | None = None,
        *,
        is_root: bool = False,
    ) -> None:
        """Describe the reachable blocks. `on_exit` takes the terminators that leave the region."""
        siblings = None
        if len(region) > 1:
            flow = ControlFlow(region)
            siblings = Siblings(flow, self.new_loop(None) if flow.cycles() else None)
        since = (self.now[0] + 1,)
        branches: list[tuple[int, int, dict[int, Node]]] = []
        for position in siblings.flow.order if siblings else range(len(region)):
            block = region[position]
            with self.enter(block, opens, loop, is_root=is_root) as scope:
                if siblings:
                    scope.siblings, siblings.scopes[position] = siblings, scope
                    siblings.positions[scope] = position
                if position == 0:
                    on_entry(block)
                else:
                    self.receive(block.arguments)
                if block.ops and block.terminator.successors:
                    branch = self.visit_up_to_terminator(block)
                    branches += [(position, *edge) for edge in self._branch(branch)]
                elif block.ops:
                    on_exit(self.visit_up_to_terminator(block))
        if siblings and siblings.cycle:
            siblings.cycle.end = self.now
        for source, target, sent in branches:
            assert siblings
            goes_back = siblings.flow.is_back_edge(source, target)
            self.jump(sent, region[target].arguments, since, goes_back=goes_back)

    def _branch(self, op: Op) -> Iterator[tuple[int, dict[int, Node]]]:
        ranges = successor_operands(op)
        if ranges is None and self.tensors(op.operands):
            raise self.fail(f"cannot tell which block '{op.name}' passes its tensors to")
        edges = [self.send(positions) for positions in ranges or [range(0)] * len(op.successors)]
        return zip(op.successors, edges, strict=True)

    # Nodes

    def node(self, value: Value) -> Node:
        if value not in self._nodes:
            raise self.fail("uses a tensor before its definition, which no buffer can do")
        return self.seen_by[value](self.op) if value in self.seen_by else self._nodes[value]

    def operand(self, position: int) -> Node:
        return self.node(self.op.operands[position])

    def new(
        self, type_: Type, sizes: Sequence[Term] | None = None, at: Point | None = None
    ) -> Node:
        node = self.graph.add_node(type_, self.op, self.scope, at or self.tick())
        self._agenda.append(node)
        self.size(node, sizes)
        node.space = self.encoded_space(type_)
        return node

    def size(self, node: Node, sizes: Sequence[Term] | None = None) -> None:
        """Give a node its sizes. Those that nothing gives are asked of its buffer at run time."""
        if node.shape is None:
            return
        known: list[Term] = []
        for dimension, extent in enumerate(node.shape):
            if extent is not None:
                known.append(extent)
            elif sizes is not None:
                known.append(sizes[dimension])
            else:
                known.append(unknown := Value(INDEX))
                self.graph.dimensions[unknown] = node, dimension
                self.graph.born[unknown] = node.scope, node.point
        node.sizes = tuple(known)
        for size in () if node.is_static else map(self.graph.indices.expand, known):
            births = (self.graph.born.get(value) for value in unknowns(size))
            if any(birth and birth[0] is self.scope for birth in births):
                self.graph.indices.sizes.add(size)

    def allocation(self, type_: Type, sizes: Sequence[Term] | None) -> Node:
        """Storage with nothing in it yet, which may be taken from elsewhere and earlier."""
        node = self.new(type_, sizes)
        node.may_move = node.is_lazy = node.is_placeable = True
        node.floor = self.scope.start
        return node

    def view(self, base: Node, view: View | None, type_: Type, *, inherits: bool = True) -> Node:
        """A tensor that is always stored in a view of another."""
        node = self.new(type_, _view_sizes(base, view))
        node.base, node.view, node.is_lazy = base, view, True
        window = view if isinstance(view, Slice) else None
        node.inherits = inherits
        self._use_base(node, window)
        return node

    def site(self, base: Node, *, inherits: bool = True, operand: int | None = None) -> Node:
        """A tensor that is stored in another's buffer, or in one of its own."""
        node = self.new(base.type, base.sizes)
        node.base, node.inherits, node.operand = base, inherits, operand
        node.may_move = node.is_lazy = True
        self._use_base(node, None)
        return node

    def _use_base(self, node: Node, window: Slice | None) -> None:
        assert node.base
        use = self.use(node.base, Need.CONTENTS if node.inherits else Need.STORAGE)
        use.feeds, use.window, use.inherited = node, window, True

    def destination(self, position: int, *, inherits: bool = True, own: bool = True) -> Node:
        """The site at which an operand is written in place or elsewhere."""
        value = self.op.operands[position]
        if own and self.is_own_empty(value):
            empty = self.node(value)
            node = self.new(value.type, empty.sizes)
            node.may_move, node.operand = True, position
        else:
            node = self.site(self.node(value), inherits=inherits, operand=position)
        node.is_destination = node.is_placeable = True
        node.is_lazy = False
        self.graph.taken[self.op, position] = node
        return node

    def is_own_empty(self, value: Value) -> bool:
        """True if each user of this tensor.empty should get a buffer of its own."""
        definition = self.index.definitions[value]
        if definition.name != "tensor.empty" or definition in self.graph.unknown:
            return False
        users = self.index.users[value]
        if "reuse" not in self.options.moves:
            return len(users) == 1 and self.node(value).scope is self.scope
        return value not in self.index.viewed

    def pass_operand(self, position: int, *, inherits: bool = True) -> Node:
        """The site at which an operand is handed on as it is, or as a copy."""
        node = self.site(self.operand(position), inherits=inherits, operand=position)
        node.is_lazy = False
        self.graph.taken[self.op, position] = node
        return node

    def bind(self, value: Value, node: Node) -> None:
        node.value = node.value or value
        self.graph.given[value] = self._nodes[value] = node
        if value in self.anchored:
            # Its buffer is spoken for, so its other users may need the contents saved.
            self.finish()
            self._nodes[value] = self.site(node)

    def pinned(self, node: Node, message: str) -> Node:
        """A site that must write over a node, whatever copy of it was saved."""
        site = self.site(node, inherits=False)
        site.pin = Pin(message)
        return site

    # Accesses

    def use(self, node: Node, need: Need = Need.CONTENTS) -> Use:
        self.graph.uses.append(Use(node, self.now, self.scope, self.op, need))
        return self.graph.uses[-1]

    def hold(self, nodes: Sequence[Node], need: Need = Need.STORAGE) -> None:
        self.tick()
        for node in nodes:
            self.use(node, need)

    def read(self, node: Node, window: Slice | None = None) -> Use:
        use = self.use(node)
        use.window = window
        return use

    def write(self, node: Node, spares: Node | None = None, *, frees: bool = False) -> None:
        self.graph.writes.append(Write(node, self.now, self.op, spares, frees))

    def keep_outside(self, node: Node, window: Slice) -> None:
        """Say that the newest node, a destination, takes its base's contents but for a window."""
        if node.base and node.inherits:
            use = self.graph.uses[-1]
            use.window, use.skips_window = window, True

    def piece(self, whole: Node, view: View | None, type_: Type) -> Node:
        """Write a part of a tensor."""
        node = self.view(whole, view, type_, inherits=False)
        node.is_computed = True
        self.write(node, spares=whole)
        return node

    def transfer(self, source: Node, whole: Node, view: Slice | None, *, wish: bool = True) -> Node:
        """Copy a tensor into a part of another, unless it is there already."""
        self.tick()
        self.use(source).feeds = whole
        node = self.piece(whole, view, source.type)
        node.source, node.is_computed, node.is_lazy = source, False, False
        node.sizes = source.sizes
        self.tick()
        use = self.use(source)
        use.feeds, use.in_step = whole, (node,)
        if wish:
            self.graph.wishes.append(Wish(source, node, self.scope))
        return node

    def is_whole(self, window: Slice, node: Node) -> bool:
        """True if a slice takes every element."""
        terms = self.graph.indices
        sizes = zip(window.sizes, window.strides, node.sizes or (), strict=False)
        return all(
            terms.expand(size) == terms.expand(extent) and 1 in (terms.expand(stride), extent)
            for size, stride, extent in sizes
        )

    # Control flow

    def send(self, positions: range, *, as_destinations: bool = False) -> dict[int, Node]:
        """The operands that a jump passes on, by their place among what it passes."""
        take = self.destination if as_destinations else self.pass_operand
        operands = self.op.operands[positions.start : positions.stop]
        sent = {i: take(positions[i]) for i in self.tensors(operands)}
        self.tick()
        for node in sent.values():
            self.use(node).feeds = node
        return sent

    def receive(self, values: Sequence[Value]) -> list[Node]:
        """Define block arguments or results, all at the present point."""
        received = {values[i]: self.new(values[i].type, at=self.now) for i in self.tensors(values)}
        for value, node in received.items():
            self.bind(value, node)
        return list(received.values())

    def jump(
        self,
        sent: dict[int, Node],
        values: Sequence[Value],
        since: Point,
        *,
        goes_back: bool = False,
    ) -> None:
        pairs = [(node, self.graph.given[values[i]]) for i, node in sent.items()]
        self.connect(pairs, since, goes_back=goes_back)

    def connect(
        self, pairs: Sequence[tuple[Node, Node]], since: Point, *, goes_back: bool = False
    ) -> None:
        for source, target in pairs:
            target.incoming.append(source)
        if pairs:
            self.graph.jumps.append(Jump(tuple(pairs), since, goes_back))


def _view_sizes(base: Node, view: View | None) -> Sequence[Term] | None:
    match view:
        case Slice(_, sizes, _):
            dropped = view.dropped
            return [size for dimension, size in enumerate(sizes) if dimension not in dropped]
        case Expand(_, sizes):
            return sizes
        case Collapse(groups) if base.sizes is not None:
            wide = base.sizes
            return [reduce(_times, (wide[d] for d in group)) for group in groups]
        case Cast() | None:
            return base.sizes
    return None


def _times(left: Term, right: Term) -> Term:
    return combine("*", left, right)
