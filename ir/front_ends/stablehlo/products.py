"""Matrix products and convolutions."""

from __future__ import annotations

from collections.abc import Sequence

from insitu.ir.front_ends.stablehlo.arithmetic import compute
from insitu.ir.front_ends.stablehlo.attributes import (
    convolution_layouts,
    dimension_numbers,
    window_padding,
    window_steps,
)
from insitu.ir.front_ends.stablehlo.conversions import convert
from insitu.ir.front_ends.stablehlo.elements import (
    bits_of,
    element_of,
    kind_of,
    rank_of,
    signless,
    widened,
)
from insitu.ir.front_ends.stablehlo.emitter import Access
from insitu.ir.front_ends.stablehlo.layout import pad, permuted, reshape, reverse
from insitu.ir.front_ends.stablehlo.lowering import Lowered, Lowering, lowers
from insitu.ir.front_ends.stablehlo.windows import window_count, window_index
from insitu.ir.program import Index, Op, Value

# By the loops that index the two factors and the result.
_NAMED: dict[tuple[tuple[int | str, ...], ...], str] = {
    ((0, 2), (2, 1), (0, 1)): "linalg.matmul",
    ((0, 1, 3), (0, 3, 2), (0, 1, 2)): "linalg.batch_matmul",
}


def _sum_of_products(
    e: Lowering,
    op: Op,
    loops: int,
    factors: Sequence[Access],
    sizes: Sequence[Index],
    shape: Sequence[Index],
) -> Value:
    """The first loops have these sizes and index the sums, which then take the result's shape.

    As in XLA, no sum is kept in a float narrower than f32.
    """
    types, result = [element_of(operand) for operand in op.operands[:2]], element_of(op.result)
    kind = kind_of(result)
    total = widened(result)
    if kind in ("float", "complex"):
        total = max([total, *(x for x in types if kind_of(x) == kind)], key=bits_of)

    def body(given: list[Value]) -> list[Value]:
        left, right = (convert(e, x, old, total) for x, old in zip(given, types, strict=False))
        return [compute(e, "add", kind, given[2], compute(e, "multiply", kind, left, right))]

    init = e.fill(sizes, e.constant(0, signless(total))), range(len(sizes))
    name = "linalg.generic"
    if types == [total, total]:
        name = _NAMED.get(tuple(tuple(indices) for _, indices in (*factors, init)), name)
    (sums,) = e.generic(loops, factors, [init], body, name)
    sums = reshape(e, sums, shape) if len(shape) != len(sizes) else sums
    if total == result:
        return sums
    e.unrounded[op.result] = sums
    return e.map(sums, result, lambda x: convert(e, x, total, result))


@lowers("dot_general", "dot")
def _dot(e: Lowering, op: Op) -> Lowered:
    if op.name == "stablehlo.dot":
        batched: list[list[int]] = [[], []]
        contracted = [[rank_of(op.operands[0]) - 1], [0]]
    else:
        numbers = dimension_numbers(op, "dot_dimension_numbers")
        batched = [numbers[f"{side}_batching_dimensions"] for side in ("lhs", "rhs")]
        contracted = [numbers[f"{side}_contracting_dimensions"] for side in ("lhs", "rhs")]
    rank, factors = rank_of(op.result), list[Access]()
    sizes = [e.extents(op.operands[0])[d] for d in batched[0]]
    for operand, batch, summed in zip(op.operands, batched, contracted, strict=True):
        loops = {d: loop for loop, d in enumerate(batch)}
        loops |= {d: loop for loop, d in enumerate(summed, rank)}
        for d, size in enumerate(e.extents(operand)):
            if d not in loops:
                loops[d] = len(sizes)
                sizes.append(size)
        factors.append((e.tensor(operand), [loops[d] for d in sorted(loops)]))
    return _sum_of_products(e, op, rank + len(contracted[0]), factors, sizes, sizes)


