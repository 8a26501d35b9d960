"""Where the buffers of one function may go, and until when they are used.

A value's *root* is the value that it certainly shares its allocation with. Roots that merge several
others, such as the result of a branch, are joined to those by edges. Ops are numbered in *steps*,
in source order, with each block after those that dominate it.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from functools import cached_property

from msgspec import Struct

from insitu.analysis.buffers import ops
from insitu.analysis.buffers.loans import Loans, Task
from insitu.analysis.buffers.ops import FOREIGN, is_buffer, successor_rows
from insitu.ir.call_graph import CallGraph
from insitu.ir.dominance import ControlFlow, successor_operands
from insitu.ir.program import Block, Op, Region, Value
from insitu.ir.types import INDEX
from insitu.rules.model.contents import closure


class Exposure(IntEnum):
    NONE = 0
    LENT = 1  # to a function without a body
    ESCAPED = 2  # someone else may keep it or free it


class Summary(Struct, frozen=True):
    """What a call does with its operands, which go by their positions."""

    exposures: tuple[Exposure, ...]
    sources: tuple[tuple[int, ...], ...]  # for each result, those that it may be a view of
    certain: tuple[int | None, ...]  # and the one that it always is a view of

    @staticmethod
    def vague(operands: int, results: int, exposure: Exposure) -> Summary:
        sources = (tuple(range(operands)),) * results
        return Summary((exposure,) * operands, sources, (None,) * results)


def find_aliases(graph: CallGraph) -> dict[Op, Aliases]:
    """The aliases in each function with a body, callees first."""
    aliases_in: dict[Op, Aliases] = {}
    summaries: dict[Op, Summary] = {}

    def summary_of(call: Op) -> Summary:
        callee = graph.callee.get(call)
        if callee is not None and callee in summaries:
            return summaries[callee]
        exposure = Exposure.LENT if callee and not callee.regions[0] else Exposure.ESCAPED
        return Summary.vague(len(call.operands), len(call.results), exposure)

    for group in graph.groups:
        defined = [function for function in group if function.regions[0]]
        recursive = graph.is_recursive(group)
        for function in defined if recursive else ():
            type_ = function.get("function_type")
            summaries[function] = Summary.vague(
                len(type_.inputs), len(type_.results), Exposure.NONE
            )
        changed = True
        while changed:  # in recursion, only the exposures change, and they only grow
            changed = False
            for function in defined:
                aliases_in[function] = Aliases(function, summary_of, bool(graph.sites[function]))
                new = aliases_in[function].summary() if graph.sites[function] else None
                if new and recursive:
                    old = summaries[function]
                    changed |= new.exposures != old.exposures
                    new = Summary(new.exposures, old.sources, old.certain)
                if new:
                    summaries[function] = new
    return aliases_in


class Aliases:
    def __init__(self, function: Op, summary_of: Callable[[Op], Summary], is_called: bool) -> None:
        self.function = function
        self.steps: list[Op] = [function]
        self.start: dict[Op, int] = {function: 0}
        self.born: dict[Value, int] = {}
        self.control: dict[Block, ControlFlow] = {}  # of each region of several blocks, by entry
        self.plain: set[Op] = set()  # ops whose regions mention no buffer, as most bodies do
        self.held: dict[Op, list[Value]] = {}  # the buffers that each op uses without naming them
        self.returned: dict[Op, list[Value]] = {}  # those that each return gives away as tensors
        self._is_called = is_called
        self._loans = Loans(is_called=is_called)
        self._tensors: set[Value] = set()  # that are made straight from a buffer
        self._path: list[tuple[Block, Op]] = []
        self._mentions = 0
        self._summary_of = summary_of
        self._ends: dict[Op, int] = {}
        self._starts: dict[Block, list[int]] = {}
        self._parents: dict[Value, Value] = {}
        self._edges: list[tuple[Value, Value]] = []
        self._last: dict[Value, int] = {}
        self._exposed: list[tuple[Value, Exposure, Op]] = []
        self._shifted: list[tuple[Value, Op]] = []
        self._regions(function, True, None)

        self.sources: dict[Value, list[Value]] = defaultdict(list)
        self.targets: dict[Value, list[Value]] = defaultdict(list)
        for source, target in self._edges:
            if self.root(target) is target:
                self.sources[target].append(self.root(source))
                self.targets[self.root(source)].append(target)
        self.last_use: dict[Value, int] = {}
        for value, step in self._last.items():
            root = self.root(value)
            self.last_use[root] = max(step, self.last_use.get(root, 0))
        # The last use of anything that each root may become.
        self.reach = self._spread_back(self.last_use.items())
        self._expose_shifted_views()
        self.exposure = self._spread_back((self.root(v), level) for v, level, _ in self._exposed)

    def root(self, value: Value) -> Value:
        root = value
        while root in self._parents:
            root = self._parents[root]
        while value is not root:
            self._parents[value], value = root, self._parents[value]
        return root

    def end(self, op: Op) -> int:
        """The last step within the op."""
        return self._ends.get(op) or self.start[op]

    def enclosing(self, block: Block, step: int) -> Op:
        """The op of the block that is at this step, or holds it."""
        if block not in self._starts:
            self._starts[block] = [self.start[op] for op in block.ops]
        return block.ops[bisect_right(self._starts[block], step) - 1]

    def blocks(self, region: Region) -> Sequence[Block]:
        """The blocks that can run, in the order of their steps."""
        return [region[b] for b in self.control[region[0]].order] if len(region) > 1 else region

    def keepers(self, root: Value) -> list[tuple[Value, Op]]:
        """The ops through which a root escapes, each with the root that it sees."""
        onward = closure([root], lambda each: self.targets.get(each, ()))
        found = [(each, op) for each in onward for op in self._escapes.get(each, ())]
        return sorted(found, key=lambda pair: self.start[pair[1]])

    def borrower(self, root: Value) -> Op | None:
        """A call through which a root may reach a function without a body."""
        onward = closure([root], lambda each: self.targets.get(each, ()))
        lent = ((value, op) for value, level, op in self._exposed if level == Exposure.LENT)
        return next((op for value, op in lent if self.root(value) in onward), None)

    @cached_property
    def _escapes(self) -> dict[Value, list[Op]]:
        found = defaultdict(list)
        for value, level, op in self._exposed:
            if level == Exposure.ESCAPED:
                found[self.root(value)].append(op)
        return found

    def summary(self) -> Summary:
        arguments = {value: n for n, value in enumerate(self.function.body.arguments)}
        rows = [end.operands for end in ops.exits(self.function.regions[0])]
        sources, certain = [], []
        for position in range(len(self.function.get("function_type").results)):
            roots = [self.root(row[position]) for row in rows]
            found = closure(roots, lambda root: self.sources.get(root, ()))
            sources.append(tuple(sorted(arguments[root] for root in found if root in arguments)))
            certain.append(arguments.get(roots[0]) if len(set(roots)) == 1 else None)
        exposures = (Exposure(self.exposure.get(value, 0)) for value in arguments)
        return Summary(tuple(exposures), tuple(sources), tuple(certain))

    def _regions(self, op: Op, understood: bool, task: Task | None) -> None:
        """`task` is the innermost op around that may run its regions later."""
        before = self._mentions
        is_scalar = op.indexing_maps and op.body.is_scalar and not self._loans.holders
        for region in () if is_scalar else op.regions:
            if len(region) > 1:
                self.control[region[0]] = ControlFlow(region)
            for block in self.blocks(region):
                for argument in filter(is_buffer, block.arguments):
                    self.born[argument] = self.start[op]
                    self._mentions += 1
                self._loans.pass_on(self.held.get(op, ()), block.arguments)
                for inner in block.ops:
                    self._op(inner, task, understood, block)
            if len(region) > 1:
                self._join_blocks(region)
        self._ends[op] = len(self.steps) - 1
        if self._mentions == before:
            self.plain.add(op)

    def _op(self, op: Op, task: Task | None, understood: bool, block: Block) -> None:
        step = self.start[op] = len(self.steps)
        self.steps.append(op)
        if self._loans.holders or self._loans.captured:
            self._use_loans(op, task, block)
        buffers = list(filter(is_buffer, op.operands))
        results = list(filter(is_buffer, op.results))
        if not (buffers or results or op.regions):
            return
        self._use(op, buffers, task)
        self._mentions += len(results)
        for value in results:
            self.born[value] = self._last[value] = step
        self._path.append((block, op))
        name = op.name
        if name == "scf.reduce":
            self._regions(op, False, task)
            self._escape(buffers, op)
        elif op is block.ops[-1]:
            if not ((understood and name in ops.EXITS) or successor_operands(op) is not None):
                self._escape([*buffers, *results], op)
            is_late = name != "scf.forall.in_parallel"
            self._regions(op, False, Task(op, len(self._path) - 1) if is_late else task)
        elif name in ops.LOOPS or name in ops.BRANCHES:
            self._regions(op, True, task)
            self._join_regions(op)
        elif name in ops.VIEWS and results:
            self._parents[results[0]] = buffers[0]
            if name == "memref.view":
                self._shifted.append((buffers[0], op))
        elif name == "arith.select":
            self._merge(op.result, buffers, step)
        elif name == "func.call":
            self._call(op)
        elif name in ops.ALLOCATIONS:
            if "bufferization.manual_deallocation" in op.attributes:
                self._escape(results, op)
        elif name == "bufferization.to_tensor":
            self._loans.pass_on(buffers, op.results)
            self._tensors.add(op.result)
        elif ops.only_accesses(op):
            if name.endswith(".store") and is_buffer(op.operands[0]):
                self._escape(op.operands[:1], op)
            self._regions(op, False, task)
        else:
            self._escape(buffers, op)
            self._regions(op, False, self._loans.task(self._path, task) if op.regions else None)
        self._path.pop()

    def _use(self, op: Op, buffers: Sequence[Value], task: Task | None) -> None:
        self._mentions += len(buffers)
        for value in buffers:
            self._last[value] = self.start[op]
            if task and self.born.get(value, -1) < self.start[task.op]:
                root = self.root(value)
                if task.wait and self._is_born_before(root, task.outermost):
                    self._loans.captured[task.wait].append(root)
                else:
                    self._escape([value], task.op)

    def _is_born_before(self, root: Value, op: Op | None) -> bool:
        return op is not None and self.born.get(root, -1) < self.start[op]

    def _use_loans(self, op: Op, task: Task | None, block: Block) -> None:
        """An op uses what its operands hold, and what the tasks that it waits for captured."""
        held = self._loans.held_by(op)
        if used := list(dict.fromkeys([*held, *self._loans.captured.get(op, ())])):
            self.held[op] = used
            self._use(op, used, task)
        if not held:
            return
        if op is not block.ops[-1]:
            self._hand_on(held, op)
        elif op.successors:
            self._escape(held, op)
        elif self._path:
            parent = self._path[-1][1]
            outer = [root for root in map(self.root, held) if self._is_born_before(root, parent)]
            self._escape((value for value in held if self.root(value) not in outer), op)
            self._hand_on(outer, parent)
        elif self._is_called:
            self._escape(held, op)
        else:
            # Only of a tensor that is made straight from a buffer can the caller free the buffer.
            for value in op.operands:
                buffers = self._loans.holders.get(value, ())
                if value in self._tensors:
                    self.returned.setdefault(op, []).extend(buffers)
                else:
                    self._escape(buffers, op)

    def _hand_on(self, held: Sequence[Value], op: Op) -> None:
        """Any result of the op may be a view of these."""
        self._loans.pass_on(held, op.results)
        results = list(filter(is_buffer, op.results))
        if results and (op.regions or op.name == "func.call"):
            self._escape(held, op)
        else:
            self._edges += [(buffer, result) for buffer in held for result in results]

    def _call(self, op: Op) -> None:
        summary = self._summary_of(op)
        pairs = zip(op.operands, summary.exposures, strict=True)
        self._exposed += [
            (value, level, op) for value, level in pairs if level and is_buffer(value)
        ]
        for result, sources, certain in zip(
            op.results, summary.sources, summary.certain, strict=True
        ):
            if is_buffer(result) and certain is not None:
                self._parents[result] = op.operands[certain]
            elif is_buffer(result):
                operands = (op.operands[position] for position in sources)
                self._edges += [(value, result) for value in operands if is_buffer(value)]

    def _join_regions(self, op: Op) -> None:
        found = ops.junctions(op)
        if op.name in ops.LOOPS:
            self._keep_in_place(op, found[0])
        for junction in found:
            rows = [row for _, row in junction.senders]
            for _, values in junction.receivers:
                for position, value in enumerate(values):
                    if is_buffer(value) and value not in self._parents:
                        self._merge(value, [row[position] for row in rows], self.start[op])

    def _keep_in_place(self, loop: Op, entry: ops.Junction) -> None:
        """A carried buffer that each trip hands back is the one that the loop started with."""
        (_, inits), (_, yielded) = entry.senders
        forwarded: dict[Value, Value] = {}
        if loop.name == "scf.while":
            tested = map(self.root, loop.body.terminator.operands[1:])
            forwarded = dict(zip(loop.regions[1][0].arguments, tested, strict=True))
        for init, carried, back in zip(inits, entry.receivers[0][1], yielded, strict=True):
            root = self.root(back)
            if is_buffer(carried) and forwarded.get(root, root) is carried:
                self._parents[carried] = init

    def _join_blocks(self, region: Region) -> None:
        incoming: dict[Value, list[Value]] = defaultdict(list)
        for block in self.blocks(region):
            for target, row in successor_rows(block.terminator, region):
                for argument, value in zip(target.arguments, row, strict=True):
                    if is_buffer(argument):
                        incoming[argument].append(value)
        for _ in range(3):  # a loop's head can be settled only after the blocks of its body
            for argument, values in incoming.items():
                roots = set(map(self.root, values)) - {argument}
                if len(roots) == 1 and FOREIGN not in roots and argument not in self._parents:
                    self._parents[argument] = roots.pop()
        self._edges += [(value, argument) for argument, row in incoming.items() for value in row]

    def _merge(self, value: Value, incoming: Sequence[Value], step: int) -> None:
        roots = set(map(self.root, incoming))
        if len(roots) == 1 and self.born.get(only := roots.pop(), step) < step:
            self._parents[value] = only
        else:
            self._edges += [(source, value) for source in incoming]

    def _escape(self, values: Iterable[Value], op: Op) -> None:
        self._exposed += [(value, Exposure.ESCAPED, op) for value in values]

    def _expose_shifted_views(self) -> None:
        """Past byte 0, a `memref.view` has its own address, which hides whose it is."""
        if self._shifted:
            constants = (op for op in self.function.walk() if op.name == "arith.constant")
            indices = (op for op in constants if op.result.type == INDEX)
            zeros = {op.result for op in indices if op.get("value") == 0}
            ends = ops.exits(self.function.regions[0])
            returned = {self.root(value) for end in ends for value in end.operands}
            returned.update(self.root(value) for row in self.returned.values() for value in row)
            for buffer, view in self._shifted:
                root = self.root(buffer)
                if view.operands[1] not in zeros and (root in self.targets or root in returned):
                    self._escape([root], view)

    def _spread_back(self, levels: Iterable[tuple[Value, int]]) -> dict[Value, int]:
        """For each root, the highest level among the roots that it may become."""
        highest: dict[Value, int] = {}
        for root, level in sorted(levels, key=lambda pair: -pair[1]):
            pending = [root]
            while pending:
                value = pending.pop()
                if value not in highest:
                    highest[value] = level
                    pending += self.sources.get(value, ())
        return highest
