"""Steps in the linalg dialect."""

from __future__ import annotations

from insitu.verify.strategies import operands
from insitu.verify.strategies.draft import Draft
from insitu.verify.strategies.operands import cast, destination, empty, like, pick, static
from insitu.verify.strategies.scalars import combine, scalar
from insitu.verify.strategies.structured import binary, derive, generic, named, touch, whole
from insitu.verify.strategies.table import step
from insitu.verify.strategies.values import (
    MAX_ELEMENTS,
    Tensor,
    Value,
    affine_map,
    declared,
    is_float,
    listed,
    loops,
    typed,
)


@step(14)
def fill(d: Draft) -> None:
    operands.fill(d, pick(d, ragged=True))


@step(24)
def elementwise(d: Draft) -> None:
    source = pick(d)
    binary(d, source, destination(d, source.form))


@step(10, ops=2)
def unary(d: Draft) -> None:
    d.dice.choose(touch, derive)(d, pick(d, ragged=True))


@step(5)
def copy(d: Draft) -> None:
    source = pick(d)
    named(d, "copy", [source], destination(d, source.form))


@step(20, ops=3)
def pointwise(d: Draft) -> None:
    first = pick(d)
    reads_init = d.dice.chance(0.45)
    inputs = [first, *(like(d, first.form) for _ in range(d.dice.below(2)))]
    find = like if reads_init else destination
    outputs = [find(d, first.form) for _ in range(1 + d.dice.chance(0.2))]
    accesses = [list(map(whole, tensors)) for tensors in (inputs, outputs)]
    generic(d, *accesses, reads_init=reads_init, peeks=d.dice.chance(0.25))


@step(8, ops=3)
def reverse(d: Draft, source: Tensor | None = None, target: Tensor | None = None) -> Tensor:
    """Not elementwise, so it goes wrong if its input and its output share a buffer."""
    source = source or pick(d, lambda form: form.rank)
    *rest, last = loops(source.form.rank)
    backwards = (source, [*rest, f"{source.form.shape[-1] - 1} - {last}"])
    return generic(d, [backwards], [whole(target or destination(d, source.form))])[0]


@step(6, ops=3)
def sparse_write(d: Draft) -> None:
    """An output map that reaches only the diagonal, or every other element."""
    target = pick(d, lambda form: form.rank in (1, 2), (4,))
    size = min(target.form.shape) if target.form.rank == 2 else (target.form.size + 1) // 2
    results = ["d0", "d0"] if target.form.rank == 2 else ["d0 * 2"]
    if target.form.rank == 2 and len(set(target.form.shape)) > 1:
        size, results = target.form.shape[0], ["d0", "0"]
    source = like(d, target.form.shaped([size]))
    generic(d, [whole(source)], [(target, results)], iterators=["parallel"])
    d.hazards.add("partial write")


def _with_body(
    d: Draft, name: str, source: Tensor, target: Tensor, clause: str, reads: bool
) -> None:
    """`linalg.map` or `linalg.reduce`, whose bodies take an input and the init."""
    other = None if reads else scalar(d, source.form.element)
    with d.inside(name) as body:
        element, init = d.value(source.form.element), d.value(source.form.element)
        d.emit(f"linalg.yield {typed(combine(d, element, other or init))}")
    if reads:
        d.hazards.add("body that reads its init")
    header = f"{name} ins({typed(source)}) outs({typed(target)}){clause}"
    d.update(target, f"{header} ({declared([element, init])}) {{", *body, "}")


@step(7, ops=3)
def map_(d: Draft) -> None:
    source, reads = pick(d), d.dice.chance(0.5)
    target = (like if reads else destination)(d, source.form)
    _with_body(d, "linalg.map", source, cast(d, target, source.form), "", reads)


@step(7, ops=3)
def reduce(d: Draft) -> None:
    source = static(d, pick(d, lambda form: form.rank))
    at, shape = d.dice.below(source.form.rank), source.form.shape
    target = static(d, like(d, source.form.shaped(shape[:at] + shape[at + 1 :])))
    _with_body(d, "linalg.reduce", source, target, f" dimensions = [{at}]", True)


@step(6)
def transpose(d: Draft) -> None:
    source = static(d, pick(d, lambda form: form.rank > 1, (2, 2)))
    order = [*range(1, source.form.rank), 0]
    target = static(d, destination(d, source.form.shaped(source.form.shape[n] for n in order)))
    operands_ = f"ins({typed(source)}) outs({typed(target)})"
    d.update(target, f"linalg.transpose {operands_} permutation = {order}")


@step(6)
def broadcast(d: Draft, target: Tensor | None = None) -> Tensor:
    target = static(d, target or destination(d, pick(d, lambda form: form.rank).form))
    at, shape = d.dice.below(target.form.rank), target.form.shape
    source = static(d, like(d, target.form.shaped(shape[:at] + shape[at + 1 :])))
    operands_ = f"ins({typed(source)}) outs({typed(target)})"
    return d.update(target, f"linalg.broadcast {operands_} dimensions = [{at}]")


