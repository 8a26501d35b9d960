"""Operands that are not tensors. The simplest is an argument, which takes no op."""

from __future__ import annotations

from insitu.verify.strategies.draft import Draft
from insitu.verify.strategies.values import Index, Tensor, Value, is_float

_MAX_REPEATS = 24  # of any one block, which keeps runs short


def scalar(d: Draft, element: str) -> Value:
    known = [value for value in d.place.scope if value.type == element]
    counters = _indices(d) if d.place.loops and not is_float(element) else []
    kind = d.dice.below(8)
    if known and kind in (1, 2, 3):
        value = d.dice.among(known)
        value.used = True
        return value
    if counters and kind in (4, 5):
        return d.compute(element, f"arith.index_cast {counters[-1]} : index to {element}")
    if kind >= 5 or d.place.function.sealed:
        return d.constant(d.numbers(element), element)
    value = d.value(element, "%s")
    d.parameter(value, [d.numbers(element)], lambda: scalar(d, element))
    return value


def index(d: Draft, bound: int) -> Value:
    """A value that lies in range(bound) on every run."""
    known, kind = _indices(d), d.dice.below(8)
    fitting = [value for value in known if value.bound <= bound]
    if fitting and kind in (1, 2, 3):
        return d.dice.among(fitting)
    if known and kind == 4:
        return _derived(d, d.dice.among(known), bound)
    first = d.dice.below(bound)
    if kind >= 5 or d.place.function.sealed:
        return d.constant(first)
    value = d.bind_index(bound)
    d.parameter(value, [first, bound - 1 - d.dice.below(bound)], lambda: index(d, bound))
    return value


def _derived(d: Draft, source: Index, bound: int) -> Value:
    room = bound - source.bound
    if room < 0:
        text = f"arith.remui {source}, {d.constant(bound)} : index"
    elif 2 * source.bound <= bound and d.dice.chance(0.4):
        text = f"affine.apply affine_map<(d0) -> (d0 * 2 + {d.dice.below(2)})>({source})"
    elif room and d.dice.chance(0.6):
        text = f"arith.addi {source}, {d.constant(d.dice.between(1, room))} : index"
    else:
        text = f"arith.subi {d.constant(bound - 1)}, {source} : index"
    value = d.bind_index(bound)
    d.emit(f"{value} = {text}")
    return value


def exactly(d: Draft, number: int) -> Value:
    """This number on every run, though the program may not say so."""
    if d.dice.chance(0.3) or d.place.function.sealed:
        return d.constant(number)
    value = d.value("index", "%n")
    d.parameter(value, [number], lambda: exactly(d, number))
    return value


def extent(d: Draft, tensor: Tensor, dimension: int) -> Value:
    return d.compute("index", f"tensor.dim {tensor}, {d.constant(dimension)} : {tensor.type}")


def condition(d: Draft) -> Value:
    known = _indices(d)
    if known and (d.dice.chance(0.6 if d.place.loops else 0.2) or d.place.function.sealed):
        tested = d.dice.among(known)
        test, other = d.dice.choose("eq", "ne", "ule"), d.constant(d.dice.below(tested.bound))
        return d.compute("i1", f"arith.cmpi {test}, {tested}, {other} : index")
    value, first = d.value("i1", "%b"), not d.dice.chance(0.5)
    d.parameter(value, [first, not first], lambda: condition(d))
    return value


def most_trips(d: Draft) -> int:
    return max(1, min(d.dice.choose(2, 2, 3, 3, 4, 5, 1), _MAX_REPEATS // d.place.repeats))


def trip_count(d: Draft, most: int) -> Value:
    """A number of trips, up to `most`."""
    if d.switches.constant or d.place.function.sealed or d.dice.chance(0.4):
        trips = 0 if d.dice.chance(0.06) else most
        value, samples = d.constant(trips), [trips]
    else:
        value, samples = d.value("index", "%n"), [most, d.dice.below(most)]
        d.parameter(value, samples, lambda: trip_count(d, most))
    if 0 in samples:
        d.hazards.add("loop of no trips")
    return value


def can_repeat(d: Draft, times: int) -> bool:
    return d.place.repeats * times <= _MAX_REPEATS


def combine(d: Draft, left: Value, right: Value) -> Value:
    """Arithmetic that is defined on all operands, and loses little of either."""
    names = ("addf", "subf") if is_float(left.type) else ("addi", "addi", "subi", "muli", "xori")
    name = names[0] if left is right else d.dice.choose(*names)
    return d.compute(left.type, f"arith.{name} {left}, {right} : {left.type}")


def _indices(d: Draft) -> list[Index]:
    return [value for value in d.place.scope if isinstance(value, Index)]
