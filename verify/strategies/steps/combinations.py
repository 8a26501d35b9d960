"""More chances to save a copy or a buffer: those that take several moves at once, or a liberty."""

from __future__ import annotations

from insitu.verify.strategies import operands
from insitu.verify.strategies.draft import Draft
from insitu.verify.strategies.operands import cast, empty, exact, extract_from, like, pick, static
from insitu.verify.strategies.scalars import condition, index, most_trips
from insitu.verify.strategies.steps import linalg, ml_program, tensor
from insitu.verify.strategies.steps.scf import loop
from insitu.verify.strategies.structured import binary, derive, generic, touch, whole
from insitu.verify.strategies.table import step
from insitu.verify.strategies.values import (
    MAX_ELEMENTS,
    Index,
    Tensor,
    Value,
    affine_map,
    declared,
    listed,
    loops,
    typed,
    types,
)
from insitu.verify.strategies.windows import extract_slice, insert_slice, rows


def _small(d: Draft) -> Tensor:
    return pick(d, lambda form: form.rank in (1, 2) and form.size <= MAX_ELEMENTS // 4, (2, 2))


@step(9, ops=9)
def chain(d: Draft) -> None:
    """A product, elementwise ops on it, and then a place where all of that could have been done."""
    source = _small(d)
    form, shared = source.form, empty(d, source.form)

    def branch() -> Tensor:
        value = linalg.contract(d, operands.fill(d, shared))
        for _ in range(d.dice.between(1, 2)):
            value = binary(d, value, shared if d.dice.chance(0.5) else empty(d, form))
        return value

    part, kind = branch(), d.dice.below(4)
    if kind < 2:
        tensor.concat(d, part, branch() if kind else source)
    elif kind == 2:
        tensor.pad(d, part)
    else:
        target = like(d, form.shaped((2 * form.shape[0], *form.shape[1:])))
        window = rows(target.form, index(d, form.shape[0] + 1), form.shape[0])
        insert_slice(d, static(d, part), target, window)
    d.hazards.add("chain that ends in a larger tensor")


@step(3, ops=7)
def growing_concat(d: Draft) -> None:
    """A concat starts with the parts of an earlier one, and a temporary comes between them."""
    first = static(d, _small(d))
    form = first.form
    parts = [derive(d, first) if d.dice.chance(0.5) else exact(d, form) for _ in range(3)]
    for count in (2, 3):
        taken = [d.use(static(d, part)) for part in parts[:count]]
        joined = form.shaped((count * form.shape[0], *form.shape[1:]))
        text = f"tensor.concat dim(0) {listed(taken)} : ({types(taken)}) -> {joined}"
        result = d.define(joined, text)
        if count == 2:
            d.place.scope.append(extract_from(d, d.use(derive(d, result))))
    d.hazards.add("concat that extends another")


@step(5, ops=10)
def layers(d: Draft) -> None:
    """Values of one size that each die at the next, which cannot be computed over them."""
    value = _small(d)
    for _ in range(d.dice.between(2, 4)):
        value = linalg.reverse(d, value, empty(d, value.form))


@step(8, ops=10)
def late_offset(d: Draft) -> None:
    """The offset is read from a tensor, and clamped, only once the row has been computed."""
    target = pick(d, lambda form: form.rank and form.shape[0] > 1)
    size, type_ = target.form.shape[0], "tensor<1xindex>"
    table = d.compute(type_, f"tensor.from_elements {index(d, size + 1)} : {type_}")

    def offset() -> Value:
        read = d.compute("index", f"tensor.extract {table}[{d.constant(0)}] : {type_}")
        return d.compute("index", f"arith.minsi {read}, {d.constant(size - 1)} : index")

    if d.dice.chance(0.5):
        row = d.dice.choose(touch, derive)(
            d, extract_slice(d, target, rows(target.form, offset(), 1))
        )
    else:
        row = derive(d, exact(d, rows(target.form, 0, 1).part))
    if d.dice.chance(0.3):  # so that a second read need not give the same
        text = f"tensor.insert {index(d, size)} into {table}[{d.constant(0)}] : {type_}"
        table = d.compute(type_, text)
    insert_slice(d, row, target, rows(target.form, offset(), 1))
    d.hazards.add("offset that is read from a tensor")


def _moved(d: Draft, source: Tensor, results: list[str], target: Tensor) -> Tensor:
    """A `linalg.generic` that only moves elements: those that `results` pick from the source."""
    rank, arguments = target.form.rank, [d.value(source.form.element) for _ in range(2)]
    maps = listed([affine_map(rank, results), affine_map(rank, loops(rank))])
    kinds = listed(['"parallel"'] * rank)
    return d.update(
        target,
        f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}} "
        f"ins({typed(d.use(source))}) outs({typed(target)}) {{",
        f"^bb0({declared(arguments)}):",
        f"linalg.yield {typed(arguments[0])}",
        f"}} -> {target.type}",
    )


