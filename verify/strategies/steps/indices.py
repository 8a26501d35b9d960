"""Steps whose indices are equal, or apart, only to one who forgets how a machine computes."""

from __future__ import annotations

from insitu.verify.strategies.draft import Draft
from insitu.verify.strategies.operands import extract_from, fill, insert_into, pick, static
from insitu.verify.strategies.scalars import condition, exactly, index, most_trips, scalar
from insitu.verify.strategies.steps.scf import loop
from insitu.verify.strategies.structured import touch
from insitu.verify.strategies.table import step
from insitu.verify.strategies.values import Index, Tensor, Value, declared, listed, typed
from insitu.verify.strategies.windows import extract_slice, insert_slice, rows


def _index_op(d: Draft, name: str, left: Value, right: Value | int) -> Value:
    right = d.constant(right) if isinstance(right, int) else right
    return d.compute("index", f"arith.{name} {left}, {right} : index")


def _widened(d: Draft, value: Value, cast: str = "index_castui") -> Value:
    return d.compute("index", f"arith.{cast} {value} : {value.type} to index")


def _equal_by_wrapping(d: Draft, value: Value) -> Value:
    """Another value that is the same small index, though not among unbounded integers."""
    kind = d.dice.below(4)
    if kind == 0:
        return _index_op(d, "addi", value, _index_op(d, "muli", d.constant(2**62), 4))
    if kind == 1:
        return _index_op(d, "addi", _index_op(d, "addi", value, -(2**63)), -(2**63))
    if kind == 2:
        text = f"arith.index_cast {_index_op(d, 'addi', value, 256)} : index to i8"
        return _widened(d, d.compute("i8", text), d.dice.choose("index_cast", "index_castui"))
    narrow = d.compute("i8", f"arith.index_cast {value} : index to i8")
    for amount in (127, 127, 2):
        narrow = d.compute("i8", f"arith.addi {narrow}, {d.constant(amount, 'i8')} : i8")
    return _widened(d, narrow)


@step(5, ops=7, one_shot=False)
def wraps_round(d: Draft) -> None:
    """A row is written, and the old one read at an index that only looks different."""
    whole = pick(d, lambda form: form.rank and form.shape[0] > 1)
    first = index(d, whole.form.shape[0])
    places = [first, _equal_by_wrapping(d, first)]
    if d.dice.chance(0.5):
        places.reverse()
    written, read = (rows(whole.form, place, 1) for place in places)
    insert_slice(d, touch(d, extract_slice(d, whole, written)), whole, written)
    d.place.scope.append(extract_from(d, d.use(extract_slice(d, whole, read))))
    d.hazards.add("index that wraps round")


@step(4, ops=6, one_shot=False)
def equal_bits(d: Draft) -> None:
    """A row moves between two offsets that only look the same."""
    whole = pick(d, lambda form: form.rank and form.shape[0] >= 4, (4,))
    if d.dice.chance(0.5):
        wide = 3 if whole.form.shape[0] >= 8 else 1
        places = [_widened(d, d.constant(-1, f"i{bits}")) for bits in (2, wide)]
    else:  # 3 and -1, and then 3 and 1
        ones = d.constant(-1, "i2")
        signed = _widened(d, ones, "index_cast")
        places = [_widened(d, ones), _index_op(d, "muli", signed, signed)]
    source, target = (rows(whole.form, place, 1) for place in places)
    insert_slice(d, extract_slice(d, whole, source), whole, target)
    d.hazards.add("integers of several widths")


@step(4, ops=14, varies=True)
def same_size_twice(d: Draft) -> None:
    """Two regions each work out the same size, for a temporary that could be made earlier."""
    state = pick(d, lambda form: form.size)
    twice, form = exactly(d, 4), state.form.shaped([2], [0])

    def body(counter: Index | None, states: list[Tensor]) -> list[Tensor]:
        size = _index_op(d, "divui", twice, 2)
        temporary = d.define(form, f"tensor.empty({size}) : {form}", blank=True, used=True)
        return [insert_into(d, states[0], extract_from(d, d.use(fill(d, temporary))))]

    for _ in range(2):
        d.write(state)
        if d.dice.chance(0.25):
            test = condition(d)
            with d.inside("scf.if") as lines:
                d.emit(f"scf.yield {typed(*body(None, [state]))}")
            header, other = f"scf.if {test} -> ({state.type}) {{", f"scf.yield {typed(state)}"
            state = d.define(state.form, header, *lines, "} else {", other, "}")
        else:
            (state,) = loop(d, [state], [state.form], most_trips(d), body)
    d.hazards.add("equal values in two regions")


@step(4, ops=6, one_shot=False)
def partial_padding(d: Draft) -> None:
    """The region of a pad has no meaning at the indices that are not padding."""
    source = static(d, pick(d, lambda form: form.rank and 0 < form.size <= 16, (4,)))
    old, rest = source.form, [0] * (source.form.rank - 1)
    divides = d.dice.chance(0.5)
    high = d.dice.below(2) if divides else 0
    form = old.shaped((old.shape[0] + 1 + high, *old.shape[1:]))
    one = old.shaped([1])
    table = d.define(one, f"tensor.splat {scalar(d, old.element)} : {one}", used=True)
    with d.inside("tensor.pad") as lines:
        counters = [d.value("index") for _ in form.shape]
        d.emit(f"^bb0({declared(counters)}):")
        at = counters[0]
        if divides:
            at = _index_op(d, "divsi", d.constant(0), _index_op(d, "subi", at, 1))
        value = d.compute(old.element, f"tensor.extract {table}[{at}] : {one}")
        d.emit(f"tensor.yield {typed(value)}")
    header = f"tensor.pad {source} low[{listed([1, *rest])}] high[{listed([high, *rest])}] {{"
    d.define(form, header, *lines, f"}} : {old} to {form}")
    d.hazards.add("pad whose region is undefined inside")
