"""The sharing of a few slots that allocates the fewest bytes, by branch and bound."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from insitu.analysis.memory.profile import least_shared
from insitu.analysis.memory.slots import Slot, shelf

MOST_SLOTS = 16


def cheapest_sharing(slots: Sequence[Slot], most_tries: int) -> list[Slot]:
    """`slots` are in order of their starts. The result is exact unless the tries run out."""
    least = least_shared([(slot.start, slot.end, slot.size) for slot in slots])
    best, lowest, tries = list(slots), sum(slot.size for slot in slots), 0
    pending: list[tuple[int, list[Slot]]] = [(0, [])]
    while pending and lowest > least and tries < most_tries:
        placed, hosts = pending.pop()
        if (total := sum(host.size for host in hosts)) >= lowest:
            continue
        if placed == len(slots):
            best, lowest = hosts, total
            continue
        slot, tries = slots[placed], tries + 1
        pending.append((placed + 1, [*hosts, slot]))
        free = {(h.size, h.element): h for h in hosts if _may_follow(h, slot)}
        for host in sorted(free.values(), key=slot.misfit, reverse=True):
            shared = replace(host, tenants=list(host.tenants))
            shared.take(slot)
            pending.append((placed + 1, [shared if each is host else each for each in hosts]))
    return best


def _may_follow(host: Slot, slot: Slot) -> bool:
    is_dead = host.confined and not host.conditional and host.end < slot.start
    return is_dead and shelf(host) == shelf(slot) and slot.may_live_in(host)
