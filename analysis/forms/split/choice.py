"""Chooses the chains, and the width of their slices, that keep to a peak for the least work.

What is live between two ops does not depend on how those before were split. So the choice for a
block is a shortest path over its ops, on which each step is one op run whole, or one chain.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from insitu.analysis.cost.prices import Prices
from insitu.analysis.forms.dependences import Dependences, Motion, is_tensor
from insitu.analysis.forms.editing import Uses, edited
from insitu.analysis.forms.lean import Lean, Trade
from insitu.analysis.forms.lent import lent_tensors, without_lent
from insitu.analysis.forms.split.chains import Chain, Chains, bytes_of, is_free, is_remade
from insitu.analysis.forms.split.emit import in_slices
from insitu.analysis.forms.split.footprint import Padded, SliceBuffers, Surroundings
from insitu.analysis.memory.relax.problems import Estimates
from insitu.analysis.memory.relax.sharing import viewed
from insitu.analysis.solve.pose import prices_of
from insitu.ir import Block, Op, Value
from insitu.rules.model.graph import Graph


class Way(Struct, eq=False, dict=True):
    """A chain, with the tensor that its result is written over, if any."""

    chain: Chain
    home: Value | None
    fixed: int  # bytes that are live beside the slices
    before: int  # the most bytes while the ops between the chain's own run
    buffers: SliceBuffers
    padded: list[Padded]
    peaks: dict[int, int] = field(default_factory=dict)  # by width

    def peak(self, width: int) -> int:
        if width not in self.peaks:
            self.peaks[width] = max(self.fixed + self.buffers.peak(width), self.before)
        return self.peaks[width]

    def raise_to(self, width: int, peak: int, *, is_careful: bool) -> None:
        """Wider slices need no less. What no slice accounts for, thinner ones likely lack too."""
        lack = 0 if is_careful else max(peak - self.peak(width) - self.buffers.peak(width), 0)
        for other in self.chain.widths:
            own = self.peak(other)
            self.peaks[other] = max(own, peak) if other >= width else own + lack

    def widest(self, room: int) -> int | None:
        widths = self.chain.widths
        if not widths or self.peak(widths[-1]) > room:
            return None
        return widths[bisect_left(widths, True, key=lambda width: self.peak(width) <= room)]


class Split(Struct, frozen=True):
    block: Block
    way: Way
    width: int
    work: int  # extra, over all the runs of its block


class Choice(Struct, frozen=True):
    splits: tuple[Split, ...]
    peak: int

    @property
    def work(self) -> int:
        return sum(each.work for each in self.splits)


class _Path(NamedTuple):
    work: int = 0
    doubts: int = 0  # steps that fit only if a tensor is built in its pad, which may not be
    pieces: int = 0  # the ops that run, over all slices. Fewer and wider ones run faster
    peak: int = 0
    splits: tuple[Split, ...] = ()

    def copies(self, padded: Iterable[Padded]) -> int:
        """The bytes of those that may have to be copied into their pads."""
        latest = self.splits[-1].way.chain.last.op.results if self.splits else ()
        return sum(bytes_of(x.source) for x in padded if x.is_shared or x.source in latest)


class Splitter:
    """A greedy one takes the chains that disturb the fewest ops, whatever they repeat."""

    def __init__(self, graph: Graph, *, is_greedy: bool = False) -> None:
        self._program, self._is_greedy = graph.program, is_greedy
        self._prices: Prices = prices_of(graph)
        self._dependences = Dependences(graph.program, graph.indices)
        self._uses, estimates = Uses(graph.program), Estimates(graph, self._prices.size)
        self._views = {node.op for node in graph.nodes if node.moves and viewed(graph, node)}
        self._chains, self._around = dict[Block, Chains](), dict[Block, Surroundings]()
        calls = self._prices.frequencies.call_graph
        lent = lent_tensors(calls, self._dependences, estimates.elements)
        self._lent = {node.value for node in lent}
        for block, precedence in self._dependences.blocks.items():
            self._chains[block] = Chains(precedence, self._dependences, self._uses)
            relaxation = without_lent(estimates.of(precedence), lent)
            self._around[block] = Surroundings(block, relaxation, self._uses)
        self._ending: dict[Op, list[Chain]] = {}
        self._ways: dict[Chain, list[Way]] = {}
        self._makes: dict[Value, Split] = {}  # for the values in the slices that were emitted

    def within(self, peak: int) -> Choice | None:
        splits, highest = list[Split](), 0
        for block, outside in self._outside.items():
            path = self._shortest(block, peak - outside)
            if path is None:
                return None
            highest = max(highest, outside + path.peak)
            splits += path.splits
        return Choice(tuple(splits), highest)

    def whole(self) -> Choice:
        peaks = (outside + max(self._around[b].live) for b, outside in self._outside.items())
        return Choice((), max(peaks, default=0))

    def lowest(self, most_work: float) -> Choice:
        """Found by bisection, to within one part in 200."""
        best, low = self.whole(), 0
        while best.peak - low > best.peak // 200:
            aim = (low + best.peak) // 2
            found = self.within(aim)
            if found and found.work <= most_work:
                best = found
            else:
                low = aim + 1
        return best

    @cached_property
    def _outside(self) -> dict[Block, int]:
        """The most bytes that are live around each block, in the ops and calls that run it."""
        found: dict[Block, int] = {}
        calls, of_function = self._prices.frequencies.call_graph, dict[Op, int]()

        def visit(op: Op, outside: int) -> None:
            if op in calls.callee:
                callee = calls.callee[op]
                of_function[callee] = max(of_function.get(callee, 0), outside)
            for block in (block for region in op.regions for block in region):
                if block in self._around:
                    found[block] = outside
                live = self._around[block].live if block in found else [0] * len(block.ops)
                for inner, here in zip(block.ops, live, strict=True):
                    if inner in calls.callee:  # the callee counts its results itself
                        here = self._around[block].across[block.ops.index(inner)] if here else 0
                    if not inner.indexing_maps:
                        visit(inner, outside + here)

        for function in (each for group in reversed(calls.groups) for each in group):
            visit(function, of_function.get(function, 0))
        return found

    def _shortest(self, block: Block, room: int) -> _Path | None:
        around = self._around[block]
        paths: list[_Path | None] = [_Path()]  # through the first so many ops
        too_high = -1  # the latest op that does not fit whole
        for end, live in enumerate(around.live):
            best = paths[-1] if live <= room else None
            if best and live:
                is_doubtful = live + best.copies(around.padded(block.ops[end].operands)) > room
                best = best._replace(doubts=best.doubts + is_doubtful, peak=max(best.peak, live))
                too_high = end if is_doubtful else too_high
            too_high = end if live > room else too_high
            is_open = too_high >= 0 and around.across[end] <= room
            for chain in self.chains_to(block, end) if is_open else ():
                start = paths[chain.start]
                if start is None or chain.start > too_high:
                    continue
                at_least = start._replace(pieces=start.pieces + 2 * len(chain.cuts))
                if best and self._rank(at_least) >= self._rank(best):
                    continue
                for way in self.ways_of(block, chain):
                    path = self._through(start, block, way, room)
                    if path and (best is None or self._rank(path) < self._rank(best)):
                        best = path
            paths.append(best)
        return paths[-1]

    def _through(self, start: _Path, block: Block, way: Way, room: int) -> _Path | None:
        if (width := way.widest(room)) is None:
            return None
        chain, safe = way.chain, way.widest(room - start.copies(way.padded))
        if safe and chain.extra_work(safe) <= chain.extra_work(width):
            width = safe
        work = round(chain.extra_work(width) * self._prices.frequencies.total(block))
        return _Path(
            start.work + work,
            start.doubts + (width != safe),
            start.pieces + chain.weight * (chain.slices(width) + bool(way.home)),
            max(start.peak, way.peak(width)),
            (*start.splits, Split(block, way, width, work)),
        )

    def _rank(self, path: _Path) -> tuple[int, ...]:
        return (path.pieces, path.work) if self._is_greedy else path[:3]

    def chains_to(self, block: Block, end: int) -> list[Chain]:
        if (op := block.ops[end]) not in self._ending:
            self._ending[op] = list(self._chains[block].ending_at(end))
        return self._ending[op]

    def ways_of(self, block: Block, chain: Chain) -> list[Way]:
        if chain not in self._ways:
            around, self._ways[chain] = self._around[block], []
            fixed, before = around.around(chain)
            padded = around.padded(chain.inputs)
            for home in (None, *around.homes(chain)):
                made = chain.last.op.result
                result = 0 if home or made in self._lent else bytes_of(made)
                buffers = SliceBuffers(chain, home, self._uses, self._views)
                self._ways[chain].append(Way(chain, home, fixed + result, before, buffers, padded))
        return self._ways[chain]

    def apply(self, choice: Choice) -> Lean:
        edits: dict[Op, Sequence[Op]] = {}
        self._makes.clear()
        for each in choice.splits:
            chain = each.way.chain
            edits.update((cut.op, ()) for cut in chain.cuts)
            edits[chain.last.op] = in_slices(chain, each.width, each.way.home, self._remaker)
            emitted = (inner for op in edits[chain.last.op] for inner in op.walk())
            self._makes.update((value, each) for op in emitted for value in op.results)
        module = _swept(edited(self._program.module, edits))
        program = replace(self._program, module=module, is_split=True)
        trades = tuple(map(self._trade, choice.splits))
        return Lean(program if edits else self._program, choice.peak, choice.work, trades)

    def correct(self, live: Mapping[Op, int], *, is_careful: bool) -> bool:
        """From what a plan of the latest program holds at some ops. False if that is no news."""
        sizes = {value: size for op, size in live.items() for value in op.results}
        is_learnt = False
        for value, size in sizes.items():
            if split := self._makes.get(value):
                size -= self._outside[split.block]
                if size > split.way.peak(split.width):
                    split.way.raise_to(split.width, size, is_careful=is_careful)
                    is_learnt = True
        for block, outside in self._outside.items():
            whole = self._around[block].live
            for position, op in enumerate(block.ops):
                size = max((sizes.get(v, 0) for v in op.results if v not in self._makes), default=0)
                # A view or a fill takes no bytes where it stands, and a chain may leave it out.
                if size - outside > whole[position] and not is_free(op):
                    whole[position], is_learnt = size - outside, True
        return is_learnt

    def _trade(self, split: Split) -> Trade:
        chain = split.way.chain
        names = tuple(each.op.name for each in chain.cuts)
        saved = self._around[split.block].highest(chain) - split.way.peak(split.width)
        slices = chain.slices(split.width)
        return Trade("split", chain.last.op.location, names, slices, saved, split.work)

    def _remaker(self, value: Value) -> Op | None:
        op = self._uses.maker(value)
        if op is None or not is_remade(op):
            return None
        reads_a_tensor = any(map(is_tensor, op.operands[:-1]))
        return None if reads_a_tensor and self._dependences.motion(op) is not Motion.FREE else op


def _swept(module: Op) -> Op:
    """Without the fills that only the slices still need, and make for themselves."""
    ops, used = list(module.walk()), set[Value]()
    used.update(value for op in ops if not is_remade(op) for value in op.operands)
    unused: dict[Op, Sequence[Op]] = {}
    for op in filter(is_remade, reversed(ops)):
        if used.isdisjoint(op.results):
            unused[op] = ()
        else:
            used.update(op.operands)
    return edited(module, unused)
