"""Each function adds one op of a family to a draft, with its attributes drawn."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from benchmarks.lowering.draft import ANY, FLOATS, INTEGERS, ORDERED, SIGNED, UNSIGNED, Draft

FAMILIES: list[Callable[[Draft], None]] = []
_NUMBERS = INTEGERS + FLOATS
_INEXACT = (*FLOATS, "complex64")
_INDICES = ("int32", "int32", "int64", "uint8", "int8", "uint32")


def family(draw: Callable[[Draft], None]) -> Callable[[Draft], None]:
    FAMILIES.append(draw)
    return draw


@family
def integer_arithmetic(d: Draft) -> None:
    x = d.operand(INTEGERS, may_be_empty=True)
    names = "add sub mul div rem max min bitwise_and bitwise_or bitwise_xor shift_left "
    names += "shift_right_logical shift_right_arithmetic"
    for name in d.dice.sample(names.split(), 3):
        d.add(getattr(lax, name), x, d.fresh(x.shape, x.dtype))
    d.add(d.dice.choice([lax.neg, lax.sign, lax.clz, lax.population_count, jnp.abs, jnp.invert]), x)


@family
def float_arithmetic(d: Draft) -> None:
    x = d.operand(FLOATS, may_be_empty=True)
    y = d.fresh(x.shape, x.dtype)
    d.add(d.dice.choice([lax.add, lax.sub, lax.mul, lax.max, lax.min]), x, y, is_exact=False)
    even = partial(lax.round, rounding_method=lax.RoundingMethod.TO_NEAREST_EVEN)
    d.add(d.dice.choice([lax.floor, lax.ceil, lax.round, even, lax.sign, lax.is_finite]), x)
    bits = d.dice.randint(2, 8), d.dice.randint(0, 10)
    d.add(lambda x: lax.reduce_precision(x, *bits), x)


@family
def functions(d: Draft) -> None:
    dtype, shape = d.dice.choice(_INEXACT), d.shape()
    x, y = (d.fresh(shape, dtype, is_tame=True) for _ in range(2))
    unary = [
        "exp",
        "expm1",
        "log",
        "log1p",
        "sqrt",
        "rsqrt",
        "sin",
        "cos",
        "tanh",
        "logistic",
        "abs",
        "neg",
    ]
    binary = ["div", "mul", "pow"]
    if dtype in FLOATS:
        unary += ["cbrt", "erf", "erfc", "asinh", "atan", "sinh", "cosh"]
        binary += ["rem", "atan2", "nextafter"]
    d.add(getattr(lax, d.dice.choice(unary)), x, is_exact=False)
    d.add(getattr(lax, d.dice.choice(binary)), x, y, is_exact=False)


@family
def comparisons(d: Draft) -> None:
    x = d.operand(ORDERED, may_be_empty=True)
    y, z = d.fresh(x.shape, x.dtype), d.fresh(d.dice.choice([(), x.shape]), x.dtype)
    compare = d.dice.choice([lax.eq, lax.ne, lax.lt, lax.le, lax.gt, lax.ge])
    d.add(lambda x, y: lax.select(compare(x, y), x, y), x, y)
    if x.dtype != "bool":
        d.add(lax.clamp, z, x, y, is_exact=False)


@family
def conversions(d: Draft) -> None:
    x = d.operand(ORDERED, may_be_empty=True)
    for dtype in d.dice.sample(ANY, 2):
        # XLA rounds twice on the way to a narrow float.
        is_exact = dtype not in ("float16", "bfloat16")
        d.add(partial(lax.convert_element_type, new_dtype=dtype), x, is_exact=is_exact)


@family
def bitcasts(d: Draft) -> None:
    old, new = d.dice.choice(INTEGERS + FLOATS), d.dice.choice(INTEGERS)
    pieces = jnp.dtype(new).itemsize // jnp.dtype(old).itemsize
    x = d.fresh([*d.shape(), *[pieces] * (pieces > 1)], old, is_tame=True)
    d.add(partial(lax.bitcast_convert_type, new_dtype=new), x)


@family
def rearrangements(d: Draft) -> None:
    x = d.operand(may_be_empty=True)
    axes = range(x.rank)
    shape = list(d.shuffled([*x.shape, *[1] * d.dice.randint(0, 2)]))
    if len(shape) > 1 and d.chance(0.5):
        shape[:2] = [math.prod(shape[:2])]
    wider = d.shuffled(range(x.rank + d.dice.randint(0, 2)))
    dims = sorted(wider[: x.rank])
    sizes = list(d.numbers(1, 3, len(wider)))
    for dim, size in zip(dims, x.shape, strict=True):
        sizes[dim] = sizes[dim] if size == 1 else size
    steps = [
        partial(lax.transpose, permutation=d.shuffled(axes)),
        partial(lax.rev, dimensions=d.subset(axes)),
        partial(lax.reshape, new_sizes=shape),
        partial(lax.broadcast_in_dim, shape=sizes, broadcast_dimensions=dims),
    ]
    for step in d.dice.sample(steps, 2):
        d.add(step, x)


@family
def slices_and_joins(d: Draft) -> None:
    x = d.operand(least_rank=1, may_be_empty=True)
    starts = [d.dice.randint(0, size // 2) for size in x.shape]
    limits = [
        d.dice.randint(max(start, n - 1), n) for start, n in zip(starts, x.shape, strict=True)
    ]
    strides, axis = d.numbers(1, 3, x.rank), d.dice.randrange(x.rank)
    d.add(lambda x: lax.slice(x, starts, limits, strides), x)
    y = d.fresh(
        [d.dice.randint(0, 3) if at == axis else n for at, n in enumerate(x.shape)], x.dtype
    )
    d.add(lambda x, y: lax.concatenate([x, y, x], axis), x, y)
    dtype = d.dice.choice(_NUMBERS)
    d.add(lambda: lax.broadcasted_iota(dtype, x.shape, axis))


@family
def pads(d: Draft) -> None:
    x, widths = d.operand(may_be_empty=True), []
    for size in x.shape:
        low, interior = d.dice.randint(-2, 2), d.dice.choice([0, 0, 1, 2])
        spread = size + max(size - 1, 0) * interior
        widths.append((low, max(d.dice.randint(-2, 2), -low - spread), interior))
    d.add(partial(lax.pad, padding_config=widths), x, d.fresh((), x.dtype))


@family
def dynamic_slices(d: Draft) -> None:
    x, dtype = d.operand(least_rank=1), d.dice.choice(_INDICES)
    sizes = [d.dice.randint(1, size) for size in x.shape]
    starts = [d.indices((), size, dtype) for size in x.shape]
    raw = {"allow_negative_indices": d.chance(0.3)}
    d.add(lambda x, *at: lax.dynamic_slice(x, at, sizes, **raw), x, *starts)
    update = d.fresh(sizes, x.dtype)
    d.add(lambda x, y, *at: lax.dynamic_update_slice(x, y, at, **raw), x, update, *starts)


def _indexing(d: Draft, shape: tuple[int, ...]) -> tuple[Any, list[int], list[int], Any]:
    """Indices, the window's sizes, the shape of what is gathered, and the dimension numbers."""
    axes = list(d.shuffled(range(len(shape))))
    batching = sorted(axes[1:2]) if d.chance(0.3) else []
    others = [axis for axis in axes if axis not in batching]
    indexed = others[: d.dice.randint(1, len(others))]
    collapsed = sorted(d.subset(others))
    window = [1 if a in batching + collapsed else d.dice.randint(1, n) for a, n in enumerate(shape)]
    batch = list(d.numbers(1, 3, d.dice.randint(0, 2)))
    paired = [d.dice.randint(0, len(batch)) for _ in batching]
    for position, axis in zip(paired, batching, strict=True):
        batch.insert(position, shape[axis])
    kept = [n for axis, n in enumerate(window) if axis not in batching + collapsed]
    offsets = sorted(d.shuffled(range(len(batch) + len(kept)))[: len(kept)])
    gathered = list(batch)
    for position, size in zip(offsets, kept, strict=True):
        gathered.insert(position, size)
    indices = d.indices([*batch, len(indexed)], min(shape), d.dice.choice(_INDICES))
    return (
        indices,
        window,
        gathered,
        tuple(map(tuple, (offsets, collapsed, indexed, batching, paired))),
    )


