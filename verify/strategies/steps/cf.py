"""Steps that add blocks to a region."""

from __future__ import annotations

from collections.abc import Sequence

from insitu.verify.strategies.draft import Draft
from insitu.verify.strategies.operands import exact
from insitu.verify.strategies.regions import carried, open_results, results, some_tensors
from insitu.verify.strategies.scalars import condition, index, most_trips, trip_count
from insitu.verify.strategies.steps.func import leave_function
from insitu.verify.strategies.steps.scf import is_below, successor
from insitu.verify.strategies.table import step
from insitu.verify.strategies.values import Form, Value, declared, listed, typed


def _takes_blocks(d: Draft) -> bool:
    return d.place.owner in ("func.func", "scf.execute_region")


def _edge(block: str, values: Sequence[Value] = ()) -> str:
    return f"{block}({typed(*values)})" if values else block


def _start(d: Draft, block: str, arguments: Sequence[Value] = ()) -> None:
    d.emit(f"{block}({declared(arguments)}):" if arguments else f"{block}:")
    d.hazards.add("several blocks")


def _arm(d: Draft, join: str, forms: list[Form] | None) -> tuple[str, list[str], list[Form]]:
    """A block that ends at the join: an edge to it, its text, and the forms that it passes on."""
    block, passed = d.name("^bb"), some_tensors(d) if d.dice.chance(0.3) else []
    with d.inside() as lines:
        _start(d, block, [d.bind(tensor.form, used=True) for tensor in passed])
        d.take_steps()
        tensors, forms = open_results(d) if forms is None else (results(d, forms), forms)
        d.emit(f"cf.br {_edge(join, tensors)}")
    return _edge(block, passed), lines, forms


def _fork(d: Draft, ways: int) -> None:
    if not _takes_blocks(d):
        return
    join = d.name("^bb")
    edge, lines, forms = _arm(d, join, None)
    edges = [edge]
    while len(edges) < ways:
        if d.dice.chance(0.5):
            edge, more, _ = _arm(d, join, forms)
            edges.append(edge)
            lines += more
        else:
            edges.append(_edge(join, [exact(d, form) for form in forms]))
    if d.dice.chance(0.08) and not d.switches.one_shot:
        with d.inside() as unreachable:
            d.emit(f"{d.name('^bb')}:")
            d.emit(f"cf.br {_edge(join, results(d, forms))}")
        lines += unreachable
        d.hazards.add("unreachable block")
    if ways == 2:
        d.emit(f"cf.cond_br {condition(d)}, {listed(edges)}", *lines)
    else:
        flag = d.compute("i32", f"arith.index_cast {index(d, ways)} : index to i32")
        cases = (
            f"{case}: {edge}"
            for case, edge in zip(["default", *range(ways - 1)], edges, strict=True)
        )
        d.emit(f"cf.switch {flag} : i32, [{listed(cases)}]", *lines)
    _start(d, join, [d.bind(form, origin="one of several tensors") for form in forms])


@step(10, ops=4, nests=True, varies=True)
def branch(d: Draft) -> None:
    _fork(d, 2)


@step(3, ops=6, nests=True, varies=True, one_shot=False)
def switch(d: Draft) -> None:
    _fork(d, 3)


@step(3, varies=True)
def jump(d: Draft) -> None:
    if _takes_blocks(d):
        block, passed = d.name("^bb"), some_tensors(d) if d.dice.chance(0.5) else []
        d.emit(f"cf.br {_edge(block, passed)}")
        _start(d, block, [d.bind(tensor.form) for tensor in passed])


@step(8, ops=8, nests=True, varies=True)
def cycle(d: Draft) -> None:
    """A loop of two blocks. If it may be entered at either, neither dominates the other."""
    if not _takes_blocks(d):
        return
    (inits, forms), most = carried(d), most_trips(d)
    trips, entering = trip_count(d, most), [d.constant(0), *inits]
    head, body, end = d.name("^bb"), d.name("^bb"), d.name("^bb")
    two_entries = d.dice.chance(0.2)
    if two_entries:
        d.emit(f"cf.cond_br {condition(d)}, {_edge(head, entering)}, {_edge(body, entering)}")
        d.hazards.add("cycle with two entries")
    else:
        d.emit(f"cf.br {_edge(head, entering)}")
    tested, arguments = d.bind_index(most + 1), [d.bind(form) for form in forms]
    _start(d, head, [tested, *arguments])
    passes = two_entries or d.dice.chance(0.3)
    edge = _edge(body, [tested, *arguments] if passes else [])
    d.emit(f"cf.cond_br {is_below(d, tested, trips)}, {edge}, {end}")
    visible = d.place.scope[: -1 - len(forms)] if two_entries else list(d.place.scope)
    with d.inside(trips=most, scope=visible, start=len(visible)) as lines:
        counter = d.bind_index(most) if passes else tested
        received = [d.bind(form, used=True) for form in forms] if passes else arguments
        _start(d, body, [counter, *received] if passes else [])
        d.take_steps()
        yielded = results(d, forms, received)
        d.emit(f"cf.br {_edge(head, [successor(d, counter), *yielded])}")
    d.emit(*lines)
    _start(d, end)
    for argument in arguments:
        argument.used = False
    d.hazards.add("cycle of blocks")


@step(3, ops=4, nests=True, varies=True)
def early_return(d: Draft) -> None:
    if d.place.owner != "func.func":
        return
    leave, stay = d.name("^bb"), d.name("^bb")
    d.emit(f"cf.cond_br {condition(d)}, {leave}, {stay}")
    with d.inside() as lines:
        _start(d, leave)
        d.take_steps()
        leave_function(d)
    d.emit(*lines)
    _start(d, stay)
    d.hazards.add("several returns")
