"""A program as the rules see it: tensors, where each may be stored, and who uses it when.

No op's name appears here. Each dialect describes its ops in these terms. Once its moves are
offered, a graph is frozen.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from enum import Enum, IntEnum

from msgspec import Struct, field

from insitu.ir import Attribute, Block, Builder, Location, Op, Program, TensorType, Type, Value
from insitu.ir.dominance import ControlFlow
from insitu.ir.indices import Indices, Term
from insitu.ir.types import is_static
from insitu.rules.model.registry import Registry
from insitu.rules.model.views import Slice, View
from insitu.rules.options import Options

# Points order what happens in a program. They are tuples so that one fits between any two.
Point = tuple[int, ...]
UNSET: Point = (0,)


class Scope(Struct, eq=False):
    """A block. Its points run from `start` to `end`, and its op's from `opens` to `closes`."""

    block: Block
    parent: Scope | None  # None for the body of a function or a module
    opens: Point
    start: Point = UNSET
    end: Point = UNSET
    closes: Point = UNSET
    loop: Loop | None = None  # set if the block's region repeats
    siblings: Siblings | None = None  # set if the region has several blocks
    parallel_depth: int = 0
    hides_parent: bool = False  # follows its parent's block, but cannot see that block's values
    bans_allocation: Op | None = None

    def holds(self, inner: Scope | None) -> bool:
        while inner is not None and inner is not self:
            inner = inner.parent
        return inner is self

    def sees(self, other: Scope) -> bool:
        """True if what `other` defines before this block runs can be used here."""
        scope: Scope | None = self
        hidden: bool = False
        while scope is not None:
            if scope is other:
                return not hidden
            if scope.siblings and scope.siblings is other.siblings:
                return scope.siblings.dominates(other, scope)
            hidden = scope.hides_parent
            scope = scope.parent
        return False


class Loop(Struct, eq=False):
    """Points that may run again: a loop op's regions, or a region whose blocks form a cycle."""

    id: int
    op: Op | None  # None for a cycle of blocks
    start: Point
    end: Point = UNSET
    is_parallel: bool = False


class Siblings(Struct, eq=False):
    flow: ControlFlow
    cycle: Loop | None
    scopes: dict[int, Scope] = field(default_factory=dict)
    positions: dict[Scope, int] = field(default_factory=dict)

    def dominates(self, first: Scope, second: Scope) -> bool:
        return self.flow.dominates(self.positions[first], self.positions[second])


class Guard(Enum):
    """Why some storage may not be written."""

    READ_ONLY = "read_only"
    LENT = "lent"  # the caller's: writable only where the program names it as a destination


class Refill(Struct, frozen=True):
    """A cheap way to make a tensor again: fill in a scalar, or run its producer."""

    scalar: Value | Attribute | None = None
    producer: Op | None = None
    inputs: tuple[Node, ...] = ()


class Pin(Struct, frozen=True):
    """A demand that a tensor stay in place. With a message, failing it is an error."""

    message: str | None = None
    borrows: bool = False  # as a move may


Step = tuple[View, Type]  # a view, and the type of the tensor that it gives


class Views(Struct, frozen=True):
    """Views that the program does not take, one of the other. They exist only for an offer."""

    steps: tuple[Step, ...]
    is_read_only: bool = False
    wanted: Type | None = None  # the buffer type that the last must have
    early_sizes: tuple[Term, ...] | None = None  # if their tensor has to be allocated sooner
    early_supply: Value | None = None  # or, with those, its memref has to be taken sooner


class Excuse(Struct, frozen=True):
    """A read that no longer minds a write, unless one of these offers is taken."""

    use: Use
    unless: tuple[Offer, ...]


class Ahead(Struct, frozen=True, eq=False):
    """What an update starts from, had before the program makes it: a fill, or views."""

    update: Node
    before: Point  # in the update's block
    sizes: tuple[Term, ...] | None = None
    fill: Refill | None = None
    older: Node | None = None  # the tensor that is viewed
    steps: tuple[Step, ...] = ()
    spares: Use | None = None  # the read by which the program's own views start


