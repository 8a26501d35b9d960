"""The bytes that are live while a chain runs: those around it, and those of one slice."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import accumulate

from msgspec import Struct

from insitu.analysis.forms.editing import RESHAPES, VIEWS, Uses
from insitu.analysis.forms.split.chains import (
    Chain,
    bytes_of,
    is_remade,
)
from insitu.analysis.forms.split.windows import Cut, Window, is_plain, shape_of, updates_of
from insitu.analysis.memory.order.relaxation import Relaxation
from insitu.ir import Block, Op, Value


class _Life(Struct, frozen=True, eq=False):
    """Bytes of the relaxation, by the positions of their maker and their last reader."""

    size: int
    born: int
    dies: int


class Padded(Struct, frozen=True):
    """The source of a whole pad. The estimates take it to be built in the padded buffer."""

    source: Value
    is_shared: bool  # other ops use it too


class Surroundings:
    """What the relaxation holds around each op of a block, less what the caller gives."""

    def __init__(self, block: Block, problem: Relaxation, uses: Uses) -> None:
        self._uses = uses
        self._positions = {op: position for position, op in enumerate(block.ops)}
        self._ops = block.ops
        at = [self._positions[task.op] for task in problem.tasks]
        given = sum(held.size for held in problem.held if held.maker is None)
        self.live = [0] * len(block.ops)  # while each op runs whole
        for moment, size in problem.profile(range(len(at))).items():
            self.live[at[moment.task]] = max(self.live[at[moment.task]], size - given)
        self._made, self._read = (defaultdict[Op, list[_Life]](list) for _ in range(2))
        self._of = defaultdict[Value | None, list[_Life]](list)
        changes = [-given, *[0] * len(block.ops)]
        for held in problem.held:
            born = -1 if held.maker is None else at[held.maker]
            life = _Life(held.size, born, max(at[reader] for reader in held.readers))
            changes[life.born + 1] += life.size
            changes[life.dies] -= life.size
            self._of[held.node.value].append(life)
            if held.maker is not None:
                self._made[block.ops[born]].append(life)
            for reader in held.readers:
                self._read[problem.tasks[reader].op].append(life)
        self.across = list(accumulate(changes))  # made before each op, and read after it

    def around(self, chain: Chain) -> tuple[int, int]:
        """The bytes beside the slices and the result, and the most while other ops run first."""
        ops, end = {each.op for each in chain.cuts}, self._positions[chain.last.op]
        inner = {life for op in ops for life in self._made[op]}
        inputs = {life for op in ops for life in self._read[op] if life.dies <= end} - inner
        inputs -= {life for value in self._remade(chain) for life in self._of.get(value, ())}
        changes = [0] * (end + 2 - chain.start)
        for life in inner:
            changes[life.born - chain.start] -= life.size
            changes[min(life.dies, end) - chain.start] += life.size
        for life in inputs:
            changes[life.dies + 1 - chain.start] += life.size
        others = [
            self.live[position] + change
            for position, change in zip(range(chain.start, end), accumulate(changes), strict=False)
            if self.live[position] and self._ops[position] not in ops
        ]
        beside = sum(life.size for life in inputs) + sum(map(self._padding, chain.inputs))
        return self.across[end] + beside, max(others, default=0)

    def _remade(self, chain: Chain) -> set[Value]:
        """The fills and broadcasts of which each slice makes its own part."""
        whole = {value for each in chain.cuts for value, window in each.needs if window is None}
        makers = ((value, self._uses.maker(value)) for value in chain.inputs - whole)
        return {value for value, op in makers if op and is_remade(op)}

    def highest(self, chain: Chain) -> int:
        """If the chain runs whole."""
        return max(self.live[chain.start : self._positions[chain.last.op] + 1])

    def padded(self, values: Iterable[Value]) -> list[Padded]:
        pads = (pad for value in values if (pad := self._pad(value)))
        sources = (pad.operands[0] for pad in pads if is_plain(pad.operands[0]))
        return [Padded(self._root(each), len(self._uses.users[each]) > 1) for each in sources]

    def _padding(self, value: Value) -> int:
        """What a pad adds to the bytes that are held for its source."""
        if (pad := self._pad(value)) is None:
            return 0
        lives = self._of.get(self._root(pad.operands[0]), ())
        return max(bytes_of(value) - sum(life.size for life in lives if life.born >= 0), 0)

    def _pad(self, value: Value) -> Op | None:
        op = self._uses.maker(self._root(value))
        return op if op and op.name == "tensor.pad" else None

    def _root(self, value: Value) -> Value:
        while (op := self._uses.maker(value)) and op.name in RESHAPES:
            value = op.operands[0]
        return value

    def homes(self, chain: Chain) -> Iterator[Value]:
        """The inputs that die in the chain, and of which each slice reads only its own rows."""
        last, end = chain.last, self._positions[chain.last.op]
        by_root = defaultdict[Value, list[tuple[Value, Window | None]]](list)
        for value, window in (need for each in chain.cuts for need in each.needs):
            if value not in chain.made:
                by_root[self._root(value)].append((value, window))
        for root, needs in by_root.items():
            home, lives = needs[0][0], self._of.get(root)
            is_dead = lives and all(life.dies <= end for life in lives)
            fits = is_dead and home.type == last.op.result.type
            if fits and all(v is home and w and w.is_within(last.window) for v, w in needs):
                yield home


class _Buffer(Struct, eq=False):
    """Of one slice, by the numbers of the first and the last op that need it."""

    row: int  # bytes
    window: Window
    first: int
    last: int
    is_padded: bool = False


class SliceBuffers:
    """The buffers that one slice takes, if each op overwrites what it can."""

    def __init__(self, chain: Chain, home: Value | None, uses: Uses, views: Collection[Op]) -> None:
        """`views` are the transposes and broadcasts that need not run."""
        self._chain, self._uses, self._views = chain, uses, views
        self._buffers: list[_Buffer] = []
        self._of: dict[Value, _Buffer] = {}
        needs = ((n, value) for n, each in enumerate(chain.cuts) for value, _ in each.needs)
        self._last_use = {value: number for number, value in needs}
        for number, each in enumerate(chain.cuts):
            self._add(number, each)
        self._build_in_result(home)

    def peak(self, width: int) -> int:
        """Of the wide slices near the middle, which borders clip the least."""
        count, most = self._chain.slices(width), 0
        for number in {min((count - 1) // 2, self._chain.wide_slices(width) - 1), count // 2}:
            rows, changes = self._chain.rows(width, number), defaultdict[int, int](int)
            for each in self._buffers:
                size = each.row * len(each.window.rows(rows))
                changes[each.first] += size
                changes[each.last + 1] -= size
            most = max([most, *accumulate(changes[moment] for moment in sorted(changes))])
        return most

    def _add(self, number: int, each: Cut) -> None:
        op = each.op
        if op.name in VIEWS or (op in self._views and each is not self._chain.last):
            if source := self._of.get(op.operands[0]):
                self._keep(op.result, source)
        elif op.name == "tensor.pad":
            source = self._of.get(op.operands[0])
            if source and not source.is_padded:  # it is built in the padded buffer
                source.row, source.window = _row_bytes(op.result, each.window), each.window
            else:
                source = self._new(op.result, each.window, number)
            source.is_padded = True
            self._keep(op.result, source)
        else:
            self._compute(number, each)

    def _compute(self, number: int, each: Cut) -> None:
        buffers = {}
        for value, window in each.needs:
            maker = self._uses.maker(value)
            if value in self._of:
                buffers[value] = self._of[value]
            elif window and maker and is_remade(maker) and maker not in self._views:
                buffers[value] = self._new(value, window, number)
        dying = {value: buffer for value, buffer in buffers.items() if buffer.last <= number}
        for position, (result, window) in enumerate(
            zip(each.op.results, each.results, strict=True)
        ):
            hosts = (v for v in _in_step(each, position) if bytes_of(v) == bytes_of(result))
            host = next((dying.pop(value) for value in hosts if value in dying), None)
            self._keep(result, host or self._new(result, window, number))

    def _build_in_result(self, home: Value | None) -> None:
        """The last buffer is a part of the result, unless what is there is still to be read."""
        last = self._chain.last
        own = self._of[last.op.result]
        if home and self._last_use[home] >= own.first:
            first = self._chain.cuts[own.first]
            if self._last_use[home] > own.first or home not in _in_step(first, 0):
                return
        if not own.is_padded and own.window.before == own.window.after == 0:
            self._buffers.remove(own)

    def _new(self, value: Value, window: Window, number: int) -> _Buffer:
        self._buffers.append(_Buffer(_row_bytes(value, window), window, number, number))
        return self._buffers[-1]

    def _keep(self, value: Value, buffer: _Buffer) -> None:
        self._of[value] = buffer
        buffer.last = max(buffer.last, self._last_use.get(value, 0))


def _in_step(each: Cut, result: int) -> list[Value]:
    """The operands that a result may be written over."""
    op = each.op
    if op.name == "linalg.softmax":
        return [op.operands[0]]
    if not op.indexing_maps:
        return []
    if op.name == "linalg.transpose":  # of one row, it may be a plain copy that is elided
        return [op.operands[0]]
    init = len(op.operands) - len(op.results) + result
    numbers = updates_of(op)[result].in_step
    return [op.operands[n] for n in (numbers if init in each.unread else [init])]


def _row_bytes(value: Value, window: Window) -> int:
    return bytes_of(value) // shape_of(value)[window.dim]
