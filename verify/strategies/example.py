"""A drawn program, and how a list of steps becomes one."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from insitu.ir import Program, parse
from insitu.verify.strategies.dice import Dice
from insitu.verify.strategies.draft import Draft, Switches
from insitu.verify.strategies.steps.func import finish_entry
from insitu.verify.strategies.table import slots

_OP_NAME = re.compile(r'^ *(?:%[^=\n]*= )?"?([a-z_]+\.[a-z_.0-9]+)', re.MULTILINE)


@dataclass(frozen=True)
class Example:
    """A valid tensor program, with inputs on which it has a defined meaning."""

    text: str
    function: str  # the one to call
    inputs: tuple[list[Any], ...]  # its arguments for each run, as numbers and nested lists
    hazards: frozenset[str]
    variant: int = 0  # a seed for whatever else a campaign draws, which stays as the text shrinks

    @cached_property
    def program(self) -> Program:
        return parse(self.text, "<example>")

    @cached_property
    def ops(self) -> tuple[str, ...]:
        """The name of each op that the text spells out, functions and terminators included."""
        return tuple(_OP_NAME.findall(self.text))

    def __repr__(self) -> str:
        return f'Example(text="""\n{self.text}""", inputs={self.inputs})'

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(repr(self))  # Hypothesis would print the program on one line

    def __reduce__(self) -> tuple[Any, ...]:
        return Example, (self.text, self.function, self.inputs, self.hazards, self.variant)


def size_of(example: Example) -> tuple[int, int]:
    return len(example.ops), len(example.text)


def build_within(
    max_ops: int | None, header: bytes, steps: Sequence[bytes], switches: Switches
) -> tuple[Example, list[bytes]]:
    """The program of those steps that fit, and those steps."""
    example = build(header, steps, switches)
    if max_ops is None or len(example.ops) <= max_ops:
        return example, list(steps)
    kept: list[bytes] = []
    example = build(header, kept, switches)
    for step in steps:
        longer = build(header, [*kept, step], switches)
        if len(longer.ops) <= max_ops:
            example = longer
            kept.append(step)
    return example, kept


def build(header: bytes, steps: Sequence[bytes], switches: Switches) -> Example:
    table = slots(switches)
    thrown = ((table[dice.below(len(table))], dice) for dice in map(Dice, steps))
    d = Draft(Dice(header), thrown, switches)
    d.take_steps()
    finish_entry(d)
    samples = [parameter.samples for parameter in d.entry.parameters]
    runs = range(max(map(len, samples), default=1))
    inputs = [[each[run % len(each)] for each in samples] for run in runs]
    distinct = (each for run, each in enumerate(inputs) if each not in inputs[:run])
    return Example(d.text(), d.entry.name, tuple(distinct), frozenset(d.hazards))