class OwnWork(Struct, frozen=True, kw_only=True):
    """The ops that a plugin's move builds around its site's op, and their price each time."""

    save: Callable[[Builder, Value], Sequence[Value] | None] | None
    restore: Callable[[Builder, Value, Sequence[Value]], None] | None
    until: Op | None  # after this, what the op has written is put back
    moved: float
    copied: float
    where: Location  # in the plugin


class Rank(IntEnum):
    """The order in which a greedy strategy tries a site's offers."""

    VIEW = 0
    STAY = 10
    GUARD = 20
    PLACE = 30
    BORROW = 40
    FRESH = 50


class Offer(Struct, frozen=True, eq=False):
    """One way to store a tensor. Rules, prices and the rewriter go by these fields alone."""

    kind: str  # a name for users to see: fresh, or that of the move
    site: Node
    parent: Node | None = None  # whose storage it takes, or None for a new buffer
    source: Node | None = None  # copied in first
    through: Views | None = None  # from the parent. In the graph, the last of them is the parent
    ahead: Ahead | None = None  # stands for the parent, until the offer is in the graph
    refill: Refill | None = None  # made again, in place of a copy
    is_deferred: bool = False  # that refill waits until the buffer is first needed
    is_filled: bool = False  # the parent has the contents that it starts with
    reads: tuple[tuple[Node, Point], ...] = ()  # further contents that it needs, and when
    borrows: bool = False  # writes storage that the program did not name as a destination
    is_eager: bool = False  # saves a temporary, but holds a larger buffer for longer
    is_view: bool = False  # the tensor's op does not run, since the parent holds its result already
    is_retyped: bool = False  # the parent's bytes hold other elements, of the same width
    is_strided: bool = False  # that view has other strides than the result would
    condition: Condition | None = None  # the op runs only under this
    excuses: Excuse | None = None
    work: OwnWork | None = None  # set if the move is a plugin's
    supersedes: Offer | None = None  # which is never better
    rank: int = Rank.BORROW


class Node(Struct, eq=False):
    """A tensor: an SSA value, or a step that an op takes on the way to one.

    With several moves it is a site. With none, its buffer comes from elsewhere: from `supply`,
    from its `incoming` nodes, or from its op.
    """

    id: int
    type: Type
    op: Op
    scope: Scope
    point: Point
    sizes: tuple[Term, ...] | None = None  # None if unranked
    value: Value | None = None

    base: Node | None = None  # where the program would have it stored
    view: View | None = None  # of the base
    may_move: bool = False  # a buffer of its own would do as well
    inherits: bool = False  # starts with the base's contents
    source: Node | None = None  # copied in, whatever the storage
    copied_parts: tuple[Slice, ...] = ()  # if any, a copy need only set these
    filled_parts: tuple[Slice, ...] = ()  # and a fill these
    in_step: tuple[Node, ...] = ()  # inputs read at the very element that is being written
    by_rows: bool = False  # or rather at its row, all of which is read before any is written
    pin: Pin | None = None
    operand: int | None = None  # the operand of `op` whose storage this settles
    moves: list[Offer] = field(default_factory=list)

    supply: Value | Attribute | str | None = None  # a memref, a kept tensor, a constant, a global
    incoming: list[Node] = field(default_factory=list)
    declared: Type | None = None  # its buffer type, where the program fixes that
    widens: bool = False  # or only its narrowest, which must also hold what comes in
    wanted: Type | None = None  # the buffer type that its user takes
    space: str | None = None
    space_of: Node | None = None  # a tensor whose memory space it takes
    guard: Guard | None = None

    is_destination: bool = False  # the program asks for it to be written
    borrows: bool = False  # only a move has made it one
    is_computed: bool = False  # has defined contents, whatever flows into it
    is_lazy: bool = False  # left out unless something needs its buffer
    is_placeable: bool = False
    floor: Point | None = None  # set if its buffer could be had as early as this
    serves: list[Offer] | None = None  # set if it exists only where one of these is chosen
    refill: Refill | None = None
    is_observed: bool = False  # its contents count as read, whatever uses it has
    is_needed: bool = False  # its contents are read, by itself or further on
    is_defined: bool = False

    @property
    def shape(self) -> tuple[int | None, ...] | None:
        return self.type.shape if isinstance(self.type, TensorType) else ()

    @property
    def is_static(self) -> bool:
        return is_static(self.type)

    @property
    def is_written(self) -> bool:
        """True for a destination that may be written in place or elsewhere."""
        return self.is_destination and not self.pin

    def __repr__(self) -> str:
        return f"Node({self.id}, {self.op.name} at {self.op.location})"