@step(9)
def contract(d: Draft, target: Tensor | None = None) -> Tensor:
    target = target or pick(d, lambda form: form.rank < 3, (2, 2))
    form = target.form
    inner = d.dice.choose(form.shape[-1] if form.rank and form.shape[-1] <= 4 else 2, 2, 4)
    if form.rank > 2 or form.size * inner > 2 * MAX_ELEMENTS:
        return generic(d, [whole(like(d, form))], [whole(target)], reads_init=True)[0]
    name, shapes = "dot", [[inner], [inner]]
    if form.rank == 2:
        name, shapes = "matmul", [[form.shape[0], inner], [inner, form.shape[1]]]
    elif form.rank and d.dice.chance(0.4):
        name, shapes = "conv_1d", [[form.size + inner - 1], [inner]]
    elif form.rank:
        name, shapes = "matvec", [[form.size, inner], [inner]]
    return named(d, name, [like(d, form.shaped(shape)) for shape in shapes], target)


@step(10, ops=3)
def softmax(d: Draft) -> None:
    form = pick(d, lambda form: form.rank).form.static()
    form = form if is_float(form.element) else form.of("f32")
    source = like(d, form)
    if d.dice.chance(0.75):  # an input that dies here
        source, target = static(d, derive(d, source)), empty(d, form)
        d.place.scope.remove(d.use(source))
    else:
        source, target = static(d, source), static(d, destination(d, form))
    operands_ = f"ins({typed(source)}) outs({typed(target)}) -> {form}"
    d.update(target, f"linalg.softmax dimension({d.dice.below(form.rank)}) {operands_}")


@step(4, ops=3)
def scalar_operand(d: Draft) -> None:
    target = pick(d, lambda form: form.rank, ragged=True)
    value, rank = scalar(d, target.form.element), target.form.rank
    with d.inside("linalg.generic") as body:
        arguments = [d.value(value.type), d.value(value.type)]
        d.emit(f"^bb0({declared(arguments)}):")
        d.emit(f"linalg.yield {typed(combine(d, *arguments))}")
    maps = f"indexing_maps = [{affine_map(rank, [])}, {affine_map(rank, loops(rank))}]"
    kinds = listed(['"parallel"'] * rank)
    header = f"linalg.generic {{{maps}, iterator_types = [{kinds}]}} ins({typed(value)})"
    d.update(target, f"{header} outs({typed(target)}) {{", *body, f"}} -> {target.type}")
    d.hazards.add("body that reads its init")


@step(4, ops=4)
def convert(d: Draft) -> None:
    """Elementwise, and yet its input's buffer may not fit its result."""
    source = pick(d)
    old = source.form.element
    if is_float(old):
        new, name = ("f64", "extf") if old == "f32" else ("f32", "truncf")
    else:
        new = d.dice.choose(*(each for each in ("f32", "i32", "i64", "i8") if each != old))
        name = "sitofp" if is_float(new) else "extsi" if int(new[1:]) > int(old[1:]) else "trunci"
    target = cast(d, destination(d, source.form.of(new)), source.form.of(new))
    with d.inside("linalg.map") as body:
        arguments = [d.value(old), d.value(new)]
        result = d.compute(new, f"arith.{name} {arguments[0]} : {old} to {new}")
        d.emit(f"linalg.yield {typed(result)}")
    header = f"linalg.map ins({typed(source)}) outs({typed(target)}) ({declared(arguments)}) {{"
    d.update(target, header, *body, "}")


@step(6, ops=2, one_shot=False)
def pack(d: Draft) -> None:
    """A pack, an unpack, or one after the other."""
    plain = static(d, pick(d, lambda form: form.rank in (1, 2), (4,)))
    at, tile = d.dice.below(plain.form.rank), d.dice.choose(2, 2, 3, 1)
    shape = list(plain.form.shape)
    padding: Value | None = scalar(d, plain.form.element) if shape[at] % tile else None
    shape[at] = -(-shape[at] // tile)
    form, tiles = (
        plain.form.shaped((*shape, tile)),
        f"inner_dims_pos = [{at}] inner_tiles = [{tile}]",
    )
    kind = d.dice.below(3)
    if kind < 2:
        target = static(d, destination(d, form))
        padded = f" padding_value({typed(padding)})" if padding else ""
        text = f"linalg.pack {plain}{padded} {tiles} into {target} : {plain.type} -> {form}"
        packed = d.update(target, text)
    else:
        packed = static(d, like(d, form))
    if kind > 0:
        target = static(d, destination(d, plain.form))
        text = f"linalg.unpack {d.use(packed)} {tiles} into {target} : {form} -> {target.type}"
        d.update(target, text)
