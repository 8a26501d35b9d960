"""Every access to storage goes through here, to be checked and counted."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from insitu.ir import Location, Op, Type
from insitu.verify.faults import Fault
from insitu.verify.interpret.buffers import Buffer, Storage, lay_out, next_serial
from insitu.verify.interpret.values import Array, Data, Sizes, dtype_for, require_same_shape
from insitu.verify.outcome import Counts

_NOBODY, _SEVERAL = -1, -2
_NOT_ON_THE_HEAP = {
    "stack": "a buffer on the stack",
    "caller": "an argument, which the caller owns",
    "global": "a global",
    "tensor": "a tensor's buffer",
}


class ParallelLoop:
    """Which iteration has read or written each cell of the storage that is older than the loop."""

    def __init__(self, loop: Op) -> None:
        self.iteration = 0
        self._loop = loop
        self._start = next_serial()
        self._touched: dict[Storage, Array] = {}

    def touch(self, storage: Storage, units: Array, writes: bool) -> None:
        if storage.serial > self._start:
            return
        if storage not in self._touched:
            self._touched[storage] = np.full((2, len(storage.cells)), _NOBODY, np.int32)
        readers, writers = self._touched[storage]
        if self._others(writers[units]).any():
            raise self._race(writes, "wrote")
        others = self._others(readers[units])
        if not writes:
            readers[units] = np.where(others, _SEVERAL, self.iteration)
        elif others.any():
            raise self._race(writes, "read")
        else:
            writers[units] = self.iteration

    def _others(self, iterations: Array) -> Array:
        return np.asarray((iterations != _NOBODY) & (iterations != self.iteration))

    def _race(self, writes: bool, earlier: str) -> Fault:
        access = "writes" if writes else "reads"
        return Fault(
            f"race: iteration {self.iteration} {access} an element that another one {earlier}",
            (self._loop.location, "the iterations of this loop run in parallel"),
        )


class Memory:
    def __init__(self) -> None:
        self.live: dict[Storage, Op] = {}  # on the heap, with the op that allocated it
        self.running: Op | None = None  # the op that makes the accesses
        self.may_repeat = True  # a write may go through a view in which elements share an address
        self.has_repeated = False
        self.has_heap = True
        self._loops: list[ParallelLoop] = []
        self._copied = self._copies = self._allocated = self._allocs = self._bytes = self._peak = 0

    @property
    def counts(self) -> Counts:
        return Counts(self._copied, self._allocated, self._peak, self._copies, self._allocs)

    def allocate(self, op: Op, type_: Type, shape: Sizes) -> Buffer:
        if not self.has_heap:
            raise Fault("static code allocates on the heap")
        buffer = lay_out(type_, shape, dtype_for(type_))
        buffer.storage.owner, buffer.storage.origin = "heap", op.location
        self.live[buffer.storage] = op
        self._allocs += 1
        self._allocated += buffer.cells.nbytes
        self._bytes += buffer.cells.nbytes
        self._peak = max(self._peak, self._bytes)
        return buffer

    def free(self, op: Op, storage: Storage) -> None:
        if storage.owner != "heap":
            raise Fault(f"frees {_NOT_ON_THE_HEAP[storage.owner]}")
        if storage.freed:
            raise Fault("double free", (storage.freed, "first freed here"))
        for loop in self._loops:
            loop.touch(storage, np.arange(len(storage.cells)), writes=True)
        storage.freed = op.location
        if self.live.pop(storage, None):
            self._bytes -= storage.cells.nbytes

    def read(self, buffer: Buffer, addresses: Array | None = None) -> Data:
        """The elements at these addresses, or all of them."""
        addresses = buffer.addresses if addresses is None else addresses
        undefined = buffer.storage.undefined[self._touch(buffer, addresses, writes=False)]
        if undefined.ndim > addresses.ndim:
            undefined = np.asarray(undefined.any(axis=-1))
        values = buffer.cells[addresses]
        if isinstance(values, np.void):  # NumPy gives a view of a single record
            values = np.array(values).copy()
        return Data(values, undefined if np.count_nonzero(undefined) else None)

    def write(self, op: Op, buffer: Buffer, data: Data, addresses: Array | None = None) -> None:
        addresses = buffer.addresses if addresses is None else addresses
        storage, units = buffer.storage, self._touch(buffer, addresses, writes=True)
        if storage.read_only and addresses.size:
            raise _read_only(storage)
        if addresses.size and buffer.repeats:
            if not self.may_repeat:
                raise Fault(f"write through a view whose elements coincide: {buffer.geometry}")
            self.has_repeated = True
        buffer.cells[addresses] = data.values
        if data.undefined is None:
            storage.undefined[units] = False
        else:
            retyped = units.ndim > addresses.ndim
            storage.undefined[units] = data.undefined[..., None] if retyped else data.undefined

    def copy(self, op: Op, source: Buffer, target: Buffer) -> None:
        require_same_shape(source.shape, target.shape)
        self.count_copy(target)
        if source.coincides(target):
            require_alive(target.storage)
            if target.storage.read_only and target.storage.owner == "global" and target.nbytes:
                raise _read_only(target.storage)  # a machine protects a constant's pages
        elif source.overlaps(target):
            raise Fault("copy between views that overlap")
        else:
            self.write(op, target, self.read(source))

    def count_copy(self, target: Buffer) -> None:
        self._copies += 1
        self._copied += target.nbytes

    @contextmanager
    def parallel(self, loop: Op) -> Iterator[ParallelLoop]:
        self._loops.append(ParallelLoop(loop))
        try:
            yield self._loops[-1]
        finally:
            self._loops.pop()

    def _touch(self, buffer: Buffer, addresses: Array, *, writes: bool) -> Array:
        storage, units = buffer.storage, buffer.units(addresses)
        if not addresses.size:
            return units
        require_alive(storage)
        if not buffer.is_inside and (addresses.min() < 0 or addresses.max() >= len(buffer.cells)):
            raise Fault("out of bounds: the view reaches past its storage")
        if storage.gaps is not None and np.count_nonzero(storage.gaps[units]):
            raise Fault("out of bounds: the access falls between the elements of a strided buffer")
        for loop in self._loops:
            loop.touch(storage, units, writes)
        return units


def require_alive(storage: Storage) -> None:
    if storage.freed:
        how = "freed here" if storage.owner == "heap" else "its stack frame ended here"
        raise Fault("use after free", (storage.freed, how), (storage.origin, "allocated here"))


def _read_only(storage: Storage) -> Fault:
    note: tuple[Location, str] = (storage.origin, "the storage comes from here")
    return Fault(f"write to read-only storage: {storage.read_only}", note)