@family
def gathers(d: Draft) -> None:
    x = d.operand(least_rank=1)
    indices, window, _, numbers = _indexing(d, x.shape)
    mode = d.dice.choice(["clip", "fill"])
    d.add(
        lambda x, at: lax.gather(x, at, lax.GatherDimensionNumbers(*numbers), window, mode=mode),
        x,
        indices,
    )


@family
def scatters(d: Draft) -> None:
    scatter = d.dice.choice(
        [lax.scatter, lax.scatter_add, lax.scatter_mul, lax.scatter_max, lax.scatter_min]
    )
    is_arithmetic = scatter in (lax.scatter_add, lax.scatter_mul)
    dtypes = (*INTEGERS, "float32", "float64") if is_arithmetic else ORDERED
    x = (
        d.fresh(d.shape(1), d.dice.choice(dtypes), is_tame=True)
        if is_arithmetic
        else d.operand(dtypes, 1)
    )
    indices, _, shape, numbers = _indexing(d, x.shape)
    step = partial(
        scatter,
        dimension_numbers=lax.ScatterDimensionNumbers(*numbers),
        mode=d.dice.choice(["drop", "drop", "clip"]),
    )
    updates = d.fresh(shape, x.dtype, is_tame=is_arithmetic)
    d.add(step, x, indices, updates, is_exact=scatter is lax.scatter)


