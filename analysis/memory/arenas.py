"""Which slots go into arenas together, and at which offsets."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from insitu.analysis.buffers.aliases import Aliases
from insitu.analysis.memory.packing import pack
from insitu.analysis.memory.slots import Slot

if TYPE_CHECKING:
    from insitu.analysis.memory.guard import PeakGuard


@dataclass(frozen=True, slots=True)
class Arena:
    slots: list[Slot]
    offsets: list[int]
    alignment: int
    size: int


def whole_arenas(slots: Iterable[Slot]) -> Iterator[Arena]:
    """One for each memory space."""
    return map(_packed, _by_space(slots))


def lean_arenas(
    slots: Iterable[Slot], aliases: Aliases, guard: PeakGuard | None, slack: float
) -> Iterator[Arena]:
    """As few as keep the peak within `slack` times its own. Without a guard nothing is freed."""
    pending, body = _by_space(slots), aliases.function.body
    if guard:
        guard.profile.peak = int(guard.profile.peak * slack)
    while pending:
        group = pending.pop()
        arena = _packed(group, quickly=True)
        fits = len(group) == 1
        if not fits and guard:
            first = aliases.start[aliases.enclosing(body, min(slot.start for slot in group))]
            last = aliases.end(aliases.enclosing(body, max(slot.held[1] for slot in group)))
            freed = [(*slot.held, -slot.size) for slot in group]
            fits = guard.profile.admit([*freed, (first, last, arena.size)])
        elif not fits:
            fits = arena.size <= slack * sum(slot.size for slot in group)
        if fits:
            yield arena
        else:
            group.sort(key=lambda slot: slot.held)
            pending += [group[len(group) // 2 :], group[: len(group) // 2]]


def _by_space(slots: Iterable[Slot]) -> list[list[Slot]]:
    spaces: dict[str | None, list[Slot]] = defaultdict(list)
    for slot in slots:
        spaces[slot.type.space].append(slot)
    return list(spaces.values())


def _packed(slots: list[Slot], *, quickly: bool = False) -> Arena:
    alignment = max(slot.natural_alignment for slot in slots)
    origin = min(slot.start for slot in slots)
    intervals = [
        (slot.start - origin, slot.end - origin, -(-slot.size // alignment) * alignment)
        for slot in slots
    ]
    offsets = pack(intervals, quickly=quickly) if len(slots) > 1 else [0]
    size = max(offset + slot.size for slot, offset in zip(slots, offsets, strict=True))
    return Arena(slots, offsets, alignment, size)
