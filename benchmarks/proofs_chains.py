"""Draw small chains of layers, of the kinds that `split` runs a slice at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from random import Random

import numpy as np

from insitu.verify.strategies.example import Example

_MOST_ELEMENTS = 1500
_IDENTITY = "(n, h, w, c)"


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]
    element: str

    @property
    def type(self) -> str:
        return f"tensor<{'x'.join(map(str, self.shape))}x{self.element}>"


def _typed(*tensors: Tensor) -> str:
    return f"{', '.join(x.name for x in tensors)} : {', '.join(x.type for x in tensors)}"


class Network:
    """Its activations have the shape 1 x height x width x channels."""

    def __init__(self, random: Random) -> None:
        self.random, self.element = random, random.choice(["f32", "i32"])
        self.arguments: list[Tensor] = []
        self.lines: list[str] = []
        self.activations: list[Tensor] = []

    def arith(self, name: str) -> str:
        return f"arith.{name}{self.element[0]}"

    def argument(self, *shape: int) -> Tensor:
        self.arguments.append(Tensor(f"%arg{len(self.arguments)}", shape, self.element))
        return self.arguments[-1]

    def define(self, shape: Sequence[int], text: str) -> Tensor:
        """`RESULT` in the text stands for the type."""
        result = Tensor(f"%v{len(self.lines)}", tuple(shape), self.element)
        self.lines.append(f"{result.name} = {text.replace('RESULT', result.type)}")
        return result

    def empty(self, shape: Sequence[int]) -> Tensor:
        return self.define(shape, "tensor.empty() : RESULT")

    def zeros(self, shape: Sequence[int]) -> Tensor:
        init = _typed(self.empty(shape))
        return self.define(shape, f"linalg.fill ins(%zero : {self.element}) outs({init}) -> RESULT")

    def named(self, name: str, inputs: Sequence[Tensor], init: Tensor) -> Tensor:
        return self.define(
            init.shape, f"{name} ins({_typed(*inputs)}) outs({_typed(init)}) -> RESULT"
        )

    def generic(
        self, operands: Sequence[tuple[Tensor, str]], body: str, last: str = "parallel"
    ) -> Tensor:
        """The last operand is the init. The body gets `%a0`, `%a1` and so on, and gives `%y`."""
        *inputs, init = (tensor for tensor, _ in operands)
        maps = ", ".join(f"affine_map<{_IDENTITY} -> {index}>" for _, index in operands)
        arguments = ", ".join(f"%a{n}: {self.element}" for n in range(len(operands)))
        return self.define(
            init.shape,
            f"""linalg.generic {{indexing_maps = [{maps}],
      iterator_types = ["parallel", "parallel", "parallel", "{last}"]}}
      ins({_typed(*inputs)}) outs({_typed(init)}) {{
  ^bb0({arguments}):
    {body} : {self.element}
    linalg.yield %y : {self.element}
  }} -> RESULT""",
        )

    def binary(self, x: Tensor, other: Tensor, index: str) -> Tensor:
        body = f"%y = {self.arith(self.random.choice(['add', 'sub', 'mul']))} %a0, %a1"
        operands = [(x, _IDENTITY), (other, index), (self.empty(x.shape), _IDENTITY)]
        return self.generic(operands, body)

    def windowed(self, name: str, x: Tensor, kernel: Sequence[int], channels: int) -> Tensor:
        """A convolution or a pooling, with padding, strides and dilations."""
        stride, dilation = self.random.choice([1, 1, 2]), self.random.choice([1, 1, 1, 2])
        reach = (kernel[0] - 1) * dilation
        if reach and (self.random.random() < 0.8 or min(x.shape[1:3]) <= reach):
            low, (_, height, width, depth) = self.random.randint(0, reach), x.shape
            x = self.define(
                (1, height + reach, width + reach, depth),
                f"""tensor.pad {x.name} low[0, {low}, {low}, 0]
      high[0, {reach - low}, {reach - low}, 0] {{
  ^bb0(%n: index, %h: index, %w: index, %c: index):
    tensor.yield %zero : {self.element}
  }} : {x.type} to RESULT""",
            )
        shape = 1, *((size - reach - 1) // stride + 1 for size in x.shape[1:3]), channels
        steps = (f"dense<{n}> : tensor<2xi64>" for n in (stride, dilation))
        attributes = "{{strides = {}, dilations = {}}}".format(*steps)
        return self.named(f"{name} {attributes}", [x, self.argument(*kernel)], self.zeros(shape))


def convolution(net: Network, x: Tensor) -> Tensor:
    size, channels = net.random.choice([1, 2, 3]), net.random.choice([2, 4, 8])
    return net.windowed("linalg.conv_2d_nhwc_hwcf", x, (size, size, x.shape[3], channels), channels)


def depthwise(net: Network, x: Tensor) -> Tensor:
    return net.windowed("linalg.depthwise_conv_2d_nhwc_hwc", x, (3, 3, x.shape[3]), x.shape[3])


def pooling(net: Network, x: Tensor) -> Tensor:
    name = f"linalg.pooling_nhwc_{net.random.choice(['sum', 'max'])}"
    return net.windowed(name, x, (2, 2), x.shape[3])


def product(net: Network, x: Tensor) -> Tensor:
    rows, channels = prod(x.shape[:3]), net.random.choice([2, 4, 8])
    groups = "[[0, 1, 2], [3]]"
    flat = net.define(
        (rows, x.shape[3]), f"tensor.collapse_shape {x.name} {groups} : {x.type} into RESULT"
    )
    weights = net.argument(x.shape[3], channels)
    y = net.named("linalg.matmul", [flat, weights], net.zeros((rows, channels)))
    shape = [*x.shape[:3], channels]
    text = f"tensor.expand_shape {y.name} {groups} output_shape {shape} : {y.type} into RESULT"
    return net.define(shape, text)


def bias(net: Network, x: Tensor) -> Tensor:
    return net.binary(x, net.argument(x.shape[3]), "(c)")


def residual(net: Network, x: Tensor) -> Tensor:
    alike = [other for other in net.activations if other.shape == x.shape]
    return net.binary(x, net.random.choice(alike), _IDENTITY)


def centring(net: Network, x: Tensor) -> Tensor:
    operands = [(x, _IDENTITY), (net.zeros(x.shape[:3]), "(n, h, w)")]
    sums = net.generic(operands, f"%y = {net.arith('add')} %a1, %a0", "reduction")
    return net.binary(x, sums, "(n, h, w)")


def position(net: Network, x: Tensor) -> Tensor:
    number = "arith.sitofp %j : i32 to f32" if net.element == "f32" else "arith.muli %j, %j : i32"
    body = f"""%i = linalg.index {net.random.randint(1, 3)} : index
    %j = arith.index_cast %i : index to i32
    %k = {number}
    %y = {net.arith("add")} %a0, %k"""
    return net.generic([(x, _IDENTITY), (net.empty(x.shape), _IDENTITY)], body)


def transpose(net: Network, x: Tensor) -> Tensor:
    order = [0, *net.random.sample([1, 2, 3], 3)]
    init = net.empty([x.shape[d] for d in order])
    text = f"linalg.transpose ins({_typed(x)}) outs({_typed(init)}) permutation = {order}"
    return net.define(init.shape, text)


def softmax(net: Network, x: Tensor) -> Tensor:
    if net.element != "f32":
        return bias(net, x)
    return net.named("linalg.softmax dimension(3)", [x], net.empty(x.shape))


def concat(net: Network, x: Tensor) -> Tensor:
    other = net.random.choice([y for y in net.activations if y.shape[:3] == x.shape[:3]])
    shape = *x.shape[:3], x.shape[3] + other.shape[3]
    types = f"({x.type}, {other.type}) -> RESULT"
    return net.define(shape, f"tensor.concat dim(3) {x.name}, {other.name} : {types}")


_LAYERS: Sequence[Callable[[Network, Tensor], Tensor]] = (
    *(convolution, convolution, depthwise, depthwise, pooling, product, product),
    *(bias, residual, centring, position, transpose, softmax, concat),
)


def drawn_chain(seed: int) -> Example:
    random = Random(seed)
    net = Network(random)
    x = net.argument(1, random.randint(6, 16), random.randint(3, 6), random.randint(1, 3))
    for _ in range(random.randint(2, 6)):
        net.activations.append(x)
        if prod(x.shape) < _MOST_ELEMENTS:
            x = random.choice(_LAYERS)(net, x)
    # A narrow end leaves the peak within the chain, where slices lower it.
    kernel = 1, 1, x.shape[3], 1
    x = net.windowed("linalg.conv_2d_nhwc_hwcf", x, kernel, 1)
    arguments = ", ".join(f"{each.name}: {each.type}" for each in net.arguments)
    zero = f"%zero = arith.constant {'0.0' if net.element == 'f32' else 0} : {net.element}"
    body = "\n  ".join([zero, *net.lines, f"return {x.name} : {x.type}"])
    numbers, dtype = np.random.default_rng(seed), {"f32": np.float32, "i32": np.int32}[net.element]
    inputs = [numbers.integers(-4, 5, each.shape).astype(dtype) for each in net.arguments]
    text = f"func.func @entry({arguments}) -> {x.type} {{\n  {body}\n}}\n"
    return Example(text, "entry", (inputs,), frozenset())
