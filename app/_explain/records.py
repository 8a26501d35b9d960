"""What `insitu explain` finds about single copies, decisions and buffers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from insitu._sites import Move, Site
from insitu.ir import Location


@dataclass(frozen=True, slots=True, kw_only=True)
class Mention:
    """A tensor, and the op that defines, writes, reads or copies it."""

    name: str
    op: str
    location: Location  # in the program's text
    text: str  # that line, or the part of a long one around the place
    origin: Location | None  # what the op's `loc(...)` says, if it has one


@dataclass(frozen=True, slots=True, kw_only=True)
class Copy:
    """A copy, or a refill that stands for one."""

    site: Site  # the tensor that is copied into
    at: Mention  # the tensor that is copied, and the op that copies it
    bytes: float
    times: float
    rule: str
    cause: str
    definition: Mention
    write: Mention | None
    read: Mention | None
    alias_path: tuple[Mention, ...]  # from what is read to what is written
    without: float | None  # what the best plan without it costs, or None if none was found
    is_proved: bool  # that no plan without it costs less, or that there is none
    instead: tuple[Mention, ...]  # the copies that such a plan adds


@dataclass(frozen=True, slots=True, kw_only=True)
class Mistake:
    """A greedy decision after which the best plan that was still open cost `loss` more."""

    site: Site
    at: Mention
    took: Move
    better: Move
    loss: float
    forces: tuple[Mention, ...]  # the copies that come of it
    cause: str


@dataclass(frozen=True, slots=True, kw_only=True)
class LiveBuffer:
    """An allocation that is live at the peak."""

    at: Mention  # the tensor that it holds, or is kept for
    bytes: int
    reason: str  # in_use, read_later, result, kept_for_reuse or unplanned
    last_use: Mention | None


@dataclass(frozen=True, slots=True, kw_only=True)
class CutTensor:
    at: Mention
    bytes: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Cut:
    """The least that is live at one op, whichever ops have run before it."""

    at: Mention
    live: tuple[CutTensor, ...]  # largest first
    own: int  # bytes that the op alone needs, such as those of a fill or a border
    spare: int  # bytes of writable arguments, which may hold some of it all
    lower_bound: int  # on the peak in any order. A search over orders may raise it above the cut

    @property
    def bytes(self) -> int:
        return sum(each.bytes for each in self.live) + self.own - self.spare


@dataclass(frozen=True, slots=True, kw_only=True)
class Peak:
    bytes: int
    lower_bound: int
    at: Mention  # the op during which it is reached
    live: tuple[LiveBuffer, ...]  # largest first. Their bytes add up to the peak
    cut: Cut | None = None  # under `reorder`


@dataclass(frozen=True, slots=True, kw_only=True)
class Trade:
    """Ops that run again, or a slice at a time."""

    liberty: str  # recompute or split
    at: Mention  # the last of them
    ops: tuple[str, ...]
    slices: int  # 0 for recompute
    saved: int  # the bytes that it is estimated to take off where it acts
    work: int  # that it adds


@dataclass(frozen=True, slots=True, kw_only=True)
class Saving:
    """What the same strategy would save with a liberty that is off."""

    liberty: str
    saves: Mapping[str, float]  # by criterion, where it changes
    removes: tuple[Mention, ...]  # copies, refills, transposes and broadcasts


@dataclass(frozen=True, slots=True, kw_only=True)
class AuditedCopy:
    location: Location  # in the other tool's output
    bytes: float
    times: float
    at: Mention | None  # the tensor that it copies, and the op of the source that it serves
    verdict: str  # needless, needed, requested or unmatched
    cause: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Addition:
    """A copy or refill that the optimum makes, where the other tool makes no copy."""

    at: Mention
    traffic: float
