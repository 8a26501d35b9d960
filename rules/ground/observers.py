"""Finds a use that would see a write. It answers for `spoils` in spec.lp, without trying each."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, groupby
from typing import NamedTuple

from insitu.rules.ground.segments import SegmentIndex
from insitu.rules.ground.windows import SAME, Fit, Windows
from insitu.rules.model.graph import Graph, Need, Node, Point, Use
from insitu.rules.model.liveness import ahead_of, last_held
from insitu.rules.model.views import Cast, Slice

_FEW_USES = 4  # are quicker to look up again than to remember


class Access(NamedTuple):
    """A use of a tensor's contents, which either reads a window or keeps all but that."""

    number: int
    use: Use
    window: int
    heir: Node | None  # the tensor that keeps the contents


def _passes_on(use: Use) -> bool:
    """False if the use counts as a read of what it inherits, whether that is needed or not.

    In a parallel loop, to copy what another iteration writes is a race.
    """
    may_race = use.scope.parallel_depth > use.node.scope.parallel_depth
    return use.inherited and not may_race and not use.only_for


def window_of(use: Use) -> Slice | None:
    return None if use.skips_window and not _passes_on(use) else use.window


def heir_of(use: Use) -> Node | None:
    """The tensor to which the contents pass on, index for index, with nothing computed."""
    heir = use.feeds if _passes_on(use) else None
    is_unchanged = heir and not heir.is_computed and isinstance(heir.view, Cast | None)
    return heir if use.skips_window or is_unchanged else None


class _Direct(NamedTuple):
    """The accesses to a tensor itself, by the last point at which each holds it."""

    accesses: list[Access]
    ends: list[Point]
    windows: SegmentIndex
    run_ends: list[int]  # for each, the position after the last in its row that is just like it


class _Lineage(NamedTuple):
    """The accesses to a tensor, each followed by those to its heir, if it has one."""

    accesses: list[Access]
    ranges: dict[Node, range]
    windows: SegmentIndex


class Observers:
    def __init__(self, graph: Graph, windows: Windows) -> None:
        self._windows, self._off = windows, graph.options.without_exemptions
        self._uses: defaultdict[Node, list[int]] = defaultdict(list)
        for number, use in enumerate(graph.uses, 1):
            self._uses[use.node].append(number)
        self._all, self._lasting = graph.uses, graph.lasting
        self._direct: dict[Node, _Direct] = {}
        self._lineages: dict[Node, _Lineage] = {}

    def of(self, written: Node, point: Point, node: Node, fit: Fit) -> Iterator[Access]:
        """Those that see a write which lies so in a tensor, up to one that every plan makes."""
        in_lockstep = fit == SAME and "elementwise" not in self._off
        box = fit[2] if fit[2] in self._windows.boxes else 0
        for each, loop in self._ahead(node, point, box):
            if not (in_lockstep and written in each.use.in_step):
                for observer in self._seeing(each, box, loop):
                    yield observer
                    if not observer.use.only_for:
                        return

    def is_live(self, node: Node, point: Point) -> bool:
        """True if control may go on from a point to a use of the tensor's storage."""
        uses = (self._all[number - 1] for number in self._uses.get(node, ()))
        spans = (span for use in uses if use.need is not Need.IDENTITY for span in ahead_of(use))
        lasting = ((start, end, 0) for each, start, end in self._lasting if each is node)
        return any(start <= point < end for start, end, _ in chain(spans, lasting))

    def is_read(self, node: Node) -> bool:
        return any(self._sees_contents(self._all[n - 1]) for n in self._uses.get(node, ()))

    def _sees_contents(self, use: Use) -> bool:
        is_undefined = not use.node.is_defined and "undefined" not in self._off
        is_unread = use.feeds is not None and not use.feeds.is_needed and "unread" not in self._off
        return use.need is Need.CONTENTS and not (is_undefined or is_unread)

    def _accesses(self, node: Node) -> list[Access]:
        uses = ((number, self._all[number - 1]) for number in self._uses.get(node, ()))
        return [
            Access(number, use, self._windows.number(window_of(use), use.node), heir_of(use))
            for number, use in uses
            if self._sees_contents(use)
        ]

    def _ahead(self, node: Node, point: Point, box: int) -> Iterator[tuple[Access, int]]:
        """The accesses that control reaches from a point, each with the loop that repeats."""
        accesses, ends, index, run_ends = self._direct.get(node) or self._direct_accesses(node)
        damage, position = self._windows.bounds(box), bisect_right(ends, point)
        while (position := index.first(damage, position)) < len(accesses):
            each = accesses[position]
            spans = list(ahead_of(each.use))
            is_run = run_ends[position] - position > _FEW_USES
            if is_run and all(self._misses(each, box, loop) for _, _, loop in spans):
                position = run_ends[position]
                continue
            yield from ((each, loop) for start, end, loop in spans if start <= point < end)
            position += 1

    def _direct_accesses(self, node: Node) -> _Direct:
        found = sorted(self._accesses(node), key=lambda each: last_held(each.use))
        bounds = [None if each.heir else self._windows.bounds(each.window) for each in found]
        run_ends: list[int] = []
        for _, run in groupby(found, lambda each: (each.window, not each.heir, each.use.scope)):
            length = len(list(run))
            run_ends += [len(run_ends) + length] * length
        direct = _Direct(found, [last_held(x.use) for x in found], SegmentIndex(bounds), run_ends)
        if len(self._uses.get(node, ())) > _FEW_USES:
            self._direct[node] = direct
        return direct

    def _misses(self, access: Access, box: int, loop: int) -> bool:
        """True if it reads none of the box, or has its heir write all of the box anew."""
        if access.heir and box:
            return self._windows.covers(access.window, box, loop)
        return self._windows.apart(box, access.window, loop)

    def _seeing(self, first: Access, box: int, loop: int) -> Iterator[Access]:
        """An heir keeps the damage too, except where it is written anew."""
        windows = self._windows
        if self._misses(first, box, loop):
            return
        if not first.heir or not box:
            yield first
        else:
            accesses, ranges, index = self._lineages.get(first.heir) or self._trace(first.heir)
            position, stop = ranges[first.heir].start, ranges[first.heir].stop
            while (position := index.first(windows.bounds(box), position)) < stop:
                each, position = accesses[position], position + 1
                if each.heir and windows.covers(each.window, box, loop):
                    position = ranges[each.heir].stop
                elif not each.heir and not windows.apart(box, each.window, loop):
                    yield each

    @cached_property
    def _ancestors(self) -> dict[Node, Node]:
        uses = filter(self._sees_contents, self._all)
        return {heir: use.node for use in uses if (heir := heir_of(use))}

    def _trace(self, root: Node) -> _Lineage:
        while root in self._ancestors:
            root = self._ancestors[root]
        accesses: list[Access] = []
        ranges: dict[Node, range] = {}
        path = [(root, 0, iter(self._accesses(root)))]
        while path:
            _, start, rest = path[-1]
            if (each := next(rest, None)) is None:
                ranges[path.pop()[0]] = range(start, len(accesses))
                continue
            if each.window or not each.heir:
                accesses.append(each)
            if each.heir:
                path.append((each.heir, len(accesses), iter(self._accesses(each.heir))))
        index = SegmentIndex([self._windows.bounds(each.window) for each in accesses])
        lineage = _Lineage(accesses, ranges, index)
        self._lineages.update(dict.fromkeys(ranges, lineage))
        return lineage