@family
def products(d: Draft) -> None:
    dtype = d.dice.choice(ANY)
    batch, summed, left, right = (d.numbers(1, 3, d.dice.randint(0, 2)) for _ in range(4))
    operands, contracting, batching = [], [], []
    for free in (left, right):
        sizes = [*batch, *summed, *free]
        order = d.shuffled(range(len(sizes))) if d.chance(0.7) else tuple(range(len(sizes)))
        operands.append(d.fresh([sizes[at] for at in order], dtype, is_tame=True))
        batching.append([order.index(at) for at in range(len(batch))])
        contracting.append([order.index(len(batch) + at) for at in range(len(summed))])
    step = partial(lax.dot_general, dimension_numbers=(contracting, batching))
    d.add(partial(step, preferred_element_type=_wider(d, dtype)), *operands, is_exact=False)


def _wider(d: Draft, dtype: str) -> str | None:
    wider = {"int8": "int32", "uint8": "uint32", "int16": "int32", "bfloat16": "float32"}
    return wider.get(dtype) if d.chance(0.6) else None


@family
def convolutions(d: Draft) -> None:
    dtype, rank = d.dice.choice(("int8", "uint8", "int32", *FLOATS)), d.dice.randint(1, 2)
    features, batches = d.dice.choice([(1, 1), (1, 1), (2, 1), (3, 1), (1, 2)])
    batch, inputs, outputs = d.numbers(1, 2, 3)
    layouts = [d.shuffled(range(rank + 2)) for _ in range(3)]
    image = [batch * batches, inputs * features, *d.numbers(3, 5, rank)]
    kernel = [outputs * features * batches, inputs, *d.numbers(1, 3, rank)]
    operands = [
        d.fresh([sizes[layout.index(at)] for at in range(rank + 2)], dtype, is_tame=True)
        for sizes, layout in zip((image, kernel), layouts, strict=False)
    ]
    step = partial(
        lax.conv_general_dilated,
        window_strides=d.numbers(1, 2, rank),
        padding=[d.numbers(-1, 2, 2) for _ in range(rank)],
        lhs_dilation=d.numbers(1, 2, rank),
        rhs_dilation=d.numbers(1, 2, rank),
        dimension_numbers=lax.ConvDimensionNumbers(*layouts),
        feature_group_count=features,
        batch_group_count=batches,
        preferred_element_type=_wider(d, dtype),
    )
    d.add(step, *operands, is_exact=False)


@family
def reductions(d: Draft) -> None:
    x = d.operand(ORDERED, 1)
    axes, axis = d.subset(range(x.rank)), d.dice.randrange(x.rank)
    d.add(partial(d.dice.choice([jnp.max, jnp.min, jnp.any]), axis=axes), x, is_exact=False)
    d.add(partial(d.dice.choice([jnp.argmax, jnp.argmin]), axis=axis), x)
    y = d.fresh(d.shape(may_be_empty=True), d.dice.choice((*_NUMBERS, "complex64")), is_tame=True)
    d.add(partial(lax.reduce_sum, axes=d.subset(range(y.rank))), y, is_exact=False)


@family
def scans(d: Draft) -> None:
    scan = d.dice.choice([lax.cumsum, lax.cumprod, lax.cummax, lax.cummin, lax.cumlogsumexp])
    dtype = d.dice.choice(FLOATS if scan is lax.cumlogsumexp else _NUMBERS)
    x = d.fresh(d.shape(1), dtype, is_tame=scan not in (lax.cummax, lax.cummin))
    d.add(partial(scan, axis=d.dice.randrange(x.rank), reverse=d.chance(0.5)), x, is_exact=False)


