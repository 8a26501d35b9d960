"""Find the write that spoiled a result, by running again with one write hidden from one read."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np

from insitu.ir import Location, Op
from insitu.verify.differences import Difference, Visible, first_difference, mismatches
from insitu.verify.faults import Stop
from insitu.verify.interpret.buffers import Buffer, Storage
from insitu.verify.interpret.machine import Machine
from insitu.verify.interpret.memory import Memory
from insitu.verify.interpret.values import Array, Data

Note = tuple[Location, str]
Hazard = tuple[Op, Op | None]  # a write, and an op that read what it left; None is the caller

_MAX_RERUNS = 300
_MAX_STEPS = 300_000


class _Traced(Memory):
    """Knows the op that last wrote each cell, and who read what was written over something."""

    def __init__(self) -> None:
        super().__init__()
        self.hazards: dict[Hazard, None] = {}
        self.writers: dict[Storage, Array] = {}
        self._overwriters: dict[Storage, Array] = {}

    def write(self, op: Op, buffer: Buffer, data: Data, addresses: Array | None = None) -> None:
        storage, before = buffer.storage, buffer.storage.undefined.copy()
        super().write(op, buffer, data, addresses)
        units = buffer.units(buffer.addresses if addresses is None else addresses).reshape(-1)
        if storage not in self.writers:
            self.writers[storage] = np.full(len(before), None)
            self._overwriters[storage] = np.full(len(before), None)
        self.writers[storage][units] = op
        self._overwriters[storage][units[~before[units]]] = op

    def read(self, buffer: Buffer, addresses: Array | None = None) -> Data:
        data = super().read(buffer, addresses)
        if buffer.storage in self._overwriters:
            units = buffer.units(buffer.addresses if addresses is None else addresses).reshape(-1)
            for writer in dict.fromkeys(self._overwriters[buffer.storage][units]):
                if writer is not None:
                    self.hazards[writer, self.running] = None
        return data


@dataclass(slots=True)
class _Saved:
    where: Array
    cells: Array
    undefined: Array

    def exchange(self, storage: Storage) -> None:
        for ours, theirs in ((self.cells, storage.cells), (self.undefined, storage.undefined)):
            ours[self.where], theirs[self.where] = theirs[self.where], ours[self.where]


class _Hiding(Memory):
    """One op reads what would be there if another had written to a copy."""

    def __init__(self, hazard: Hazard) -> None:
        super().__init__()
        self._writer, self._reader = hazard
        self._saved: dict[Storage, _Saved] = {}

    def write(self, op: Op, buffer: Buffer, data: Data, addresses: Array | None = None) -> None:
        storage = buffer.storage
        cells, undefined = storage.cells.copy(), storage.undefined.copy()
        super().write(op, buffer, data, addresses)
        units = buffer.units(buffer.addresses if addresses is None else addresses).reshape(-1)
        saved = self._saved.setdefault(storage, _Saved(np.zeros_like(undefined), cells, undefined))
        fresh = units[~saved.where[units]]
        saved.cells[fresh], saved.undefined[fresh] = cells[fresh], undefined[fresh]
        saved.where[units] = op is self._writer

    def read(self, buffer: Buffer, addresses: Array | None = None) -> Data:
        saved = self._saved.get(buffer.storage)
        if saved is None or self.running is not self._reader:
            return super().read(buffer, addresses)
        saved.exchange(buffer.storage)
        data = super().read(buffer, addresses)
        saved.exchange(buffer.storage)
        return data


Rerun = Callable[[Memory], tuple[Machine, Visible]]


def blame(rerun: Rerun, expected: Mapping[str, Data], difference: Difference) -> list[Note]:
    """Notes that say how the element went wrong."""
    if difference.index is None:
        return []
    traced = _Traced()
    machine, seen = rerun(traced)
    value = seen[difference.name]
    machine.contents(value)
    reruns = min(_MAX_RERUNS, _MAX_STEPS // machine.steps)
    hazard = None
    for suspect in islice(reversed(traced.hazards), reruns):
        with suppress(Stop):
            machine, seen = rerun(_Hiding(suspect))
            actual = {name: machine.contents(value) for name, value in seen.items()}
            if first_difference(expected, actual) is None:
                return _spoiled(suspect)
            if hazard is None and _mends(expected, actual, difference):
                hazard = suspect
    return _spoiled(hazard) if hazard else _last_write(traced, value, difference.index)


def _mends(expected: Mapping[str, Data], actual: Mapping[str, Data], wrong: Difference) -> bool:
    wanted, got = expected[wrong.name], actual.get(wrong.name)
    return (
        got is not None and got.shape == wanted.shape and not mismatches(wanted, got)[wrong.index]
    )


def _spoiled(hazard: Hazard) -> list[Note]:
    writer, reader = hazard
    if reader is None:
        return [(writer.location, f"this '{writer.name}' spoiled it by writing over it")]
    return [
        (writer.location, f"this '{writer.name}' spoiled it by writing over elements"),
        (reader.location, f"that this '{reader.name}' still had to read"),
    ]


def _last_write(traced: _Traced, value: Data | Buffer, index: tuple[int, ...]) -> list[Note]:
    if isinstance(value, Data):
        return []
    cell = value.units(value.locate(index)).reshape(-1)[0]
    writer = traced.writers[value.storage][cell] if value.storage in traced.writers else None
    if writer is None:
        return [(value.storage.origin, "nothing wrote that element of this buffer")]
    return [(writer.location, f"this '{writer.name}' was the last to write it")]
