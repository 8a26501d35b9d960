"""Steps that define and call functions, and the end of the entry function."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from insitu.verify.strategies.draft import Draft, Function
from insitu.verify.strategies.operands import argument_attributes, exact, extract_from, fill, pick
from insitu.verify.strategies.regions import open_results, results, some_tensors, unused
from insitu.verify.strategies.scalars import can_repeat, extent, most_trips, trip_count
from insitu.verify.strategies.table import step
from insitu.verify.strategies.values import Tensor, Value, listed, typed, types


def finish_entry(d: Draft) -> None:
    """Return all that nothing has read, and some tensors that have been read or updated."""
    if d.entry.results is not None:
        returned: Sequence[Value] = leave_function(d)
    else:
        for form, name in d.globals.items():
            if d.entry.stores:  # so that a wrong store shows in a result
                d.define(form, f"ml_program.global_load {name} : {form}")
        again = [tensor for tensor in d.tensors() if tensor.used and not tensor.blank]
        returned = [
            *unused(d),
            *(d.use(d.dice.among(again)) for _ in range(d.dice.choose(0, 1, 1, 2)) if again),
        ]
        d.emit(f"func.return {typed(*returned)}")
    if d.pairs:
        _pair_results(d, returned)
    d.finish(d.entry, d.place.lines, types(returned), "")


def _pair_results(d: Draft, returned: Sequence[Value]) -> None:
    """Promise that some results come back in arguments of their types, as JAX does."""
    mark = d.dice.choose("tf.aliasing_output = {} : i32", "iree.abi.output = {} : index")
    parameters = d.entry.parameters
    for position, result in enumerate(returned):
        fitting = [
            at
            for at, each in enumerate(parameters)
            if isinstance(each.value, Tensor) and not each.attributes
            if each.value.type == result.type
        ]
        if fitting and d.dice.chance(0.7):
            at = d.dice.choose(*fitting)
            parameters[at] = replace(parameters[at], attributes=f" {{{mark.format(position)}}}")
            d.hazards.add("result that is paired with an argument")


def leave_function(d: Draft) -> list[Tensor]:
    function = d.place.function
    if function.results is None:
        tensors, forms = open_results(d)
        if d.dice.chance(0.2):
            tensors, forms = [*tensors, tensors[0]], [*forms, forms[0]]
        function.results = forms
    else:
        tensors = results(d, function.results)
    if function is not d.entry:
        parameters = [parameter.value for parameter in function.parameters]
        if len(set(tensors)) < len(tensors):
            d.hazards.add("callee that returns one tensor twice")
        if any(tensor in parameters or tensor.origin == "a constant" for tensor in tensors):
            d.hazards.add("callee that returns an argument or a constant")
    d.emit(f"func.return {typed(*tensors)}")
    return tensors


@contextmanager
def _defining(d: Draft, operands: Sequence[Tensor], trips: int = 1) -> Iterator[Function]:
    """A function that takes tensors like these. The body is the caller's to write."""
    function = Function(d.name("f"), d.dice.label())
    visibility = "" if d.dice.chance(0.15) and not d.switches.constant else "private "
    repeats = d.place.repeats * trips
    with d.inside(
        "func.func", function=function, scope=[], start=0, loops=0, repeats=repeats
    ) as lines:
        for operand in operands:
            attributes = argument_attributes(d, operand.form) if d.dice.chance(0.3) else ""
            tensor = d.bind(operand.form, used=True)
            d.parameter(tensor, (), partial(exact, d, operand.form), attributes)
        yield function
    function.repeats //= d.place.repeats
    d.finish(function, lines, listed(function.results or ()), visibility)


def _call(d: Draft, function: Function, first: Sequence[Value] = ()) -> list[Tensor]:
    """A call with these leading operands, and others to match."""
    operands = [*first, *(p.fetch() for p in function.parameters[len(first) :])]
    caller, forms = d.place.function, function.results or ()
    caller.stores |= function.stores
    caller.repeats = max(caller.repeats, d.place.repeats * function.repeats)
    signature = f"({types(p.value for p in function.parameters)}) -> ({listed(forms)})"
    tensors = d.define_all(forms, f"func.call @{function.name}({listed(operands)}) : {signature}")
    for tensor in tensors:
        tensor.origin = "a call's result"
    return tensors


