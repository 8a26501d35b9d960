"""What the pass over the tensor program leaves for the pass over the buffer program."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from insitu.ir import AffineMap, Op, Value
from insitu.verify.prove.facts import Facts
from insitu.verify.prove.storage import Storage
from insitu.verify.prove.tensors import Lanes, Node, Tensor
from insitu.verify.prove.terms import FIRST_LOOP_BIT, Index, Term
from insitu.verify.symbols import Symbols


@dataclass(frozen=True, slots=True)
class Output:
    """A tensor result of an op: an operand that is written over, or else new storage."""

    operand: int | None
    keeps_old: bool = False
    in_step: tuple[int, ...] = ()  # operands that are read only at the element being written
    like: int | None = None  # an operand that has the shape of new storage


@dataclass(frozen=True, slots=True)
class Effects:
    reads: tuple[int, ...]
    outputs: tuple[Output, ...]


@dataclass(frozen=True, slots=True)
class Extras:
    """What plugins declare, whose word the proof takes, and what options allow."""

    effects: Mapping[str, Callable[[Op], Effects | None]] = field(default_factory=dict)
    aliases: Mapping[str, str] = field(default_factory=dict)  # the built-in op that does the same
    is_partial: bool = False  # ops may be left on tensors
    fast_space: str | None = None  # a memory space that temporaries may go to


@dataclass(eq=False, slots=True)
class Slot:
    """A value that a loop of the tensor program carries. A scalar is a tensor of rank 0 here."""

    node: Node
    init: Tensor
    value: Tensor  # at the start of any trip, and once the loop is over, of the last
    is_scalar: bool
    next: Tensor | None = None
    written: Lanes | None = None  # by one iteration, if they run in parallel and all see `init`


@dataclass(eq=False, slots=True)
class Loop:
    kind: str
    parent: Loop | None
    bit: int
    guard: Term
    bounds: Index
    counters: Index = ()
    running: Term = 1  # holds during a trip of a counted loop, and not after the last
    again: Term = 0  # where a trip is followed by another
    slots: list[Slot] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Computation:
    """One run of a structured op, at any point of its loops."""

    op: Op
    frame: Hashable  # what a tile has in common with the whole op, whatever their bodies
    outputs: tuple[AffineMap, ...]
    sizes: Index  # of its loops
    cuttable: Sequence[int]  # those of which a tile may run only a part
    counters: Index
    values: Mapping[Value, Any]  # those that its body uses
    terms: Sequence[Term]  # what its body yields
    inits: Sequence[Tensor | None]  # of a reduction, where they matter
    results: list[Tensor]
    spelling: tuple[Hashable, list[Term]] | None = None  # see `ops/tiles.py`
    # Where it runs, as `Run` has these.
    guard: Term = 0
    scope: int = 0
    depth: int = 0


@dataclass(eq=False)
class Attempt:
    """One try at a proof, which the functions that it meets share."""

    source: Symbols
    target: Symbols
    extras: Extras
    is_thorough: bool  # short loops are unrolled, and others get a closer look at what they write
    may_abridge: bool
    # From a run, a call, its callee and its operands to its results. None if it has no summary.
    summarize: Callable[[Any, Op, Op, list[Any]], list[Any] | None]
    may_gain: bool = False  # from a thorough try, since there is a loop
    is_abridged: bool = False
    _paths: dict[tuple[int, Hashable], int] = field(default_factory=dict)

    def abridges(self) -> bool:
        """Whether to drop detail that a large program seldom needs. If so, another try keeps it."""
        self.is_abridged = self.may_abridge
        return self.may_abridge

    def path(self, outer: int, step: Hashable) -> int:
        """A number for the path that goes on by one call or one unrolled trip."""
        return self._paths.setdefault((outer, step), len(self._paths) + 1)

    @cached_property
    def has_more_loops(self) -> bool:
        """Whether the buffer program has more counted loops than the tensor program."""
        source, target = (
            sum(op.name in ("scf.for", "affine.for") for op in symbols.program.module.walk())
            for symbols in (self.source, self.target)
        )
        return target > source


@dataclass(eq=False)
class Record:
    name: str  # of the function
    attempt: Attempt
    facts: Facts = field(default_factory=Facts)
    nodes: dict[Hashable, Node] = field(default_factory=dict)
    computed: dict[Hashable, list[Node]] = field(default_factory=lambda: defaultdict(list))
    matched: set[Node] = field(default_factory=set)
    uniform: set[Term] = field(default_factory=set)  # results that are the same at each point
    # Structured ops, until a tile is met. Then they go by their frames and what they read.
    computations: deque[Computation] = field(default_factory=deque)
    readers: dict[Hashable, list[Computation]] = field(default_factory=lambda: defaultdict(list))
    loops: list[Loop] = field(default_factory=list)
    slots: dict[Node, tuple[Loop, Slot]] = field(default_factory=dict)
    # By an op's name and attributes: its effects, and the number of its operands on tensors.
    declared: dict[Hashable, tuple[Effects, int]] = field(default_factory=dict)
    shadows: dict[Op, Storage] = field(default_factory=dict)  # for what an op materializes
    marks: dict[Node, tuple[str, Op, str]] = field(default_factory=dict)  # holder, op and text
    # Each assertion has a bit, as a loop has, and so has unknown code, which may abort. A later
    # fact is of no use until the buffer program has passed it too, so no fault can come before it.
    assertions: dict[Node, dict[int, Op]] = field(default_factory=lambda: defaultdict(dict))
    asserted: int = 0  # the bits of them all, once the tensor program has been run
    misses: int = 0
    _next_bit: int = FIRST_LOOP_BIT

    def new_bit(self) -> int:
        self._next_bit <<= 1
        return self._next_bit >> 1
