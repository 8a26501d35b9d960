"""Steps with regions: the scf dialect, `affine.for` and `shape.assuming`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from insitu.verify.strategies.draft import Draft
from insitu.verify.strategies.operands import pick
from insitu.verify.strategies.regions import carried, open_results, results
from insitu.verify.strategies.scalars import can_repeat, condition, index, most_trips, trip_count
from insitu.verify.strategies.table import step
from insitu.verify.strategies.values import (
    Form,
    Index,
    Tensor,
    Value,
    assigned,
    declared,
    listed,
    typed,
)
from insitu.verify.strategies.windows import extract_slice, rows

Body = Callable[[Index, list[Tensor]], Sequence[Tensor]]  # from a trip's arguments to its yields


def loop(
    d: Draft,
    inits: Sequence[Tensor],
    forms: Sequence[Form],
    most: int,
    body: Body,
    *,
    affine: bool = False,
    is_constant: bool = False,
) -> list[Tensor]:
    trips: object = most
    if not affine or d.dice.chance(0.4):
        trips = d.constant(most) if is_constant else trip_count(d, most)
    dialect, steps = "affine", f"0 to {trips}"
    if not affine:
        dialect, steps = "scf", f"{d.constant(0)} to {trips} step {d.constant(1)}"
    with d.inside(f"{dialect}.for", trips=most) as lines:
        counter, arguments = d.bind_index(most), [d.bind(form, used=True) for form in forms]
        d.emit(f"{dialect}.yield {typed(*body(counter, arguments))}")
    header = f"{dialect}.for {counter} = {steps} iter_args({assigned(arguments, inits)})"
    return d.define_all(forms, f"{header} -> ({listed(forms)}) {{", *lines, "}")


@step(26, ops=5, nests=True)
def for_(d: Draft, affine: bool = False) -> None:
    inits, forms = carried(d)

    def body(counter: Index, arguments: list[Tensor]) -> list[Tensor]:
        d.take_steps()
        return results(d, forms, arguments)

    loop(d, inits, forms, most_trips(d), body, affine=affine)


@step(3, ops=5, nests=True, one_shot=False)
def affine_for(d: Draft) -> None:
    for_(d, affine=True)


def successor(d: Draft, counter: Value) -> Value:
    return d.compute("index", f"arith.addi {counter}, {d.constant(1)} : index")


def is_below(d: Draft, counter: Value, trips: Value) -> Value:
    return d.compute("i1", f"arith.cmpi ult, {counter}, {trips} : index")


@step(9, ops=7, nests=True, varies=True)
def while_(d: Draft) -> None:
    (inits, forms), most = carried(d), most_trips(d)
    trips = trip_count(d, most)
    with d.inside("scf.while", trips=most + 1) as before:
        tested, arguments = d.bind_index(most + 1), [d.bind(form, used=True) for form in forms]
        forwarded, passed = arguments, forms
        if d.dice.chance(0.6):
            d.take_steps()
            if d.dice.chance(0.5):
                forwarded, passed = open_results(d)
            else:
                forwarded = results(d, forms, arguments)
        d.emit(f"scf.condition({is_below(d, tested, trips)}) {typed(tested, *forwarded)}")
    if list(map(str, passed)) != list(map(str, forms)):
        d.hazards.add("while loop with two lists of types")
    with d.inside("scf.while", trips=most) as after:
        counter, received = d.bind_index(most), [d.bind(form, used=True) for form in passed]
        d.emit(f"^bb0({declared([counter, *received])}):")
        d.take_steps()
        yielded = results(d, forms, received if passed == forms else ())
        d.emit(f"scf.yield {typed(successor(d, counter), *yielded)}")
    signature = f"({listed(['index', *forms])}) -> ({listed(['index', *passed])})"
    header = f"scf.while ({assigned([tested, *arguments], [d.constant(0), *inits])}) : {signature}"
    names = [d.bind_index(most + 1), *map(d.bind, passed)]
    d.emit(f"{listed(names)} = {header} {{", *before, "} do {", *after, "}")


def _arms(d: Draft, owner: str, count: int) -> tuple[list[list[str]], list[Form]]:
    arms: list[list[str]] = []
    forms: list[Form] = []
    for _ in range(count):
        with d.inside(owner) as lines:
            if not arms or not d.dice.chance(0.4):
                d.take_steps()
            tensors, forms = (results(d, forms), forms) if arms else open_results(d)
            d.emit(f"scf.yield {typed(*tensors)}")
        arms.append(lines)
    return arms, forms


def _joined(tensors: list[Tensor]) -> None:
    for tensor in tensors:
        tensor.origin = "one of several tensors"


@step(18, ops=4, nests=True, varies=True)
def if_(d: Draft) -> None:
    test = condition(d)
    (first, second), forms = _arms(d, "scf.if", 2)
    header = f"scf.if {test} -> ({listed(forms)}) {{"
    _joined(d.define_all(forms, header, *first, "} else {", *second, "}"))


@step(5, ops=5, nests=True, varies=True)
def index_switch(d: Draft) -> None:
    count = d.dice.between(2, 3)
    flag = index(d, count)
    arms, forms = _arms(d, "scf.index_switch", count)
    heads = [*(f"case {case} {{" for case in range(count - 1)), "default {"]
    lines = [line for head, arm in zip(heads, arms, strict=True) for line in (head, *arm, "}")]
    _joined(d.define_all(forms, f"scf.index_switch {flag} -> {listed(forms)}", *lines))


@step(5, ops=3, nests=True)
def execute_region(d: Draft) -> None:
    (body,), forms = _arms(d, "scf.execute_region", 1)
    d.define_all(forms, f"scf.execute_region -> ({listed(forms)}) {{", *body, "}")


@step(2, ops=4, nests=True)
def assuming(d: Draft) -> None:
    witness = d.compute("!shape.witness", "shape.const_witness true")
    with d.inside("shape.assuming") as lines:
        d.take_steps()
        tensors, forms = open_results(d)
        d.emit(f"shape.assuming_yield {typed(*tensors)}")
    d.define_all(forms, f"shape.assuming {witness} -> ({listed(forms)}) {{", *lines, "}")


@step(9, ops=6, nests=True)
def forall(d: Draft) -> None:
    """Each iteration inserts its own tile of the shared output, and mostly sees no more of it."""
    init = pick(d, lambda form: form.rank)
    form, size = init.form, init.form.shape[0]
    trips = d.dice.choose(
        *(n for n in (2, 2, 3, 4, 1) if n == 1 or (n <= size and can_repeat(d, n)))
    )
    tile, interleaved = size // trips, d.dice.chance(0.2)
    d.write(init)
    with d.inside("scf.forall", trips=trips, parallel=True) as lines:
        counter, shared = d.bind_index(trips), d.bind(form, used=True)
        if d.switches.one_shot or not d.dice.chance(0.25):
            d.place.scope.remove(shared)
        offset: Value = counter
        if tile > 1 and not interleaved:
            offset = d.bind_index((trips - 1) * tile + 1)
            d.emit(f"{offset} = affine.apply affine_map<(d0) -> (d0 * {tile})>({counter})")
        window = rows(form, offset, tile, trips if interleaved else 1)
        part = d.use(extract_slice(d, init if d.dice.chance(0.15) else shared, window))
        part.home = None
        d.take_steps()
        (result,) = results(d, [window.part], [part])
        insert = f"{result} into {shared}{window.text} : {result.type} into {form}"
        d.emit("scf.forall.in_parallel {", f"tensor.parallel_insert_slice {insert}", "}")
    header = f"scf.forall ({counter}) in ({trips}) shared_outs({shared} = {init}) -> ({form}) {{"
    d.define(form, header, *lines, "}")
