"""The run-time flags that some release depends on. No other flag is made."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, replace

from insitu.analysis.memory.claims import Meeting
from insitu.analysis.memory.ownership import Ownership
from insitu.ir.program import Block, Op, Value, is_public
from insitu.ir.types import I1
from insitu.rules.schedule import Condition, Point, Release


@dataclass
class Freeing:
    """The part of a schedule that frees buffers. Its fields are those of `Schedule`."""

    releases: dict[Point, list[Release]] = field(default_factory=lambda: defaultdict(list))
    passed: dict[Point, list[Condition]] = field(default_factory=dict)
    received: dict[Op | Block, list[Value]] = field(default_factory=dict)
    returned: dict[Op, int] = field(default_factory=dict)
    renamed: dict[Op, str] = field(default_factory=dict)


def settle_flags(ownership: Ownership, module: Op) -> Freeing:
    functions = ownership.functions.values()
    releases = [pair for f in functions for s in f.settlements.values() for pair in s.releases]
    meetings = [*ownership.returns.values(), *(m for f in functions for m in f.meetings.values())]
    needed, positions = _needed([release for _, release in releases], meetings)
    freeing = Freeing()
    for point, release in releases:
        if release.heirs:
            heirs = (h if h.after in needed else replace(h, after=None) for h in release.heirs)
            release = replace(release, heirs=tuple(heirs))
        freeing.releases[point].append(release)
    for meeting, found in positions.items():
        row = sorted(found)
        for sender, sent in meeting.sent.items():  # a sender that cannot run has sent nothing
            freeing.passed[sender] = [sent[n] if sent else False for n in row]
        for receiver, flags in meeting.flags.items():
            freeing.received[receiver] = [flags.get(n) or Value(I1) for n in row]
    flagged = [function for function, meeting in ownership.returns.items() if meeting in positions]
    names = {op.get("sym_name") for op in module.walk()} if flagged else set()
    for function in flagged:
        freeing.returned[function] = len(positions[ownership.returns[function]])
        calls = list(ownership.returns[function].flags)
        if is_public(function) or len(calls) < len(ownership.graph.sites[function]):
            name = f"{function.get('sym_name')}_flagged"
            while name in names:
                name += "_"
            names.add(name)
            freeing.renamed |= {op: name for op in (function, *calls) if isinstance(op, Op)}
    return freeing


def _needed(
    releases: list[Release], meetings: list[Meeting]
) -> tuple[set[Condition], dict[Meeting, set[int]]]:
    origins = {
        flag: (meeting, position)
        for meeting in meetings
        for flags in meeting.flags.values()
        for position, flag in flags.items()
    }
    inherited = {heir.after: heir.before for release in releases for heir in release.heirs}
    needed: set[Condition] = set()
    positions: dict[Meeting, set[int]] = defaultdict(set)
    pending = [release.owned for release in releases]
    while pending:
        flag = pending.pop()
        if isinstance(flag, bool) or flag in needed:
            continue
        needed.add(flag)
        if flag in inherited:
            pending.append(inherited[flag])
            continue
        meeting, position = origins[flag]
        if position not in positions[meeting]:
            positions[meeting].add(position)
            pending += [sent[position] for sent in meeting.sent.values() if sent]
    return needed, positions