def _window(d: Draft, shape: tuple[int, ...]) -> dict[str, Any]:
    return {
        "window_dimensions": [d.dice.randint(1, min(size, 3)) for size in shape],
        "window_strides": d.numbers(1, 3, len(shape)),
        "padding": [d.numbers(0, 1, 2) for _ in shape],
    }


@family
def pooling(d: Draft) -> None:
    dtype, combine = d.dice.choice(_NUMBERS), d.dice.choice([lax.add, lax.max, lax.min])
    x = d.fresh(d.shape(1), dtype, is_tame=combine is lax.add)
    limits = (-np.inf, np.inf) if dtype in FLOATS else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    init = np.array({lax.add: 0, lax.max: limits[0], lax.min: limits[1]}[combine], jnp.dtype(dtype))
    window = _window(d, x.shape)
    if d.chance(0.4):
        window |= {name: d.numbers(1, 2, x.rank) for name in ("base_dilation", "window_dilation")}
    d.add(lambda x: lax.reduce_window(x, init, combine, **window), x, is_exact=False)


@family
def pooling_gradients(d: Draft) -> None:
    x = d.fresh(d.shape(1), d.dice.choice(["float32", "float64"]), is_tame=d.chance(0.5))
    init, combine = d.dice.choice([(-np.inf, lax.max), (np.inf, lax.min), (0.0, lax.add)])
    window = _window(d, x.shape)

    def gradient(x: Any) -> Any:
        pooled, back = jax.vjp(lambda x: lax.reduce_window(x, init, combine, **window), x)
        return back(jnp.arange(1, pooled.size + 1, dtype=x.dtype).reshape(pooled.shape))

    d.add(gradient, x, is_exact=False)


@family
def sorts(d: Draft) -> None:
    x = d.operand(ORDERED, 1, may_be_empty=True)
    y = d.fresh(x.shape, d.dice.choice(ORDERED))
    options = {"dimension": d.dice.randrange(x.rank), "num_keys": d.dice.randint(1, 2)}
    d.add(lambda x, y: lax.sort((x, y), is_stable=True, **options), x, y)


@family
def top_k(d: Draft) -> None:
    x = d.fresh(d.shape(1), d.dice.choice(ORDERED))
    d.add(partial(lax.top_k, k=d.dice.randint(0, x.shape[-1])), x)


@family
def transforms(d: Draft) -> None:
    name = d.dice.choice(["fftn", "ifftn", "rfftn", "irfftn"])
    shape = [*d.numbers(1, 4, d.dice.randint(0, 2)), d.dice.randint(2, 12)]
    x = d.fresh(shape, "float32" if name == "rfftn" else "complex64", is_tame=True)
    axes = range(d.dice.randrange(x.rank), x.rank)
    d.add(partial(getattr(jnp.fft, name), axes=tuple(axes)), x, is_exact=False)


@family
def random_bits(d: Draft) -> None:
    state, shape, dtype = d.fresh([2], "uint64"), d.shape(), d.dice.choice(UNSIGNED)
    algorithm = d.dice.choice(list(lax.RandomAlgorithm))
    d.add(partial(lax.rng_bit_generator, shape=shape, dtype=dtype, algorithm=algorithm), state)


@family
def branches(d: Draft) -> None:
    x = d.operand(may_be_empty=True)
    arms = [lambda x, y: (x, y), lambda x, y: (y, x), lambda x, y: (jnp.flip(x), x)]
    arms = d.dice.sample(arms, d.dice.randint(2, 3))
    index = d.indices((), len(arms), "int32")
    d.add(lambda i, x, y: lax.switch(i, arms, x, y), index, x, d.fresh(x.shape, x.dtype))


@family
def loops(d: Draft) -> None:
    x, dtype = d.operand(least_rank=1), d.dice.choice(SIGNED + INTEGERS)
    start, stop = (d.given([d.dice.randint(0, 4)], (), dtype) for _ in range(2))
    row, stride, reverse = d.fresh(x.shape[1:], x.dtype), d.dice.randint(1, 2), d.chance(0.5)

    def trip(state: Any) -> Any:
        i, x, row = state
        return i + stride, x.at[i].set(row), x[0]

    if d.chance(0.5):
        d.add(
            lambda n, *state: lax.while_loop(lambda s: s[0] < n, trip, state), stop, start, x, row
        )
    else:
        d.add(lambda row, x: lax.scan(lambda a, b: (b, a), row, x, reverse=reverse), row, x)
