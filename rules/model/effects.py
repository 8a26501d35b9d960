"""What an op does to its tensors, in the words that built-in dialects and plugins share."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

from msgspec import Struct, field

from insitu.ir import Op, Type, Value
from insitu.ir.indices import Term
from insitu.rules.model.views import Slice, View

# At most one region, once; or any of them any number of times, one after another or at once.
RegionRuns = Literal["once", "repeatedly", "in_parallel"]


class Read(Struct, frozen=True):
    """The op reads an operand: all of it, or only a window."""

    operand: int
    window: Slice | None = None


class Update(Struct, frozen=True, kw_only=True):
    """A result that is an operand, written over."""

    operand: int
    keeps_old: bool = True  # reads the old contents, or leaves some of them
    window: Slice | None = None  # nothing outside it is read or written
    fills_window: bool = False  # everything inside it is written, and nothing read
    in_step: Sequence[int] = ()  # operands read only at the element being written
    by_rows: bool = False  # or rather at its row, all of which is read before any is written
    must_stay_in_place: bool = False


class New(Struct, frozen=True, kw_only=True):
    """A result that shares storage with nothing, and that the op writes in full."""

    sizes: Sequence[Term] | None = None  # needed where the shape is dynamic
    like: int | None = None  # or an operand of the same shape
    in_step: Sequence[int] = ()
    owns_buffer: bool = False  # the op's rewrite allocates it, and returns the buffer
    buffer_type: Type | None = None  # by default an identity layout, or any if insitu allocates it


class Alias(Struct, frozen=True, kw_only=True):
    """A result that is a view of an operand. The op's rewrite returns its buffer."""

    operand: int
    # From the op and the operand's buffer type; None if that layout will not do.
    buffer_type: Callable[[Op, Type], Type | None] | None = None
    must_stay_in_place: bool = False
    view: View | None = None  # for the views that insitu knows, which need no rewrite


class Effects(Struct, frozen=True, kw_only=True):
    """An operand that `reads` leaves out is taken to be unread: only its shape may be used."""

    reads: Sequence[int | Read] | None = None  # by default, all operands
    results: Sequence[Update | New | Alias] = ()  # one for each tensor result
    # By operand, where the op takes no other buffer type. One that does not fit is copied.
    operand_types: Mapping[int, Type] = field(default_factory=dict)
    regions_run: RegionRuns = "in_parallel"
    no_allocation_in_regions: bool = False
    # Set if running the op again is cheaper than copying its result: to the scalar that it fills
    # in, or else to True.
    refills: Value | bool = False

    def reads_of(self, op: Op) -> list[Read]:
        """Whether an op reads the operand that it updates is for its `Update` to say."""
        if self.reads is not None:
            return [Read(read) if isinstance(read, int) else read for read in self.reads]
        updated = {kind.operand for kind in self.results if isinstance(kind, Update)}
        return [Read(at) for at in range(len(op.operands)) if at not in updated]
