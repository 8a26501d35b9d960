"""Loops, branches, tuples and barriers. Tensors of rank 0 pass through them as scalars."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from insitu.ir.attributes import Attribute
from insitu.ir.front_ends.stablehlo.attributes import keyword
from insitu.ir.front_ends.stablehlo.elements import bits_of, element_of, kind_of, rank_of, signless
from insitu.ir.front_ends.stablehlo.lowering import Lowered, Lowering, lowers, refusal
from insitu.ir.program import Op, Region, Value
from insitu.ir.types import Type


def _passed_type(value: Value) -> Type:
    return signless(value.type if rank_of(value) else element_of(value))


def _passed(e: Lowering, values: Sequence[Value], types: Sequence[Type]) -> list[Value]:
    return [
        e.retyped(e.tensor(value), type_) if rank_of(value) else e.element(value)
        for value, type_ in zip(values, types, strict=True)
    ]


@lowers("if", "case")
def _branch(e: Lowering, op: Op) -> Sequence[Lowered]:
    """An index that is out of range picks the last case."""
    types, choice = [_passed_type(result) for result in op.results], e.element(op.operands[0])

    def arm(region: Region, _: list[Value]) -> list[Value]:
        return _passed(e, e.inline(region, []), types)

    arms = [partial(arm, region) for region in op.regions]
    if op.name == "stablehlo.if":
        return e.branch("scf.if", choice, types, arms).results
    if len(arms) == 2:
        return e.branch("scf.if", e.compare("eq", choice, 0), types, arms).results
    cases, index = {"cases": Attribute.integers(range(len(arms) - 1))}, op.operands[0]
    default_first = [arms[-1], *arms[:-1]]
    return e.branch(
        "scf.index_switch", e.element_as_index(index), types, default_first, cases
    ).results


@lowers("while")
def _while(e: Lowering, op: Op) -> Sequence[Lowered]:
    """What the body only passes on is not carried, and a loop that counts becomes an `scf.for`."""
    test, body = (region[0] for region in op.regions)
    changing = []
    for position, init in enumerate(op.operands):
        if body.terminator.operands[position] is body.arguments[position]:
            for value in (test.arguments, body.arguments, op.results):
                e.alias(value[position], init)
        else:
            changing.append(position)
    counted = _counted(e, op, changing)
    carried = [position for position in changing if not counted or position != counted[0]]
    types = [_passed_type(op.results[position]) for position in carried]
    inits = _passed(e, [op.operands[position] for position in carried], types)

    def enter(region: Region, positions: Sequence[int], given: list[Value]) -> Sequence[Value]:
        by_position = dict(zip(positions, given, strict=True))
        return e.inline(region, [by_position.get(at) for at in range(len(op.operands))])

    def trip(positions: Sequence[int], given: list[Value]) -> list[Value]:
        returned = enter(op.regions[1], positions, given)
        return _passed(e, [returned[position] for position in carried], types)

    def goes_on(given: list[Value]) -> list[Value]:
        return [e.element(enter(op.regions[0], carried, given)[0]), *given]

    if counted:
        counter, stop = counted
        start = e.element(op.operands[counter])
        results = e.loop(start, stop, inits, partial(trip, [counter, *carried]))
        e.bind(op.results[counter], e.apply("maxsi", start, stop))
    else:
        regions = [
            e.region(types, goes_on, "scf.condition"),
            e.region(types, partial(trip, carried), "scf.yield"),
        ]
        results = e.op("scf.while", inits, types, None, regions).results
    for position, result in zip(carried, results, strict=True):
        e.bind(op.results[position], result)
    return ()


def _counted(e: Lowering, op: Op, changing: Sequence[int]) -> tuple[int, Value] | None:
    """For `while i < stop: i += 1`, the position of `i` and the value of `stop`."""
    test, body = (region[0] for region in op.regions)
    computing = [inner for inner in test.ops[:-1] if inner.name != "stablehlo.constant"]
    if [inner.name for inner in computing] != ["stablehlo.compare"]:
        return None
    (comparison,) = computing
    counter, stop = comparison.operands
    varying = [test.arguments[position] for position in changing]
    if (
        test.terminator.operands != comparison.results
        or keyword(comparison, "comparison_direction") != "LT"
        or keyword(comparison, "compare_type") == "UNSIGNED"
        or kind_of(element_of(counter)) != "signed"
        or bits_of(element_of(counter)) < 32
        or counter not in varying
        or stop in varying
    ):
        return None
    position = test.arguments.index(counter)
    within = {result: inner for inner in body.ops for result in inner.results}
    step = within.get(body.terminator.operands[position])
    if step is None or step.name != "stablehlo.add":
        return None
    added = [operand for operand in step.operands if operand is not body.arguments[position]]
    one = within.get(added[0], e.definitions.get(added[0])) if len(added) == 1 else None
    if one is None or one.name != "stablehlo.constant":
        return None
    if (splat := one.attributes["value"].splat) is None or splat.value != 1:
        return None
    for inner in test.ops:
        if stop in inner.results:
            e.lower(inner)
    return position, e.element(stop)


@lowers("optimization_barrier", "sdy.sharding_constraint")
def _barrier(e: Lowering, op: Op) -> Sequence[Lowered]:
    """It has kept `cse` from merging what `jax.checkpoint` computes twice, and can now go."""
    for result, operand in zip(op.results, op.operands, strict=True):
        e.alias(result, operand)
    return ()


@lowers("tuple")
def _tuple(e: Lowering, op: Op) -> Sequence[Lowered]:
    return ()


@lowers("get_tuple_element")
def _get_tuple_element(e: Lowering, op: Op) -> Sequence[Lowered]:
    whole = e.definitions.get(op.operands[0])
    if whole is None or whole.name != "stablehlo.tuple":
        raise refusal(op, "its tuple is not built by a 'stablehlo.tuple' of this function")
    member = whole.operands[op.get("index")]
    e.alias(op.result, member)
    if member in e.definitions:
        e.definitions[op.result] = e.definitions[member]
    return ()
