"""A program that is being drawn: its text so far, and the values in scope."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from insitu.verify.strategies.dice import Dice
from insitu.verify.strategies.values import Form, Index, Tensor, Value, is_float, listed

MAX_DEPTH = 3

_ELEMENTS = ("i32",) * 7 + ("f32", "f32", "i64", "f64", "i8")
_SHAPES = ((4,), (4,), (8,), (8,), (6,), (2, 4), (4, 4), (4, 4), (3, 3), (4, 2), (2, 2, 4))


class Signature(NamedTuple):
    """An op of a plugin, with types and attributes as MLIR spells them."""

    name: str
    operands: tuple[str, ...]
    results: tuple[str, ...]
    attributes: str = ""


@dataclass(frozen=True, slots=True)
class Switches:
    constant: bool = False
    one_shot: bool = False
    signatures: tuple[Signature, ...] = ()


@dataclass(frozen=True, slots=True)
class Parameter:
    value: Value
    attributes: str
    samples: Sequence[Any]  # of the entry function: what each run passes
    fetch: Callable[[], object]  # of any other: finds an operand where a call stands


@dataclass(slots=True, eq=False)
class Function:
    name: str
    label: int = 0
    parameters: list[Parameter] = field(default_factory=list)
    results: list[Form] | None = None  # settled by the first return
    constants: dict[str, Value] = field(default_factory=dict)  # by their text
    sealed: bool = False  # it calls itself, so it can take no more parameters
    stores: bool = False  # to a global
    repeats: int = 1  # how often its busiest block runs in one call
    attributes: str = ""


@dataclass(frozen=True, slots=True)
class Place:
    """Where the next op goes."""

    function: Function
    lines: list[str]
    scope: list[Value]
    start: int = 0  # where the innermost block's own values start in `scope`
    depth: int = 0
    loops: int = 0
    repeats: int = 1  # how often it runs at most
    parallel: bool = False
    owner: str = "func.func"  # the op whose region this is


Step = Callable[["Draft"], object]


class Draft:
    def __init__(
        self, header: Dice, steps: Iterator[tuple[Step | None, Dice]], switches: Switches
    ) -> None:
        self.switches = switches
        self.dice = self._header = header
        self.base = Form(header.choose(*_ELEMENTS), header.choose(*_SHAPES))
        self.dynamic = header.chance(0.35) and not switches.constant
        self.pairs = header.chance(0.15) and not switches.one_shot  # results with arguments
        self.entry = Function("entry")
        self.place = Place(self.entry, [], [])
        self.symbols: list[str] = []  # the text of each finished function and global
        self.module = ""  # the op that holds them, if any but the outermost
        self.callees: list[Function] = []
        self.globals: dict[Form, str] = {}
        self.resources: dict[str, str] = {}  # the blob of each, as MLIR spells it
        self.hazards: set[str] = set()
        self._steps = steps
        self._names = count()
        self._numbers = 0

    def take_steps(self) -> None:
        """Fill the current block, up to the step that ends it. That step's dice stay in use."""
        for step, dice in self._steps:
            self.dice = dice
            if step is not None:
                step(self)
            elif self.place.depth:
                return
        self.dice = self._header

    @contextmanager
    def inside(self, owner: str = "", *, trips: int = 0, **changes: Any) -> Iterator[list[str]]:
        """A block whose values go out of scope at its end. `trips` makes it a loop's body."""
        outer = self.place
        inner = Place(
            outer.function,
            [],
            list(outer.scope),
            len(outer.scope),
            outer.depth + 1,
            outer.loops + bool(trips),
            outer.repeats * max(trips, 1),
            outer.parallel,
            owner or outer.owner,
        )
        self.place = replace(inner, **changes) if changes else inner
        self.place.function.repeats = max(self.place.function.repeats, self.place.repeats)
        yield self.place.lines
        self.place = outer

    def name(self, prefix: str) -> str:
        return f"{prefix}{next(self._names)}"

    def numbers(self, element: str, shape: Sequence[int] = ()) -> Any:
        """Nested lists of numbers that the program holds nowhere else, so a stray write shows."""
        size = int(np.prod(shape))
        self._numbers += size
        numbers = np.arange(self._numbers - size, self._numbers) * 3 + 2
        numbers = numbers % 127 if element == "i8" else numbers
        return numbers.astype(float if is_float(element) else int).reshape(shape).tolist()

    def elements(self, form: Form) -> str:
        """An attribute with new numbers, which now and then lie in a resource."""
        numbers = self.numbers(form.element, form.shape)
        if not (form.size and self.dice.chance(0.15)):
            return f"dense<{numbers}>"
        dtype, name = f"<{form.element[0]}{int(form.element[1:]) // 8}", self.name("blob")
        self.resources[name] = f"0x08000000{np.array(numbers, dtype).tobytes().hex().upper()}"
        self.hazards.add("dense resource")
        return f"dense_resource<{name}>"

    def emit(self, *lines: str) -> None:
        self.place.lines.extend(lines)

    def value(self, type_: str, prefix: str = "%v") -> Value:
        return Value(self.name(prefix), type_, self.dice.label())

    def compute(self, type_: str, text: str) -> Value:
        """Emit an op with one result, which later steps do not see."""
        value = self.value(type_)
        self.emit(f"{value} = {text}")
        return value

    def bind_index(self, bound: int) -> Index:
        index = Index(self.name("%i"), "index", self.dice.label(), bound=bound)
        self.place.scope.append(index)
        return index

    def bind(self, form: Form, **facts: Any) -> Tensor:
        """Bring a new tensor into scope."""
        name, label = self.name("%t"), self.dice.label()
        tensor = Tensor(name, str(form), label, form=form, loops=self.place.loops, **facts)
        self.place.scope.append(tensor)
        if form.dynamic:
            self.hazards.add("sizes that vary between runs" if form.ragged else "dynamic sizes")
        if not form.shape:
            self.hazards.add("0-d tensor")
        return tensor

    def define(self, form: Form, text: str, *rest: str, **facts: Any) -> Tensor:
        """Emit an op, on one line or several, whose result is a tensor."""
        tensor = self.bind(form, **facts)
        self.emit(f"{tensor} = {text}", *rest)
        return tensor

    def define_all(self, forms: Sequence[Form], text: str, *rest: str) -> list[Tensor]:
        tensors = [self.bind(form) for form in forms]
        self.emit(f"{listed(tensors)} = {text}" if tensors else text, *rest)
        return tensors

    def update(self, destination: Tensor, text: str, *rest: str) -> Tensor:
        """Emit an op whose result is tied to its destination."""
        self.write(destination)
        return self.define(destination.form, text, *rest, home=destination.home)

    def use(self, tensor: Tensor) -> Tensor:
        if tensor.updated and not tensor.blank:
            self.hazards.add("use after an update")
        tensor.used = True
        return tensor

    def write(self, destination: Tensor) -> None:
        if destination.updated:
            self.hazards.add("shared init")
        if destination.origin:
            self.hazards.add(f"update of {destination.origin}")
        if destination.loops < self.place.loops:
            self.hazards.add("update in a loop of a tensor from outside")
        destination.updated = destination.used = True

    def tensors(self) -> list[Tensor]:
        return [value for value in self.place.scope if isinstance(value, Tensor)]

    def parameter(
        self,
        value: Value,
        samples: Sequence[Any],
        fetch: Callable[[], object],
        attributes: str = "",
    ) -> None:
        self.place.function.parameters.append(Parameter(value, attributes, samples, fetch))

    def constant(self, literal: object, type_: str = "index") -> Value:
        """A constant at the top of the function."""
        constants, text = self.place.function.constants, f"{literal} : {type_}"
        if text not in constants:
            name = f"%c{literal}" if type_ == "index" else self.name("%k")
            constants[text] = Value(name, type_, 0)
        return constants[text]

    def finish(self, function: Function, lines: list[str], results: str, visibility: str) -> None:
        parameters = (f"{p.value}: {p.value.type}{p.attributes}" for p in function.parameters)
        signature = f"({listed(parameters)}) -> ({results}){function.attributes}"
        self.symbols += [
            f"func.func {visibility}@{function.name}{signature} {{",
            *(f"{value} = arith.constant {text}" for text, value in function.constants.items()),
            *lines,
            "}",
        ]

    def text(self) -> str:
        lines, depth = [], 0
        nested = [f"{self.module} @inner {{", *self.symbols, "}"]
        for line in nested if self.module else self.symbols:
            depth -= line.startswith("}")
            lines.append("  " * (depth - line.startswith("^")) + line.rstrip() + "\n")
            depth += line.endswith("{")
        blobs = listed(f'{name}: "{blob}"' for name, blob in self.resources.items())
        if blobs:
            lines.append(f"{{-# dialect_resources: {{ builtin: {{ {blobs} }} }} #-}}\n")
        return "".join(lines)
