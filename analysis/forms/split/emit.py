"""A chain as a loop on tensors. Every shape stays constant, so clipped slices are peeled."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from msgspec.structs import replace

from insitu.analysis.forms.editing import define_as, slice_op
from insitu.analysis.forms.split.chains import Chain, Run
from insitu.analysis.forms.split.windows import Cut, Window, cut, shape_of
from insitu.ir import INDEX, Attribute, Block, Builder, Index, Op, TensorType, Value

Remaker = Callable[[Value], Op | None]  # gives the op, if each slice may make its part again


def in_slices(chain: Chain, width: int, home: Value | None, remaker: Remaker) -> list[Op]:
    """The ops that stand for the chain. Its result is written over `home`, if there is one."""
    result = chain.last.op.result
    b = Builder(chain.last.op.location)
    whole = home or b.value("tensor.empty", [], result.type)
    for run in chain.runs(width) or ():
        if run.trips == 1:
            whole = _Slice(b, chain, run, None, remaker).into(whole, home)
            continue
        body = Builder(b.location)
        trip, carried = Value(INDEX, b.location), Value(result.type, b.location)
        body.op("scf.yield", [_Slice(body, chain, run, trip, remaker).into(carried, home)])
        bounds = [b.index(number) for number in (0, run.trips, 1)]
        region = (body.block([trip, carried]),)
        whole = b.op("scf.for", [*bounds, whole], [result.type], regions=[region]).result
    define_as(b, result)
    return b.ops


class _Slice:
    """One slice of a run: the first, or that of a loop's `trip`."""

    def __init__(
        self, b: Builder, chain: Chain, run: Run, trip: Value | None, remaker: Remaker
    ) -> None:
        self._b, self._chain, self._trip, self._remaker = b, chain, trip, remaker
        self._rows = run.first
        self._parts: dict[Value, Value] = {}  # of the chain's own tensors
        self._wholes: dict[Value, Value] = {}
        self._offsets: dict[tuple[int, int], Value] = {}

    def into(self, whole: Value, home: Value | None) -> Value:
        self._wholes = {home: whole} if home else {}
        for each in self._chain.cuts:
            self._parts.update(zip(each.op.results, self._emit(each), strict=True))
        last = self._chain.last
        part = self._parts[last.op.result]
        offsets = _along(last.window, self._offset(last.window), part)
        return slice_op(self._b, "tensor.insert_slice", [part, whole], offsets, shape_of(part))

    def _emit(self, each: Cut) -> tuple[Value, ...]:
        op = each.op
        self._b.location = op.location
        operands = [self._operand(each, number) for number in range(len(op.operands))]
        self._b.location = op.location
        types = map(self._type, op.results, each.results)
        results = tuple(Value(type_, op.location) for type_ in types)
        changed = self._attributes(each, results[0])
        if op.name == "tensor.pad" and results[0].type == operands[0].type:
            return (operands[0],)
        offset = self._offset(each.window) if _reads_index(each) else 0
        regions = tuple(tuple(_fresh(b, {}, each.loop, offset) for b in r) for r in op.regions)
        attributes = op.attributes.update(changed) if changed else op.attributes
        self._b.ops.append(
            replace(
                op, operands=(*operands,), results=results, attributes=attributes, regions=regions
            )
        )
        return results

    def _attributes(self, each: Cut, result: Value) -> Mapping[str, Attribute]:
        op, window, source = each.op, each.window, each.operands[0] if each.operands else None
        lists: dict[str, tuple[int, ...]] = {}
        if op.name == "tensor.expand_shape":
            lists["static_output_shape"] = shape_of(result)
        elif op.name == "tensor.extract_slice":
            lists["static_sizes"] = shape_of(result)
            lists["static_offsets"] = _with(op.get("static_offsets"), window.dim, 0)
        elif op.name == "tensor.pad" and source:
            padded, inner = window.rows(self._rows), source.rows(self._rows)
            low = inner.start + op.get("static_low")[window.dim] - padded.start
            high = len(padded) - len(inner) - low
            lists["static_low"] = _with(op.get("static_low"), window.dim, low)
            lists["static_high"] = _with(op.get("static_high"), window.dim, high)
        return {name: Attribute.integers(numbers) for name, numbers in lists.items()}

    def _operand(self, each: Cut, number: int) -> Value:
        value, window = each.op.operands[number], each.operands[number]
        if window is None:
            return value
        type_ = self._type(value, window)
        if number in each.unread:
            return self._b.value("tensor.empty", [], type_)
        offset: Index
        if value in self._parts:
            made, source = self._chain.made[value], self._parts[value]
            if source.type == type_:
                return source
            offset = window.rows(self._rows).start - made.rows(self._rows).start
        elif (maker := self._remaker(value)) and (again := cut(maker, 0, window)):
            return self._emit(again)[0]
        else:
            is_unwritten = window.is_within(self._chain.last.window)
            source = self._wholes.get(value, value) if is_unwritten else value
            offset = self._offset(window)
        offsets = _along(window, offset, value)
        sizes = _with(shape_of(value), window.dim, len(window.rows(self._rows)))
        return slice_op(self._b, "tensor.extract_slice", [source], offsets, sizes, type_)

    def _type(self, value: Value, window: Window) -> TensorType:
        assert isinstance(value.type, TensorType)
        shape = _with(shape_of(value), window.dim, len(window.rows(self._rows)))
        return replace(value.type, shape=shape)

    def _offset(self, window: Window) -> Index:
        first = window.rows(self._rows).start
        if self._trip is None:
            return first
        step = len(self._rows) * window.times // window.per
        if (step, first) not in self._offsets:
            map_ = {"map": Attribute(f"affine_map<(d0) -> (d0 * {step} + {first})>")}
            self._offsets[step, first] = self._b.value("affine.apply", [self._trip], INDEX, map_)
        return self._offsets[step, first]


def _with(numbers: tuple[int, ...], position: int, number: int) -> tuple[int, ...]:
    return (*numbers[:position], number, *numbers[position + 1 :])


def _along(window: Window, offset: Index, tensor: Value) -> list[Index]:
    return [offset if dim == window.dim else 0 for dim in range(len(shape_of(tensor)))]


def _reads_index(each: Cut) -> bool:
    return any(op.name == "linalg.index" and op.get("dim") == each.loop for op in each.op.walk())


def _fresh(block: Block, values: dict[Value, Value], loop: int | None, offset: Index) -> Block:
    """A copy with values of its own, in which the index of the loop that is cut has its offset."""
    b = Builder()
    values.update((old, replace(old)) for old in block.arguments)
    for op in block.ops:
        b.location = op.location
        operands = tuple(values.get(value, value) for value in op.operands)
        cut_ = None if op.indexing_maps else loop  # an inner linalg op has indices of its own
        regions = tuple(tuple(_fresh(each, values, cut_, offset) for each in r) for r in op.regions)
        values.update((old, replace(old)) for old in op.results)
        results = tuple(values[old] for old in op.results)
        b.ops.append(replace(op, operands=operands, results=results, regions=regions))
        if op.name == "linalg.index" and op.get("dim") == loop and offset != 0:
            values[op.result] = b.value("arith.addi", [*results, b.index(offset)], INDEX)
    return b.block([values[old] for old in block.arguments])