@lowers("convolution", "dynamic_conv")
def _convolution(e: Lowering, op: Op) -> Lowered:
    """With groups, the output features are split in two loops: the group, `g`, and the rest."""
    input_labels, kernel_labels, result_labels = convolution_layouts(op)
    spatial = [str(d) for d in range(len(input_labels) - 2)]
    strides, dilations = (
        window_steps(op, x, len(spatial)) for x in ("window_strides", "rhs_dilation")
    )
    image, input_labels = _padded_input(e, op, input_labels, spatial)
    flipped = zip(spatial, op.get("window_reversal") or (), strict=False)
    dims = [kernel_labels.index(label) for label, is_flipped in flipped if is_flipped]
    kernel = reverse(e, e.tensor(op.operands[1]), dims)
    image_sizes = dict(zip(input_labels, e.sizes(image), strict=True))
    kernel_sizes = dict(zip(kernel_labels, e.sizes(kernel), strict=True))

    feature_groups, batch_groups = op.get("feature_group_count"), op.get("batch_group_count")
    groups = feature_groups * batch_groups
    sizes = {"b": e.calculate("divui", image_sizes["b"], batch_groups), "f": kernel_sizes["o"]}
    for label, stride, dilation in zip(spatial, strides, dilations, strict=True):
        sizes[label] = window_count(e, image_sizes[label], kernel_sizes[label], stride, dilation)
    shape = [sizes[label] for label in result_labels]
    if groups > 1:
        sizes["f"] = kernel_sizes["o"] = e.calculate("divui", sizes["f"], groups)
        sizes["g"] = kernel_sizes["g"] = groups
        result_labels.insert(result_labels.index("f"), "g")
        kernel_labels.insert(kernel_labels.index("o"), "g")
        kernel = reshape(e, kernel, [kernel_sizes[label] for label in kernel_labels])

    outer = {label: loop for loop, label in enumerate(result_labels)}
    inner = {label: loop for loop, label in enumerate([*spatial, "i"], len(outer))}
    in_image: dict[str, int | str] = {"b": outer["b"], "f": inner["i"]}
    for label, stride, dilation in zip(spatial, strides, dilations, strict=True):
        in_image[label] = window_index(outer[label], stride, inner[label], dilation)
    if groups > 1:
        split, size = ("f", kernel_sizes["i"]) if feature_groups > 1 else ("b", sizes["b"])
        input_labels.insert(input_labels.index(split), "g")
        image_sizes |= {"g": groups, split: size}
        image = reshape(e, image, [image_sizes[label] for label in input_labels])
        in_image["g"] = outer["g"]
    in_kernel = {**outer, **inner, "o": outer["f"]}
    factors: list[Access] = [
        (image, [in_image[label] for label in input_labels]),
        (kernel, [in_kernel[label] for label in kernel_labels]),
    ]
    result_sizes = [sizes[label] for label in result_labels]
    return _sum_of_products(e, op, len(outer) + len(inner), factors, result_sizes, shape)


def _padded_input(
    e: Lowering, op: Op, labels: list[str], spatial: list[str]
) -> tuple[Value, list[str]]:
    """The input, padded and dilated, and the labels of its dimensions."""
    image, rank = op.operands[0], len(spatial)
    widths: list[Sequence[Index]] = list(window_padding(op, rank))
    if op.name == "stablehlo.dynamic_conv":
        padding = e.listed(op.operands[2])
        widths = [padding[::2], padding[1::2]]
    widths.append([step - 1 for step in window_steps(op, "lhs_dilation", rank)])

    def by_dimension(order: list[str]) -> list[list[Index]]:
        return [[row[int(x)] if x in spatial else 0 for x in order] for row in widths]

    zero = e.constant(0, signless(element_of(image)))
    if image in e.definitions or e.view(image).is_splat or not any(map(any, widths)):
        # It can be built in its padding, which the gradient of the kernel then reads too.
        low, high, interior = by_dimension(labels)
        key = image, *low, *high, *interior
        return e.once(key, lambda: pad(e, e.tensor(image), zero, low, high, interior)), labels
    # An argument has to be copied, so the copy gets the layout in which the loops read it.
    order = ["b", *spatial, "f"]
    view = permuted(e.view(image), [labels.index(x) for x in order])
    moved = e.tensor(image) if order == labels else e.materialized(view)
    return pad(e, moved, zero, *by_dimension(order)), order
