"""The move `stack`, for a loop whose trips each write one slab of an output until it is whole.

What the output starts with is never seen. So a fill of it need not run, and it may as well start
as an input of which each trip reads only the slab that it then replaces. The trips then read that
slab from the output, where no earlier one has touched it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import IntEnum

from msgspec import Struct
from msgspec.structs import replace

from insitu.analysis.forms.editing import LOOPS, Uses, edited, inits_of, with_inits
from insitu.analysis.forms.hazards import VIEWS, destinations
from insitu.analysis.forms.progressions import Progression, Progressions
from insitu.ir import Builder, Op, Program, TensorType, Value
from insitu.ir.program import is_function, is_public
from insitu.ir.types import is_static
from insitu.rules.extract.arguments import PAIRINGS
from insitu.rules.extract.dialects.tensor import slice_of, tensor_type
from insitu.rules.model.views import Slice
from insitu.rules.options import Options

_INSERTS = ("tensor.insert_slice", "tensor.insert")
_EXTRACTS = ("tensor.extract_slice", "tensor.extract")
_FILLS = ("linalg.fill", "linalg.broadcast", "tensor.splat", "arith.constant")


class _Reach(IntEnum):
    """Which outputs start as an input. Each gives a form, since the next may force copies."""

    NONE = 0
    UPDATES = 1  # each slab is an update of the input's
    ALL = 2


class _Slabs(Struct, frozen=True):
    axis: int
    offset: Progression
    size: int


class _Output(Struct, frozen=True):
    position: int  # among what its loop carries
    insert: Op
    slabs: _Slabs
    fill: Op | None  # that it starts as, or else it starts empty
    home: Value | None  # the storage that the program names for it, if that is no `tensor.empty`


def stack(program: Program, options: Options) -> Iterator[Program]:
    loops = [op for op in program.ops if op.name in LOOPS and _inserts(op)]
    if not loops:
        return
    uses = Uses(program)
    scans = [_Scan(uses, loop, options) for loop in reversed(loops)]  # inner ones first
    scans = [scan for scan in scans if scan.outputs]
    before: dict[Value, Value] = {}
    for reach in _Reach if scans else ():
        inputs: dict[Value, Value] = {}  # by a loop's result
        for scan in scans if reach else ():
            scan.match(inputs, reach)
        if reach is _Reach.NONE or inputs != before:
            yield from _form(program, uses, scans, inputs)
        before = inputs


def _inserts(loop: Op) -> dict[int, Op]:
    """By position, for each carried tensor that a trip changes by one insertion alone."""
    carried = {value: position for position, value in enumerate(loop.body.arguments[1:])}
    yielded = loop.body.terminator.operands
    return {
        carried[op.operands[1]]: op
        for op in loop.body.ops
        if op.name in _INSERTS and op.operands[1] in carried
        if yielded[carried[op.operands[1]]] is op.result
    }


def _window(op: Op) -> Slice:
    if op.name == "tensor.insert_slice":
        return slice_of(op, op.operands[0])
    if op.name == "tensor.extract_slice":
        return slice_of(op, op.result)
    indices = op.operands[2 if op.name == "tensor.insert" else 1 :]
    return Slice.box(indices, [1] * len(indices))


class _Scan:
    """A loop, with its stacked outputs."""

    def __init__(self, uses: Uses, loop: Op, options: Options) -> None:
        self.loop, self._uses, self._options = loop, uses, options
        self.outputs: list[_Output] = []
        self._trips = uses.indices.trips(loop) or 0
        if self._trips > 1:
            self._progressions = Progressions(uses, loop, self._trips)
            found = (self._output(*each) for each in _inserts(loop).items())
            self.outputs = [output for output in found if output]

    def _output(self, position: int, insert: Op) -> _Output | None:
        users, type_ = self._uses.users, tensor_type(insert.result)
        first = self._uses.maker(inits_of(self.loop)[position])
        while first and first.name in VIEWS and first.name != "tensor.extract_slice":
            first = self._uses.maker(first.operands[0])
        if first is None or not is_static(type_) or type_.encoding:
            return None
        slabs = self._slabs(_window(insert), type_)
        if slabs is None:
            return None
        if first.name == "tensor.empty":
            return _Output(position, insert, slabs, None, None)
        is_unread = len(users[insert.operands[1]]) == len(users[insert.result]) == 1
        if first.name not in _FILLS or not is_unread:
            return None
        home = destinations(first).get(first.result)
        maker = self._uses.maker(home) if home else None
        if maker and maker.name == "tensor.empty":
            home = None
        if home and home.type != type_:
            return None
        return _Output(position, insert, slabs, first, home)

    def _axes(self, window: Slice) -> Iterator[_Slabs | None]:
        """For each dimension, the run of elements that the window has on each trip."""
        for axis, row in enumerate(zip(window.offsets, window.sizes, window.strides, strict=True)):
            offset, size, stride = (
                self._progressions.of(each) if isinstance(each, int | Value) else None
                for each in row
            )
            if offset and size and not size.step and stride == Progression(1):
                yield _Slabs(axis, offset, size.first)
            else:
                yield None

    def _slabs(self, window: Slice, type_: TensorType) -> _Slabs | None:
        """None unless the trips' windows hold each element once."""
        found = []
        for slabs, extent in zip(self._axes(window), type_.shape or (), strict=True):
            if slabs is None or not extent:
                return None
            size = slabs.size
            in_turn = Progression(0, size), Progression(extent - size, -size)
            if slabs.offset in in_turn and size * self._trips == extent:
                found.append(slabs)
            elif slabs.offset != Progression(0) or size != extent:
                return None
        return found[0] if len(found) == 1 else None

    def match(self, inputs: dict[Value, Value], reach: _Reach) -> None:
        """Adds the input that each output is to start as. Updates have the first pick."""
        taken: set[Value] = set()
        for only_updates in (True, False) if reach is _Reach.ALL else (True,):
            for output in self.outputs:
                result = self.loop.results[output.position]
                if output.home or result in inputs:
                    continue
                sources = self._sources(output.insert.operands[0], inputs, only_updates)
                found = next((x for x in sources if x not in taken and self._fits(x, output)), None)
                if found:
                    inputs[result] = found
                    taken.add(found)

    def _sources(
        self, value: Value, inputs: dict[Value, Value], only_updates: bool
    ) -> Iterator[Value]:
        """The values from before the loop that one within it is made from."""
        pending, seen = [value], {value}
        while pending:
            value = pending.pop()
            op = self._uses.definitions[value]
            if not self._holds(op):
                if op is not self.loop:
                    yield value
                continue
            earlier: Sequence[Value] = op.operands
            if value in inputs:
                earlier = [inputs[value]]
            elif only_updates and op.name not in VIEWS:
                earlier = [destinations(op)[value]] if value in destinations(op) else []
            pending += [each for each in reversed(earlier) if each not in seen]
            seen.update(earlier)

    def _holds(self, op: Op) -> bool:
        at = self._uses.positions
        return at[self.loop] < at[op] <= at[self.loop.body.terminator]

    def _fits(self, source: Value, output: _Output) -> bool:
        if source.type != output.insert.result.type or not self._may_be_written(source):
            return False
        at = self._uses.positions
        later = (user for user in self._uses.users[source] if at[user] >= at[self.loop])
        return all(self._holds(user) and self._stays_in(user, output.slabs) for user in later)

    def _stays_in(self, user: Op, slabs: _Slabs) -> bool:
        read = list(self._axes(_window(user)))[slabs.axis] if user.name in _EXTRACTS else None
        if read is None or read.offset.step != slabs.offset.step:
            return False
        return 0 <= read.offset.first - slabs.offset.first <= slabs.size - read.size

    def _may_be_written(self, value: Value) -> bool:
        """False for what is plainly the caller's or a constant. The rules judge the rest."""
        while (maker := self._uses.maker(value)) and maker.name in VIEWS:
            value = maker.operands[0]
        op = self._uses.definitions[value]
        if not is_function(op) or not is_public(op) or value not in op.body.arguments:
            return op.name != "arith.constant"
        listed = op.get("arg_attrs")
        marks = listed[op.body.arguments.index(value)] if listed else {}
        is_donated = marks.get("jax.buffer_donor") or any(name in marks for name in PAIRINGS)
        default = is_donated or self._options.donate_arguments
        return bool(marks.get("bufferization.writable", default))

    def edit(self, edits: dict[Op, Sequence[Op]], inputs: dict[Value, Value]) -> list[_Output]:
        """Gives the outputs that start otherwise than they did."""
        b, inits, changed = Builder(self.loop.location), list(inits_of(self.loop)), []
        for output in self.outputs:
            position, carried = output.position, output.insert.operands[1]
            if source := inputs.get(self.loop.results[position]):
                inits[position] = source
                for read in filter(self._holds, self._uses.users[source]):
                    edits[read] = [replace(read, operands=(carried, *read.operands[1:]))]
            elif output.fill:
                inits[position] = output.home or b.value("tensor.empty", [], carried.type)
            else:
                continue
            changed.append(output)
        if changed:
            edits[self.loop] = [*b.ops, with_inits(self.loop, inits)]
        return changed