class Need(Enum):
    CONTENTS = "contents"
    STORAGE = "storage"
    IDENTITY = "identity"  # only to learn whether another tensor surely has the same storage


class Use(Struct, eq=False):
    node: Node
    point: Point
    scope: Scope
    op: Op
    need: Need = Need.CONTENTS
    window: Slice | None = None
    feeds: Node | None = None  # the contents only pass on, to this node
    inherited: bool = False  # by `feeds`, if that is stored where this node is
    only_for: tuple[Offer, ...] = ()  # if any, it happens only where one of these is chosen
    is_sure: bool = True  # or else only a precaution
    skips_window: bool = False  # all but the window passes on
    in_step: tuple[Node, ...] = ()


class Write(Struct, frozen=True):
    node: Node
    point: Point
    op: Op
    spares: Node | None = None  # the tensor that the written one is a piece of
    frees: bool = False
    only_for: tuple[Offer, ...] = ()  # if any, it happens only where one of these is chosen


class Jump(Struct, frozen=True):
    """Control passes tensors to a block's arguments or an op's results, all at once."""

    pairs: tuple[tuple[Node, Node], ...]
    since: Point  # indices computed from here on may have other values after the jump
    goes_back: bool = False


class Call(Struct, eq=False):
    op: Op
    point: Point
    callee: Signature
    lent: dict[int, Node]  # by operand
    outs: dict[int, Node]  # by result, for those that the caller supplies
    ambient: dict[object, Node]
    reads: dict[int, Use] = field(default_factory=dict)  # by operand
    results: dict[int, Node] = field(default_factory=dict)
    # Where the callee has a body: the caller's nodes, with its parameters and with its exits.
    lends: list[tuple[Node, Node]] = field(default_factory=list)
    returns: list[tuple[Node, Node]] = field(default_factory=list)
    may_recurse: bool = False


class Wish(Struct, frozen=True):
    """Nothing would need copying or allocating if `source` had been built in `target`."""

    source: Node
    target: Node
    scope: Scope
    borrows: bool = False


class Store(Struct, frozen=True):
    """A tensor is copied to a memref of the program's, by steps between `start` and `end`."""

    wish: Wish
    storage: Node
    floor: Point  # from here to the start, no op reaches memory through a memref
    start: Point
    end: Point
    is_restricted: bool  # the program promises that no tensor lies in the memref


class Extension(Struct, frozen=True):
    """A tensor that is made from an earlier one, in place of the parts that this holds."""

    whole: Node
    prefix: Node
    parts: tuple[Node, ...]


class Recipe(Struct, frozen=True):
    """How to work out a scalar before the program does: run its op on these operands."""

    op: Op
    operands: tuple[Term | Node, ...]


class Condition(Struct, frozen=True):
    """Under the move `guard`, an op runs only if the value is this."""

    value: Value
    holds: bool


Input = tuple[int, int | None]  # an argument, and which of its dimensions if it is a tensor


class Sizes(Struct, frozen=True):
    """Those of a result, as formulas in its function's arguments."""

    terms: tuple[Term, ...]
    inputs: dict[Value, Input]  # for each unknown in them


class Signature(Struct, eq=False):
    """A function's tensors. Lists go by position, with None for other types."""

    op: Op
    keeps_tensors: bool
    is_entry: bool = True  # may be called from outside the module
    parameters: list[Node | None] = field(default_factory=list)
    exits: list[Node | None] = field(default_factory=list)
    outs: dict[int, Node] = field(default_factory=dict)  # by the result that each replaces
    out_sizes: dict[int, Sizes] = field(default_factory=dict)  # of those, where formulas give them
    ambient: dict[object, Node] = field(default_factory=dict)  # globals, and memory at large


