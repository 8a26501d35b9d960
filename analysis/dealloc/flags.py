"""The run-time flags that some release depends on. No other flag is made."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from insitu.analysis.dealloc.owners import Join
from insitu.analysis.dealloc.ownership import Ownership
from insitu.ir.program import Op, Value, is_public
from insitu.ir.types import I1
from insitu.rules.schedule import Condition, Point, Release, Schedule


def with_releases(ownership: Ownership, module: Op) -> Schedule:
    """The schedule that the ownership was worked out for, with all that frees its buffers."""
    functions = ownership.functions.values()
    releases = [pair for f in functions for s in f.settlements.values() for pair in s.releases]
    joins = [*ownership.returns.values(), *(m for f in functions for m in f.joins.values())]
    needed, positions = _needed([release for _, release in releases], joins)
    layout = ownership.layout
    released: dict[Point, list[Release]] = defaultdict(list)
    for point, release in releases:
        if release.heirs:
            heirs = (h if h.after in needed else replace(h, after=None) for h in release.heirs)
            release = replace(release, heirs=tuple(heirs))
        released[point].append(release)
    passed, received = dict(layout.passed), dict(layout.received)
    for join, found in positions.items():
        row = sorted(found)
        for sender, sent in join.sent.items():  # a sender that cannot run has sent nothing
            passed[sender] = (*passed.get(sender, ()), *(sent[n] if sent else False for n in row))
        for receiver, flags in join.flags.items():
            arriving = (flags.get(n) or Value(I1) for n in row)
            received[receiver] = (*received.get(receiver, ()), *arriving)
    returned = {f: len(positions[j]) for f, j in ownership.returns.items() if j in positions}
    renamed = _renamed(ownership, returned, module) if returned else {}
    return replace(
        layout,
        releases=released,
        passed=passed,
        received=received,
        returned=returned,
        renamed=renamed,
    )


def _renamed(ownership: Ownership, flagged: Iterable[Op], module: Op) -> dict[Op, str]:
    names, renamed = {op.get("sym_name") for op in module.walk()}, {}
    for function in flagged:
        calls = list(ownership.returns[function].flags)
        if is_public(function) or len(calls) < len(ownership.graph.sites[function]):
            name = f"{function.get('sym_name')}_flagged"
            while name in names:
                name += "_"
            names.add(name)
            renamed.update({op: name for op in (function, *calls) if isinstance(op, Op)})
    return renamed


def _needed(
    releases: list[Release], joins: list[Join]
) -> tuple[set[Condition], dict[Join, set[int]]]:
    origins = {
        flag: (join, position)
        for join in joins
        for flags in join.flags.values()
        for position, flag in flags.items()
    }
    inherited = {heir.after: heir.before for release in releases for heir in release.heirs}
    needed: set[Condition] = set()
    positions: dict[Join, set[int]] = defaultdict(set)
    pending = [release.owned for release in releases]
    while pending:
        flag = pending.pop()
        if isinstance(flag, bool) or flag in needed:
            continue
        needed.add(flag)
        if flag in inherited:
            pending.append(inherited[flag])
            continue
        join, position = origins[flag]
        if position not in positions[join]:
            positions[join].add(position)
            pending += [sent[position] for sent in join.sent.values() if sent]
    return needed, positions