@step(14, ops=6)
def could_be_a_view(d: Draft) -> None:
    """A copy, transpose or broadcast, after which either side is read, written or reshaped."""
    source = _small(d)
    form, kind = source.form, d.dice.below(5)
    shape, results, clause = list(form.shape), loops(form.rank), ""
    if kind in (1, 2) and form.rank == 2:
        shape, results, clause = shape[::-1], results[::-1], "transpose permutation = [1, 0]"
    elif kind:
        at = d.dice.below(form.rank + 1)
        shape.insert(at, d.dice.choose(1, 2, 3))
        results = [name for n, name in enumerate(loops(form.rank + 1)) if n != at]
        clause = f"broadcast dimensions = [{at}]"
    is_named = bool(clause) and d.dice.chance(0.5)
    target = empty(d, form.shaped(shape) if clause else form)
    if is_named:
        name, _, clause = clause.partition(" ")
        text = f"linalg.{name} ins({typed(static(d, source))}) outs({typed(target)}) {clause}"
        result = d.update(target, text)
    else:
        result = _moved(d, source, results, target)
    if d.dice.chance(0.3):
        touch(d, source)
    use = d.dice.below(5)
    if use < 3:
        (derive if use else touch)(d, d.use(result))
    elif use == 3 and result.form.rank > 1 and not result.form.dynamic:
        flat, groups = form.shaped([result.form.size]), [list(range(result.form.rank))]
        text = f"tensor.collapse_shape {d.use(result)} {groups} : {result.type} into {flat}"
        d.define(flat, text, origin="a view")
    d.hazards.add("op that only moves elements")


@step(7, ops=4)
def partly_needed(d: Draft) -> None:
    """An update needs a copy, but covers most of it, or most of the result is never read."""
    old = pick(d, lambda form: form.rank and form.shape[0] > 2 and form.size >= 16, (6, 4))
    size = old.form.shape[0]
    count = size - d.dice.between(1, 2)
    window = rows(old.form, d.dice.below(size - count + 1), count)
    new = (
        insert_slice(d, exact(d, window.part), old, window) if d.dice.chance(0.6) else touch(d, old)
    )
    if d.dice.chance(0.5):
        extract_slice(d, new, rows(old.form, d.dice.below(size - 1), 2))
    d.place.scope.append(extract_from(d, d.use(old)))


@step(5, ops=6)
def global_in_place(d: Draft) -> None:
    if d.place.parallel:
        return
    name = ml_program.variable(d, d.base)
    old = d.define(d.base, f"ml_program.global_load {name} : {d.base}", origin="a loaded global")
    window = rows(d.base, index(d, d.base.shape[0]), 1)
    if d.dice.chance(0.6):
        new = insert_slice(d, derive(d, exact(d, window.part)), old, window)
    else:
        new = touch(d, old)
    if d.dice.chance(0.2):  # the global still has its old value here
        ml_program.load(d)
    d.emit(f"ml_program.global_store {name} = {d.use(new)} : {d.base}")
    d.place.function.stores = True
    d.hazards.add("global that is loaded, updated and stored")


@step(5, ops=10, varies=True)
def bounded_tiles(d: Draft) -> None:
    """The last tile is short, so each trip's temporary has a dynamic size with a bound."""
    source = pick(d, lambda form: form.rank == 1 and 2 < form.size <= 12, (6,))
    size, state = source.form.size, like(d, source.form)
    tile, part = size // 2 + 1, source.form.shaped([1], [0])

    def body(counter: Index, states: list[Tensor]) -> list[Tensor]:
        start = d.compute("index", f"affine.apply {affine_map(1, [f'd0 * {tile}'])}({counter})")
        count = d.compute("index", f"affine.min {affine_map(1, [f'{size} - d0', tile])}({start})")
        window = f"[{start}] [{count}] [1]"
        with d.inside(lines=d.place.lines):  # no other step may take these sizes for constants
            piece = d.define(
                part, f"tensor.extract_slice {source}{window} : {source.type} to {part}"
            )
            temporary = d.define(part, f"tensor.empty({count}) : {part}", blank=True)
            text = f"linalg.add ins({typed(piece, piece)}) outs({typed(temporary)}) -> {part}"
            doubled = d.update(temporary, text)
            value = extract_from(d, doubled)
        if d.dice.chance(0.6):
            return [operands.insert_into(d, states[0], value)]
        text = f"tensor.insert_slice {doubled} into {states[0]}{window} : {part} into {state.type}"
        return [d.update(states[0], text)]

    d.write(state)
    loop(d, [state], [state.form], min(2, most_trips(d)), body)
    d.hazards.add("dynamic size with a bound")


@step(7, ops=4, varies=True)
def guarded_update(d: Draft) -> None:
    """A select between a tensor and its own update, once or on each trip of a loop."""

    def guarded(counter: Index | None, states: list[Tensor]) -> list[Tensor]:
        (old,), test = states, condition(d) if d.dice.chance(0.5) else None
        new = touch(d, old) if d.dice.chance(0.7) else generic(d, [whole(old)], [whole(old)])[0]
        new = touch(d, new) if d.dice.chance(0.25) else new
        sides = [cast(d, d.use(new), old.form), old][:: d.dice.choose(1, 1, -1)]
        text = f"arith.select {test or condition(d)}, {listed(sides)} : {old.type}"
        return [d.define(old.form, text, origin="one of several tensors")]

    first = pick(d, lambda form: form.size)
    if d.dice.chance(0.5):
        d.write(first)
        loop(d, [first], [first.form], most_trips(d), guarded)
    else:
        guarded(None, [first])
    d.hazards.add("select between a tensor and its update")