def _form(
    program: Program, uses: Uses, scans: Sequence[_Scan], inputs: dict[Value, Value]
) -> Iterator[Program]:
    edits: dict[Op, Sequence[Op]] = {}
    users = {value: len(ops) for value, ops in uses.users.items()}
    borrowers, count = set(program.borrowers), 0
    for scan in scans:
        for output in scan.edit(edits, inputs):
            count += 1
            if source := inputs.get(scan.loop.results[output.position]):
                borrowers.add(output.insert.operands[1])
            if kept := source or output.home:
                users[kept] += 1
            _release(inits_of(scan.loop)[output.position], uses, users, edits)
    if count:
        yield replace(
            program,
            module=edited(program.module, edits),
            made_by=(*program.made_by, *["stack"] * count),
            borrowers=frozenset(borrowers),
        )


def _release(
    value: Value, uses: Uses, users: dict[Value, int], edits: dict[Op, Sequence[Op]]
) -> None:
    """A fill goes with its last user, and so do the views between the two."""
    users[value] -= 1
    op = uses.maker(value)
    if op and not users[value] and op.name in (*_FILLS, *VIEWS, "tensor.empty"):
        edits[op] = []
        for operand in op.operands:
            if isinstance(operand.type, TensorType):
                _release(operand, uses, users, edits)
