"""What a report says of `--fast-memory`."""

from __future__ import annotations

from msgspec import Struct

from insitu.ir.errors import Location


class FastBuffer(Struct, frozen=True):
    """A temporary in the fast space. Several that meet in a loop, branch or call count as one."""

    locations: tuple[Location, ...]  # of its allocations
    size: int  # of the largest
    traffic: int


class FastMemory(Struct, frozen=True):
    """Traffic is the bytes that all ops read and write, those that compute included."""

    space: str
    capacity: int
    held: int  # no run holds more bytes in the space at once
    traffic: int  # in the space, with that of the program's own buffers there
    total_traffic: int  # in all spaces
    buffers: tuple[FastBuffer, ...]  # the busiest first

    @property
    def share(self) -> float:
        return self.traffic / self.total_traffic if self.total_traffic else 0.0
