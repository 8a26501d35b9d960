"""Reads StableHLO's attributes. The bindings give those of its own kinds only as text."""

from __future__ import annotations

import re
from collections import defaultdict

from insitu.ir.dense import to_array
from insitu.ir.program import Op

_FIELD = re.compile(r"(\w+) = (?:\[([^\]]*)\]|(\d+))")


def keyword(op: Op, name: str) -> str | None:
    """The `GT` of `#stablehlo<comparison_direction GT>`."""
    text = op.get(name)
    return None if text is None else str(text).rstrip(">").split()[-1]


def dimension_numbers(op: Op, name: str) -> defaultdict[str, list[int]]:
    """The fields of `#stablehlo.gather<offset_dims = [1], ...>` and its like, which omit zeros."""
    fields = defaultdict[str, list[int]](list)
    for field, several, one in _FIELD.findall(op.get(name)):
        fields[field] = [int(number) for number in (several or one).split(",") if number]
    return fields


def convolution_layouts(op: Op) -> list[list[str]]:
    """For the input, the kernel and the result, each dimension's label, such as `b` or `0`."""
    return [group.split(", ") for group in re.findall(r"\[([^\]]*)\]", op.get("dimension_numbers"))]


def window_steps(op: Op, name: str, rank: int) -> tuple[int, ...]:
    """Strides or dilations, which are 1 unless they are given."""
    return tuple(op.get(name) or (1,) * rank)


def window_padding(op: Op, rank: int) -> tuple[list[int], list[int]]:
    """The padding before and after each dimension."""
    pairs = to_array(op.attributes["padding"]) if "padding" in op.attributes else None
    if pairs is None:
        return [0] * rank, [0] * rank
    return pairs[:, 0].tolist(), pairs[:, 1].tolist()
