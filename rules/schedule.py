"""The memory schedule: where each buffer of a draft is allocated, reused, freed or packed.

A draft is a buffer program in which each new buffer is a plain `memref.alloc`. A schedule speaks of
the draft's ops and values, and of the new values that it brings in itself.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from msgspec import Struct, field
from pyrsistent import PMap

from insitu.ir.attributes import Attribute
from insitu.ir.errors import Location
from insitu.ir.indices import Term
from insitu.ir.program import Block, Op, Value

# In a draft, a plugin's op goes by one of these names: it only accesses its buffers, or views one.
ACCESS, VIEW = "insitu.access", "insitu.view"

Condition = bool | Value  # settled now, or an `i1` flag at run time
Edge = tuple[Op, int]  # a branch, and the position of one of its successors
Point = Op | Edge  # just before an op, or on the way along an edge


class Veil(Struct, frozen=True):
    """An identity function that LLVM cannot see into, and the calls of it that rename a pool.

    LLVM vectorizes a loop over two objects behind a check at run time, but gives up on two parts
    of one object. `memref.distinct_objects` is no remedy: on such parts LLVM 22 miscompiles it.
    """

    function: str
    beside: Op  # the function that it stands before
    pool: Value
    names: tuple[Value, ...]


class Storage(Struct, frozen=True):
    """An allocation, with a formula for each of its dynamic sizes."""

    buffer: Value
    sizes: tuple[Term, ...]
    attributes: PMap[str, Attribute]


class Wrapper(Struct, frozen=True):
    """A veil that MLIR's deallocation leaves alone, where it would clone what an identity returns.

    The function allocates its pools, and passes each several times to its own body.
    """

    function: str  # that takes the body
    storages: list[Storage]
    names: dict[Value, Value]  # the body's further arguments, each with its pool


class View(Struct, frozen=True):
    """A buffer that lives in another: at its start, or `offset` bytes into a pool."""

    buffer: Value
    storage: Value
    offset: Term | None = None
    sizes: tuple[Value, ...] = ()  # its dynamic ones, unless they are those of the storage
    through: Value | None = None  # the name of a veiled pool that it goes by


class Choice(Struct, frozen=True):
    """A buffer that is the first of the places which none of the holders is in at run time."""

    buffer: Value
    places: tuple[Value, ...]  # one more than there are holders
    holders: tuple[Value, ...]


class Workspace(Struct, frozen=True):
    """A further argument of a function, which is memory for it to use."""

    buffer: Value
    alignment: int = 0  # that it promises, if any


class Heir(Struct, frozen=True):
    """A buffer that stays in use. `after` is its flag once a release may have left it the owner."""

    buffer: Value
    before: Condition
    after: Value | None


class Release(Struct, frozen=True):
    """If `owned`, free the buffer, or leave it to the first heir that has the same address."""

    buffer: Value
    owned: Condition = True
    heirs: tuple[Heir, ...] = ()


class Buffer(Struct, frozen=True):
    """What a report says of one buffer. Steps count the ops of its function in the draft."""

    function: str
    location: Location
    size: int
    first_step: int
    last_step: int
    last_use: Location
    allocation: int  # buffers with the same number share one allocation
    offset: int = 0


class Schedule(Struct, frozen=True):
    """The empty schedule leaves the draft as it is."""

    dropped: frozenset[Op] = frozenset()  # allocs whose results are defined anew, and their frees
    disarmed: frozenset[Op] = frozenset()  # frees that become mere uses, as a bare `ACCESS`
    storages: Mapping[Op, Sequence[Storage]] = field(default_factory=dict)  # just before each op
    views: Mapping[Op, Sequence[View | Veil]] = field(default_factory=dict)  # after those
    wrappers: Mapping[Op, Wrapper] = field(default_factory=dict)  # by function
    choices: Mapping[Op, Choice] = field(default_factory=dict)
    workspaces: Mapping[Op, Sequence[Workspace]] = field(default_factory=dict)  # by function
    releases: Mapping[Point, Sequence[Release]] = field(default_factory=dict)  # before both
    # The dimension that an unknown in a storage's sizes stands for, if it is no value of the draft.
    dimensions: Mapping[Value, tuple[Value, int]] = field(default_factory=dict)
    # Spare buffers and flags travel as further operands, and further results or block arguments.
    passed: Mapping[Point, Sequence[Condition]] = field(default_factory=dict)
    received: Mapping[Op | Block, Sequence[Value]] = field(default_factory=dict)
    # How many flags a function returns. One whose type must stay becomes a wrapper around its body,
    # which takes a new name, and the calls listed with it follow the body.
    returned: Mapping[Op, int] = field(default_factory=dict)
    renamed: Mapping[Op, str] = field(default_factory=dict)

    homes: Mapping[Value, Value] = field(default_factory=dict)  # the storage behind each view
    # For each block, the buffers that it receives from rings, with those that they may be.
    turns: Mapping[Block, Mapping[Value, tuple[Value, ...]]] = field(default_factory=dict)

    buffers: tuple[Buffer, ...] = ()
    allocations: tuple[Value, ...] = ()  # by the numbers that those buffers have for them
    offsets: Mapping[Value, int] = field(default_factory=dict)  # in pools, at the assumed sizes
    reused: int = 0  # buffers that take storage which another has used before
    hoisted: int = 0  # allocations that left a loop
    rotated: int = 0  # allocations in loops that became a ring of buffers
    kept_in_loops: int = 0  # allocations that stay in a loop for fear of a higher peak