def call_with(function: Function, result: str) -> str:
    """The text of a call to a function with one result, with the operands that it asks for."""
    operands = listed(parameter.fetch() for parameter in function.parameters)
    signature = f"({types(p.value for p in function.parameters)}) -> {result}"
    return f"func.call @{function.name}({operands}) : {signature}"


@step(16, ops=4, nests=True)
def call(d: Draft) -> None:
    operands = some_tensors(d)
    with _defining(d, operands) as function:
        d.take_steps()
        leave_function(d)
    d.callees.append(function)
    _call(d, function, operands)
    if d.dice.chance(0.25):
        call_again(d)


@step(12)
def call_again(d: Draft) -> None:
    allowed = [
        function
        for function in d.callees
        if can_repeat(d, function.repeats) and not (function.stores and d.place.parallel)
    ]
    if allowed:
        _call(d, d.dice.among(allowed))
        d.hazards.add("callee with several calls")


@step(5, ops=4)
def declared_access(d: Draft) -> None:
    """A callee that says what it does to its argument, and keeps its word."""
    operand, access = pick(d, lambda form: form.rank), d.dice.choose("read", "write", "none")
    function = Function(d.name("f"))
    with d.inside("func.func", function=function, scope=[], start=0, loops=0) as lines:
        tensor = d.bind(operand.form)
        d.parameter(tensor, (), lambda: operand, f' {{bufferization.access = "{access}"}}')
        result: Value
        if access == "none":
            result = extent(d, tensor, 0)
        else:
            result = extract_from(d, tensor) if access == "read" else fill(d, tensor)
        d.emit(f"func.return {typed(result)}")
    d.finish(function, lines, result.type, "private ")
    text = call_with(function, result.type)
    if access == "write":
        d.update(operand, text)
    else:
        d.place.scope.append(d.compute(result.type, text))
    d.hazards.add("declared access")


@step(6, ops=12, nests=True, varies=True)
def recurse(d: Draft) -> None:
    """A function that calls itself, directly or through another, until its fuel runs out."""
    operands, most = some_tensors(d), min(most_trips(d), 3)
    forms = [operand.form for operand in operands]
    with _defining(d, operands, most + 1) as function:
        arguments, fuel = d.tensors(), d.bind_index(most + 1)
        d.parameter(fuel, (), partial(trip_count, d, most))
        function.results, function.sealed = forms, True
        callee = _relay(d, function, operands) if d.dice.chance(0.25) else function
        test = d.compute("i1", f"arith.cmpi ne, {fuel}, {d.constant(0)} : index")
        with d.inside("scf.if") as deeper:
            d.take_steps()
            rest = d.compute("index", f"arith.subi {fuel}, {d.constant(1)} : index")
            _call(d, callee, [*results(d, forms, arguments), rest])
            if d.dice.chance(0.5):
                d.take_steps()
            d.emit(f"scf.yield {typed(*results(d, forms))}")
        with d.inside("scf.if") as last:
            d.emit(f"scf.yield {typed(*results(d, forms))}")
        header = f"scf.if {test} -> ({listed(forms)}) {{"
        tensors = d.define_all(forms, header, *deeper, "} else {", *last, "}")
        d.emit(f"func.return {typed(*tensors)}")
    d.callees.append(function)
    _call(d, function, operands)
    d.hazards.add("recursion")


def _relay(d: Draft, target: Function, operands: Sequence[Tensor]) -> Function:
    with _defining(d, operands) as relay:
        arguments, fuel = d.tensors(), d.value("index")
        d.parameter(fuel, (), lambda: fuel)
        relay.results = target.results
        d.emit(f"func.return {typed(*_call(d, target, [*arguments, fuel]))}")
    return relay
