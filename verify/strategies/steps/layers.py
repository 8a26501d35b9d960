"""Chains of layers, as in a network: wide in the middle, so that it pays to run them in slices."""

from __future__ import annotations

from insitu.verify.strategies.draft import Draft
from insitu.verify.strategies.operands import empty, filled, fresh
from insitu.verify.strategies.scalars import scalar
from insitu.verify.strategies.structured import generic, whole
from insitu.verify.strategies.table import step
from insitu.verify.strategies.values import Form, Tensor, typed

_WITH_A_REDUCTION = ("parallel", "parallel", "reduction")


@step(6, ops=24)
def layers(d: Draft) -> None:
    chain(d, d.dice.between(2, 5), rows=d.dice.choose(6, 8, 9, 12))


def chain(d: Draft, count: int, rows: int) -> None:
    """Between two products, so that it can start and end narrow."""
    scope = d.place.scope
    source = fresh(d, Form(d.base.element, (rows, d.dice.between(1, 3))))
    start, made = len(scope), [_product(d, source, d.dice.between(3, 6))]
    for _ in range(count - 1):
        layer = d.dice.choose(*_LAYERS)
        alike = [each for each in made[:-1] if each.form == made[-1].form]
        if alike and d.dice.chance(0.4):
            operands = [whole(d.dice.among(alike)), whole(made[-1])]
            made += generic(d, operands, [whole(empty(d, made[-1].form))])
        else:
            made.append(layer(d, made[-1]))
    last = _product(d, made[-1], d.dice.between(1, 2)) if d.dice.chance(0.8) else made[-1]
    escapes = [d.dice.among(made)] if d.dice.chance(0.1) else []
    scope[start:] = dict.fromkeys([*escapes, last])


def _start(d: Draft, form: Form) -> Tensor:
    """Of a sum: a fill, or a bias for each column."""
    if d.dice.chance(0.6):
        return filled(d, form)
    bias, target = fresh(d, form.shaped(form.shape[1:])), empty(d, form)
    text = f"linalg.broadcast ins({typed(bias)}) outs({typed(target)}) dimensions = [0]"
    return d.update(target, text)


def _product(d: Draft, source: Tensor, columns: int | None = None) -> Tensor:
    rows, inner = source.form.shape
    weights = fresh(d, source.form.shaped((inner, columns or inner)))
    target = _start(d, source.form.shaped((rows, columns or inner)))
    text = f"linalg.matmul ins({typed(d.use(source), weights)}) outs({typed(target)})"
    return d.update(target, f"{text} -> {target.type}")


def _window(d: Draft, source: Tensor) -> Tensor:
    """A depthwise convolution down the rows, most often of a pad."""
    d.hazards.add("windows that overlap")
    low, high = d.dice.choose((1, 1), (0, 0), (1, 1), (0, 1), (2, 0), (3, 2))
    rows, columns = source.form.shape
    if low or high:
        value, padded = scalar(d, source.form.element), (rows := low + rows + high, columns)
        source = d.define(
            source.form.shaped(padded),
            f"tensor.pad {d.use(source)} low[{low}, 0] high[{high}, 0] {{",
            f"^bb0({d.value('index')}: index, {d.value('index')}: index):",
            f"  tensor.yield {typed(value)}",
            f"}} : {source.type} to {source.form.shaped(padded)}",
        )
    taps, stride, dilation = d.dice.choose((3, 1, 1), (3, 1, 1), (2, 1, 2), (3, 2, 1), (1, 2, 1))
    taps = taps if rows > 2 else 1
    rows = (rows - (taps - 1) * dilation - 1) // stride + 1
    weights = fresh(d, source.form.shaped((taps, columns)))
    inputs = [(source, [f"d0 * {stride} + d2 * {dilation}", "d1"]), (weights, ["d2", "d1"])]
    target = whole(_start(d, source.form.shaped((rows, columns))))
    return generic(d, inputs, [target], reads_init=True, iterators=_WITH_A_REDUCTION)[0]


def _elementwise(d: Draft, source: Tensor) -> Tensor:
    target = whole(empty(d, source.form))
    return generic(d, [whole(source)], [target], peeks=d.dice.chance(0.3))[0]


def _normalized(d: Draft, source: Tensor) -> Tensor:
    """By a sum of each row, or of each column."""
    kept = d.dice.choose(0, 0, 1)
    sums = filled(d, source.form.shaped([source.form.shape[kept]])), [f"d{kept}"]
    kinds = ("reduction", "parallel") if kept else ("parallel", "reduction")
    (total,) = generic(d, [whole(source)], [sums], reads_init=True, iterators=kinds)
    return generic(d, [whole(source), (total, sums[1])], [whole(empty(d, source.form))])[0]


def _transposed(d: Draft, source: Tensor) -> Tensor:
    target = empty(d, source.form.shaped(source.form.shape[::-1]))
    text = f"linalg.transpose ins({typed(d.use(source))}) outs({typed(target)})"
    return d.update(target, f"{text} permutation = [1, 0]")


def _in_groups(d: Draft, source: Tensor) -> Tensor:
    """An elementwise op on the rows in groups."""
    rows, columns = source.form.shape
    inner = d.dice.choose(*(n for n in (2, 3, 1, rows) if rows % n == 0))
    form, groups = source.form.shaped((rows // inner, inner, columns)), "[[0, 1], [2]]"
    text = f"tensor.expand_shape {d.use(source)} {groups} output_shape {list(form.shape)}"
    grouped = d.use(_elementwise(d, d.define(form, f"{text} : {source.type} into {form}")))
    text = f"tensor.collapse_shape {grouped} {groups} : {form} into {source.type}"
    return d.define(source.form, text)


def _widened(d: Draft, source: Tensor) -> Tensor:
    rows, columns = source.form.shape
    other, form = _elementwise(d, source), source.form.shaped((rows, 2 * columns))
    text = f"tensor.concat dim(1) {source}, {d.use(other)} : ({source.type}, {other.type})"
    return d.define(form, f"{text} -> {form}")


def _cropped(d: Draft, source: Tensor) -> Tensor:
    rows, columns = source.form.shape
    first = d.dice.below(min(rows, 3))
    form = source.form.shaped((max(rows - first - d.dice.below(2), 1), columns))
    text = f"tensor.extract_slice {d.use(source)}[{first}, 0] {list(form.shape)} [1, 1]"
    return d.define(form, f"{text} : {source.type} to {form}")


_LAYERS = (
    *(_elementwise, _product, _normalized, _in_groups),
    *(_window,) * 4,
    *(_transposed, _widened, _cropped),
)