class Graph(Struct, eq=False):
    program: Program
    options: Options
    registry: Registry
    indices: Indices
    nodes: list[Node] = field(default_factory=list)
    scopes: dict[Block, Scope] = field(default_factory=dict)
    loops: list[Loop] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    jumps: list[Jump] = field(default_factory=list)
    calls: dict[Op, Call] = field(default_factory=dict)
    wishes: list[Wish] = field(default_factory=list)
    stores: list[Store] = field(default_factory=list)
    retypings: list[Offer] = field(default_factory=list)  # the offers that change the element
    extensions: list[Extension] = field(default_factory=list)
    rejoined: list[tuple[Node, Node]] = field(default_factory=list)  # may lie in its parts' source
    may_alias: list[tuple[Node, Node]] = field(default_factory=list)  # anywhere in an older one
    separate: list[tuple[Node, Node]] = field(default_factory=list)  # must never share storage
    lasting: list[tuple[Node, Point, Point]] = field(default_factory=list)  # storage held between
    also_feeds: list[tuple[Node, Node]] = field(default_factory=list)  # contents pass on unseen
    spared: list[tuple[Node, Node]] = field(default_factory=list)  # is meant to see those writes
    undone: dict[Offer, tuple[Node, ...]] = field(
        default_factory=dict
    )  # writes that spare its parent
    ends: dict[Op, Point] = field(default_factory=dict)  # kept only for plugins' moves
    tiles: set[Node] = field(default_factory=set)  # pieces that are apart by construction
    captured: set[Node] = field(default_factory=set)  # by regions that may run at any later time
    inspected: set[Node] = field(default_factory=set)  # unranked, and asked for their shapes
    rearranged: dict[Node, Node] = field(default_factory=dict)  # input of each op that only moves
    slow_views: set[Node] = field(default_factory=set)  # of those, if read against their strides
    aligned: set[Node] = field(default_factory=set)  # the program relies on their own allocations
    stops: list[Point] = field(default_factory=list)  # in order: after these the program may abort
    # Paired arguments whose results may have other sizes, each with the piece that is copied in.
    resizable: dict[Node, Node] = field(default_factory=dict)
    has_map_layouts: bool = False
    surely_used: set[Node] = field(default_factory=set)  # need a buffer under every plan
    dropped_offers: list[Node] = field(default_factory=list)  # lost a move to a cap
    signatures: dict[Op, Signature] = field(default_factory=dict)
    # For each scalar, where it becomes known.
    born: dict[Value, tuple[Scope, Point]] = field(default_factory=dict)
    dimensions: dict[Value, tuple[Node, int]] = field(default_factory=dict)

    # What the rewriter needs to know of each op.
    described: set[Op] = field(default_factory=set)  # those that have tensors in or on them
    unknown: set[Op] = field(default_factory=set)  # those that stay on tensors
    verbatim: set[Op] = field(default_factory=set)  # those whose regions do too
    expansions: dict[Op, list[Op]] = field(default_factory=dict)  # simpler ops that do its job
    recipes: dict[Value, Recipe] = field(default_factory=dict)
    conditions: dict[Op, Condition] = field(default_factory=dict)
    deferred: dict[Op, Node] = field(default_factory=dict)  # to be stored after the op has run
    agenda: dict[Op, list[Node]] = field(default_factory=dict)  # to be stored before the op runs
    taken: dict[tuple[Op, int], Node] = field(default_factory=dict)  # by operand
    given: dict[Value, Node] = field(default_factory=dict)  # by result or block argument

    @property
    def may_place(self) -> bool:
        return "place" in self.options.moves and not self.program.is_literal

    @property
    def has_own_offers(self) -> bool:
        """The bounds on memory know only the built-in moves."""
        return bool(self.ends) and any(move.work for node in self.nodes for move in node.moves)

    def only_moves_data(self, node: Node) -> bool:
        """True for the result of a transpose, a fill or the like, which need not run."""
        op = node.op
        is_a_fill = bool(node.refill) and (
            op.indexing_maps is not None or op.name == "tensor.splat"
        )
        return node in self.rearranged or (is_a_fill and node.is_computed and node.may_move)

    def add_node(self, type_: Type, op: Op, scope: Scope, point: Point) -> Node:
        self.nodes.append(Node(len(self.nodes) + 1, type_, op, scope, point))
        return self.nodes[-1]
